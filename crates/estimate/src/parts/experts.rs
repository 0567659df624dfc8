//! A mixture of experts, as Transformers runs it with `grouped_mm`.

use std::rc::Rc;

use super::builder::{Builder, Dimensions};
use super::linear::linear;
use super::mlp::gate_halves;
use crate::model::{Activation, MlpKind, Transformer};
use crate::settings::Settings;
use crate::size::{Size, Symbol};
use crate::torch::{Dtype, Role, Shape, Tensor, Weight};

const LABEL: &str = "Experts";

/// In training, the experts' results are weighted this many bytes at a time.
const CHUNK_BYTES: f64 = (1 << 28) as f64;

/// A bare parameter. LoRA adapts it by adding its update to a whole copy.
struct Matrices {
    weight: Rc<Weight>,
    adapter: Option<[Rc<Weight>; 2]>,
}

pub(super) struct Experts {
    per_token: Size,
    intermediate: Size,
    wide_scores: bool,
    chunked: bool,
    router: Matrices,
    gate_up: Matrices,
    down: Matrices,
}

pub(crate) fn sums_in_chunks(spec: &Transformer, settings: &Settings) -> bool {
    let MlpKind::Experts { per_token, wide_scores, .. } = spec.mlp else { return false };
    chunked(settings, spec.hidden as f64 * per_token as f64, wide_scores)
}

fn chunked(settings: &Settings, values_per_token: f64, wide_scores: bool) -> bool {
    let dtype = if wide_scores { Dtype::Fp32 } else { settings.weight_dtype() };
    let tokens = (Size::BATCH * Size::SEQ).at(settings.load);
    settings.training && tokens * values_per_token * dtype.bytes() > CHUNK_BYTES
}

impl Matrices {
    /// The weight as the product sees it.
    fn adapted(&self, like: &Tensor) -> Tensor {
        let graph = &like.graph;
        if self.weight.role == Role::Quantized {
            return graph.constant(self.weight.shape, like.dtype);
        }
        let weight = self.weight.tensor(graph);
        let Some(adapter) = &self.adapter else { return weight };
        graph.label("LoRA adapters");
        let [down, up] = adapter.each_ref().map(|factor| factor.tensor(graph).to(weight.dtype));
        up.matmul(down, None, weight.shape)
    }
}

impl Experts {
    pub(super) fn new(
        builder: &mut Builder,
        size: Dimensions,
        count: u64,
        per_token: u64,
        wide_scores: bool,
    ) -> Self {
        let Dimensions { hidden, intermediate, .. } = size;
        let count = builder.symbol(Symbol::Experts, count);
        let per_token = builder.symbol(Symbol::ExpertsPerToken, per_token);
        let router = builder.matrix(count, hidden);
        let router = Matrices {
            adapter: builder.adapter(&["mlp.gate"], router.shape, Size::ONE),
            weight: router,
        };
        let mut stacked = |paths: &[&'static str], one: Shape, fused: f64| {
            let shape = Shape::new(count * one.rows, one.width);
            let (dtype, role) = if builder.settings.four_bit {
                (Dtype::Nibble, Role::Quantized)
            } else {
                builder.usual_kind()
            };
            let weight = builder.add_stack(count, shape, dtype, role);
            Matrices { weight, adapter: builder.adapter(paths, one, count * fused) }
        };
        Self {
            gate_up: stacked(
                &["w1", "w3", "gate_proj", "up_proj"],
                Shape::new(intermediate * 2.0, hidden),
                2.0,
            ),
            down: stacked(&["w2", "down_proj"], Shape::new(hidden, intermediate), 1.0),
            chunked: chunked(builder.settings, hidden.fixed * per_token.fixed, wide_scores),
            per_token,
            intermediate,
            wide_scores,
            router,
        }
    }

    pub(super) fn forward(&self, x: &Tensor, activation: Activation) -> Tensor {
        let graph = &x.graph;
        let routed = Shape::new(x.shape.rows * self.per_token, x.shape.width);
        let scores = self.route(x);
        graph.label(LABEL);
        let order = graph.constant(routed.with_width(Size::plain(3.0)), Dtype::Long);
        let selected = x.gather(routed);
        let wide = routed.with_width(self.intermediate * 2.0);
        let gate_up = self.gate_up.adapted(x);
        graph.label(LABEL);
        let mut result = selected.clone().to(gate_up.dtype).matmul(gate_up.clone(), None, wide);
        result = gate_halves(activation, result);
        let down = self.down.adapted(x);
        graph.label(LABEL);
        result = result.matmul(down.clone(), None, routed);
        result = result.reorder(&order);
        let sum = if self.chunked {
            result.weighted_sum_in_chunks(&scores, x.shape, CHUNK_BYTES)
        } else {
            (&result * &scores).autocast_up().reduce(x.shape)
        };
        sum.to(x.dtype)
    }

    /// The weight of each token's chosen experts.
    fn route(&self, x: &Tensor) -> Tensor {
        x.graph.label("Router");
        let logits = match &self.router.adapter {
            None => linear(x, &self.router.weight, None),
            Some(_) => {
                let shape = x.shape.with_width(self.router.weight.shape.rows);
                x.clone().autocast_down().matmul(
                    self.router.adapted(x).autocast_down(),
                    None,
                    shape,
                )
            }
        };
        let dtype = if self.wide_scores { Dtype::Fp32 } else { logits.dtype };
        logits.softmax(true).largest(x.shape.with_width(self.per_token)).to(dtype)
    }
}
