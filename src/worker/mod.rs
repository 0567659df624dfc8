//! Each open file lives in a worker of its own, which answers typed questions in order.
//!
//! A question is the array `[name, json, device, options, attachment]`. A reply is
//! `[kind, text, attachment]`, and only the kinds `answer` and `refusal` end a question.

mod client;
mod file_reader;
pub(crate) mod queries;
mod query;
mod server;
mod summariser;

use highwater_analysis::overview::Overview;
use serde::{Deserialize, Serialize};

pub(crate) use client::{Failure, Question, Scope, Worker, decode};
pub(crate) use query::Query;
pub(crate) use server::serve;
pub(crate) use summariser::Summariser;

/// What a file turned out to be.
#[derive(Serialize, Deserialize)]
pub(crate) enum Opened {
    /// The worker now holds it, and takes questions.
    Trace(Overview),

    /// The output of `highwater report --json`.
    Summary,

    /// The text of a model's `config.json`.
    Config(String),

    Log(highwater_analysis::oom_log::LogReport),
}

/// The first question to a worker. Its attachment is the file.
const OPEN: &str = "Open";
/// Instead of opening: reads the attached file, answers with its summary, and keeps nothing.
const SUMMARISE: &str = "Summarise";

const ANSWER: &str = "answer";
const REFUSAL: &str = "refusal";
/// Its attachment is the number of bytes read.
const PROGRESS: &str = "progress";
const PANIC: &str = "panic";
/// Made up by `page.js` when it cannot get the worker's module.
const UNAVAILABLE: &str = "unavailable";
