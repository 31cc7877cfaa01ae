//! What the scheduler knows of each language. To add one, write a [`LanguageDriver`] and return it
//! from [`driver`].

mod javascript;
mod python;
pub(crate) mod shell;
mod wasi;

use std::borrow::Cow;
use std::ops::Range;

use async_trait::async_trait;
use rung_tiers::{
    Children, CommandHint, Error, Job, JobError, JobSettings, Language, Program, Request, Result,
    Script, UnmetNeed, Work,
};

use crate::Cell;
use crate::escalation::{Rung, Supports};

pub(crate) fn driver(language: Language) -> &'static dyn LanguageDriver {
    match language {
        Language::Python => &python::Python,
        Language::JavaScript | Language::TypeScript => &javascript::JavaScript,
        Language::Bash => &shell::Shell,
        Language::Wasi => &wasi::Wasi,
    }
}

/// Returns the language whose driver runs `work`. The shell's also runs a command.
pub(crate) fn of(work: &Work) -> Language {
    work.language().unwrap_or(Language::Bash)
}

/// Returns what runs the cells of a context in `language`.
pub(crate) fn cell_driver(language: Language) -> Result<&'static dyn CellDriver> {
    driver(language).cells().ok_or_else(|| cannot_be_a_session(language.as_str()))
}

/// Returns what cuts `work` into cells, if it can be the script of a session.
pub(crate) fn script_syntax(work: &Work) -> Result<&'static dyn ScriptSyntax> {
    driver(of(work)).script_syntax().ok_or_else(|| cannot_be_a_session(work.code().0))
}

fn cannot_be_a_session(name: &str) -> Error {
    Error::unsupported(format!("a {name} job cannot run as a session"))
        .hint(CommandHint::RunWithoutCells)
}

/// Turns one language's code into programs for the tiers.
#[async_trait]
pub(crate) trait LanguageDriver: Sync {
    /// Returns what a one-shot job's [translated](Self::translate) code plainly needs that a tier does
    /// not support.
    fn job_need(&self, job: &Job, code: &[u8], supports: Supports<'_>) -> Option<UnmetNeed> {
        self.source_need(job, code, supports)
    }

    /// Returns what the source of a script or a cell plainly needs that a tier does not support.
    fn source_need(
        &self,
        _settings: &JobSettings,
        _source: &[u8],
        _supports: Supports<'_>,
    ) -> Option<UnmetNeed> {
        None
    }

    /// Returns why a job starts below Linux, when nothing speaks against that.
    fn why_it_starts_low(&self) -> &'static str {
        "nothing in the request needs Linux"
    }

    /// Whether a job with an unmet need climbs. If not, it is refused.
    fn climbs(&self) -> bool {
        true
    }

    /// Returns the code that every tier is given for a one-shot job.
    async fn translate<'a>(&self, job: &'a Job, _children: &Children) -> Result<Cow<'a, [u8]>> {
        Ok(job.work.code().1)
    }

    /// Returns the program that runs the [translated](Self::translate) code.
    fn program(&self, job: &Job, code: &[u8], rung: Rung<'_>) -> Result<Program>;

    /// Returns what runs cells, if a context can have this language.
    fn cells(&self) -> Option<&dyn CellDriver> {
        None
    }

    /// Returns what finds cells, if a script in this language can run as a session.
    fn script_syntax(&self) -> Option<&dyn ScriptSyntax> {
        None
    }
}

/// Finds where one cell ends and the next begins.
pub(crate) trait ScriptSyntax: Sync {
    /// Returns the parts of a script in which no line begins a cell.
    fn strings(&self, script: &[u8]) -> Vec<Range<usize>>;

    /// Whether a prompt that has been given these lines should wait for another.
    fn is_unfinished(&self, lines: &str) -> bool;
}

/// Runs one language's cells.
#[async_trait]
pub(crate) trait CellDriver: Sync {
    /// Returns the code that every tier is given for a cell.
    async fn translate<'a>(
        &self,
        cell: &'a Cell,
        _language: Language,
        _children: &Children,
    ) -> Result<Cow<'a, [u8]>> {
        Ok((&cell.source).into())
    }

    /// Adds what only an interpreter in wasm is told of a cell.
    fn for_wasm(&self, request: Request, _cell: &WasmCell<'_>) -> Request {
        request
    }

    /// Returns the program that passes a request to the interpreter, on any tier.
    fn program(&self, request: Vec<u8>) -> Program;

    /// Whether the interpreter can tell that what it packs is all of its state. If not, a replay is
    /// checked against an outline.
    fn packs_whole(&self) -> bool {
        false
    }

    /// Returns the error that an interrupted cell ends with.
    fn interruption(&self) -> JobError {
        JobError { name: "KeyboardInterrupt".into(), ..JobError::default() }
    }
}

/// A cell that is about to run in wasm.
pub(crate) struct WasmCell<'a> {
    pub settings: &'a JobSettings,
    /// The script that the session was started with.
    pub script: &'a Script,
    pub source: &'a [u8],
    /// Whether the cell is its interpreter's first.
    pub is_first: bool,
    pub may_climb: bool,
}

fn script(job: &Job) -> Result<&Script> {
    job.work.script().ok_or_else(|| Error::failed("the job has no script"))
}
