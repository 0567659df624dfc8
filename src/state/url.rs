//! What is being looked at lives in the URL's fragment, so that reloading, sharing and Back work.

use std::collections::BTreeMap;
use std::time::Duration;

use leptos::prelude::*;
use serde::Serialize;
use serde::de::DeserializeOwned;
use wasm_bindgen::JsValue;

use crate::browser::Timer;

/// A gesture makes one step in the history, once it has paused for this long.
const SETTLING: Duration = Duration::from_millis(250);

pub(crate) type Params = BTreeMap<String, String>;

/// How a change enters the browser's history.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum History {
    Step,
    StepWhenSettled,
    Replace,
}

#[derive(Clone, Copy)]
pub(crate) struct Url {
    params: RwSignal<Params>,
    timer: Timer,
}

/// One typed parameter. A value that does not parse counts as absent.
pub(crate) struct Param<T: Send + Sync + 'static> {
    url: Url,
    key: &'static str,
    value: Memo<Option<T>>,
}

impl Url {
    pub(super) fn new() -> Self {
        let url = Self { params: RwSignal::new(params_in_location()), timer: Timer::default() };
        window_event_listener(leptos::ev::popstate, move |_| {
            url.timer.stop();
            url.params.set(params_in_location());
        });
        url
    }

    pub(crate) fn param<T>(self, key: &'static str) -> Param<T>
    where
        T: DeserializeOwned + PartialEq + Send + Sync + 'static,
    {
        let value = Memo::new(move |_| decode(&self.text(key)?));
        Param { url: self, key, value }
    }

    pub(crate) fn params(self) -> Params {
        self.params.get()
    }

    /// The fragment for the present state, without its `#`.
    pub(crate) fn fragment(self) -> String {
        let pair = |(key, value): (&String, &String)| format!("{}={}", escape(key), escape(value));
        self.params.with_untracked(|params| params.iter().map(pair).collect::<Vec<_>>().join("&"))
    }

    /// Changes made together become one step.
    pub(crate) fn update(self, history: History, change: &dyn Fn(&mut Params)) {
        let mut params = self.params.get_untracked();
        change(&mut params);
        if self.params.with_untracked(|before| *before == params) {
            return;
        }
        self.params.set(params);
        let delay = if history == History::StepWhenSettled { SETTLING } else { Duration::ZERO };
        self.timer.restart(delay, move || self.write(history));
    }

    fn text(self, key: &str) -> Option<String> {
        self.params.with(|params| params.get(key).cloned())
    }

    fn put(self, key: &str, text: Option<String>, history: History) {
        self.update(history, &|params| match &text {
            Some(text) => drop(params.insert(key.to_owned(), text.clone())),
            None => drop(params.remove(key)),
        });
    }

    fn write(self, how: History) {
        let Ok(history) = window().history() else { return };
        if self.params.with_untracked(|params| *params == params_in_location()) {
            return;
        }
        let target = format!("#{}", self.fragment());
        // Browsers refuse too many changes a second. The next one catches up.
        let _ = match how {
            History::Replace => history.replace_state_with_url(&JsValue::NULL, "", Some(&target)),
            _ => history.push_state_with_url(&JsValue::NULL, "", Some(&target)),
        };
    }
}

impl<T: Send + Sync> Clone for Param<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T: Send + Sync> Copy for Param<T> {}

impl<T: Serialize + Clone + Send + Sync> Param<T> {
    pub(crate) fn get(self) -> Option<T> {
        self.value.get()
    }

    /// Without subscribing.
    pub(crate) fn peek(self) -> Option<T> {
        self.value.get_untracked()
    }

    pub(crate) fn set(self, value: Option<T>) {
        self.url.put(self.key, value.as_ref().and_then(encode), History::Step);
    }

    /// For a value that changes many times in a row, as when dragging or typing.
    pub(crate) fn adjust(self, value: Option<T>) {
        self.url.put(self.key, value.as_ref().and_then(encode), History::StepWhenSettled);
    }
}

/// JSON, except that a string stands without its quotes.
fn encode<T: Serialize>(value: &T) -> Option<String> {
    let json = serde_json::to_string(value).ok()?;
    Some(serde_json::from_str(&json).unwrap_or(json))
}

fn decode<T: DeserializeOwned>(text: &str) -> Option<T> {
    let quoted = serde_json::to_string(text).ok()?;
    serde_json::from_str(&quoted).or_else(|_| serde_json::from_str(text)).ok()
}

/// Leaves the punctuation that a fragment allows, so that a URL stays readable.
fn escape(text: &str) -> String {
    let escaped = String::from(js_sys::encode_uri_component(text));
    let allowed = [("%2C", ","), ("%2F", "/"), ("%3A", ":"), ("%5B", "["), ("%5D", "]")];
    allowed.into_iter().fold(escaped, |text, (code, character)| text.replace(code, character))
}

fn params_in_location() -> Params {
    parse_fragment(&window().location().hash().unwrap_or_default())
}

pub(crate) fn parse_fragment(fragment: &str) -> Params {
    let pairs = web_sys::UrlSearchParams::new_with_str(fragment.trim_start_matches('#'));
    let pair = |pair: JsValue| {
        let pair = js_sys::Array::from(&pair);
        pair.get(0).as_string().zip(pair.get(1).as_string())
    };
    pairs.into_iter().flat_map(|pairs| pairs.entries()).flatten().filter_map(pair).collect()
}
