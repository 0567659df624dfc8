//! The answer to a form: the peak and its terms, whether it fits, and what would make it fit.

mod candidates;
mod changes;
mod chart;
mod fit;
mod quick;
mod terms;

use highwater_terms::{ByCategory, Category, Phase};
use serde::Serialize;

pub use self::changes::Change;
pub use self::chart::ChartColumn;
pub use self::fit::{BatchPoint, Fit, Limit, Verdict};
pub use self::quick::QuickFormula;
pub use self::terms::{SymbolValue, Term};
use crate::form::{Field, Form, Problem, Question};
use crate::size::Load;
use crate::step::{Simulation, Traces};
use crate::tape::Place;

/// Past this, a float no longer counts single bytes. It is 8 PiB.
const MAX_BYTES: f64 = (1u64 << 53) as f64;

/// Every figure is for one GPU, except the counts of parameters.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Estimate {
    pub model: &'static str,
    /// With LoRA's adapters.
    pub parameter_count: u64,
    pub trainable_count: u64,
    /// With kernel scratch. Without the CUDA context, cuBLAS workspaces and fragmentation.
    pub peak_tensor_bytes: u64,
    pub peak_phase: Phase,
    /// Words that end the sentence "The peak comes ...".
    #[serde(skip)]
    pub peak_moment: String,
    pub peak_by_category: ByCategory,
    /// What is alive at the peak.
    pub terms: Vec<Term>,
    pub symbols: Vec<SymbolValue>,
    #[serde(flatten)]
    pub fit: Fit,
    /// If it does not fit: single changes, least intrusive first.
    pub changes: Vec<Change>,
    /// If it does not fit: the mildest changes that do so together.
    pub combined_change: Option<Change>,
    /// Time ran out, so the two above are empty. Only a [`Calculator`] leaves them so.
    #[serde(skip)]
    pub changes_are_pending: bool,
    pub quick_formulas: Vec<QuickFormula>,
    /// The model is only the nearest thing to the one asked for.
    pub approximate: bool,
    pub notes: Vec<String>,
    /// The settings in use that no reference has checked.
    pub derived_only: Vec<String>,
    /// Empty where only a parameter count is known.
    #[serde(skip)]
    pub chart: Vec<ChartColumn>,
}

impl Estimate {
    /// The highest column of each phase of the chart.
    pub fn phase_peaks(&self) -> Vec<ChartColumn> {
        let phases = self.chart.chunk_by(|a, b| a.phase == b.phase);
        phases
            .filter_map(|columns| columns.iter().copied().max_by_key(|it| it.bytes.total()))
            .collect()
    }

    /// The peak by category with the cuBLAS workspaces, which a recording counts as tensors.
    pub fn as_a_trace_would_show(&self) -> ByCategory {
        let mut bytes = self.peak_by_category;
        bytes[Category::Workspace] += self.fit.workspace_bytes;
        bytes
    }
}

/// Predicts the peak at any load: by tracing the model, or by formula if there is none.
struct Predictor<'a> {
    question: &'a Question,
    simulation: Option<Simulation<'a>>,
}

impl<'a> Predictor<'a> {
    fn new(question: &'a Question, traces: &'a Traces) -> Self {
        let simulation = question.subject.model().map(|model| Simulation {
            model,
            settings: &question.settings,
            traces,
        });
        Self { question, simulation }
    }

    fn peak_bytes(&self, load: Load) -> f64 {
        match &self.simulation {
            Some(simulation) => simulation.peak(load).0.bytes,
            None => {
                quick::stand_in(self.question, load).1.iter().map(|term| term.bytes as f64).sum()
            }
        }
    }

    fn fits(&self, load: Load) -> bool {
        let budget = self.question.budget;
        let fits = |peak_bytes| budget.total_bytes(peak_bytes) <= budget.capacity_bytes;
        match &self.simulation {
            Some(simulation) => simulation.all_peaks(load, fits),
            None => fits(self.peak_bytes(load)),
        }
    }
}

impl Form {
    pub fn estimate(&self) -> Result<Estimate, Vec<Problem>> {
        Calculator::default().estimate(self, &|| true)
    }
}

