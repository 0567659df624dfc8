//! A whole transformer, or one pipeline stage of it.

use std::rc::Rc;

use super::attention::{MASKS, Surroundings};
use super::builder::{Builder, Dimensions};
use super::embedding::Embedder;
use super::head::Head;
use super::layer::{Layer, RESIDUAL};
use super::norm::Norm;
use super::rotary::RotaryTables;
use super::{Network, Output, Stage};
use crate::model::{Rotary, SlidingLayers, Transformer, Wiring};
use crate::settings::{Kernel, Settings};
use crate::size::Size;
use crate::tape::Place;
use crate::torch::{Dtype, Fsdp, Graph, Shape, Tensor, Unit};

/// Layers that are alike, traced once.
struct Run {
    layer: Rc<Layer>,
    weights: Unit,
    masked: bool,
    repeats: u32,
}

pub(super) struct Stack {
    graph: Rc<Graph>,
    fsdp: Option<Rc<Fsdp>>,
    size: Dimensions,
    dtype: Dtype,
    embedder: Option<Embedder>,
    runs: Vec<Run>,
    final_norm: Option<Norm>,
    head: Option<Rc<Head>>,
    rotary: Option<Rotary>,
    mask: Option<(Dtype, Size)>,
    checkpointing: bool,
    use_cache: bool,
}

/// Whether each run of layers is masked, and its length. The layers at either end are traced
/// singly, because what they free and keep differs from the layers between.
fn runs(masked: &[bool], first_has_no_gradient: bool) -> Vec<(bool, u32)> {
    let alike = masked.iter().all(|it| *it == masked[0]);
    let (first, rest) =
        masked.split_at(masked.len().min(if alike && !first_has_no_gradient { 1 } else { 2 }));
    let (middle, last) = rest.split_at(rest.len().saturating_sub(if alike { 1 } else { 2 }));
    let grouped =
        [true, false].map(|kind| (kind, middle.iter().filter(|it| **it == kind).count() as u32));
    let single = |masked: &bool| (*masked, 1);
    let all = first.iter().map(single).chain(grouped).chain(last.iter().map(single));
    all.filter(|(_, repeats)| *repeats > 0).collect()
}

/// The type and rows of the mask that the model makes, if any.
fn mask(spec: &Transformer, settings: &Settings) -> Option<(Dtype, Size)> {
    let any_slides = (0..spec.layers).any(|layer| spec.window.slides(layer));
    match settings.attention {
        Kernel::Eager if spec.mask_buffers => Some((Dtype::Byte, Size::SEQ)),
        Kernel::Eager if spec.causal => {
            // A model with both kinds of layer makes a mask for each kind.
            let count =
                if any_slides && spec.window.layers != SlidingLayers::All { 2.0 } else { 1.0 };
            Some((settings.weight_dtype(), Size::BATCH * Size::SEQ * count))
        }
        Kernel::Sdpa if any_slides && spec.window.is_reached(settings.load.seq) => {
            Some((Dtype::Byte, Size::SEQ))
        }
        _ => None,
    }
}

impl Stack {
    pub(super) fn new(builder: &mut Builder, spec: &Transformer, stage: Stage) -> Self {
        let settings = builder.settings;
        let size = builder.dimensions(spec);
        let is_last = stage.index + 1 == stage.count;
        let embedder = (stage.index == 0).then(|| Embedder::new(builder, spec, size));
        let boundary = |index: u64| (spec.layers * index).div_ceil(stage.count);
        let mask = mask(spec, settings);
        let is_masked = |layer| {
            mask.is_some() && (settings.attention == Kernel::Eager || spec.window.slides(layer))
        };
        let masked: Vec<_> =
            (boundary(stage.index)..boundary(stage.index + 1)).map(is_masked).collect();
        let runs: Vec<_> = runs(&masked, settings.lora.is_some() && !settings.checkpointing)
            .into_iter()
            .map(|(masked, repeats)| {
                builder.layers = Some(repeats);
                builder.layer_count += u64::from(repeats);
                let (layer, weights) =
                    builder.layer_unit(|builder| Layer::new(builder, spec, size));
                Run { layer: Rc::new(layer), weights, masked, repeats }
            })
            .collect();
        builder.layers = None;
        let has_final_norm = is_last && spec.wiring != Wiring::AfterResidual;
        let final_norm = has_final_norm.then(|| Norm::new(builder, spec.norm, size.hidden));
        let table = embedder.as_ref().map(|embedder| &embedder.table);
        let head = is_last.then(|| Rc::new(Head::new(builder, spec, size, table)));

        Self {
            graph: builder.graph.clone(),
            fsdp: builder.fsdp.clone(),
            size,
            dtype: settings.weight_dtype(),
            embedder,
            runs,
            final_norm,
            head,
            rotary: spec.rotary,
            mask,
            checkpointing: settings.checkpointing,
            use_cache: settings.use_cache && !settings.checkpointing,
        }
    }

    fn run_layers(&self, mut x: Tensor, cache: &mut Vec<Tensor>) -> Tensor {
        self.graph.label(MASKS);
        let mask =
            self.mask.map(|(dtype, rows)| self.graph.constant(Shape::new(rows, Size::SEQ), dtype));
        let rotary = self.rotary.map(|kind| RotaryTables::new(kind, self.size.head_dim, &x));
        let shared_cache = self.use_cache.then(Rc::default);
        for run in &self.runs {
            self.graph.enter(Place::Layers, run.repeats);
            let mask = mask.clone().filter(|_| run.masked);
            let around = Surroundings { rotary: rotary.clone(), mask, cache: shared_cache.clone() };
            let layer = run.layer.clone();
            let forward = || {
                if self.checkpointing {
                    x.checkpoint(move |x| layer.forward(x, &around))
                } else {
                    layer.forward(&x, &around)
                }
            };
            x = match &self.fsdp {
                Some(fsdp) => fsdp.run_layer(run.weights.clone(), forward),
                None => forward(),
            };
        }
        self.graph.enter(Place::Head, 1);
        cache.extend(shared_cache.iter().flat_map(|cache| cache.take()));
        self.final_norm.iter().fold(x, |x, norm| norm.forward(&x))
    }
}

impl Network for Stack {
    fn forward(&self) -> Output {
        let batch = self.embedder.as_ref().map(|embedder| embedder.batch(&self.graph));
        let (embedded, bound) = match self.embedder.as_ref().zip(batch.as_ref()) {
            Some((embedder, batch)) => embedder.forward(batch),
            None => {
                self.graph.label(RESIDUAL);
                let shape = Shape::new(self.size.tokens, self.size.hidden);
                (self.graph.constant(shape, self.dtype).requiring_grad(), Vec::new())
            }
        };
        let mut tensors = Vec::new();
        let hidden = self.run_layers(embedded, &mut tensors);
        drop(bound);
        let Some(head) = &self.head else { return Output { loss: Some(hidden), tensors } };
        let (loss, logits) = head.clone().forward(&hidden);
        tensors.extend(logits);
        Output { loss, tensors }
    }
}
