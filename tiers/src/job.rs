//! What to run.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use crate::policy::MAX_WORD;
use crate::{ByteSize, Error, Grants, Policy, Program, Result, TierName, runner};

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

    /// A snippet with no arguments.
    pub fn inline(source: impl Into<Vec<u8>>) -> Self {
        Self { source: source.into(), origin: Origin::Inline, args: Vec::new() }
    }
}

impl Job {
    /// A job with the default policy and no files.
    pub fn new(work: Work) -> Self {
        let (policy, grants, pip) = Default::default();
        Self { work, policy, grants, pip, tier: None, wants_value: false }
    }

    /// What a sandbox runs for this job.
    pub fn program(&self) -> Result<Program> {
        match &self.work {
            Work::Python(script) | Work::Bash(script)
                if ByteSize(script.source.len() as u64) > Script::MAX_SOURCE =>
            {
                Err(Error::denied(format!("the source is over {}", Script::MAX_SOURCE))
                    .hint("keep data out of the source, and grant it with --file"))
            }
            Work::Python(script) => Ok(Program::Python(runner::request(script, self.wants_value))),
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