/// Answers one form after another. It keeps its traces, so a new batch size, length or GPU needs none.
#[derive(Default)]
pub struct Calculator {
    traces: Traces,
}

impl Calculator {
    /// Weighing the changes takes dozens of traces, and stops once `has_time` says no. Asking again
    /// carries on from the traces made so far.
    pub fn estimate(
        &self,
        form: &Form,
        has_time: &dyn Fn() -> bool,
    ) -> Result<Estimate, Vec<Problem>> {
        let question = form.question()?;
        let (predictor, load) = (Predictor::new(&question, &self.traces), question.settings.load);
        let peak_bytes = predictor.peak_bytes(load);
        if peak_bytes.max(question.census().parameters) > MAX_BYTES {
            let at_fault =
                predictor.peak_bytes(Load { batch: 1, seq: 1 }).max(question.census().parameters);
            let field = match (at_fault > MAX_BYTES, load.batch > load.seq) {
                (true, _) => Field::Model,
                (false, true) => Field::Batch,
                (false, false) => Field::Seq,
            };
            let message =
                "This would need over 8 PiB, more than any GPU. Check the sizes.".to_owned();
            return Err(vec![Problem { field, message }]);
        }

        let mut notes = question.notes.clone();
        let (mut symbols, mut chart) = (Vec::new(), Vec::new());
        let (peak_phase, peak_moment, terms);
        if let Some(simulation) = &predictor.simulation {
            let (peak, traced) = simulation.peak(load);
            let block = &traced.tape.blocks[peak.block];
            (peak_phase, peak_moment) = (
                block.phase,
                moment(block.phase, block.place, question.settings.training).to_owned(),
            );
            (terms, symbols) = terms::at_peak(&traced, peak, load, question.census());
            chart = chart::columns(&traced.tape, load);
            if traced.stage.count > 1 {
                notes.push(format!(
                    "This is stage {} of {}, the fullest.",
                    traced.stage.index + 1,
                    traced.stage.count
                ));
            }
        } else {
            (peak_phase, terms) = quick::stand_in(&question, load);
            peak_moment = format!("in the {} phase, by a quick formula", peak_phase.id());
            notes.push("A parameter count allows only a quick formula, which can be off by half or more. Pick a preset or load a config.json for a real estimate.".to_owned());
        }
        if question.settings.four_bit && question.settings.training {
            notes.push("QLoRA can need more than LoRA: peft's prepare_model_for_kbit_training keeps the unquantized layers and the activations in fp32. By default it also turns checkpointing on.".to_owned());
        }
        let mut peak_by_category = ByCategory::default();
        for term in &terms {
            peak_by_category[term.category] += term.bytes;
        }
        let fit = Fit::new(&predictor, peak_bytes);
        let found = changes::to_make_it_fit(form, &question, &fit, &self.traces, has_time);
        let changes_are_pending = found.is_none();
        let (changes, combined_change) = found.unwrap_or_default();
        Ok(Estimate {
            model: question.name,
            parameter_count: question.census().parameters as u64,
            trainable_count: if question.settings.training {
                question.census().trainable as u64
            } else {
                0
            },
            peak_tensor_bytes: peak_bytes as u64,
            peak_phase,
            peak_moment,
            peak_by_category,
            terms,
            symbols,
            fit,
            changes,
            combined_change,
            changes_are_pending,
            quick_formulas: quick::formulas(&question),
            approximate: question
                .subject
                .model()
                .is_none_or(|model| !model.approximations.is_empty()),
            notes,
            derived_only: question.derived.clone(),
            chart,
        })
    }
}

fn moment(phase: Phase, place: Place, training: bool) -> &'static str {
    match (phase, place) {
        (_, Place::Update) => "in the optimizer step",
        (_, Place::Head) if training => "where forward turns into backward",
        (_, Place::Head) => "at the end of forward, at the logits",
        (Phase::Backward, Place::Layers) => "in backward, inside a layer",
        (Phase::Backward, Place::Input) => "at the end of backward",
        (_, Place::Layers) => "in forward, inside a layer",
        (_, Place::Input) => "at the start of forward",
    }
}
