//! Memory against batch size, with the GPU's capacity.

use highwater_analysis::timeline::{Axis, x_ticks};
use highwater_estimate::{BatchPoint, Estimate, Fit};
use highwater_terms::{format_bytes, format_count};
use leptos::prelude::*;

use super::Answer;
use super::cells::Cell;
use super::chart_frame::{Chart, Frame};
use crate::widgets::{Align, Ink};

pub(super) fn batch_plot(answer: Answer) -> AnyView {
    Chart { class: "calc-batches", title: "Memory by batch size", draw, caption, table: by_batch }
        .show(answer)
}

/// The plot runs from batch 1 to the curve's last.
fn share_across(fit: &Fit, batch: f64) -> f64 {
    (batch - 1.0) / fit.batch_curve.last().map_or(1.0, |last| last.batch as f64 - 1.0)
}

/// The point nearest the pointer, or else the chosen batch size.
fn shown_point(fit: &Fit, pointer: Option<f64>) -> Option<&BatchPoint> {
    let share = pointer.unwrap_or_else(|| share_across(fit, fit.batch as f64));
    let distance = |point: &&BatchPoint| (share_across(fit, point.batch as f64) - share).abs();
    fit.batch_curve.iter().min_by(|a, b| distance(a).total_cmp(&distance(b)))
}

fn draw(frame: &mut Frame, estimate: &Estimate) {
    let fit = &estimate.fit;
    let Some(last) = fit.batch_curve.last() else { return };
    frame.byte_axis(last.total_bytes.max(fit.capacity_bytes));
    let place = |frame: &Frame, it: &BatchPoint| {
        (frame.x(share_across(fit, it.batch as f64)), frame.y(it.total_bytes))
    };
    let (plot, accent, problem) =
        (frame.plot, frame.theme.colour("accent"), frame.theme.colour("problem"));
    for tick in x_ticks(Axis::Events, 1.0, last.batch as f64, plot.width() / 48.0) {
        let x = frame.x(share_across(fit, tick.at));
        let align = if x > plot.right - 16.0 { Align::Right } else { Align::Centre };
        frame.pen.text(&tick.label, (x, plot.bottom + 12.0), align, frame.theme.colour("muted"));
    }

    let curve: Vec<_> = fit.batch_curve.iter().map(|point| place(frame, point)).collect();
    frame.pen.polygon(
        &[&curve[..], &[(plot.right, plot.bottom), (plot.left, plot.bottom)]].concat(),
        Ink(accent, 0.1),
    );
    frame.pen.line(&curve, accent, 2.0);
    let y = frame.y(fit.capacity_bytes);
    frame.pen.dashed_line(&[(plot.left, y), (plot.right, y)], problem);
    // The curve rises, so it is furthest from the line at one of its ends.
    let (x, align) = if fit.largest_batch * 3 > last.batch {
        (plot.left + 4.0, Align::Left)
    } else {
        (plot.right, Align::Right)
    };
    frame.pen.text(
        &format!("GPU {}", format_bytes(fit.capacity_bytes)),
        (x, y - 9.0),
        align,
        problem,
    );
    if let Some(point) = shown_point(fit, frame.pointer) {
        frame.mark(place(frame, point), "", "accent");
    }
}

fn caption(answer: Answer, pointer: RwSignal<Option<f64>>) -> AnyView {
    let sentence = |it: &BatchPoint| {
        let (batch, total) = (format_count(it.batch), format_bytes(it.total_bytes));
        format!("Batch {batch} needs {total}, overheads included.")
    };
    let text = answer
        .text(move |it| shown_point(&it.fit, pointer.get()).map(sentence).unwrap_or_default());
    view! { <p class="muted">{text}</p> }.into_any()
}

fn by_batch(answer: Answer) -> AnyView {
    let rows = answer.cells(|Estimate { fit, .. }| {
        let row = |point: &BatchPoint| {
            let verdict = if point.total_bytes <= fit.capacity_bytes { "yes" } else { "no" };
            vec![
                Cell::Text(format_count(point.batch)),
                Cell::Bytes(point.total_bytes),
                Cell::Text(verdict.to_owned()),
            ]
        };
        fit.batch_curve.iter().map(row).collect()
    });
    rows.table("<><", &["Batch", "Needs", "Fits"])
}
