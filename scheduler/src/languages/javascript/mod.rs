//! What QuickJS or node is told about a job. `js/lib/main.js` and `guest/node/require.cjs` read it.

mod scan;

use std::borrow::Cow;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use rung_tiers::{
    Backend, Children, Context, Error, Job, Origin, Pending, Program, Request, Result, Script,
    Tier, WasmTier, Work, command_line, plan_cell, strip_types,
};

use self::scan::scan;
use super::{Cells, Language, Place, beyond_snapshot, script};
use crate::Cell;

const NODE: [&[u8]; 3] = [b"node", b"--require", b"/usr/lib/rung/require.cjs"];
const SESSION: &[u8] = b"/usr/lib/rung/session.cjs";
/// The processor time after which a job that may climb does. node's compiler makes a long
/// computation tens of times faster, so staying could turn an answer into a timeout.
const PATIENCE: Duration = Duration::from_secs(3);

/// JavaScript and TypeScript.
pub struct JavaScript;

impl Language for JavaScript {
    fn runs(&self, work: &Work) -> bool {
        matches!(work, Work::JavaScript(_) | Work::TypeScript(_))
    }

    fn wasm_tier(&self, context: &Context) -> Option<Box<dyn Tier>> {
        Some(Box::new(WasmTier::new(context.clone(), rung_tiers::Language::JAVASCRIPT)))
    }

    fn beyond_wasm(&self, job: &Job) -> Option<String> {
        if job.terminal.is_some() {
            return Some("a terminal needs node".into());
        }
        let is_read = |name: &str| {
            ["TZ", "FORCE_COLOR"].contains(&name)
                || ["NODE_", "LC_", "LANG"].iter().any(|prefix| name.starts_with(prefix))
        };
        beyond_snapshot(job, is_read, "node")
    }

    fn why_wasm(&self) -> &'static str {
        "JavaScript starts there, and climbs if it reaches what only node has"
    }

    fn translate<'a>(&self, job: &'a Job, children: &'a Children) -> Pending<'a, Cow<'a, [u8]>> {
        Box::pin(async {
            let source = &script(job)?.source;
            Script::check_size(source)?;
            Ok(match job.work {
                Work::TypeScript(_) => strip_types(children, source).await?.into(),
                _ => source.into(),
            })
        })
    }

    fn program(&self, job: &Job, code: &[u8], place: Place<'_>) -> Result<Program> {
        let script = script(job)?;
        // What node could not be given is refused in wasm too.
        let words = words(script, code)?;
        // Then the file holds another source.
        let is_stripped =
            matches!((&job.work, &script.origin), (Work::TypeScript(_), Origin::File(_)));
        let request = match (place, &job.terminal) {
            (Place::Wasm { may_climb }, _) => {
                let request = Request::about(script, job).with("source", code);
                let request = if is_stripped { request.with("stripped", "") } else { request };
                if may_climb { with_patience(request, job) } else { request }
            }
            (Place::Native { readings }, None) => {
                let request = Request::default().with("readings", readings.unwrap_or_default());
                if is_stripped { request.with("source", code) } else { request }
            }
            _ if is_stripped => {
                return Err(Error::unsupported("a TypeScript file cannot run on a terminal"));
            }
            (_, Some(window)) => return Ok(Program::Terminal(words, *window.borrow())),
        };
        Ok(Program::JavaScript(words, request.into_bytes()))
    }

    fn cells(&self) -> Option<&dyn Cells> {
        Some(self)
    }
}

impl Cells for JavaScript {
    fn strings(&self, script: &[u8]) -> Vec<Range<usize>> {
        Some(scan(script)).filter(|it| !it.is_open).unwrap_or_default().texts
    }

    fn is_unfinished(&self, lines: &str) -> bool {
        scan(lines.as_bytes()).is_open
    }

    fn translate<'a>(
        &self,
        job: &Job,
        cell: &'a Cell,
        children: &'a Children,
    ) -> Pending<'a, Cow<'a, [u8]>> {
        let is_typed = matches!(job.work, Work::TypeScript(_));
        let mut source = vec![b'\n'; cell.line.unwrap_or(1).saturating_sub(1)];
        source.extend(&cell.source);
        Box::pin(async move { Ok(plan_cell(children, &source, is_typed).await?.into()) })
    }

    fn for_wasm(&self, request: Request, job: &Job, _: &[u8], _: bool) -> Request {
        if job.tier.is_none() { with_patience(request, job) } else { request }
    }

    fn program(&self, request: Vec<u8>) -> Program {
        Program::CellOf(NODE.into_iter().chain([SESSION]).map(Vec::from).collect(), request)
    }

    fn packs_whole(&self) -> bool {
        false
    }

    fn interruption(&self) -> (&'static str, &'static str) {
        ("Interrupted", "the cell was interrupted")
    }
}

fn with_patience(request: Request, job: &Job) -> Request {
    let (policy, backend) = (&job.policy, Backend::Wasmtime);
    let limit = policy.timeout_on(backend).min(policy.cpu_time_on(backend));
    request.with("patience", PATIENCE.min(limit / 4).as_millis().to_string())
}

fn words(script: &Script, code: &[u8]) -> Result<Vec<Vec<u8>>> {
    let start: &[&[u8]] = match &script.origin {
        Origin::File(path) => &[b"--", path.as_os_str().as_bytes()],
        // node would take it for an option.
        _ if code.starts_with(b"-") => &[b"--eval", &[b" ", code].concat(), b"--"],
        _ => &[b"--eval", code, b"--"],
    };
    let arguments = script.args.iter().map(|word| word.as_bytes());
    command_line(NODE.into_iter().chain(start.iter().copied()).chain(arguments))
}
