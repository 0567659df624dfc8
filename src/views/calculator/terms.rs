//! The working behind the answer: its terms, the quick formulas, and how far to trust it.

use highwater_estimate::{Estimate, MODELLED_VERSIONS, QuickFormula, Term};
use highwater_terms::{Category, format_bytes};
use leptos::prelude::*;
use serde_json::Value;

use super::Answer;
use super::cells::{Cell, Cells, export, lines};
use crate::widgets::use_in_sight;

pub(super) fn working(answer: Answer) -> AnyView {
    let node = NodeRef::new();
    let answer = answer.while_in_sight(use_in_sight(node));
    view! { <div class="calc-answer" node_ref=node>{terms(answer)} {quick_formulas(answer)} {trust(answer)}</div> }.into_any()
}

fn term_table(rows: Cells) -> AnyView {
    rows.table("<<>", &["Term", "Formula, in bytes", "Size"])
}

fn term_row(term: &Term) -> Vec<Cell> {
    // Backward's temporaries carry the name of the part that they belong to.
    let remark = if term.category == Category::BackwardTemp { "in backward" } else { "" };
    vec![
        Cell::Name(Some(term.category), term.label, remark),
        Cell::Formula(term.formula.clone(), term.numbers.clone()),
        Cell::Bytes(term.bytes),
    ]
}

fn term_rows(estimate: &Estimate) -> Vec<Vec<Cell>> {
    let plain = |name, bytes| vec![name, Cell::Empty, Cell::Bytes(bytes)];
    let overhead = |(label, bytes)| plain(Cell::Name(None, label, ""), bytes);
    (estimate.terms.iter().map(term_row))
        .chain([plain(Cell::Strong("Peak of tensors"), estimate.peak_tensor_bytes)])
        .chain(estimate.fit.overheads().map(overhead))
        .chain([plain(Cell::Strong("Total"), estimate.fit.total_bytes)])
        .collect()
}

fn term_values(estimate: &Estimate) -> Vec<Vec<Value>> {
    let term = |it: &Term| {
        vec![
            it.category.id().into(),
            it.label.into(),
            it.formula.as_str().into(),
            it.bytes.into(),
            it.numbers.as_str().into(),
        ]
    };
    let overhead = |(label, bytes): (&str, u64)| {
        vec![Value::Null, label.into(), Value::Null, bytes.into(), Value::Null]
    };
    estimate.terms.iter().map(term).chain(estimate.fit.overheads().map(overhead)).collect()
}

fn terms(answer: Answer) -> AnyView {
    let rows = answer.cells(term_rows);
    let symbols = answer
        .text(|it| it.symbols.iter().map(ToString::to_string).collect::<Vec<_>>().join(" · "));
    let content = view! { {term_table(rows)} <p class="muted calc-aside">{symbols}</p> };
    let values = move || answer.with(term_values).unwrap_or_default();
    let export = export("estimate", &["category", "term", "formula", "bytes", "numbers"], values);
    rows.card("calc-terms", "What is alive at the peak", export, content.into_any())
}

fn quick_formulas(answer: Answer) -> AnyView {
    let summary = |it: &QuickFormula| {
        let [name, formula, legend] =
            [it.name, it.formula, it.legend].map(|text| Cell::Text(text.to_owned()));
        vec![name, formula, Cell::Bytes(it.bytes), legend]
    };
    let formulas = answer.cells(move |it| it.quick_formulas.iter().map(summary).collect());
    let formula = move |index: usize| {
        let terms = answer.cells(move |it| {
            it.quick_formulas.get(index).iter().flat_map(|it| &it.terms).map(term_row).collect()
        });
        view! {
            <div>
                <p class="row">
                    <strong>{formulas.at(index, 0)}</strong>
                    <code>{formulas.at(index, 1)}</code>
                    <span class="spacer"></span>
                    <strong>{formulas.at(index, 2)}</strong>
                </p>
                {term_table(terms)}
                <p class="muted calc-aside">{formulas.at(index, 3)}</p>
            </div>
        }
        .into_any()
    };
    let ours = answer.text(|it| {
        let peak = format_bytes(it.peak_tensor_bytes);
        format!("Published rules of thumb, for people who know them. The peak above is {peak}.")
    });
    let content = view! { <p class="muted">{ours}</p> {formulas.each_row(formula)} };
    formulas.card("calc-quick", "Quick formulas", None, content.into_any())
}

fn trust(answer: Answer) -> AnyView {
    let notes = answer.cells(|estimate| {
        let checked = match estimate.derived_only.join("; ") {
            _ if estimate.chart.is_empty() => return Vec::new(),
            derived if derived.is_empty() && estimate.approximate => {
                "The model is only the nearest that is covered, so the figures are a guide."
                    .to_owned()
            }
            derived if derived.is_empty() => {
                "Each setting in use has been checked against simulated \
                traces of the real libraries, or against runs on GPUs."
                    .to_owned()
            }
            derived => format!("Derived only, and not checked against a reference: {derived}."),
        };
        lines([checked, format!("The code modelled is that of {MODELLED_VERSIONS}.")])
    });
    notes.card("calc-notes", "How far to trust this", None, notes.bullets())
}
