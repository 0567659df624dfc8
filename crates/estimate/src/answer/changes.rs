//! The changes that would make a run fit. Each saving is a whole new estimate.

use std::cell::Cell;

use highwater_terms::format_count;
use serde::Serialize;

use super::candidates::{candidates, sharded_over, smaller_batch};
use super::{Fit, Predictor, Verdict};
use crate::form::{Field, Form, GPUS, Question};
use crate::settings::Settings;
use crate::step::Traces;

/// A saving below this share of the total is not worth a line, unless it is enough.
const WORTHWHILE_SHARE: f64 = 0.01;
const GPU_COUNTS: [u64; 10] = [2, 4, 8, 16, 32, 64, 128, 256, 512, 1024];
/// Tensor parallelism needs the fast links within one machine.
const GPU_COUNTS_IN_A_MACHINE: [u64; 3] = [2, 4, 8];

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Change {
    pub title: String,
    /// What it costs.
    pub cost: &'static str,
    pub saving_bytes: u64,
    /// What the run then needs, overheads included.
    pub total_bytes: u64,
    pub fits: bool,
    /// The settings that make it, in order.
    pub settings: Vec<(Field, String)>,
}

impl Form {
    pub fn apply(&mut self, change: &Change) {
        for (field, text) in &change.settings {
            self.set(*field, text);
        }
    }
}

pub(super) fn change(title: &str, cost: &'static str, settings: &[(Field, &str)]) -> Change {
    let settings = settings.iter().map(|(field, text)| (*field, (*text).to_owned())).collect();
    Change { title: title.to_owned(), cost, saving_bytes: 0, total_bytes: 0, fits: false, settings }
}

/// Judges changes to a form against its present fit.
struct Judge<'a> {
    form: &'a Form,
    question: &'a Question,
    fit: &'a Fit,
    traces: &'a Traces,
    has_time: &'a dyn Fn() -> bool,
    gave_up: Cell<bool>,
}

impl Judge<'_> {
    fn weigh(&self, change: Change) -> Option<Change> {
        self.try_out(change, false)
    }

    /// Cheaper than weighing it and looking.
    fn if_enough(&self, change: Change) -> Option<Change> {
        self.try_out(change, true)
    }

    fn try_out(&self, change: Change, must_fit: bool) -> Option<Change> {
        if self.gave_up.get() || !(self.has_time)() {
            self.gave_up.set(true);
            return None;
        }
        let mut form = self.form.clone();
        form.apply(&change);
        let question = self.question.with_settings_of(&form)?;
        let (predictor, load) = (Predictor::new(&question, self.traces), question.settings.load);
        if must_fit && !predictor.fits(load) {
            return None;
        }
        let total_bytes = question.budget.total_bytes(predictor.peak_bytes(load));
        Some(Change {
            saving_bytes: self.fit.total_bytes.saturating_sub(total_bytes),
            total_bytes,
            fits: total_bytes <= question.budget.capacity_bytes,
            ..change
        })
    }

    fn is_worthwhile(&self, change: &Change) -> bool {
        change.fits || change.saving_bytes as f64 >= self.fit.total_bytes as f64 * WORTHWHILE_SHARE
    }

    /// Makes every change, then takes back each that the run fits without.
    fn combine(&self, candidates: &[Change]) -> Option<Change> {
        let together = |changes: &[&Change]| {
            let titles: Vec<_> = changes.iter().map(|change| change.title.as_str()).collect();
            let settings = changes.iter().flat_map(|change| change.settings.clone()).collect();
            self.if_enough(Change {
                settings,
                ..change(&titles.join(" + "), "These together are enough.", &[])
            })
        };
        let mut chosen: Vec<_> = candidates.iter().collect();
        if chosen.len() < 2 {
            return None;
        }
        let mut best = together(&chosen)?;
        // Taking back the most intrusive first leaves the mildest set that is enough.
        for index in (0..chosen.len()).rev() {
            let left_out = chosen.remove(index);
            match together(&chosen) {
                Some(combined) => best = combined,
                None => chosen.insert(index, left_out),
            }
        }
        Some(best)
    }

    /// The fewest GPUs to shard over. Sharding leaves activations whole, so it may checkpoint them.
    fn shard_wider(&self, settings: &Settings) -> Option<Change> {
        let over = |gpus, checkpoints| self.if_enough(sharded_over(settings, gpus, checkpoints));
        let mut counts = GPU_COUNTS.into_iter().filter(|count| *count > settings.gpus);
        // More is not always less, since FSDP pads what does not divide evenly.
        counts
            .find_map(|count| over(count, true).map(|change| over(count, false).unwrap_or(change)))
    }

    /// The fewest GPUs to divide each layer between, as inference servers do.
    fn split_layers(&self, settings: &Settings) -> Option<Change> {
        let counts = GPU_COUNTS_IN_A_MACHINE.into_iter();
        counts.filter(|count| *count > settings.tensor_parallel).find_map(|count| {
            self.if_enough(change(
                &format!("Split each layer over {count} GPUs"),
                "Tensor parallelism, which needs fast links between them.",
                &[(Field::TensorParallel, &count.to_string())],
            ))
        })
    }
}

/// The single changes and the combined one. None if time ran out.
pub(super) fn to_make_it_fit(
    form: &Form,
    question: &Question,
    fit: &Fit,
    traces: &Traces,
    has_time: &dyn Fn() -> bool,
) -> Option<(Vec<Change>, Option<Change>)> {
    if fit.verdict == Verdict::Fits {
        return Some((Vec::new(), None));
    }
    let judge = Judge { form, question, fit, traces, has_time, gave_up: Cell::new(false) };
    let candidates = candidates(question);
    let mut singles: Vec<Change> = Vec::new();
    // Only changes milder than the first that is enough alone are worth combining.
    let mut combinable = 0;
    for candidate in &candidates {
        let is_batch = candidate.settings.iter().any(|(field, _)| *field == Field::Batch);
        // Accumulating keeps the gradients during forward, so the largest batch may be too large.
        let sizes = std::iter::successors(Some(fit.largest_batch), |batch| Some(batch * 3 / 4));
        let mut milder = sizes
            .take(3)
            .take_while(|batch| is_batch && *batch > 1)
            .map(|batch| smaller_batch(question, batch));
        let enough = milder.find_map(|change| judge.if_enough(change));
        singles.extend(
            enough
                .or_else(|| judge.weigh(candidate.clone()))
                .filter(|change| judge.is_worthwhile(change)),
        );
        combinable += usize::from(singles.iter().all(|change| !change.fits));
    }
    if let Some(seq) = fit.longest_seq.filter(|seq| *seq >= 64) {
        let seq = seq / 64 * 64;
        let title = format!("Shorten sequences to {} tokens", format_count(seq));
        singles.extend(judge.weigh(change(
            &title,
            "The model sees less at once.",
            &[(Field::Seq, &seq.to_string())],
        )));
    }
    if let Some(gpu) = GPUS.iter().find(|gpu| gpu.capacity_bytes >= fit.total_bytes) {
        let title = format!("Move to a larger GPU: {}", gpu.choice.label);
        singles.extend(judge.if_enough(change(
            &title,
            "Nothing else changes.",
            &[(Field::Gpu, gpu.choice.id)],
        )));
    }
    let settings = &question.settings;
    singles.extend(if settings.training {
        judge.shard_wider(settings)
    } else {
        judge.split_layers(settings)
    });
    let combined = judge.combine(&candidates[..combinable]);
    (!judge.gave_up.get()).then_some((singles, combined))
}
