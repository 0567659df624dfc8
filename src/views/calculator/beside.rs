//! The prediction beside the open trace's peak.

use highwater_analysis::projection::{CategoryPair, Projected, SideBySide};
use highwater_estimate::Estimate;
use leptos::prelude::*;

use super::Answer;
use super::cells::{Cell, export};

fn rows(estimate: &Estimate, measured: &Projected, pair: &SideBySide) -> Vec<Vec<Cell>> {
    let row = |it: &CategoryPair| {
        let is_largest = pair.largest_difference == Some(it.category);
        vec![
            Cell::category(it.category),
            Cell::Bytes(it.predicted_bytes),
            Cell::Bytes(it.measured_bytes),
            Cell::Change(it.difference_bytes),
            if is_largest {
                Cell::Badge(String::new(), "warning", "Largest difference")
            } else {
                Cell::Empty
            },
        ]
    };
    let phases = measured.peak_phase.map(|phase| {
        format!("predicted in {}, measured in {}", estimate.peak_phase.id(), phase.id())
    });
    let total = vec![
        Cell::Strong("Peak, with workspaces"),
        Cell::Bytes(estimate.as_a_trace_would_show().total()),
        Cell::Bytes(measured.peak_requested_bytes),
        Cell::Change(pair.categories.iter().map(|it| it.difference_bytes).sum()),
        Cell::Text(phases.unwrap_or_default()),
    ];
    pair.categories.iter().map(row).chain([total]).collect()
}

pub(super) fn beside(answer: Answer, measured: Projected) -> AnyView {
    let measured_bytes = measured.peak_by_category;
    let pair = move |it: &Estimate| SideBySide::new(it.as_a_trace_would_show(), measured_bytes);
    let rows = answer.cells(move |it| rows(it, &measured, &pair(it)));
    let content = view! {
        <p>{answer.text(move |it| pair(it).sentence)}</p>
        {rows.table("<>>><", &["Category", "Predicted", "Measured", "Difference", "Remark"])}
    };
    let values = move || {
        let row = |it: CategoryPair| {
            vec![it.category.id().into(), it.predicted_bytes.into(), it.measured_bytes.into()]
        };
        answer.with(pair).into_iter().flat_map(|it| it.categories).map(row).collect()
    };
    let export = export("prediction", &["category", "predicted_bytes", "measured_bytes"], values);
    rows.card("calc-beside", "Predicted beside measured", export, content.into_any())
}
