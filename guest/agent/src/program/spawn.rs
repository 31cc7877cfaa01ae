//! Starting a program's main process, as the job's user and with nothing of the agent's.

pub mod long_script;

use std::ffi::{CString, OsStr};
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, IntoRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::fchown;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use rung_wire::agent::ContextOptions;
use rung_wire::layout::USER_ID;
use rung_wire::{FromGuest, Program, Setup};
use rustix::fs::Mode;
use rustix::io::{Errno, FdFlags, fcntl_setfd};

use super::group_entry::{GroupEntry, become_user};
use super::pipes::Wrap;
use super::{descriptors, terminal};
use crate::error::{Doing, Error, Result};
use crate::init::{hosted, sudo};

/// Debian's, and where an OCI image usually has it.
const PYTHONS: [&str; 2] = ["/usr/bin/python3", "/usr/local/bin/python3"];
const ROOT_ENVIRONMENT: [(&str, &str); 3] =
    [("HOME", "/root"), ("LOGNAME", "root"), ("USER", "root")];
const RUNNER: &str = "/usr/lib/rung/main.py";
const HASH_SEED: &str = "PYTHONHASHSEED";
/// Tells `guest/node/require.cjs` to read a request.
const HAS_REQUEST: &str = "RUNG_REQUEST";
/// Where the cell runner finds its requests, and where it writes its report.
const RUNNER_DESCRIPTORS: [RawFd; 2] = [3, 4];
/// Added to the number of an error that came before the exec. A number is all that a child can
/// send back.
const BEFORE_EXEC: i32 = 1 << 16;

/// Occupies the runner's descriptors for good, so that filling them in a child overwrites nothing
/// that the child still needs. Call it before anything else is opened.
pub fn reserve_descriptors() -> Result<()> {
    for wanted in RUNNER_DESCRIPTORS {
        if File::open("/dev/null").doing("open /dev/null")?.into_raw_fd() != wanted {
            return Err(Error::new(format!("reserve descriptor {wanted}"), "it is in use"));
        }
    }
    Ok(())
}

/// A process that is ready to start.
pub struct Launch(Command);

/// The agent's ends of a program's pipes.
pub struct Ends {
    pub stdin: OwnedFd,
    pub outputs: Vec<(OwnedFd, Wrap)>,
    /// The socket for an interpreter's requests.
    pub requests: Option<UnixStream>,
    /// The master side of the program's terminal, if it has one.
    pub terminal: Option<OwnedFd>,
}

/// Why a command could not be executed, as a shell would tell it.
#[derive(Debug, PartialEq, Eq)]
pub struct Refusal {
    pub code: u8,
    pub line: String,
}

/// Who runs a program, and where.
#[derive(PartialEq, Eq)]
pub struct Place {
    pub folder: String,
    pub as_root: bool,
}

impl Place {
    /// Returns the place of the job's user in the working directory.
    pub fn usual(setup: &Setup) -> Self {
        Self { folder: setup.folder().into(), as_root: false }
    }

    /// Returns the place at `folder`, which may be relative to the working directory.
    pub fn at(setup: &Setup, folder: Option<&str>, as_root: bool) -> Self {
        let folder = Path::new(setup.folder()).join(folder.unwrap_or("."));
        Self { folder: folder.components().collect::<PathBuf>().display().to_string(), as_root }
    }

    /// Returns the place of a context's `program`.
    pub fn of(program: &Program, setup: &Setup, options: &ContextOptions) -> Self {
        match program {
            Program::Privileged(_) => Self { folder: "/".into(), as_root: true },
            // The kernel would remember the workspace of a template for every job.
            Program::Prestart(_) => Self { folder: "/".into(), as_root: false },
            _ => Self::at(setup, options.folder.as_deref(), options.as_root),
        }
    }
}

/// What a new process does to itself.
struct ChildSetup {
    group: GroupEntry,
    /// What becomes the runner's descriptors.
    passed: Vec<OwnedFd>,
    /// The file of a long script, which stays open under its own number.
    script: Option<OwnedFd>,
    folder: CString,
    is_privileged: bool,
    has_terminal: bool,
    open_files: u32,
}

