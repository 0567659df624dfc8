//! Bytes to [`Trace`]. This is the only crate that knows a file format.

mod builder;
mod detect;
mod error;
pub mod export;
mod gzip;
mod html;
mod input;
mod json;
mod limits;
mod model;
mod oom_log;
mod pickle;
mod profiler;
mod room;
mod snapshot;
mod strangers;

pub use detect::{read, read_paced, read_unwrapped};
pub use error::ReadError;
pub use model::*;
pub use oom_log::{LogContent, LogEntry, MemorySummary, OomLog, OomMessage, OomSource, SummaryRow};
