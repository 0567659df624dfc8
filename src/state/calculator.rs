//! The calculator's form lives in the URL, one parameter for each field.

use highwater_estimate::{ConfigError, Field, Form};
use leptos::prelude::*;

use super::url::{History, Params};
use super::{App, View};

const PREFIX: &str = "calc.";
pub(crate) const SOURCE_KEY: &str = "predict";
pub(crate) const RECORDED_BATCH_KEY: &str = "recorded_batch";

#[derive(Clone, Copy)]
pub(crate) struct Settings {
    app: App,
    pub(crate) form: Memo<Form>,
}

fn form_in(params: &Params) -> Form {
    Form::from_pairs(
        params.iter().filter_map(|(key, text)| Some((key.strip_prefix(PREFIX)?, text.as_str()))),
    )
}

fn edit_form<T>(app: App, history: History, edit: impl FnOnce(&mut Form) -> T) -> T {
    let before = untrack(|| form_in(&app.url.params()));
    let mut form = before.clone();
    let outcome = edit(&mut form);
    form.forget_stale_length(&before);
    app.url.update(history, &|params| {
        params.retain(|key, _| !key.starts_with(PREFIX));
        params.extend(form.pairs().map(|(key, text)| (format!("{PREFIX}{key}"), text.to_owned())));
    });
    outcome
}

impl Settings {
    /// The open trace's GPU stands in until the user picks one.
    pub(crate) fn new(app: App) -> Self {
        let form = Memo::new(move |_| {
            let mut form = form_in(&app.url.params());
            let recorded = app.device.with(|device| Some(device.as_ref()?.capacity_bytes));
            form.assume_capacity(
                recorded.and_then(|bytes| app.options.read().capacity_bytes.or(bytes)),
            );
            form
        });
        Self { app, form }
    }

    pub(crate) fn change<T>(self, change: impl FnOnce(&mut Form) -> T) -> T {
        edit_form(self.app, History::StepWhenSettled, change)
    }

    pub(crate) fn set(self, field: Field, text: &str) {
        self.change(|form| form.set(field, text));
    }

    /// Whoever opens it has no trace, so an assumed capacity is written in.
    pub(crate) fn link(self) -> String {
        let address = window().location().href().unwrap_or_default();
        let capacity = self.form.with(Form::assumed_capacity_bytes);
        let capacity = capacity.map(|bytes| format!("&{PREFIX}{}={bytes}B", Field::Capacity.key()));
        let page = address.split('#').next().unwrap_or_default();
        format!("{page}#{}{}", self.app.url.fragment(), capacity.unwrap_or_default())
    }
}

/// Makes a suggested change, as one step in the history.
pub(crate) fn try_change(app: App, settings: &[(Field, String)]) {
    edit_form(app, History::Step, |form| {
        settings.iter().for_each(|(field, text)| form.set(*field, text))
    });
}

/// A prediction is compared with the trace at the batch size that the user gave for that.
pub(crate) fn take_recorded_batch(app: App) {
    let recorded = untrack(|| app.url.params()).remove(RECORDED_BATCH_KEY);
    edit_form(app, History::Step, |form| {
        if let Some(text) = recorded.filter(|_| form.get(Field::Batch).is_none()) {
            form.set(Field::Batch, &text);
        }
    });
}

/// Shows the calculator with the model of a `config.json`. An open trace stays open.
pub(crate) fn open_config(app: App, json: &str) -> Result<(), ConfigError> {
    edit_form(app, History::Step, |form| form.load(json))?;
    take_recorded_batch(app);
    app.url.update(History::Step, &|params| drop(params.remove(SOURCE_KEY)));
    app.show(View::Calculator);
    Ok(())
}
