//! The search for changes that would make a run fit.

use highwater_terms::format_count;
use serde::Serialize;

use super::Verdict;
use super::candidates::{candidates, sharded_over, smaller_batch, split_over};
use super::judge::Judge;
use crate::form::{Field, Form, GPUS};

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
    /// Its place among the candidates, mildest first. What is no candidate comes after them.
    #[serde(skip)]
    pub(super) intrusion: usize,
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
    Change {
        title: title.to_owned(),
        cost,
        saving_bytes: 0,
        total_bytes: 0,
        fits: false,
        settings,
        intrusion: usize::MAX,
    }
}

/// The changes that are offered for a run that does not fit.
#[derive(Default)]
pub(super) struct Offers {
    pub(super) singles: Vec<Change>,
    pub(super) mildest_combined: Option<Change>,
    pub(super) other_combined: Option<Change>,
}

/// None if time ran out.
pub(super) fn to_make_it_fit(judge: &Judge) -> Option<Offers> {
    if judge.fit.verdict == Verdict::Fits {
        return Some(Offers::default());
    }
    let mut candidates = candidates(judge.question);
    let mut singles: Vec<_> = candidates.iter().filter_map(|it| alone(judge, it)).collect();
    // Only changes milder than the first that is enough alone are worth combining.
    if let Some(enough) = singles.iter().find(|change| change.fits) {
        candidates.retain(|it| it.intrusion < enough.intrusion);
    }
    let mildest_combined = combine(judge, &candidates);
    // The mildest may hinge on what the user cannot do, such as offloading.
    let other_combined = mildest_combined.as_ref().and_then(|mildest| {
        candidates.retain(|it| it.intrusion != mildest.intrusion);
        combine(judge, &candidates)
    });
    singles.extend(
        [shorter_sequences(judge), larger_gpu(judge), more_gpus(judge)].into_iter().flatten(),
    );
    (!judge.gave_up.get()).then_some(Offers { singles, mildest_combined, other_combined })
}

/// The candidate with its saving, if that is worth a line. A batch shrinks only as far as it must.
fn alone(judge: &Judge, candidate: &Change) -> Option<Change> {
    let is_batch = candidate.settings.iter().any(|(field, _)| *field == Field::Batch);
    // Accumulating keeps the gradients during forward, so the largest batch may be too large.
    let sizes = std::iter::successors(Some(judge.fit.largest_batch), |batch| Some(batch * 3 / 4));
    let mut milder = sizes.take(3).take_while(|batch| is_batch && *batch > 1);
    let enough = milder.find_map(|batch| judge.if_enough(smaller_batch(judge.question, batch)));
    let change = enough.or_else(|| judge.weigh(candidate.clone()))?;
    let least_bytes = judge.fit.total_bytes as f64 * WORTHWHILE_SHARE;
    (change.fits || change.saving_bytes as f64 >= least_bytes)
        .then_some(Change { intrusion: candidate.intrusion, ..change })
}

/// Makes every change, then takes back each that the run fits without.
fn combine(judge: &Judge, candidates: &[Change]) -> Option<Change> {
    let together = |changes: &[&Change]| {
        let titles: Vec<_> = changes.iter().map(|change| change.title.as_str()).collect();
        let [_, .., last] = changes else { return None };
        judge.if_enough(Change {
            settings: changes.iter().flat_map(|change| change.settings.clone()).collect(),
            intrusion: last.intrusion,
            ..change(&titles.join(" + "), last.cost, &[])
        })
    };
    let mut chosen: Vec<_> = candidates.iter().collect();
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

fn shorter_sequences(judge: &Judge) -> Option<Change> {
    let seq = judge.fit.longest_seq.filter(|seq| *seq >= 64)? / 64 * 64;
    let title = format!("Shorten sequences to {} tokens", format_count(seq));
    judge.weigh(change(&title, "The model sees less at once.", &[(Field::Seq, &seq.to_string())]))
}

fn larger_gpu(judge: &Judge) -> Option<Change> {
    let gpu = GPUS.iter().find(|gpu| gpu.capacity_bytes >= judge.fit.total_bytes)?.choice;
    let title = format!("Move to a larger GPU: {}", gpu.label);
    judge.if_enough(change(&title, "Nothing else changes.", &[(Field::Gpu, gpu.id)]))
}

/// The fewest that are enough. More is not always less, since FSDP pads what does not divide evenly.
fn more_gpus(judge: &Judge) -> Option<Change> {
    let settings = &judge.question.settings;
    if !settings.training {
        let counts = GPU_COUNTS_IN_A_MACHINE.into_iter();
        let mut counts = counts.filter(|count| *count > settings.tensor_parallel);
        return counts.find_map(|count| judge.if_enough(split_over(count)));
    }
    // Sharding leaves activations whole, so they may need checkpointing too.
    let over = |gpus, checkpoints| judge.if_enough(sharded_over(settings, gpus, checkpoints));
    let mut counts = GPU_COUNTS.into_iter().filter(|count| *count > settings.gpus);
    counts.find_map(|count| over(count, true).map(|change| over(count, false).unwrap_or(change)))
}
