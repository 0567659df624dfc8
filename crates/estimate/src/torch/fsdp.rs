//! `fully_shard`: when a unit's weights are whole, and the flat buffers that its collectives use.

use std::cell::Cell;
use std::rc::Rc;

use highwater_terms::Category;

use super::{Dtype, Graph, Storage, Weight};
use crate::size::Size;

/// Weights that are gathered together: one layer's, or all that lie outside the layers.
pub(crate) type Unit = Rc<[Rc<Weight>]>;
type Held = Cell<Option<Rc<Storage>>>;

const GATHERED: &str = "Gathered weights";
const GATHERING: &str = "All-gather buffers";
const REDUCING: &str = "Reduce-scatter buffers";

pub(crate) struct Fsdp {
    graph: Rc<Graph>,
    /// On one GPU there is nothing to gather, and weights are only copied.
    has_peers: bool,
    /// Each buffer outlives its unit, so that the next collective can overlap with compute.
    gathering: Held,
    reducing: Held,
    /// The last to finish forward, which backward fetches ahead.
    latest: Cell<Option<Unit>>,
}

impl Fsdp {
    pub(crate) fn new(graph: Rc<Graph>, gpus: u64) -> Rc<Self> {
        let (gathering, reducing, latest) = Default::default();
        Rc::new(Self { graph, has_peers: gpus > 1, gathering, reducing, latest })
    }

    /// The root stays whole from the start of forward to the end of backward.
    pub(crate) fn run_root<T>(self: &Rc<Self>, unit: Unit, forward: impl FnOnce() -> T) -> T {
        let this = self.clone();
        self.graph.on_backward(Box::new(move || drop(this.reducing.take())));
        let _whole = self.begin(&unit);
        let result = forward();
        self.gathering.take();
        let (this, last_layer) = (self.clone(), self.latest.take());
        self.graph.on_backward(Box::new(move || this.fetch(last_layer)));
        result
    }

    pub(crate) fn run_layer<T>(self: &Rc<Self>, unit: Unit, forward: impl FnOnce() -> T) -> T {
        let whole = self.begin(&unit);
        let result = forward();
        whole.take();
        let (this, layer_before) = (self.clone(), self.latest.replace(Some(unit.clone())));
        self.graph.on_backward(Box::new(move || {
            whole.set(this.flat_weights(GATHERED, &unit));
            this.gathering.take();
            this.fetch(layer_before);
        }));
        result
    }

    /// Gathers the unit, and arranges for its gradients to be reduced once they are all there.
    fn begin(self: &Rc<Self>, unit: &Unit) -> Rc<Held> {
        self.fetch(Some(unit.clone()));
        let whole = Rc::new(Cell::new(self.flat_weights(GATHERED, unit)));
        let (this, unit, held) = (self.clone(), unit.clone(), whole.clone());
        self.graph.on_backward(Box::new(move || {
            held.take();
            this.reduce(&unit);
        }));
        whole
    }

    fn fetch(&self, unit: Option<Unit>) {
        if let Some(unit) = unit.filter(|_| self.has_peers) {
            self.gathering.set(self.flat_weights(GATHERING, &unit));
        }
    }

    fn reduce(&self, unit: &Unit) {
        let trained: Vec<_> = unit.iter().map(Rc::as_ref).filter(|it| it.is_trainable()).collect();
        self.reducing.take();
        self.reducing.set(self.flat(REDUCING, &trained, &|it| self.graph.gradients.dtype(it)));
        trained.iter().for_each(|weight| drop(weight.whole_gradient.take()));
        trained.iter().for_each(|weight| weight.hold_gradient(&self.graph, 1));
    }

    fn flat_weights(&self, label: &'static str, unit: &Unit) -> Option<Rc<Storage>> {
        self.flat(label, &unit.iter().map(Rc::as_ref).collect::<Vec<_>>(), &|weight| weight.dtype)
    }

    /// One buffer for all these weights. Their types may differ, so it is counted in the first's.
    fn flat(
        &self,
        label: &'static str,
        weights: &[&Weight],
        dtype: &dyn Fn(&Weight) -> Dtype,
    ) -> Option<Rc<Storage>> {
        let bytes: f64 =
            weights.iter().map(|it| it.padded_values().fixed * dtype(it).bytes()).sum();
        let unit = dtype(weights.first()?);
        Some(self.graph.hold(
            Category::Communication,
            label,
            Size::plain(bytes / unit.bytes()),
            unit,
            1,
        ))
    }
}