impl Launch {
    pub fn new(
        program: &Program,
        setup: &Setup,
        group: GroupEntry,
        place: &Place,
    ) -> Result<(Self, Ends)> {
        let env = &setup.env;
        let folder = place.folder.as_str();
        let is_privileged = place.as_root;
        let (mut command, script) = match program {
            Program::Command(words)
            | Program::CommandWithoutInput(words)
            | Program::Terminal(words, _)
            | Program::Privileged(words)
            | Program::JavaScript(words, _)
            | Program::CellOf(words, _) => {
                long_script::command(words, env).doing("store the script")?
            }
            Program::Python(_) | Program::Cell(_) | Program::Prestart(_) => {
                (interpreter(env), None)
            }
            _ => {
                return Err(Error::new("handle an interpreter's memory", "only wasm can"));
            }
        };
        let mut ends = match program {
            Program::Terminal(_, window) => {
                terminal::attach(&mut command, *window).doing("make a terminal")?
            }
            _ => attach_pipes(&mut command)?,
        };
        if matches!(program, Program::CommandWithoutInput(_)) {
            // This closes the pipe's reading end, so whatever is fed to it is dropped.
            command.stdin(Stdio::null());
        }
        let mut passed = Vec::new();
        if let Program::Python(_)
        | Program::Cell(_)
        | Program::Prestart(_)
        | Program::JavaScript(..)
        | Program::CellOf(..) = program
        {
            let (ours, theirs) = UnixStream::pair().doing("make the runner's socket")?;
            ours.set_nonblocking(true).doing("make the runner's socket")?;
            let report = pipe()?;
            ends.requests = Some(ours);
            ends.outputs.push((report.0, FromGuest::Report));
            passed = vec![theirs.into(), report.1];
            // The runner takes either variable away again. The seed is the wasm tier's.
            match program {
                Program::JavaScript(..) => _ = command.env(HAS_REQUEST, "1"),
                Program::CellOf(..) => {}
                _ if env.iter().any(|(name, _)| name == HASH_SEED) => {}
                _ => _ = command.env(HASH_SEED, "1").arg("seeded"),
            }
        }

        if is_privileged {
            let path = env.iter().rfind(|(name, _)| name == "PATH").map_or("", |(_, path)| path);
            command.envs(ROOT_ENVIRONMENT).env("PATH", format!("{path}:/usr/sbin:/sbin"));
        }
        if is_privileged || (program.is_cell() && folder != setup.folder()) {
            command.env("PWD", folder);
        }
        let folder = CString::new(folder).doing("name the program's folder")?;
        let has_terminal = ends.terminal.is_some();
        let child_setup = ChildSetup {
            group,
            passed,
            script,
            folder,
            is_privileged,
            has_terminal,
            open_files: setup.open_files,
        };
        let prepare = move || {
            enter_sandbox(&child_setup)
                .map_err(|error| io::Error::from_raw_os_error(BEFORE_EXEC + error.raw_os_error()))
        };
        // SAFETY: the closure only makes system calls; it takes no lock and allocates nothing.
        unsafe { command.pre_exec(prepare) };
        Ok((Self(command), ends))
    }

    /// Blocks until the exec. It closes the agent's copies of the child's descriptors.
    pub fn spawn(mut self) -> Result<std::result::Result<Child, Refusal>> {
        match self.0.spawn() {
            Ok(child) => Ok(Ok(child)),
            Err(error) => refusal(self.0.get_program(), &error).map(Err),
        }
    }
}

fn interpreter(env: &[(String, String)]) -> Command {
    let found = PYTHONS.into_iter().find(|path| Path::new(path).exists());
    let mut command = Command::new(found.unwrap_or("python3"));
    command.arg(RUNNER).env_clear().envs(env.iter().cloned());
    command
}

