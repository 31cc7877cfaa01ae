//! What QuickJS or node is told about a job. `js/lib/main.js` and `guest/node/require.cjs` read it.

mod scan;

use std::borrow::Cow;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use async_trait::async_trait;
use rung_tiers::{
    Backend, Children, Error, Field, Job, JobError, Language, Origin, Policy, Program, Request,
    Result, Script, Work, command_line, plan_cell, strip_types,
};

use self::scan::scan;
use super::{CellDriver, LanguageDriver, ScriptSyntax, WasmCell, script};
use crate::Cell;
use crate::escalation::Rung;

const NODE: [&[u8]; 3] = [b"node", b"--require", b"/usr/lib/rung/require.cjs"];
const SESSION: &[u8] = b"/usr/lib/rung/session.cjs";
/// The processor time after which code that may climb does. node's compiler makes a long
/// computation tens of times faster, so staying could turn an answer into a timeout.
const BUSY_TIMEOUT: Duration = Duration::from_secs(3);

/// JavaScript and TypeScript.
pub struct JavaScript;

#[async_trait]
impl LanguageDriver for JavaScript {
    fn why_it_starts_low(&self) -> &'static str {
        "JavaScript starts there, and climbs if it reaches what only node has"
    }

    async fn translate<'a>(&self, job: &'a Job, children: &Children) -> Result<Cow<'a, [u8]>> {
        let source = &script(job)?.source;
        Script::check_size(source)?;
        Ok(match job.work {
            Work::TypeScript(_) => strip_types(children, source).await?.into(),
            _ => source.into(),
        })
    }

    fn program(&self, job: &Job, code: &[u8], rung: Rung<'_>) -> Result<Program> {
        let script = script(job)?;
        // What node could not be given is refused in wasm too.
        let words = node_command_line(script, code)?;
        // A TypeScript file does not hold the code that runs.
        let is_stripped =
            matches!((&job.work, &script.origin), (Work::TypeScript(_), Origin::File(_)));
        let request = match (rung, &job.terminal) {
            (Rung::Lower { may_climb, .. }, _) => {
                let mut request = Request::about(script, job).with(Field::Source(code));
                if is_stripped {
                    request = request.with(Field::Stripped);
                }
                if may_climb {
                    request = request.with(busy_timeout(&job.policy));
                }
                return Ok(Program::JavaScript(Vec::new(), request.into_bytes()));
            }
            (Rung::Linux(_), None) if is_stripped => Request::default().with(Field::Source(code)),
            (Rung::Linux(_), None) => Request::default(),
            (Rung::Linux(_), Some(_)) if is_stripped => {
                return Err(Error::unsupported("a TypeScript file cannot run on a terminal"));
            }
            (Rung::Linux(_), Some(window)) => {
                return Ok(Program::Terminal(words, *window.borrow()));
            }
        };
        Ok(Program::JavaScript(words, request.into_bytes()))
    }

    fn cells(&self) -> Option<&dyn CellDriver> {
        Some(self)
    }

    fn script_syntax(&self) -> Option<&dyn ScriptSyntax> {
        Some(self)
    }
}

impl ScriptSyntax for JavaScript {
    fn strings(&self, script: &[u8]) -> Vec<Range<usize>> {
        let scanned = scan(script);
        if scanned.is_open { Vec::new() } else { scanned.texts }
    }

    fn is_unfinished(&self, lines: &str) -> bool {
        scan(lines.as_bytes()).is_open
    }
}

#[async_trait]
impl CellDriver for JavaScript {
    async fn translate<'a>(
        &self,
        cell: &'a Cell,
        language: Language,
        children: &Children,
    ) -> Result<Cow<'a, [u8]>> {
        let mut source = vec![b'\n'; cell.line.unwrap_or(1).saturating_sub(1)];
        source.extend(&cell.source);
        Ok(plan_cell(children, &source, language == Language::TypeScript).await?.into())
    }

    fn for_wasm(&self, request: Request, cell: &WasmCell<'_>) -> Request {
        if cell.may_climb { request.with(busy_timeout(&cell.settings.policy)) } else { request }
    }

    fn program(&self, request: Vec<u8>) -> Program {
        Program::CellOf(NODE.into_iter().chain([SESSION]).map(Vec::from).collect(), request)
    }

    fn interruption(&self) -> JobError {
        let message = "the cell was interrupted".into();
        JobError { name: "Interrupted".into(), message, ..JobError::default() }
    }
}

fn busy_timeout(policy: &Policy) -> Field<'static> {
    let limit = policy.timeout_on(Backend::Wasmtime).min(policy.cpu_time_on(Backend::Wasmtime));
    Field::ClimbAfter(BUSY_TIMEOUT.min(limit / 4))
}

fn node_command_line(script: &Script, code: &[u8]) -> Result<Vec<Vec<u8>>> {
    let start: &[&[u8]] = match &script.origin {
        Origin::File(path) => &[b"--", path.as_os_str().as_bytes()],
        // node would take the code for an option.
        _ if code.starts_with(b"-") => &[b"--eval", &[b" ", code].concat(), b"--"],
        _ => &[b"--eval", code, b"--"],
    };
    let arguments = script.args.iter().map(|word| word.as_bytes());
    command_line(NODE.into_iter().chain(start.iter().copied()).chain(arguments))
}
