//! What data parallelism and offloading leave on one GPU, and the buffers that ZeRO adds.

use std::rc::Rc;

use highwater_terms::Category;

use super::trainable;
use crate::parts::Builder;
use crate::settings::{Offload, Precision, Settings, Strategy};
use crate::size::Size;
use crate::torch::{Dtype, GradientStorage, Storage};

/// DeepSpeed's default `reduce_bucket_size`.
const ZERO_BUCKET_VALUES: f64 = 5e8;

/// The share of each kind of model state that stays on this GPU.
#[derive(Clone, Copy)]
pub(super) struct Sharding {
    pub(super) strategy: Strategy,
    pub(super) weights: f64,
    gradients: f64,
    pub(super) optimizer: f64,
    /// Whether 16-bit weights are updated through an fp32 copy. DeepSpeed always does so.
    pub(super) masters: bool,
}

impl Sharding {
    pub(super) fn new(settings: &Settings) -> Self {
        let strategy = settings.strategy;
        let share = |sharded_from: Strategy, offloaded_from: Offload| {
            if strategy < sharded_from {
                1.0
            } else if settings.offload >= offloaded_from {
                0.0
            } else {
                (settings.gpus as f64).recip()
            }
        };
        Self {
            strategy,
            weights: share(Strategy::Zero3, Offload::All),
            gradients: share(Strategy::Zero2, Offload::Optimizer),
            optimizer: share(Strategy::Zero1, Offload::Optimizer),
            masters: settings.training
                && (strategy.is_zero() || settings.precision == Precision::Bf16Master),
        }
    }

    /// Where weights are sharded, so are gradients, in the masters' type.
    pub(super) fn gradient_storage(self) -> GradientStorage {
        GradientStorage {
            share: self.gradients,
            widened: self.masters && self.strategy.shards_weights(),
            waits_for_unit: self.strategy == Strategy::Fsdp,
        }
    }

    /// ZeRO-3 gathers one module at a time, and the largest is budgeted for the whole pass.
    pub(super) fn gather_largest_weight(self, builder: &Builder) -> Option<Rc<Storage>> {
        let weights = builder.weights.iter().filter(|_| self.strategy == Strategy::Zero3);
        let sizes = weights.map(|weight| (weight.shape.values().fixed, weight.dtype));
        let (values, dtype) = sizes.max_by(|a, b| a.0.total_cmp(&b.0))?;
        Some(buffer(builder, "Gathered weights", values, dtype))
    }

    /// What ZeRO's gradients pass through on their way to being reduced, during backward.
    pub(super) fn reduction_bucket(self, builder: &Builder) -> Option<Rc<Storage>> {
        let weights = || trainable(&builder.weights);
        let dtype = weights().next().filter(|_| self.strategy.is_zero())?.dtype;
        let values = weights().map(|weight| weight.count()).sum::<f64>().min(ZERO_BUCKET_VALUES);
        Some(buffer(builder, "Gradients being reduced", values, dtype))
    }
}

fn buffer(builder: &Builder, label: &'static str, values: f64, dtype: Dtype) -> Rc<Storage> {
    builder.graph.hold(Category::Communication, label, Size::plain(values), dtype, 1)
}
