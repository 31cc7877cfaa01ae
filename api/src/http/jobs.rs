//! Requests to run code.

use std::collections::BTreeMap;

use serde::Deserialize;
use utoipa::ToSchema;

use crate::{Language, PolicyPatch, Time};

/// A one-shot job.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewRun {
    /// The source, or for `wasi` the program in base64.
    #[schema(example = "print(1 + 1)")]
    pub code: String,
    /// The language of `code`.
    #[serde(default)]
    pub lang: Language,
    /// The program's arguments.
    #[serde(default)]
    pub args: Vec<String>,
    /// The program's standard input.
    #[serde(default)]
    pub stdin: String,
    /// What the working directory starts with.
    #[serde(default)]
    pub files: Vec<NewFile>,
    /// Whether the result has the contents of the files that the job made or changed.
    #[serde(default)]
    pub collect: bool,
    /// The job's limits and grants.
    #[serde(default)]
    pub policy: PolicyPatch,
    /// The names of functions that the job can call, and that the caller answers.
    #[serde(default)]
    pub tools: Vec<String>,
    /// Whether the answer is a line for each event.
    #[serde(default)]
    pub stream: bool,
}

/// A file for a job, with either `content` or `content_base64`.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewFile {
    /// The file's name, without a slash.
    pub name: String,
    /// The file's text.
    pub content: Option<String>,
    /// The file's bytes.
    pub content_base64: Option<String>,
}

/// Code to run in one of a session's contexts.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewCell {
    /// The source. Python may have a notebook's `!` and `%` lines.
    #[schema(example = "x = 1")]
    pub code: String,
    /// The language of `code`, which cannot be `wasi`. If it is left out, it is the context's, or
    /// else the session's.
    pub lang: Option<Language>,
    /// The id of the interpreter that runs the cell. A new id starts a new one. If it is left out,
    /// it is `python`, `javascript` or `bash`, by the language.
    #[schema(min_length = 1, max_length = 64)]
    pub context: Option<String>,
    /// Environment variables for this cell alone.
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    /// The cell's time limit, in place of the policy's.
    pub timeout: Option<Time>,
    /// Whether the answer is a line for each event.
    #[serde(default)]
    pub stream: bool,
}
