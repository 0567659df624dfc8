//! What would make the run fit.

use highwater_estimate::{Change, Estimate};
use leptos::prelude::*;

use super::Answer;
use super::cells::{Cell, Cells};

fn row(change: &Change) -> Vec<Cell> {
    vec![
        Cell::Offer(change.title.clone(), change.cost, change.fits),
        if change.saving_bytes > 0 { Cell::Bytes(change.saving_bytes) } else { Cell::Empty },
        Cell::Bytes(change.total_bytes),
        Cell::Try(change.settings.clone(), change.title.clone()),
    ]
}

pub(super) fn changes(answer: Answer) -> AnyView {
    let rows = |it: &Estimate| it.all_changes().into_iter().map(row).collect();
    let rows = Cells::new(move || answer.with(|it| (!it.changes_are_pending).then(|| rows(it)))?);
    let is_pending = answer.text(|it| it.changes_are_pending.to_string());
    let dead_end = answer.text(|it| it.dead_end().unwrap_or_default().to_owned());
    let table = rows.table("<>>>", &["Change", "Saves", "Then needs", "Apply"]);
    let content = view! { <div aria-busy=is_pending>{table}</div> <p class="muted">{dead_end}</p> };
    rows.card("calc-changes", "To make it fit, least intrusive first", None, content.into_any())
}
