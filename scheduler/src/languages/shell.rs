//! Bash scripts, bash contexts and native commands, all of which need processes.

use std::os::unix::ffi::OsStrExt;

use rung_tiers::{
    Error, Job, Need, Origin, Program, Result, SHELL_RUNNER, Script, UnmetNeed, Work, command_line,
};

use super::{CellDriver, LanguageDriver};
use crate::escalation::Rung;

pub struct Shell;

impl LanguageDriver for Shell {
    fn linux_need(&self, work: &Work) -> Option<UnmetNeed> {
        let reason = match work {
            Work::Command(_) => "a native command needs a process",
            _ => "a shell script needs processes",
        };
        Some(UnmetNeed::new(Need::Process, reason))
    }

    fn program(&self, job: &Job, code: &[u8], _: Rung<'_>) -> Result<Program> {
        Script::check_size(code)?;
        let (start, arguments): (Vec<&[u8]>, _) = match &job.work {
            Work::Bash(Script { origin: Origin::File(path), args, .. }) => {
                (vec![b"bash", b"--", path.as_os_str().as_bytes()], args)
            }
            Work::Bash(Script { args, .. }) => (vec![b"bash", b"-c", b"--", code, b"bash"], args),
            Work::Command(words) => (Vec::new(), words),
            _ => return Err(Error::failed("the job is neither a shell script nor a command")),
        };
        let arguments = arguments.iter().map(|word| word.as_bytes());
        let words = command_line(start.into_iter().chain(arguments))?;
        Ok(match &job.terminal {
            Some(window) => Program::Terminal(words, *window.borrow()),
            None if job.has_input => Program::Command(words),
            None => Program::CommandWithoutInput(words),
        })
    }

    fn cells(&self) -> Option<&dyn CellDriver> {
        Some(self)
    }
}

impl CellDriver for Shell {
    fn program(&self, request: Vec<u8>) -> Program {
        Program::CellOf(SHELL_RUNNER.map(Vec::from).into(), request)
    }
}
