//! What the scheduler knows of a language. To add one, write a [`Language`] and list it in [`ALL`].

mod javascript;
mod python;
mod shell;
mod wasi;

use std::borrow::Cow;
use std::ops::Range;

use rung_tiers::{
    Children, Context, Error, Job, Pending, Program, Request, Result, Script, Tier, WasmTier, Work,
};

use crate::Cell;

/// The first is the usual one. The last takes any work that no other does.
pub const ALL: &[&dyn Language] =
    &[&python::Python, &javascript::JavaScript, &wasi::Wasi, &shell::Shell];

/// The place in [`ALL`] of the language that runs `work`.
pub fn position(work: &Work) -> usize {
    ALL.iter().position(|language| language.runs(work)).unwrap_or(ALL.len() - 1)
}

pub fn of(job: &Job) -> &'static dyn Language {
    ALL[position(&job.work)]
}

pub fn cells(work: &Work) -> Result<&'static dyn Cells> {
    ALL[position(work)].cells().ok_or_else(|| {
        Error::unsupported(format!("a {} job cannot run as a session", work.code().0))
            .hint("leave --cells and --session out")
    })
}

pub trait Language: Sync {
    /// Whether `work` is written in it.
    fn runs(&self, work: &Work) -> bool;

    /// What runs it in wasm, if anything does. This must start nothing.
    fn wasm_tier(&self, context: &Context) -> Option<Box<dyn Tier>>;

    /// What the request itself asks for that its wasm tier cannot even begin.
    fn beyond_wasm(&self, job: &Job) -> Option<String>;

    /// Whether its wasm tier can use pip's packages, if they are pure.
    fn takes_pip(&self) -> bool {
        false
    }

    /// What the source of a job or a cell plainly needs a native tier for, when wasm
    /// [provides](Tier::provides) these packages.
    fn need(&self, _job: &Job, _source: &[u8], _provided: &[&str]) -> Option<String> {
        None
    }

    /// Why a job starts in wasm, when nothing speaks against that.
    fn why_wasm(&self) -> &'static str;

    /// Whether a job that needs more than wasm goes to a native tier. If not, it is refused.
    fn climbs(&self) -> bool {
        true
    }

    /// The code that every tier is given.
    fn translate<'a>(&self, job: &'a Job, _children: &'a Children) -> Pending<'a, Cow<'a, [u8]>> {
        Box::pin(async { Ok(job.work.code().1) })
    }

    /// What runs that code.
    fn program(&self, job: &Job, code: &[u8], place: Place<'_>) -> Result<Program>;

    /// Its part in a session, if it can have one.
    fn cells(&self) -> Option<&dyn Cells> {
        None
    }
}

/// Where a program is to run.
#[derive(Clone, Copy)]
pub enum Place<'a> {
    Wasm {
        may_climb: bool,
    },
    Native {
        /// Those of the attempt in wasm, if there was one.
        readings: Option<&'a [u8]>,
    },
}

/// How a language runs cells.
pub trait Cells: Sync {
    /// The parts of a script in which no line begins a cell.
    fn strings(&self, script: &[u8]) -> Vec<Range<usize>>;

    /// Whether a prompt that has been given these lines should wait for another.
    fn is_unfinished(&self, lines: &str) -> bool;

    /// The code that every tier is given.
    fn translate<'a>(
        &self,
        _job: &Job,
        cell: &'a Cell,
        _children: &'a Children,
    ) -> Pending<'a, Cow<'a, [u8]>> {
        Box::pin(async { Ok((&cell.source).into()) })
    }

    /// Adds what only wasm's interpreter is told of a cell. `is_first` is for a new interpreter.
    fn for_wasm(&self, request: Request, job: &Job, source: &[u8], is_first: bool) -> Request;

    /// What gives a request to its interpreter, in any tier.
    fn program(&self, request: Vec<u8>) -> Program;

    /// Whether its interpreter can tell that what it packs is all of its state. If not, a replay
    /// is tried first.
    fn packs_whole(&self) -> bool;

    /// The name and the message of the error that an interrupted cell ends with.
    fn interruption(&self) -> (&'static str, &'static str);
}

/// The script of a job that has one.
fn script(job: &Job) -> Result<&Script> {
    job.work.script().ok_or_else(|| Error::failed("the job has no script"))
}

/// What an interpreter that has already started, with 32-bit addresses, cannot give.
fn beyond_snapshot(job: &Job, is_read: fn(&str) -> bool, interpreter: &str) -> Option<String> {
    if job.policy.memory > WasmTier::MAX_MEMORY {
        return Some(format!("{} of memory needs 64-bit addresses", job.policy.memory));
    }
    let name = job.policy.env.keys().find(|name| is_read(name))?;
    Some(format!("the variable {name} needs a newly started {interpreter}"))
}
