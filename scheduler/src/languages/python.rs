//! Python, whose cell runner in `guest/python` serves every tier.

use std::ops::Range;
use std::path::Path;

use rung_tiers::{Field, Job, JobSettings, Origin, Program, Request, Result, Script, UnmetNeed};

use super::{CellDriver, LanguageDriver, ScriptSyntax, WasmCell, script};
use crate::escalation::{Rung, Supports};
use crate::{imports, syntax};

pub struct Python;

impl LanguageDriver for Python {
    fn source_need(
        &self,
        settings: &JobSettings,
        source: &[u8],
        supports: Supports<'_>,
    ) -> Option<UnmetNeed> {
        if let Some(unmet) = syntax::process_need(source, supports) {
            return Some(unmet);
        }
        // A module in the working directory hides the one that has the need.
        imports::need(source, |module, need| {
            supports(need) || settings.grants.contains(format!("{module}.py"))
        })
    }

    fn why_it_starts_low(&self) -> &'static str {
        "nothing in the source needs a process, a socket, a thread or a native module"
    }

    fn program(&self, job: &Job, code: &[u8], rung: Rung<'_>) -> Result<Program> {
        Script::check_size(code)?;
        let script = script(job)?;
        let mut request = Request::about(script, job).with(Field::Source(code));
        if let Rung::Lower { may_climb, .. } = rung {
            request = with_neighbours(request, job, script, code);
            if may_climb {
                request = request.with(Field::MayClimb);
            }
        }
        Ok(Program::Python(request.into_bytes()))
    }

    fn cells(&self) -> Option<&dyn CellDriver> {
        Some(self)
    }

    fn script_syntax(&self) -> Option<&dyn ScriptSyntax> {
        Some(self)
    }
}

impl ScriptSyntax for Python {
    fn strings(&self, script: &[u8]) -> Vec<Range<usize>> {
        syntax::strings(script)
    }

    fn is_unfinished(&self, lines: &str) -> bool {
        syntax::is_unfinished(lines)
    }
}

impl CellDriver for Python {
    fn for_wasm(&self, request: Request, cell: &WasmCell<'_>) -> Request {
        let request = if cell.may_climb { request.with(Field::MayClimb) } else { request };
        if cell.is_first || cell.source.windows(6).any(|word| word == b"import") {
            return with_neighbours(request, cell.settings, cell.script, cell.source);
        }
        request
    }

    fn program(&self, request: Vec<u8>) -> Program {
        Program::Cell(request)
    }

    fn packs_whole(&self) -> bool {
        true
    }
}

/// Tells a wasm runner of the granted modules beside the script. A module that hides a preloaded one
/// makes the code climb.
fn with_neighbours(
    request: Request,
    settings: &JobSettings,
    script: &Script,
    source: &[u8],
) -> Request {
    if settings.grants.is_empty() {
        return request;
    }
    let path = match &script.origin {
        Origin::File(path) => path,
        Origin::Inline | Origin::Stdin => Path::new(""),
    };
    let folder = path.parent().unwrap_or(path);
    let mut names = settings.grants.modules(folder, || imports::named(source));
    // A script may have a standard module's name, as long as it does not import that.
    names.retain(|name| {
        path.file_stem() != Some(name.as_ref()) || imports::named(source).contains(name)
    });
    request.with(Field::Neighbours(names.join("/").as_bytes()))
}
