//! Weighs a change to a form against its present fit. Each is a whole new estimate.

use std::cell::Cell;

use super::predictor::Predictor;
use super::{Change, Fit};
use crate::form::{Form, Question};
use crate::step::Traces;

pub(super) struct Judge<'a> {
    pub(super) form: &'a Form,
    pub(super) question: &'a Question,
    pub(super) fit: &'a Fit,
    pub(super) traces: &'a Traces,
    pub(super) has_time: &'a dyn Fn() -> bool,
    pub(super) gave_up: Cell<bool>,
}

impl Judge<'_> {
    pub(super) fn weigh(&self, change: Change) -> Option<Change> {
        self.try_out(change, false)
    }

    /// Cheaper than weighing it and looking.
    pub(super) fn if_enough(&self, change: Change) -> Option<Change> {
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
}
