//! Cards and tables that follow the answer as it is typed.
//!
//! Rebuilding a view sets all of its attributes anew, and the browser then restyles and lays out
//! whatever is inside. So the frame of each part is built once, and only a changed cell is rebuilt.

use highwater_analysis::share::Sheet;
use highwater_estimate::Field;
use highwater_terms::{ByCategory, Category, format_bytes, format_change, plural};
use leptos::prelude::*;
use serde_json::Value;

use crate::browser::focus_soon;
use crate::state::calculator::try_change;
use crate::state::use_app;
use crate::views::share::{ExportTable, Rows};

#[derive(Clone, Default, PartialEq)]
pub(super) enum Cell {
    #[default]
    Empty,
    Text(String),
    Strong(&'static str),
    /// A change's title, its cost, and whether it is enough.
    Offer(String, &'static str, bool),
    /// After its category's colour, or the hatching of overheads, and before a remark.
    Name(Option<Category>, &'static str, &'static str),
    Bytes(u64),
    Change(i64),
    /// In symbols and in numbers.
    Formula(String, String),
    /// A text, and the tone and words of the badge after it.
    Badge(String, &'static str, &'static str),
    /// Categories side by side and then the overheads, as shares of the whole.
    Bar {
        bytes: ByCategory,
        overhead_bytes: u64,
        whole_bytes: u64,
    },
    /// A button that makes these settings, and the name of that change.
    Try(Vec<(Field, String)>, String),
}

impl Cell {
    pub(super) fn category(category: Category) -> Self {
        Self::Name(Some(category), category.label(), "")
    }

    fn into_view(self) -> AnyView {
        match self {
            Self::Empty => ().into_any(),
            Self::Text(text) => text.into_any(),
            Self::Strong(text) => view! { <strong>{text}</strong> }.into_any(),
            Self::Offer(title, cost, is_enough) => view! {
                {is_enough.then(|| view! { <span class="badge good">"Enough"</span> " " })}
                <strong>{title}</strong> " " <span class="muted">{cost}</span>
            }
            .into_any(),
            Self::Name(category, label, remark) => view! {
                <span class="calc-name" title=category.map(Category::meaning)>
                    <span class="swatch" style=colour(category)></span>
                    {label}
                    <span class="muted">{remark}</span>
                </span>
            }
            .into_any(),
            Self::Bytes(bytes) => {
                view! { <span title=plural(bytes, "byte")>{format_bytes(bytes)}</span> }.into_any()
            }
            Self::Change(bytes) => format_change(bytes).into_any(),
            Self::Formula(symbols, numbers) => {
                view! { <code>{symbols}</code> <span>{format!(" = {numbers}")}</span> }.into_any()
            }
            Self::Badge(text, tone, words) => {
                view! { {text} " " <span class=format!("badge {tone}")>{words}</span> }.into_any()
            }
            Self::Bar { bytes, overhead_bytes, whole_bytes } => {
                bar(bytes, overhead_bytes, whole_bytes)
            }
            Self::Try(settings, title) => {
                let app = use_app();
                let apply = move |event: web_sys::MouseEvent| {
                    // By the second click of a double click, another change has taken this row.
                    if event.detail() < 2 {
                        try_change(app, &settings);
                        focus_soon(".calc-verdict");
                    }
                };
                view! { <button aria-label=format!("Try: {title}") on:click=apply>"Try"</button> }
                    .into_any()
            }
        }
    }
}

fn colour(category: Option<Category>) -> String {
    format!("background:var(--{})", category.map_or("calc-overheads", Category::id))
}

pub(super) fn percent(part: u64, whole: u64) -> String {
    format!("{:.2}%", part as f64 * 100.0 / whole.max(1) as f64)
}

fn bar(bytes: ByCategory, overhead_bytes: u64, whole_bytes: u64) -> AnyView {
    let slice = |(category, bytes): (Option<Category>, u64)| {
        view! {
            <span
                title=format!("{}: {}", category.map_or("Overheads", Category::label), format_bytes(bytes))
                style=format!("width:{};{}", percent(bytes, whole_bytes), colour(category))
            ></span>
        }
    };
    let slices = bytes.iter().map(|(category, bytes)| (Some(category), bytes));
    let slices = slices.chain([(None, overhead_bytes)]).filter(|slice| slice.1 > 0);
    view! { <div class="calc-bar" aria-hidden="true">{slices.map(slice).collect_view()}</div> }
        .into_any()
}

/// Rows of cells. One effect compares them with what is on show and wakes only those that differ,
/// which costs far less than a subscription for each.
#[derive(Clone, Copy)]
pub(super) struct Cells {
    rows: StoredValue<Vec<Vec<Cell>>>,
    row_count: RwSignal<usize>,
    on_show: StoredValue<Vec<(usize, usize, RwSignal<Cell>)>>,
}

impl Cells {
    /// While `read` gives nothing, the rows stay as they are.
    pub(super) fn new(read: impl Fn() -> Option<Vec<Vec<Cell>>> + 'static) -> Self {
        Self::following(Box::new(read))
    }

    /// Not generic, for the size of the module.
    fn following(read: Box<dyn Fn() -> Option<Vec<Vec<Cell>>>>) -> Self {
        let cells = Self::fixed(untrack(&read).unwrap_or_default());
        Effect::new(move || {
            if let Some(rows) = read() {
                untrack(|| cells.replace(rows));
            }
        });
        cells
    }

    pub(super) fn fixed(rows: Vec<Vec<Cell>>) -> Self {
        let row_count = RwSignal::new(rows.len());
        Self { rows: StoredValue::new(rows), row_count, on_show: StoredValue::default() }
    }

    fn replace(self, rows: Vec<Vec<Cell>>) {
        let mut on_show = self.on_show.write_value();
        on_show.retain(|(_, _, shown)| !shown.is_disposed());
        for (row, column, shown) in on_show.iter() {
            let cell = rows.get(*row).and_then(|cells| cells.get(*column));
            if let Some(cell) = cell.filter(|cell| shown.with(|shown| shown != *cell)) {
                shown.set(cell.clone());
            }
        }
        if self.row_count.get() != rows.len() {
            self.row_count.set(rows.len());
        }
        self.rows.set_value(rows);
    }

    pub(super) fn at(self, row: usize, column: usize) -> AnyView {
        let cell = self.rows.with_value(|rows| rows.get(row)?.get(column).cloned());
        let shown = RwSignal::new(cell.unwrap_or_default());
        self.on_show.write_value().push((row, column, shown));
        (move || shown.get().into_view()).into_any()
    }

    pub(super) fn each_row(
        self,
        row: impl Fn(usize) -> AnyView + Send + Sync + 'static,
    ) -> AnyView {
        self.each_row_by(Callback::new(row))
    }

    fn each_row_by(self, row: Callback<usize, AnyView>) -> AnyView {
        view! { <For each=move || 0..self.row_count.get() key=|index| *index children=move |index| row.run(index) /> }.into_any()
    }

    /// `layout` has a `<` for each column of text and a `>` for each of numbers.
    pub(super) fn table(self, layout: &'static str, headings: &[&'static str]) -> AnyView {
        let classes = move || layout.chars().map(|side| (side == '>').then_some("number"));
        let heading = |(class, text): (_, &&'static str)| view! { <th class=class>{*text}</th> };
        let row = move |row| {
            let cell = |(column, class)| view! { <td class=class>{self.at(row, column)}</td> };
            view! { <tr>{classes().enumerate().map(cell).collect_view()}</tr> }.into_any()
        };
        view! {
            <table class="data">
                <thead><tr>{classes().zip(headings).map(heading).collect_view()}</tr></thead>
                <tbody>{self.each_row(row)}</tbody>
            </table>
        }
        .into_any()
    }

    /// The first column.
    pub(super) fn bullets(self) -> AnyView {
        view! { <ul>{self.each_row(move |row| view! { <li>{self.at(row, 0)}</li> }.into_any())}</ul> }.into_any()
    }

    /// Each row has a label, a value and a remark.
    pub(super) fn figures(self) -> AnyView {
        let figure = move |row| {
            view! {
                <div>
                    <dt>{self.at(row, 0)}</dt>
                    <dd class="calc-value">{self.at(row, 1)}</dd>
                    <dd class="muted">{self.at(row, 2)}</dd>
                </div>
            }
            .into_any()
        };
        view! { <dl class="calc-figures">{self.each_row(figure)}</dl> }.into_any()
    }

    /// A card around `content`, which is left out while there are no rows.
    pub(super) fn card(
        self,
        class: &'static str,
        title: &'static str,
        tools: Option<AnyView>,
        content: AnyView,
    ) -> AnyView {
        view! {
            <div class=format!("card calc-card {class}") hidden=move || self.row_count.get() == 0>
                <div class="row"><h3>{title}</h3> <span class="spacer"></span> {tools}</div>
                {content}
            </div>
        }
        .into_any()
    }
}

/// One row for each line.
pub(super) fn lines(lines: impl IntoIterator<Item = String>) -> Vec<Vec<Cell>> {
    lines.into_iter().map(|line| vec![Cell::Text(line)]).collect()
}

pub(super) fn figure(label: &str, value: Cell, remark: String) -> Vec<Cell> {
    vec![Cell::Text(label.to_owned()), value, Cell::Text(remark)]
}

pub(super) fn export(
    name: &'static str,
    columns: &'static [&'static str],
    rows: impl Fn() -> Vec<Vec<Value>> + 'static,
) -> Option<AnyView> {
    let rows = Rows::made(move || Some(Sheet::new(columns, untrack(&rows))));
    Some(view! { <ExportTable name rows /> }.into_any())
}