fn attach_pipes(command: &mut Command) -> Result<Ends> {
    let stdin = pipe()?;
    let stdout = pipe()?;
    let stderr = pipe()?;
    command.stdin(stdin.0).stdout(stdout.1).stderr(stderr.1);
    let outputs: Vec<(_, Wrap)> =
        vec![(stdout.0, FromGuest::Stdout), (stderr.0, FromGuest::Stderr)];
    Ok(Ends { stdin: stdin.1, outputs, requests: None, terminal: None })
}

/// Runs between fork and exec. `Command` has already undone Rust's ignoring of `SIGPIPE`, the only
/// disposition here that would survive an exec.
fn enter_sandbox(child_setup: &ChildSetup) -> rustix::io::Result<()> {
    let ChildSetup { group, passed, script, folder, is_privileged, has_terminal, open_files } =
        child_setup;
    group.enter()?;
    rustix::process::setsid()?;
    if *has_terminal {
        rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?;
    }
    for (source, target) in passed.iter().zip(RUNNER_DESCRIPTORS) {
        // SAFETY: nothing owns the target; see `reserve_descriptors`.
        if unsafe { libc::dup2(source.as_raw_fd(), target) } < 0 {
            return Err(Errno::from_io_error(&io::Error::last_os_error()).unwrap_or(Errno::BADF));
        }
    }
    if let Some(script) = script {
        fcntl_setfd(script, FdFlags::empty())?;
    }
    rustix::process::umask(Mode::WGRP | Mode::WOTH);
    // While still root, since an earlier program may have taken the folder's permissions away.
    rustix::process::chdir(folder.as_c_str())?;
    if *is_privileged {
        return Ok(());
    }
    descriptors::limit(None, *open_files)?;
    if hosted::settings().is_none() {
        sudo::limit_capabilities()?;
    }
    become_user()
}

fn refusal(program: &OsStr, error: &io::Error) -> Result<Refusal> {
    let (code, cause) = match error.raw_os_error() {
        Some(number) if number > BEFORE_EXEC => {
            let cause = io::Error::from_raw_os_error(number - BEFORE_EXEC);
            return Err(Error::new("move the program into the sandbox", cause));
        }
        Some(libc::ENOENT) if !program.as_bytes().contains(&b'/') => {
            (127, "command not found".into())
        }
        Some(libc::ENOENT) => (127, "no such file, or its interpreter is missing".into()),
        _ => (126, format!("cannot execute: {error}")),
    };
    Ok(Refusal { code, line: format!("rung: {}: {cause}\n", program.display()) })
}

/// Returns the read and write ends of a pipe. It is the user's, who can so reopen it as `/dev/stdout`.
fn pipe() -> Result<(OwnedFd, OwnedFd)> {
    let (reader, writer) = io::pipe().doing("make a pipe")?;
    fchown(&reader, Some(USER_ID), Some(USER_ID)).doing("give a pipe to the job's user")?;
    Ok((reader.into(), writer.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refused(program: &str, number: i32) -> Result<Refusal> {
        refusal(program.as_ref(), &io::Error::from_raw_os_error(number))
    }

    #[test]
    fn a_failed_exec_gets_a_shells_status() {
        for (program, number, code, start) in [
            ("nope", libc::ENOENT, 127, "rung: nope: command not found\n"),
            ("./nope", libc::ENOENT, 127, "rung: ./nope: no such file"),
            ("./data", libc::EACCES, 126, "rung: ./data: cannot execute: Permission denied"),
        ] {
            let refusal = refused(program, number).unwrap();
            assert_eq!(refusal.code, code);
            assert!(refusal.line.starts_with(start), "{refusal:?}");
        }
    }

    #[test]
    fn a_failure_before_the_exec_is_not_blamed_on_the_command() {
        let error = refused("ls", BEFORE_EXEC + libc::ENOENT).unwrap_err().to_string();
        assert!(error.starts_with("cannot move the program into the sandbox: No such"), "{error}");
    }
}
