//! What would make the run fit.

use highwater_estimate::{Change, Estimate};
use leptos::prelude::*;

use super::Answer;
use super::cells::{Cell, Cells};

fn row(change: &Change) -> Vec<Cell> {
    vec![
        Cell::Strong(change.title.clone(), change.cost),
        if change.saving_bytes > 0 { Cell::Bytes(change.saving_bytes) } else { Cell::Empty },
        Cell::Bytes(change.total_bytes),
        if change.fits { Cell::Badge(String::new(), "good", "Enough") } else { Cell::Empty },
        Cell::Try(change.settings.clone(), change.title.clone()),
    ]
}

pub(super) fn changes(answer: Answer) -> AnyView {
    let rows = |it: &Estimate| it.changes.iter().chain(&it.combined_change).map(row).collect();
    let rows = Cells::new(move || answer.with(|it| (!it.changes_are_pending).then(|| rows(it)))?);
    let is_pending = answer.text(|it| it.changes_are_pending.to_string());
    let table = rows.table("<>><>", &["Change", "Saves", "Then needs", "Verdict", "Apply"]);
    let content = view! { <div aria-busy=is_pending>{table}</div> };
    rows.card("calc-changes", "To make it fit, least intrusive first", None, content.into_any())
}
