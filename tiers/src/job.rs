//! What to run.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use rung_wire::Setup;
use rung_wire::layout::ENVIRONMENT;

use crate::policy::MAX_WORD;
use crate::{ByteSize, Error, Grants, Policy, Program, Request, Result, TierName};

/// A request to run something once.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Job {
    /// The code or command.
    pub work: Work,
    /// Its limits.
    pub policy: Policy,
    /// What its working directory starts with.
    pub grants: Grants,
    /// Requirements for pip, installed first.
    pub pip: Vec<String>,
    /// The only tier to use; `None` starts low and climbs.
    pub tier: Option<TierName>,
    /// Whether to report the value of a last Python expression, which costs a call to `repr`.
    pub wants_value: bool,
    /// Whether to report what is displayed. If not, `display` prints text and no figure is drawn.
    pub wants_outputs: bool,
    /// Whether its input is shared with a prompt, and so must not be read ahead.
    pub shares_input: bool,
}

/// The code or command of a [`Job`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Work {
    /// Python source.
    Python(Script),
    /// A bash script.
    Bash(Script),
    /// A native program and its arguments.
    Command(Vec<OsString>),
}

/// Source code and its arguments.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Script {
    /// The source, as it was saved.
    pub source: Vec<u8>,
    /// Where it came from.
    pub origin: Origin,
    /// What follows its name in `argv`.
    pub args: Vec<OsString>,
}

/// Where a [`Script`] came from, which decides its name in `argv` and in tracebacks.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Origin {
    /// The command line, as with `python3 -c`.
    Inline,
    /// Standard input, as with `python3 -`.
    Stdin,
    /// This path from the working directory. The job's grants must hold it.
    File(PathBuf),
}

impl Script {
    /// The longest source.
    pub const MAX_SOURCE: ByteSize = ByteSize::mib(16);

    /// Refuses a source that is too long.
    pub fn check_size(source: &[u8]) -> Result<()> {
        if ByteSize(source.len() as u64) <= Self::MAX_SOURCE {
            return Ok(());
        }
        Err(Error::denied(format!("the source is over {}", Self::MAX_SOURCE))
            .hint("keep data out of the source, and grant it with --file"))
    }

    /// A snippet with no arguments.
    pub fn inline(source: impl Into<Vec<u8>>) -> Self {
        Self { source: source.into(), origin: Origin::Inline, args: Vec::new() }
    }
}

impl Job {
    /// A job with the default policy and no files.
    pub fn new(work: Work) -> Self {
        let (policy, grants, pip) = Default::default();
        let (wants_value, wants_outputs, shares_input) = Default::default();
        Self { work, policy, grants, pip, tier: None, wants_value, wants_outputs, shares_input }
    }

    pub(crate) fn setup(&self) -> Setup {
        let Policy { env, memory, pids, .. } = &self.policy;
        let standard = ENVIRONMENT.iter().filter(|(name, _)| !env.contains_key(*name));
        let standard = standard.map(|&(name, value)| (name.into(), value.into()));
        Setup {
            env: standard.chain(env.clone()).collect(),
            memory: memory.0,
            pids: *pids,
            mounts: self.grants.mounts(),
            lazy_input: self.shares_input,
        }
    }

    /// What a sandbox runs for this job. `finish` can add to a request for the Python runner.
    pub fn program(&self, finish: impl FnOnce(&Script, Request) -> Request) -> Result<Program> {
        if let Work::Python(script) | Work::Bash(script) = &self.work {
            Script::check_size(&script.source)?;
        }
        match &self.work {
            Work::Python(script) => {
                let request = Request::about(script, self).with("source", &script.source);
                Ok(Program::Python(finish(script, request).into_bytes()))
            }
            Work::Bash(script) => {
                let start: Vec<&[u8]> = match &script.origin {
                    Origin::File(path) => vec![b"bash", b"--", path.as_os_str().as_bytes()],
                    _ => vec![b"bash", b"-c", b"--", &script.source, b"bash"],
                };
                command(start.into_iter().chain(script.args.iter().map(|word| word.as_bytes())))
            }
            Work::Command(words) => command(words.iter().map(|word| word.as_bytes())),
        }
    }

    /// What installs the job's packages, if it declares any.
    pub fn installer(&self) -> Result<Option<Program>> {
        if let Some(spec) =
            self.pip.iter().find(|spec| spec.trim().is_empty() || spec.starts_with('-'))
        {
            return Err(Error::denied(format!("{spec:?} is not a requirement"))
                .hint("give --pip a name, such as numpy or 'numpy>=2'"));
        }
        let start = ["pip", "install", "--quiet", "--no-input", "--"];
        let words = start.into_iter().chain(self.pip.iter().map(String::as_str)).map(str::as_bytes);
        (!self.pip.is_empty()).then(|| command(words)).transpose()
    }
}

fn command<'a>(words: impl Iterator<Item = &'a [u8]>) -> Result<Program> {
    let words: Vec<Vec<u8>> = words.map(Vec::from).collect();
    if words.is_empty() {
        return Err(Error::denied("the command is empty"));
    }
    if words.iter().any(|word| word.len() > MAX_WORD || word.contains(&0)) {
        return Err(Error::denied(
            "an argument or inline shell script is over 128K, or holds a NUL",
        )
        .hint("put it in a file"));
    }
    Ok(Program::Command(words))
}
