//! The verdict and the few figures that most people came for.

use highwater_estimate::{Estimate, Fit, Verdict};
use highwater_terms::format_count;
use leptos::prelude::*;

use super::Answer;
use super::cells::{Cell, figure, lines, percent};
use crate::state::calculator::Settings;
use crate::widgets::CopyButton;

fn figures(estimate: &Estimate) -> Vec<Vec<Cell>> {
    let trained = match estimate.trainable_count {
        0 => "none trained".to_owned(),
        count if count == estimate.parameter_count => "all trained".to_owned(),
        count => format!("{} trained", format_count(count)),
    };
    let peak = figure(
        "Peak of tensors",
        Cell::Bytes(estimate.peak_tensor_bytes),
        estimate.peak_moment.clone(),
    );
    let limits = estimate
        .fit
        .limits()
        .into_iter()
        .map(|it| figure(it.label, Cell::Text(it.value), it.remark));
    let parameters =
        figure("Parameters", Cell::Text(format_count(estimate.parameter_count)), trained);
    [peak].into_iter().chain(limits).chain([parameters]).collect()
}

fn gauge_bytes(fit: &Fit) -> u64 {
    fit.total_bytes.max(fit.capacity_bytes)
}

pub(super) fn headline(answer: Answer, settings: Settings) -> AnyView {
    let class = answer.text(|it| {
        let tone = match it.fit.verdict {
            Verdict::Fits if !it.fit.weights_only => "good",
            Verdict::Fits | Verdict::Tight => "warning",
            Verdict::DoesNotFit => "problem",
        };
        format!("calc-verdict {tone}")
    });
    let bar = answer.cells(|it| {
        let overhead_bytes = it.fit.total_bytes - it.peak_tensor_bytes;
        vec![vec![Cell::Bar {
            bytes: it.peak_by_category,
            overhead_bytes,
            whole_bytes: gauge_bytes(&it.fit),
        }]]
    });
    let limit =
        answer.text(|it| format!("left:{}", percent(it.fit.capacity_bytes, gauge_bytes(&it.fit))));
    let derived = answer.text(|it| it.derived_only.join("; "));
    let notes = answer.cells(|it| lines(it.notes.clone()));
    let note = move |row| view! { <p class="muted calc-aside">{notes.at(row, 0)}</p> }.into_any();
    view! {
        <div class="card calc-headline">
            <div class="row">
                <h2 class=class tabindex="-1">{answer.text(|it| it.fit.heading().to_owned())}</h2>
                <p>{answer.text(|it| it.fit.sentence())}</p>
                <span class="badge warning" hidden=move || answer.with(|it| it.approximate) != Some(true)>"Approximate"</span>
                <span class="badge warning" title=derived hidden=move || derived.with(String::is_empty)>"Partly unchecked"</span>
                <span class="spacer"></span>
                <CopyButton text=Signal::derive(move || settings.link()) label="Copy link" />
            </div>
            <div class="calc-gauge">
                {bar.at(0, 0)}
                <span class="calc-limit" title="The GPU's capacity" style=limit></span>
            </div>
            {answer.cells(figures).figures()}
            {notes.each_row(note)}
        </div>
    }
    .into_any()
}
