//! The page's side.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::{Rc, Weak};

use futures_channel::oneshot;
use highwater_analysis::Options;
use highwater_analysis::summary::Summary;
use highwater_trace::DeviceId;
use js_sys::Array;
use serde::de::DeserializeOwned;
use wasm_bindgen::prelude::*;
use web_sys::{Event, MessageEvent};

use super::{ANSWER, OPEN, Opened, PANIC, PROGRESS, Query, REFUSAL, SUMMARISE, UNAVAILABLE};
use crate::browser::{describe, spawn_worker};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Failure {
    /// The worker is well, and says why it cannot answer.
    Refused(String),
    /// The worker has died, for this reason.
    Died(String),
    /// The page ended the worker. There is nothing to tell the user.
    Ended,
}

/// What a question is about.
#[derive(Clone, PartialEq)]
pub(crate) struct Scope {
    pub(crate) device: DeviceId,
    pub(crate) options: Options,
}

/// A query with its type erased, so that the code that asks is compiled only once.
#[derive(Clone, PartialEq)]
pub(crate) struct Question {
    name: &'static str,
    json: Result<String, Failure>,
}

impl Question {
    pub(crate) fn new<Q: Query>(query: &Q) -> Self {
        Self { name: Q::NAME, json: serde_json::to_string(query).map_err(garbled) }
    }
}

type Reply = Result<(String, JsValue), Failure>;
type Handler = Closure<dyn Fn(Event)>;
type Listener<T> = RefCell<Option<Box<dyn Fn(T)>>>;

/// Ends when it is dropped, which is the only way to give WebAssembly memory back.
pub(crate) struct Worker {
    raw: web_sys::Worker,
    waiting: RefCell<VecDeque<oneshot::Sender<Reply>>>,
    failure: RefCell<Option<Failure>>,
    on_progress: Listener<u64>,
    on_death: Listener<String>,
    handlers: Cell<Option<[Handler; 2]>>,
}

impl Worker {
    pub(crate) fn spawn() -> Result<Rc<Self>, Failure> {
        let raw = spawn_worker().map_err(|error| {
            Failure::Refused(format!("The browser would not start a worker: {}.", describe(&error)))
        })?;
        let worker = Rc::new(Self {
            raw,
            waiting: RefCell::default(),
            failure: RefCell::default(),
            on_progress: RefCell::default(),
            on_death: RefCell::default(),
            handlers: Cell::default(),
        });
        let handler = |handle: fn(&Self, Event)| {
            let weak: Weak<Self> = Rc::downgrade(&worker);
            Closure::new(move |event| weak.upgrade().map_or((), |worker| handle(&worker, event)))
        };
        let handlers = [handler(Self::receive), handler(Self::crash)];
        worker.raw.set_onmessage(Some(handlers[0].as_ref().unchecked_ref()));
        worker.raw.set_onerror(Some(handlers[1].as_ref().unchecked_ref()));
        worker.handlers.set(Some(handlers));
        Ok(worker)
    }

    /// Reads the file. `on_progress` is told how many bytes are done.
    pub(crate) async fn open(
        &self,
        file: &gloo_file::File,
        on_progress: impl Fn(u64) + 'static,
    ) -> Result<Opened, Failure> {
        self.on_progress.replace(Some(Box::new(on_progress)));
        let file: &web_sys::File = file.as_ref();
        let question = [OPEN.into(), JsValue::NULL, JsValue::NULL, JsValue::NULL, file.into()];
        decode(&self.send(&question).await?.0)
    }

    pub(super) async fn summarise(
        &self,
        file: &gloo_file::File,
        options: &Options,
    ) -> Result<Summary, Failure> {
        let (file, options): (&web_sys::File, _) =
            (file.as_ref(), serde_json::to_string(options).map_err(garbled)?);
        let question =
            [SUMMARISE.into(), JsValue::NULL, JsValue::NULL, options.into(), file.into()];
        decode(&self.send(&question).await?.0)
    }

    /// The answer as JSON, and its attachment.
    pub(crate) async fn ask(&self, scope: &Scope, question: &Question) -> Reply {
        let options = serde_json::to_string(&scope.options).map_err(garbled)?;
        let json = question.json.as_ref().map_err(Failure::clone)?;
        self.send(&[question.name.into(), json.into(), scope.device.0.into(), options.into()]).await
    }

    pub(crate) fn on_death(&self, listener: impl Fn(String) + 'static) {
        self.on_death.replace(Some(Box::new(listener)));
    }

    pub(crate) fn is_alive(&self) -> bool {
        self.failure.borrow().is_none()
    }

    /// Stops it at once, even in the middle of a file.
    pub(crate) fn end(&self) {
        self.stop(Failure::Ended);
    }

    async fn send(&self, question: &[JsValue]) -> Reply {
        if let Some(failure) = self.failure.borrow().clone() {
            return Err(failure);
        }
        let message: Array = question.iter().collect();
        self.raw.post_message(&message).map_err(|error| Failure::Refused(describe(&error)))?;
        let (sender, receiver) = oneshot::channel();
        self.waiting.borrow_mut().push_back(sender);
        receiver.await.unwrap_or(Err(Failure::Ended))
    }

    fn receive(&self, event: Event) {
        let message: Array = event.unchecked_into::<MessageEvent>().data().unchecked_into();
        let text = |index| message.get(index).as_string().unwrap_or_default();
        let reply = match text(0).as_str() {
            ANSWER => Ok((text(1), message.get(2))),
            REFUSAL => Err(Failure::Refused(text(1))),
            PANIC => return self.die(format!("it hit a fault in Highwater ({})", text(1))),
            UNAVAILABLE => {
                let cause = text(1);
                return self.stop(Failure::Refused(format!(
                    "Part of Highwater could not be loaded ({cause}). Check the connection, or reload the page."
                )));
            }
            PROGRESS => {
                let read_bytes = message.get(2).as_f64().unwrap_or(0.0) as u64;
                return self.on_progress.borrow().iter().for_each(|tell| tell(read_bytes));
            }
            _ => return,
        };
        if let Some(sender) = self.waiting.borrow_mut().pop_front() {
            sender.send(reply).ok();
        }
    }

    /// A panic announces itself first. A failed allocation does not.
    fn crash(&self, event: Event) {
        event.prevent_default();
        self.die("the tab ran out of memory, or the browser stopped it".to_owned());
    }

    fn die(&self, reason: String) {
        self.stop(Failure::Died(reason.clone()));
        if let Some(tell) = self.on_death.take() {
            tell(reason);
        }
    }

    fn stop(&self, failure: Failure) {
        self.raw.set_onmessage(None);
        self.raw.set_onerror(None);
        self.raw.terminate();
        for sender in self.waiting.take() {
            sender.send(Err(failure.clone())).ok();
        }
        self.failure.borrow_mut().get_or_insert(failure);
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.end();
    }
}

pub(crate) fn decode<T: DeserializeOwned>(json: &str) -> Result<T, Failure> {
    serde_json::from_str(json).map_err(garbled)
}

fn garbled(error: serde_json::Error) -> Failure {
    Failure::Refused(format!("The page and its worker did not understand each other: {error}."))
}
