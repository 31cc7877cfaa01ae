//! The code or command that a job runs.

use std::borrow::Cow;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use rung_wire::agent::long_script::{self, MAX_WORD};

use crate::{ByteSize, Error, Hint, Language, Result};

/// The code or command of a [`Job`](crate::Job).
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
    /// A program of the Linux image, and its arguments.
    Command(Vec<OsString>),
}

/// Source code and its arguments.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Script {
    /// The source, as it was saved.
    pub source: Vec<u8>,
    /// Where the source came from.
    pub origin: Origin,
    /// What follows the script's name in `argv`.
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
    /// Makes the work of running `script` as `language`.
    pub fn new(language: Language, script: Script) -> Self {
        match language {
            Language::Python => Self::Python(script),
            Language::Bash => Self::Bash(script),
            Language::JavaScript => Self::JavaScript(script),
            Language::TypeScript => Self::TypeScript(script),
            Language::Wasi => Self::Wasi(script),
        }
    }

    /// Returns the script's language. A command has none.
    pub fn language(&self) -> Option<Language> {
        match self {
            Self::Python(_) => Some(Language::Python),
            Self::Bash(_) => Some(Language::Bash),
            Self::JavaScript(_) => Some(Language::JavaScript),
            Self::TypeScript(_) => Some(Language::TypeScript),
            Self::Wasi(_) => Some(Language::Wasi),
            Self::Command(_) => None,
        }
    }

    /// Returns the script. A command has none.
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

    /// Returns the language's name and the source, for the audit log. A command's source is its
    /// words, each ended by a NUL.
    pub fn code(&self) -> (&'static str, Cow<'_, [u8]>) {
        let source = match self {
            Self::Command(words) => {
                words.iter().flat_map(|word| [word.as_bytes(), b"\0"].concat()).collect()
            }
            _ => self.script().map(|script| Cow::from(&script.source)).unwrap_or_default(),
        };
        (self.language().map_or("command", Language::as_str), source)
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
            .hint(Hint::PassDataAsFile))
    }

    /// Makes a snippet with no arguments.
    pub fn inline(source: impl Into<Vec<u8>>) -> Self {
        Self { source: source.into(), origin: Origin::Inline, args: Vec::new() }
    }
}

/// Returns a program's name and arguments, if a guest can take them. A script for `bash -c` and its
/// like may be as long as any source.
pub fn command_line<'a>(words: impl Iterator<Item = &'a [u8]>) -> Result<Vec<Vec<u8>>> {
    let words: Vec<Vec<u8>> = words.map(Vec::from).collect();
    if words.is_empty() {
        return Err(Error::denied("the command is empty"));
    }
    let script = long_script::position(&words);
    for (index, word) in words.iter().enumerate() {
        if word.contains(&0) {
            let error = Error::denied("an argument or inline script holds a NUL");
            return Err(error.hint("put it in a file"));
        } else if Some(index) == script {
            Script::check_size(word)?;
        } else if word.len() > MAX_WORD {
            return Err(Error::denied("an argument is over 128K").hint("put it in a file"));
        }
    }
    Ok(words)
}
