use leptos::html;
use leptos::prelude::*;
use wasm_bindgen::prelude::*;
use web_sys::{IntersectionObserver, IntersectionObserverEntry};

/// Stops watching when it is dropped.
struct Watch {
    observer: IntersectionObserver,
    _callback: Closure<dyn Fn(js_sys::Array)>,
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.observer.disconnect();
    }
}

/// Whether any of an element is scrolled into view. True until the browser has said.
pub(crate) fn use_in_sight(node: NodeRef<html::Div>) -> RwSignal<bool> {
    let (is_in_sight, watch) = (RwSignal::new(true), StoredValue::new_local(None));
    node.on_load(move |element| {
        let callback = Closure::<dyn Fn(js_sys::Array)>::new(move |entries: js_sys::Array| {
            let latest: IntersectionObserverEntry = entries.at(-1).unchecked_into();
            is_in_sight.try_set(latest.is_intersecting());
        });
        if let Ok(observer) = IntersectionObserver::new(callback.as_ref().unchecked_ref()) {
            observer.observe(&element);
            watch.set_value(Some(Watch { observer, _callback: callback }));
        }
    });
    is_in_sight
}
