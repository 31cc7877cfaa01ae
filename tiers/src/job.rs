//! What to run.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;

use rung_wire::file::NodeId;
use rung_wire::layout::HOME;
use rung_wire::{Mount, Setup, Window};
use tokio::sync::watch;

use crate::policy::MAX_WORD;
use crate::{
    Approver, Audit, ByteSize, Continuation, Error, Grants, OutputUse, PackageAccess, Packages,
    Policy, Result, Secrets, Template, TierName, Tools,
};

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
    /// What is installed first.
    pub packages: Packages,
    /// What its VM starts from, if not rung's own image.
    pub template: Option<Template>,
    /// For anything but Python: the size of a terminal to run it on, as that changes.
    pub terminal: Option<watch::Receiver<Window>>,
    /// The only tier to use; `None` starts low and climbs.
    pub tier: Option<TierName>,
    /// The tier that it climbs to from wasm.
    pub native: TierName,
    /// Whether to report the value of a last Python expression, which costs a call to `repr`.
    pub wants_value: bool,
    /// Whether to report what is displayed. If not, `display` prints text and no figure is drawn.
    pub wants_outputs: bool,
    /// What its caller does with its standard output and error.
    pub output: OutputUse,
    /// Whether its input is shared with a prompt or a shell, and so must not be read ahead.
    pub shares_input: bool,
    /// The values of the secrets that its policy names.
    pub secrets: Secrets,
    /// Who is asked under [`Mode::Ask`](crate::Mode::Ask). Without one, every answer is no.
    pub approver: Option<Arc<dyn Approver>>,
    /// Where what it does is logged.
    pub audit: Option<Audit>,
    /// The host's functions that its code can call.
    pub tools: Option<Tools>,
    /// Whose it is. Jobs of two tenants never share a process.
    pub tenant: Arc<str>,
    /// Another host's attempt at it, after which it starts in its native tier.
    pub abandoned: Option<Arc<Continuation>>,
    /// The most memory that a session's climb may raise its limit to.
    pub most_memory: ByteSize,
}

/// The code or command of a [`Job`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Work {
    /// Python source.
    Python(Script),
    /// A bash script.
    Bash(Script),
    /// JavaScript, as node runs it.
    JavaScript(Script),
    /// TypeScript, which runs as JavaScript and is not type-checked.
    TypeScript(Script),
    /// A WASI preview 1 module or preview 2 component. Its file need not be granted.
    Wasi(Script),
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

impl Work {
    /// A script in the language that [`code`](Self::code) gives this name.
    pub fn named(language: &str, script: Script) -> Result<Self> {
        Ok(match language {
            "python" => Self::Python(script),
            "bash" => Self::Bash(script),
            "js" => Self::JavaScript(script),
            "ts" => Self::TypeScript(script),
            "wasi" => Self::Wasi(script),
            other => return Err(Error::unsupported(format!("{other:.40} is not a language"))),
        })
    }

    /// Its script, if it has one.
    pub fn script(&self) -> Option<&Script> {
        match self {
            Self::Python(script)
            | Self::Bash(script)
            | Self::JavaScript(script)
            | Self::TypeScript(script)
            | Self::Wasi(script) => Some(script),
            Self::Command(_) => None,
        }
    }

    /// Its script, to change.
    pub fn script_mut(&mut self) -> Option<&mut Script> {
        match self {
            Self::Python(script)
            | Self::Bash(script)
            | Self::JavaScript(script)
            | Self::TypeScript(script)
            | Self::Wasi(script) => Some(script),
            Self::Command(_) => None,
        }
    }

    /// Its language, and its source. A command's source is its words, each ended by a NUL.
    pub fn code(&self) -> (&'static str, Cow<'_, [u8]>) {
        match self {
            Self::Python(script) => ("python", (&script.source).into()),
            Self::Bash(script) => ("bash", (&script.source).into()),
            Self::JavaScript(script) => ("js", (&script.source).into()),
            Self::TypeScript(script) => ("ts", (&script.source).into()),
            Self::Wasi(script) => ("wasi", (&script.source).into()),
            Self::Command(words) => {
                ("command", words.iter().flat_map(|it| [it.as_bytes(), b"\0"].concat()).collect())
            }
        }
    }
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
        let (policy, grants, packages, template, terminal, tier) = Default::default();
        let (wants_value, wants_outputs, shares_input) = Default::default();
        let (secrets, approver, audit, tools, tenant) = Default::default();
        Self {
            work,
            policy,
            grants,
            packages,
            template,
            terminal,
            tier,
            native: TierName::Vm,
            wants_value,
            wants_outputs,
            output: OutputUse::default(),
            shares_input,
            secrets,
            approver,
            audit,
            tools,
            tenant,
            abandoned: None,
            most_memory: ByteSize(u64::MAX),
        }
    }

    /// Refuses what no tier could honour.
    pub fn check(&self) -> Result<()> {
        self.tools.iter().try_for_each(Tools::check)?;
        if self.policy.at_home && !self.grants.mounts().is_empty() {
            return Err(Error::denied("a job that works in its home cannot have mounts"));
        }
        self.policy.check()?;
        self.packages.check()?;
        if self.native == TierName::Wasm {
            return Err(Error::denied("a job cannot climb to the wasm tier"));
        }
        if self.policy.packages == PackageAccess::Deny && !self.packages.is_empty() {
            return Err(Error::denied(format!("the job may not install {}", self.packages))
                .hint("--packages declared would allow that, and nothing more"));
        }
        Ok(())
    }

    /// `env` is that of its VM's image.
    pub(crate) fn setup(&self, env: &BTreeMap<String, String>) -> Setup {
        let mut env = env.clone();
        if self.terminal.is_some() {
            env.insert("TERM".into(), "xterm-256color".into());
        }
        env.extend(self.tools.as_ref().map(|tools| ("RUNG_TOOLS".into(), tools.names.join(","))));
        Setup { mounts: self.mounts(), lazy_input: self.shares_input, ..self.policy.setup(&env) }
    }

    /// Its trees that have paths of their own.
    pub fn mounts(&self) -> Vec<Mount> {
        let home = || Mount { path: HOME.into(), root: NodeId::WORKSPACE, writable: true };
        self.grants.mounts().into_iter().chain(self.policy.at_home.then(home)).collect()
    }
}

/// A program's name and arguments, if Linux can take them.
pub fn command_line<'a>(words: impl Iterator<Item = &'a [u8]>) -> Result<Vec<Vec<u8>>> {
    let words: Vec<Vec<u8>> = words.map(Vec::from).collect();
    if words.is_empty() {
        return Err(Error::denied("the command is empty"));
    }
    if words.iter().any(|word| word.len() > MAX_WORD || word.contains(&0)) {
        return Err(Error::denied("an argument or inline script is over 128K, or holds a NUL")
            .hint("put it in a file"));
    }
    Ok(words)
}
