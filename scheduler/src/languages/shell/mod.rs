//! Bash scripts, bash contexts and commands.

mod scan;
mod tokens;

use std::collections::HashSet;
use std::os::unix::ffi::OsStrExt;

use rung_tiers::{
    Error, Job, Need, Origin, Program, Result, SHELL_RUNNER, Script, UnmetNeed, Work, command_line,
    shell_script,
};

use super::{CellDriver, LanguageDriver};
use crate::escalation::{Rung, Supports};

/// The different names in a script that a tier is asked about.
const MAX_PROGRAMS: usize = 100;

pub struct Shell;

impl LanguageDriver for Shell {
    fn job_need(&self, job: &Job, code: &[u8], supports: Supports<'_>) -> Option<UnmetNeed> {
        let Work::Command(words) = &job.work else {
            return programs_need(scan::programs(code), supports);
        };
        command_need(&words.iter().map(|word| word.as_bytes()).collect::<Vec<_>>(), supports)
    }

    fn why_it_starts_low(&self) -> &'static str {
        "nothing in the script plainly needs Linux"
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

/// Returns what a command line plainly needs that a tier does not support.
pub(crate) fn command_need(
    words: &[impl AsRef<[u8]>],
    supports: Supports<'_>,
) -> Option<UnmetNeed> {
    let names = match shell_script(words) {
        Some(script) => scan::programs(script),
        None => str::from_utf8(words.first()?.as_ref()).into_iter().collect(),
    };
    programs_need(names, supports)
}

fn programs_need(names: Vec<&str>, supports: Supports<'_>) -> Option<UnmetNeed> {
    if !supports(&Need::Process) {
        return Some(UnmetNeed::new(Need::Process, "without the shell, a command needs Linux"));
    }
    let mut seen = HashSet::new();
    names.into_iter().filter(|name| seen.insert(*name)).take(MAX_PROGRAMS).find_map(|name| {
        let need = Need::Program(name.into());
        (!supports(&need)).then(|| UnmetNeed::new(need, format!("{name} needs Linux")))
    })
}
