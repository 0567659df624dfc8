//! Asking the open file's worker.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use leptos::prelude::*;
use leptos::task::spawn_local;
use wasm_bindgen::JsValue;

use super::{App, Progress, use_app};
use crate::worker::{Failure, Query, Question, Scope, decode};

/// An answer as JSON, and its attachment.
type Reply = (String, JsValue);

impl App {
    /// Asks about the device on show, and gives the answer with its attachment. `None` if that
    /// device is no longer shown, or if the question failed, which the user is then told.
    pub(crate) async fn ask<Q: Query>(self, query: &Q) -> Option<(Q::Answer, JsValue)> {
        self.decoded::<Q>(self.ask_in_json(Question::new(query)).await?)
    }

    async fn ask_in_json(self, question: Question) -> Option<Reply> {
        let (file, subject) = self.file.get_untracked().zip(self.subject.get_untracked())?;
        let scope = Scope { device: subject.1, options: self.options.get_untracked() };
        self.busy.update(|count| *count += 1);
        let reply = file.worker.ask(&scope, &question).await;
        self.busy.update(|count| *count -= 1);
        let reply = reply.map_err(|failure| self.tell_of(failure));
        reply.ok().filter(|_| self.subject.get_untracked() == Some(subject))
    }

    fn decoded<Q: Query>(self, (json, attachment): Reply) -> Option<(Q::Answer, JsValue)> {
        Some((decode(&json).map_err(|failure| self.tell_of(failure)).ok()?, attachment))
    }

    fn tell_of(self, failure: Failure) {
        if let Failure::Refused(message) = failure {
            self.error.set(Some(message));
        }
    }

    /// For event handlers.
    pub(crate) fn ask_then<Q: Query>(self, query: Q, then: impl FnOnce(Q::Answer) + 'static) {
        spawn_local(async move {
            if let Some((answer, _)) = self.ask(&query).await {
                then(answer);
            }
        });
    }
}

/// The answer to `question`, kept up to date. It is first asked once categories are known, and it
/// is `None` until then and while the question is. The last answer stays until the next arrives.
pub(crate) fn use_answer<Q>(
    question: impl Fn() -> Option<Q> + 'static,
) -> ReadSignal<Option<Q::Answer>>
where
    Q: Query<Answer: Send + Sync>,
{
    let (app, (answer, set_answer)) = (use_app(), signal(None));
    let is_labelled = Memo::new(move |_| app.progress.get() >= Progress::Labelled);
    follow_answers(
        move || question().filter(|_| is_labelled.get()),
        move |reply| set_answer.set(reply.map(|(answer, _)| answer)),
    );
    answer
}

/// Calls `receive` with each answer and attachment, or with `None` when there is no longer one.
/// One question is in flight at a time; of those that come up meanwhile, the last is asked next.
pub(crate) fn follow_answers<Q: Query>(
    question: impl Fn() -> Option<Q> + 'static,
    receive: impl Fn(Option<(Q::Answer, JsValue)>) + 'static,
) {
    let app = use_app();
    follow_in_json(
        Box::new(move || question().as_ref().map(Question::new)),
        Rc::new(move |reply| receive(reply.and_then(|reply| app.decoded::<Q>(reply)))),
    );
}

fn follow_in_json(question: Box<dyn Fn() -> Option<Question>>, receive: Rc<dyn Fn(Option<Reply>)>) {
    let app = use_app();
    let is_mounted = StoredValue::new(());
    let (latest, is_asking) = (Rc::new(RefCell::new(None)), Rc::new(Cell::new(false)));
    let changes = Rc::new(Cell::new(0u32));
    Effect::new(move |before: Option<(_, _)>| {
        let (subject, options, query) = (app.subject.get(), app.options.get(), question());
        let is_same_subject = before.as_ref().is_some_and(|before| before.0 == subject);
        let is_same = is_same_subject && before.is_some_and(|before| before.1 == options);
        if is_same && query == *latest.borrow() {
            return (subject, options);
        }
        if query.is_none() || !is_same_subject {
            receive(None);
        }
        latest.replace(query);
        changes.set(changes.get().wrapping_add(1));
        if !is_asking.replace(true) {
            let (latest, is_asking) = (Rc::clone(&latest), Rc::clone(&is_asking));
            let (changes, receive) = (Rc::clone(&changes), Rc::clone(&receive));
            spawn_local(async move {
                let mut asked = None;
                while asked.replace(changes.get()) != Some(changes.get()) {
                    let Some(query) = latest.borrow().clone() else { break };
                    let reply = app.ask_in_json(query).await;
                    if is_mounted.try_get_value().is_none() {
                        return;
                    }
                    if reply.is_some() && latest.borrow().is_some() {
                        receive(reply);
                    }
                }
                is_asking.set(false);
            });
        }
        (subject, options)
    });
}
