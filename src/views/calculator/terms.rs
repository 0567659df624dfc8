//! The parts of the answer that are lists: changes, terms, quick formulas and caveats.

use highwater_analysis::share::Sheet;
use highwater_estimate::{Change, Estimate, MODELLED_VERSIONS, QuickFormula, Term};
use highwater_terms::{Category, format_bytes, format_change};
use leptos::prelude::*;
use serde_json::Value;

use crate::state::calculator::Settings;
use crate::views::share::{ExportTable, Rows};
use crate::widgets::{Bytes, Swatch};

pub(super) enum Cell {
    Text(String),
    Strong(&'static str),
    Category(Category),
    Bytes(u64),
    Change(i64),
    Other(AnyView),
}

impl Cell {
    fn is_number(&self) -> bool {
        matches!(self, Self::Bytes(_) | Self::Change(_))
    }

    fn into_view(self) -> AnyView {
        let is_number = self.is_number();
        let content = match self {
            Self::Text(text) => text.into_any(),
            Self::Strong(text) => view! { <strong>{text}</strong> }.into_any(),
            Self::Category(category) => {
                view! { <span class="calc-name"><Swatch category /> {category.label()}</span> }
                    .into_any()
            }
            Self::Bytes(bytes) => view! { <Bytes bytes /> }.into_any(),
            Self::Change(bytes) => format_change(bytes).into_any(),
            Self::Other(view) => view,
        };
        view! { <td class:number=is_number>{content}</td> }.into_any()
    }
}

pub(super) fn table(headings: &[&'static str], rows: Vec<Vec<Cell>>) -> AnyView {
    let heading = |(column, text): (usize, &&'static str)| {
        let is_number = rows.first().and_then(|row| row.get(column)).is_some_and(Cell::is_number);
        view! { <th class:number=is_number>{*text}</th> }
    };
    let headings = headings.iter().enumerate().map(heading).collect_view();
    let row = |cells: Vec<Cell>| view! { <tr>{cells.into_iter().map(Cell::into_view).collect_view()}</tr> };
    view! {
        <table class="data">
            <thead><tr>{headings}</tr></thead>
            <tbody>{rows.into_iter().map(row).collect_view()}</tbody>
        </table>
    }
    .into_any()
}

pub(super) fn card(
    class: &'static str,
    title: &'static str,
    tools: Option<AnyView>,
    content: AnyView,
) -> AnyView {
    view! {
        <div class=format!("card calc-card {class}")>
            <div class="row"><h3>{title}</h3> <span class="spacer"></span> {tools}</div>
            {content}
        </div>
    }
    .into_any()
}

pub(super) fn export(
    name: &'static str,
    columns: &'static [&'static str],
    rows: Vec<Vec<Value>>,
) -> AnyView {
    let rows = Rows::made(move || Some(Sheet::new(columns, rows.clone())));
    view! { <ExportTable name rows /> }.into_any()
}

pub(super) fn changes(estimate: &Estimate, settings: Settings) -> AnyView {
    let row = |change: &Change| {
        let (applied, title) = (change.clone(), change.title.clone());
        let what =
            view! { <strong>{title.clone()}</strong> " " <span class="muted">{change.cost}</span> };
        let apply = view! {
            <div class="calc-apply">
                {change.fits.then(|| view! { <span class="badge good">"Enough"</span> })}
                <button aria-label=format!("Try: {title}") on:click=move |_| settings.change(|form| form.apply(&applied))>"Try"</button>
            </div>
        };
        let saving = if change.saving_bytes > 0 {
            Cell::Bytes(change.saving_bytes)
        } else {
            Cell::Text(String::new())
        };
        vec![Cell::Other(what.into_any()), saving, Cell::Other(apply.into_any())]
    };
    let rows: Vec<_> = estimate.changes.iter().chain(&estimate.combined_change).map(row).collect();
    if rows.is_empty() {
        return ().into_any();
    }
    card(
        "calc-changes",
        "To make it fit, least intrusive first",
        None,
        table(&["Change", "Saves", "Result"], rows),
    )
}

fn term_row(term: &Term) -> Vec<Cell> {
    let formula = view! { <code>{term.formula.clone()}</code> <span class="muted">" = " {term.numbers.clone()}</span> };
    // Backward's temporaries carry the name of the part that they belong to.
    let remark = (term.category == Category::BackwardTemp).then_some("in backward");
    let name = view! {
        <span class="calc-name" title=term.category.label()>
            <Swatch category=term.category /> {term.label} <span class="muted">{remark}</span>
        </span>
    };
    vec![Cell::Other(name.into_any()), Cell::Other(formula.into_any()), Cell::Bytes(term.bytes)]
}

pub(super) fn terms(estimate: &Estimate) -> AnyView {
    let fit = &estimate.fit;
    let plain = |name, bytes| vec![name, Cell::Text(String::new()), Cell::Bytes(bytes)];
    let overhead = |(label, bytes): (&'static str, u64)| {
        let name = view! { <span class="calc-name"><span class="swatch calc-overhead"></span> {label}</span> };
        plain(Cell::Other(name.into_any()), bytes)
    };
    let rows = (estimate.terms.iter().map(term_row))
        .chain([plain(Cell::Strong("Peak of tensors"), estimate.peak_tensor_bytes)])
        .chain(fit.overheads().map(overhead))
        .chain([plain(Cell::Strong("Total"), fit.total_bytes)]);
    let symbols: Vec<_> = estimate.symbols.iter().map(ToString::to_string).collect();
    let content = view! {
        {table(&["Term", "Formula, in bytes", "Size"], rows.collect())}
        <p class="muted calc-aside">{symbols.join(" · ")}</p>
    };
    let values = |it: &Term| {
        vec![it.category.id().into(), it.label.into(), it.formula.as_str().into(), it.bytes.into()]
    };
    let overheads = fit
        .overheads()
        .map(|(label, bytes)| vec![Value::Null, label.into(), Value::Null, bytes.into()]);
    let rows = estimate.terms.iter().map(values).chain(overheads).collect();
    let export = export("estimate", &["category", "term", "formula", "bytes"], rows);
    card("calc-terms", "What is alive at the peak", Some(export), content.into_any())
}

pub(super) fn quick_formulas(estimate: &Estimate) -> AnyView {
    let formula = |it: &QuickFormula| {
        view! {
            <div>
                <p class="row">
                    <strong>{it.name}</strong>
                    <code>{it.formula}</code>
                    <span class="spacer"></span>
                    <strong><Bytes bytes=it.bytes /></strong>
                </p>
                {table(&["Term", "Formula, in bytes", "Size"], it.terms.iter().map(term_row).collect())}
                <p class="muted calc-aside">{it.legend}</p>
            </div>
        }
    };
    if estimate.quick_formulas.is_empty() {
        return ().into_any();
    }
    let ours = format!(
        "Published rules of thumb, for people who know them. The peak above is {}.",
        format_bytes(estimate.peak_tensor_bytes)
    );
    let content = view! { <p class="muted">{ours}</p> {estimate.quick_formulas.iter().map(formula).collect_view()} };
    card("calc-quick", "Quick formulas", None, content.into_any())
}

pub(super) fn trust(estimate: &Estimate) -> AnyView {
    let checked = match estimate.derived_only.join("; ") {
        _ if estimate.chart.is_empty() => return ().into_any(),
        derived if derived.is_empty() => "Each setting in use has been checked against simulated \
            traces of the real libraries, or against runs on GPUs."
            .to_owned(),
        derived => format!("Derived only, and not checked against a reference: {derived}."),
    };
    let versions = format!("The code modelled is that of {MODELLED_VERSIONS}.");
    card("calc-notes", "How far to trust this", None, bullets(vec![checked, versions]))
}

pub(super) fn bullets(lines: Vec<String>) -> AnyView {
    view! { <ul>{lines.into_iter().map(|line| view! { <li>{line}</li> }).collect_view()}</ul> }
        .into_any()
}
