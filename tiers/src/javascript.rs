//! What QuickJS or node is told about a job. `js/lib/main.js` and `guest/node/require.cjs` read it.

use std::borrow::Cow;
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use crate::job::checked;
use crate::{Children, Error, Job, Origin, Program, Request, Result, Script, Work, typescript};

const NODE: [&[u8]; 3] = [b"node", b"--require", b"/usr/lib/rung/require.cjs"];
/// The processor time after which a job that may climb does. node's compiler makes a long
/// computation tens of times faster, so staying could turn an answer into a timeout.
const PATIENCE: Duration = Duration::from_secs(3);

/// A JavaScript or TypeScript job, with the source that both tiers run.
pub struct JavaScript<'a> {
    job: &'a Job,
    script: &'a Script,
    source: Cow<'a, [u8]>,
    /// Whether its file holds another source.
    is_stripped: bool,
}

impl<'a> JavaScript<'a> {
    /// `None` for a job in another language.
    pub async fn of(job: &'a Job, children: &Children) -> Result<Option<Self>> {
        let (Work::JavaScript(script) | Work::TypeScript(script)) = &job.work else {
            return Ok(None);
        };
        Script::check_size(&script.source)?;
        let is_typed = matches!(job.work, Work::TypeScript(_));
        let source = match is_typed {
            true => typescript::strip(children, &script.source).await?.into(),
            false => (&script.source).into(),
        };
        let is_stripped = is_typed && matches!(script.origin, Origin::File(_));
        Ok(Some(Self { job, script, source, is_stripped }))
    }

    /// What the wasm tier runs.
    pub fn for_wasm(&self, may_climb: bool) -> Result<Program> {
        let mut request = Request::about(self.script, self.job).with("source", &self.source);
        if may_climb {
            let policy = &self.job.policy;
            let backend = crate::Backend::Wasmtime;
            let limit = policy.timeout_on(backend).min(policy.cpu_time_on(backend));
            request = request.with("patience", PATIENCE.min(limit / 4).as_millis().to_string());
        }
        if self.is_stripped {
            request = request.with("stripped", "");
        }
        // What node could not be given is refused here too.
        Ok(Program::JavaScript(self.words()?, request.into_bytes()))
    }

    /// What a native tier runs. `readings` are those of an attempt in wasm.
    pub fn for_node(&self, readings: &[u8]) -> Result<Program> {
        let mut request = Request::default().with("readings", readings);
        if self.is_stripped {
            request = request.with("source", &self.source);
        }
        match &self.job.terminal {
            None if readings.is_empty() && !self.is_stripped => Ok(Program::Command(self.words()?)),
            None => Ok(Program::JavaScript(self.words()?, request.into_bytes())),
            Some(_) if self.is_stripped => {
                Err(Error::unsupported("a TypeScript file cannot run on a terminal"))
            }
            Some(window) => Ok(Program::Terminal(self.words()?, *window.borrow())),
        }
    }

    fn words(&self) -> Result<Vec<Vec<u8>>> {
        let start: &[&[u8]] = match &self.script.origin {
            Origin::File(path) => &[b"--", path.as_os_str().as_bytes()],
            // node would take it for an option.
            _ if self.source.starts_with(b"-") => {
                &[b"--eval", &[b" ", &*self.source].concat(), b"--"]
            }
            _ => &[b"--eval", &self.source, b"--"],
        };
        let arguments = self.script.args.iter().map(|word| word.as_bytes());
        checked(NODE.into_iter().chain(start.iter().copied()).chain(arguments))
    }
}
