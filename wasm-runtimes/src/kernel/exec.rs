//! `execve`, up to the point at which it can no longer fail.

use std::borrow::Cow;

use rung_wire::FromGuest;
use rung_wire::agent::long_script::MAX_WORD;

use super::interpreters::{self, Interpreter};
use super::{Errno, Error, Process, ProcessMemory, Reservation, Result, files, shebang};
use crate::host::Climb;

/// Linux's room for arguments, variables and the pointers to them: a quarter of the stack's limit.
const MAX_ARGUMENTS: usize = 2 << 20;
/// The bytes that the worker needs for an argument or a variable, beside its text.
const WORD_OVERHEAD: usize = size_of::<Vec<u8>>() + 32;
/// How many scripts may be each other's interpreters.
const MAX_SCRIPTS: usize = 5;
/// The arguments of a program that the parent is told of, and the bytes of each.
const TRACED_WORDS: usize = 32;
const TRACED_BYTES: usize = 256;
/// How the variables start that Linux's loader acts on.
const LOADER_VARIABLES: [&[u8]; 2] = [b"LD_", b"GLIBC_TUNABLES="];

/// What runs a process's code.
#[derive(Clone, Copy)]
pub enum Executable {
    /// One of the [shell](super::Shell)'s modules.
    Module(usize),
    Interpreter(Interpreter),
}

/// A program that a process is about to run.
pub struct Image {
    pub executable: Executable,
    /// The path of the image's file that it stands for, with every link resolved.
    pub system_path: Vec<u8>,
    pub arguments: Vec<Vec<u8>>,
    /// The variables, each as `NAME=value`.
    pub environment: Vec<Vec<u8>>,
    _memory: Reservation,
}

impl Image {
    /// Whether this is `uname`, with any option that may print the kernel's release or version.
    pub(super) fn shows_release(&self) -> bool {
        let is_known = |option: &Vec<u8>| match option.as_slice() {
            [b'-', letters @ ..] => letters.iter().all(|letter| b"snmpio".contains(letter)),
            _ => false,
        };
        self.system_path == b"/usr/bin/uname" && !self.arguments.iter().skip(1).all(is_known)
    }
}

impl Process {
    /// Finds the program that `execve` would run, or fails as that would. The process is unchanged.
    pub async fn prepare_exec(
        &mut self,
        path: Vec<u8>,
        arguments: Vec<Vec<u8>>,
        environment: Vec<Vec<u8>>,
    ) -> Result<Image> {
        self.prepare_exec_with(path, arguments, environment, None).await
    }

    /// [`prepare_exec`](Self::prepare_exec), for which the argument at the index `long_script` may
    /// have any length.
    pub(super) async fn prepare_exec_with(
        &mut self,
        mut path: Vec<u8>,
        mut arguments: Vec<Vec<u8>>,
        environment: Vec<Vec<u8>>,
        long_script: Option<usize>,
    ) -> Result<Image> {
        let overhead = WORD_OVERHEAD * (arguments.len() + environment.len());
        let _waiting = self.kernel.memory.reserve(overhead as u64)?;
        let found = files::find_executable(self, &path).await;
        let is_absent = found.as_ref().is_err_and(|error| error.is(Errno::NOENT));
        if !(is_absent && path.starts_with(b"/")) {
            self.trace(&path, &arguments).await?;
        }
        let mut file = found?;
        if arguments.is_empty() {
            arguments.push(Vec::new());
        }
        let counted = arguments.iter().enumerate().filter(|(index, _)| Some(*index) != long_script);
        let words = counted.map(|(_, word)| word).chain(&environment).chain([&path]);
        if words.clone().any(|word| word.len() > MAX_WORD) {
            return Err(Errno::TOOBIG.into());
        }
        let mut size = 8 * (arguments.len() + environment.len()) + size_with_nuls(words);
        for _ in 0..=MAX_SCRIPTS {
            if size > MAX_ARGUMENTS {
                return Err(Errno::TOOBIG.into());
            }
            if let Some(system_path) = file.system_path
                && let Some(executable) = self.find_code(&system_path)?
            {
                check_environment(&environment)?;
                let _memory = self.kernel.memory.reserve((size + overhead) as u64)?;
                return Ok(Image { executable, system_path, arguments, environment, _memory });
            }
            let head = file.head.filter(|head| !head.starts_with(b"\x7fELF"));
            let head = head.ok_or_else(|| needs_linux(&path))?;
            let (interpreter, option) = shebang::parse(&head).ok_or(Errno::NOEXEC)?;
            if interpreter.is_empty() {
                return Err(needs_linux(&path));
            }
            let script = std::mem::replace(&mut path, interpreter);
            let start: Vec<_> = [path.clone()].into_iter().chain(option).chain([script]).collect();
            size = size + size_with_nuls(&start) - size_with_nuls(&arguments[..1]);
            arguments.splice(..1, start);
            file = files::find_executable(self, &path).await?;
        }
        Err(Errno::LOOP.into())
    }

    fn find_code(&self, system_path: &[u8]) -> Result<Option<Executable>> {
        let module = self.kernel.shell()?.find(system_path).map(Executable::Module);
        Ok(module.or_else(|| interpreters::find(system_path).map(Executable::Interpreter)))
    }

    /// Tells the parent of an `execve`, as `guest/agent/src/program/trace.rs` does.
    async fn trace(&self, path: &[u8], arguments: &[Vec<u8>]) -> Result<()> {
        if self.kernel.setup.trace {
            let arguments = arguments.iter().skip(1).take(TRACED_WORDS).map(Vec::as_slice);
            let cut = |word: &[u8]| word[..word.len().min(TRACED_BYTES)].to_vec();
            let words = [path].into_iter().chain(arguments).map(cut).collect();
            self.kernel.link.send(FromGuest::Executed(words)).await?;
        }
        Ok(())
    }
}

/// Reads `argv` or `envp`. It stops once it has more than `execve` takes, which then fails.
pub fn read_words(memory: &ProcessMemory<'_>, mut address: u64) -> Result<Vec<Vec<u8>>> {
    let mut words = Vec::new();
    let mut size = 0;
    while address != 0 && size <= MAX_ARGUMENTS {
        let [pointer] = memory.words(address)?;
        if pointer == 0 {
            break;
        }
        let word = match memory.string(pointer, MAX_WORD + 1)? {
            Some(word) => word,
            None => memory.bytes(pointer, MAX_WORD as u64 + 1)?,
        };
        size += 8 + word.len() + 1;
        words.push(word.to_vec());
        address += 8;
    }
    Ok(words)
}

fn size_with_nuls<'a>(words: impl IntoIterator<Item = &'a Vec<u8>>) -> usize {
    words.into_iter().map(|word| word.len() + 1).sum()
}

fn check_environment(environment: &[Vec<u8>]) -> Result<()> {
    for variable in environment {
        if LOADER_VARIABLES.iter().any(|start| variable.starts_with(start))
            && !variable.ends_with(b"=")
        {
            let name = variable.split(|byte| *byte == b'=').next().unwrap_or_default();
            return Err(needs_linux(name));
        }
    }
    Ok(())
}

/// Returns the climb for a program.
pub fn needs_linux(path: &[u8]) -> Error {
    Climb::other(format!("{} needs Linux", short_name(path))).into()
}

/// Returns a program's name as a user would type it.
pub fn short_name(path: &[u8]) -> Cow<'_, str> {
    let folders: [&[u8]; 3] = [b"/usr/local/bin/", b"/usr/bin/", b"/bin/"];
    String::from_utf8_lossy(folders.iter().find_map(|it| path.strip_prefix(*it)).unwrap_or(path))
}
