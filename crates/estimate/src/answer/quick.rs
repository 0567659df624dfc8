//! Published closed formulas, as their authors give them.

use highwater_terms::{Category, Phase};
use serde::Serialize;

use super::terms::{Term, format_number};
use crate::form::Question;
use crate::settings::{Offload, Strategy};
use crate::size::Load;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct QuickFormula {
    pub name: &'static str,
    pub formula: &'static str,
    /// What its letters stand for.
    pub legend: &'static str,
    pub bytes: u64,
    /// Where the formula takes a maximum, this has the terms of both sides.
    pub terms: Vec<Term>,
}

fn term(category: Category, label: &'static str, formula: &str, factors: &[f64]) -> Term {
    let numbers: Vec<_> = factors.iter().map(|factor| format_number(*factor)).collect();
    let bytes = factors.iter().product::<f64>().round() as u64;
    Term { category, label, bytes, formula: formula.to_owned(), numbers: numbers.join(" × ") }
}

fn total(terms: &[Term]) -> u64 {
    terms.iter().fold(0, |sum, term| sum.saturating_add(term.bytes))
}

/// The letters that the formulas share.
struct Letters {
    n: f64,
    p: f64,
    a: f64,
    b: f64,
    l: f64,
}

impl Letters {
    fn new(question: &Question, load: Load) -> Self {
        let (n, precision) = (question.census().parameters, question.settings.precision);
        Self {
            n,
            p: if precision.is_mixed() { 4.0 } else { precision.compute_dtype().bytes() },
            a: question
                .activations_per_token
                .map_or(4.6894e-4 * n + 1.8494e6, |count| count as f64),
            b: load.batch as f64,
            l: load.seq as f64,
        }
    }

    fn activations(&self) -> Term {
        term(Category::Activation, "Activations", "A·B·L·P", &[self.a, self.b, self.l, self.p])
    }
}

/// The formula, with the phase of its larger side and the terms that count there.
fn gallouedec(it: &Letters) -> (QuickFormula, Phase, Vec<Term>) {
    let always = [
        term(Category::Parameter, "Model", "N·P", &[it.n, it.p]),
        term(Category::OptimizerState, "Optimizer state", "2·N·P", &[2.0, it.n, it.p]),
    ];
    let updating = [
        term(Category::Gradient, "Gradients", "N·P", &[it.n, it.p]),
        term(Category::OptimizerTemp, "Optimizer intermediates", "N·P", &[it.n, it.p]),
    ];
    let turning = [it.activations()];
    let (phase, larger) = if total(&updating) >= total(&turning) {
        (Phase::Optimizer, &updating[..])
    } else {
        (Phase::Forward, &turning[..])
    };
    let counted = [&always, larger].concat();
    let formula = QuickFormula {
        name: "Gallouédec (2024)",
        formula: "N·P + 2·N·P + max(N·P + N·P, A·B·L·P)",
        legend: "N parameters of P bytes, batch B, length L, and A activations a token: 4.6894e-4·N + 1.8494e6 unless given.",
        bytes: total(&counted),
        terms: [&always[..], &updating, &turning].concat(),
    };
    (formula, phase, counted)
}

fn stern(question: &Question, it: &Letters) -> QuickFormula {
    let (settings, m) = (&question.settings, it.n * it.p);
    let mut terms = vec![term(Category::Parameter, "Model", "m", &[it.n, it.p])];
    let (mut formula, mut legend) = ("m", "m is the model's memory.");
    if settings.training {
        let f = question.forward_bytes.map_or(it.a * it.l * it.p, |bytes| bytes as f64);
        let b = if settings.precision.is_mixed() { 0.5 } else { 1.0 };
        let d = if settings.gpus > 1 { 2.0 } else { 1.0 };
        let o = settings.optimizer.moments().len() as f64;
        terms.extend([
            term(Category::Activation, "Forward pass", "f·batch·b", &[f, it.b, b]),
            term(Category::Gradient, "Gradients", "d·g", &[d, m]),
            term(Category::OptimizerState, "Optimizer moments", "o·m", &[o, m]),
        ]);
        formula = "m + f·batch·b + d·g + o·m";
        legend = "m is the model's memory and g = m, f a forward pass at batch 1, b is 0.5 with mixed precision, d is 2 on several GPUs, and o counts the optimizer's moments.";
    }
    QuickFormula { name: "Stern (2021)", formula, legend, bytes: total(&terms), terms }
}

/// The model states of DeepSpeed's "Memory Requirements" page: Adam, 16-bit weights, no activations.
fn deepspeed(question: &Question) -> Option<QuickFormula> {
    let (settings, n) = (&question.settings, question.census().parameters);
    let shard = n / settings.gpus as f64;
    let weights = term(Category::Parameter, "16-bit weights", "2·N", &[2.0, n]);
    let weight_shard = term(Category::Parameter, "16-bit weights", "2·N/G", &[2.0, shard]);
    let gradients = term(Category::Gradient, "16-bit gradients", "2·N", &[2.0, n]);
    let states = term(
        Category::OptimizerState,
        "fp32 weights, gradients and moments",
        "16·N/G",
        &[16.0, shard],
    );
    let layer = term(
        Category::Communication,
        "Largest layer, gathered",
        "4·M",
        &[4.0, question.census().largest_weight],
    );
    let (formula, terms) = match (settings.strategy, settings.offload) {
        (Strategy::Ddp, _) => return None,
        (Strategy::Zero1 | Strategy::Zero2, Offload::None) => {
            ("4·N + 16·N/G", vec![weights, gradients, states])
        }
        (Strategy::Zero1, _) => ("4·N", vec![weights, gradients]),
        (Strategy::Zero2, _) => ("2·N", vec![weights]),
        (_, Offload::None) => ("4·M + 18·N/G", vec![layer, weight_shard, states]),
        (_, Offload::Optimizer) => ("4·M + 2·N/G", vec![layer, weight_shard]),
        (_, Offload::All) => ("4·M", vec![layer]),
    };
    let legend = if (settings.strategy, settings.offload) == (Strategy::Zero2, Offload::None) {
        "Model states only, for Adam and 16-bit weights: N parameters on G GPUs. This is the manual's formula. The estimator in DeepSpeed 0.20 shards the 16-bit gradients too, for 2·N + 18·N/G, and so does Highwater."
    } else {
        "Model states only, for Adam and 16-bit weights: N parameters on G GPUs, M of them in the largest layer."
    };
    Some(QuickFormula {
        name: "DeepSpeed's model states",
        formula,
        legend,
        bytes: total(&terms),
        terms,
    })
}

pub(super) fn formulas(question: &Question) -> Vec<QuickFormula> {
    let letters = Letters::new(question, question.settings.load);
    if !question.settings.training {
        return vec![stern(question, &letters)];
    }
    // The count of activations a token means nothing for images.
    let reads_text = question.subject.reads_text();
    let first = reads_text.then(|| gallouedec(&letters).0);
    let second =
        (reads_text || question.forward_bytes.is_some()).then(|| stern(question, &letters));
    [first, second, deepspeed(question)].into_iter().flatten().collect()
}

/// What stands in for a traced peak when only a parameter count is known.
pub(super) fn stand_in(question: &Question, load: Load) -> (Phase, Vec<Term>) {
    let letters = Letters::new(question, load);
    if !question.settings.training {
        return (Phase::Forward, stern(question, &letters).terms);
    }
    match deepspeed(question) {
        Some(states) => (Phase::Backward, [states.terms, vec![letters.activations()]].concat()),
        None => {
            let (_, phase, terms) = gallouedec(&letters);
            (phase, terms)
        }
    }
}
