//! Python, whose cell runner in `guest/python` serves every tier.

use std::ops::Range;
use std::path::Path;

use rung_tiers::{
    Context, Job, Origin, Program, Request, Result, Script, Tier, WasmTier, Work, is_read_at_start,
};

use super::{Cells, Language, Place, beyond_snapshot, script};
use crate::{imports, syntax};

pub struct Python;

impl Language for Python {
    fn runs(&self, work: &Work) -> bool {
        matches!(work, Work::Python(_))
    }

    fn wasm_tier(&self, context: &Context) -> Option<Box<dyn Tier>> {
        Some(Box::new(WasmTier::python(context.clone())))
    }

    fn beyond_wasm(&self, job: &Job) -> Option<String> {
        beyond_snapshot(job, is_read_at_start, "Python")
    }

    fn takes_pip(&self) -> bool {
        true
    }

    fn need(&self, job: &Job, source: &[u8], provided: &[&str]) -> Option<String> {
        imports::need(source, |top| {
            provided.contains(&top) || job.grants.contains(format!("{top}.py"))
        })
    }

    fn why_wasm(&self) -> &'static str {
        "nothing in the source needs a process, a socket, a thread or a native module"
    }

    fn program(&self, job: &Job, code: &[u8], place: Place<'_>) -> Result<Program> {
        Script::check_size(code)?;
        let request = Request::about(script(job)?, job).with("source", code);
        let request = match place {
            Place::Wasm { .. } => with_neighbours(request, job, code),
            Place::Native { readings: Some(readings) } => request.with("readings", readings),
            Place::Native { readings: None } => request,
        };
        Ok(Program::Python(request.into_bytes()))
    }

    fn cells(&self) -> Option<&dyn Cells> {
        Some(self)
    }
}

impl Cells for Python {
    fn strings(&self, script: &[u8]) -> Vec<Range<usize>> {
        syntax::strings(script)
    }

    fn is_unfinished(&self, lines: &str) -> bool {
        syntax::is_unfinished(lines)
    }

    fn for_wasm(&self, request: Request, job: &Job, source: &[u8], is_first: bool) -> Request {
        match is_first || source.windows(6).any(|word| word == b"import") {
            true => with_neighbours(request, job, source),
            false => request,
        }
    }

    fn program(&self, request: Vec<u8>) -> Program {
        Program::Cell(request)
    }

    fn packs_whole(&self) -> bool {
        true
    }

    fn interruption(&self) -> (&'static str, &'static str) {
        ("KeyboardInterrupt", "")
    }
}

/// Tells a wasm runner of the granted modules beside the script. One that hides a preloaded module
/// makes it climb.
fn with_neighbours(request: Request, job: &Job, source: &[u8]) -> Request {
    if job.grants.is_empty() {
        return request;
    }
    let path = match job.work.script() {
        Some(Script { origin: Origin::File(path), .. }) => path,
        _ => Path::new(""),
    };
    let mut names = job.grants.modules(path.parent().unwrap_or(path), || imports::named(source));
    // A script may have a standard module's name, as long as it does not import that.
    names.retain(|name| {
        path.file_stem() != Some(name.as_ref()) || imports::named(source).contains(name)
    });
    request.with("neighbours", names.join("/"))
}
