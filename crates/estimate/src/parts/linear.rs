//! A linear layer, with its 4-bit form and its LoRA adapter.

use std::rc::Rc;

use super::builder::{Builder, OUTPUT_PATH};
use crate::size::Size;
use crate::torch::{Dtype, Role, Shape, Tensor, Weight};

pub(super) struct Linear {
    pub(super) weight: Rc<Weight>,
    bias: Option<Rc<Weight>>,
    adapter: Option<[Rc<Weight>; 2]>,
    /// The type in which a 4-bit weight is multiplied.
    compute: Dtype,
}

impl Linear {
    pub(super) fn new(
        builder: &mut Builder,
        path: &'static str,
        from: Size,
        to: Size,
        bias: bool,
    ) -> Self {
        let weight = if builder.settings.four_bit && path != OUTPUT_PATH {
            builder.add(Shape::new(to, from), Dtype::Nibble, Role::Quantized)
        } else {
            builder.matrix(to, from)
        };
        Self::sharing(builder, path, weight, bias)
    }

    pub(super) fn sharing(
        builder: &mut Builder,
        path: &'static str,
        weight: Rc<Weight>,
        bias: bool,
    ) -> Self {
        Self {
            bias: bias.then(|| builder.vector(weight.shape.rows)),
            adapter: builder.adapter(&[path], weight.shape, Size::ONE),
            compute: builder.settings.precision.compute_dtype(),
            weight,
        }
    }

    pub(super) fn forward(&self, label: &'static str, x: &Tensor) -> Tensor {
        x.graph.label(label);
        let result = if self.weight.role == Role::Quantized {
            x.clone().to(self.compute).matmul_4bit(self.weight.shape).to(x.dtype)
        } else {
            linear(x, &self.weight, self.bias.as_ref())
        };
        let Some([down, up]) = &self.adapter else { return result };
        x.graph.label("LoRA adapters");
        let dtype = result.dtype;
        let x = x.clone().to(down.dtype);
        let update = linear(&linear(&x, down, None), up, None);
        let update = update.scaled();
        x.graph.label(label);
        (result + update).to(dtype)
    }
}

/// `F.linear`.
pub(super) fn linear(x: &Tensor, weight: &Rc<Weight>, bias: Option<&Rc<Weight>>) -> Tensor {
    let bias = bias.map(|bias| bias.for_matmul(&x.graph));
    let (matrix, shape) = (weight.for_matmul(&x.graph), x.shape.with_width(weight.shape.rows));
    x.clone().autocast_down().matmul(matrix, bias, shape)
}
