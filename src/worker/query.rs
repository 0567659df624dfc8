use std::cell::RefCell;
use std::ops::Deref;

use highwater_analysis::Analysis;
use serde::Serialize;
use serde::de::DeserializeOwned;
use wasm_bindgen::JsValue;

/// A question that the worker can answer. Declare one with [`queries`].
pub(crate) trait Query: Serialize + 'static {
    const NAME: &'static str;
    type Answer: Serialize + DeserializeOwned + 'static;
}

/// What a question is answered from. It dereferences to the analysis of the device in question.
pub(super) struct Held<'a> {
    pub(super) analysis: &'a Analysis,
    pub(super) file: &'a gloo_file::File,
    pub(super) attachment: RefCell<JsValue>,
}

impl Held<'_> {
    /// Sends bytes beside the answer. They arrive as an `ArrayBuffer`, moved and not copied.
    pub(super) fn attach_bytes(&self, bytes: &[u8]) {
        self.attachment.replace(js_sys::Uint8Array::from(bytes).buffer().into());
    }
}

impl Deref for Held<'_> {
    type Target = Analysis;

    fn deref(&self) -> &Analysis {
        self.analysis
    }
}

/// Declares questions with their answers, and a `dispatch` that knows them by name.
macro_rules! queries {
    ($(
        $(#[$doc:meta])*
        $name:ident { $($field:ident: $kind:ty),* $(,)? } -> $answer:ty = |$held:ident| $body:expr;
    )*) => {
        $(
            $(#[$doc])*
            #[derive(Clone, PartialEq, serde::Serialize, serde::Deserialize)]
            pub(crate) struct $name { $(pub(crate) $field: $kind,)* }

            impl $crate::worker::Query for $name {
                const NAME: &'static str = stringify!($name);
                type Answer = $answer;
            }
        )*

        pub(super) fn dispatch(
            name: &str,
            json: &str,
            held: &$crate::worker::query::Held,
        ) -> Option<serde_json::Result<String>> {
            $(if name == stringify!($name) {
                return Some(serde_json::from_str(json).and_then(|$name { $($field,)* }| {
                    let $held = held;
                    let answer: $answer = $body;
                    serde_json::to_string(&answer)
                }));
            })*
            None
        }
    };
}

pub(super) use queries;
