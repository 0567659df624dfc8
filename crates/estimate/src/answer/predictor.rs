//! The peak at any load: by tracing the model, or by formula if there is none.

use super::quick;
use crate::form::Question;
use crate::size::Load;
use crate::step::{Simulation, Traces};

pub(super) struct Predictor<'a> {
    pub(super) question: &'a Question,
    pub(super) simulation: Option<Simulation<'a>>,
}

impl<'a> Predictor<'a> {
    pub(super) fn new(question: &'a Question, traces: &'a Traces) -> Self {
        let simulation = question.subject.model().map(|model| Simulation {
            model,
            settings: &question.settings,
            traces,
        });
        Self { question, simulation }
    }

    pub(super) fn peak_bytes(&self, load: Load) -> f64 {
        match &self.simulation {
            Some(simulation) => simulation.peak(load).0.bytes,
            None => {
                quick::stand_in(self.question, load).1.iter().map(|term| term.bytes as f64).sum()
            }
        }
    }

    pub(super) fn fits(&self, load: Load) -> bool {
        let budget = self.question.budget;
        let fits = |peak_bytes| budget.total_bytes(peak_bytes) <= budget.capacity_bytes;
        match &self.simulation {
            Some(simulation) => simulation.all_peaks(load, fits),
            None => fits(self.peak_bytes(load)),
        }
    }
}
