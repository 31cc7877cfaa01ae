//! Bash scripts and native commands, which never run in wasm.

use std::os::unix::ffi::OsStrExt;

use rung_tiers::{Context, Error, Job, Origin, Program, Result, Script, Tier, Work, command_line};

use super::{Language, Place};

pub struct Shell;

impl Language for Shell {
    fn runs(&self, work: &Work) -> bool {
        matches!(work, Work::Bash(_) | Work::Command(_))
    }

    fn wasm_tier(&self, _: &Context) -> Option<Box<dyn Tier>> {
        None
    }

    fn beyond_wasm(&self, job: &Job) -> Option<String> {
        Some(match job.work {
            Work::Bash(_) => "a shell script needs processes".into(),
            _ => "a native command needs a process".into(),
        })
    }

    fn why_wasm(&self) -> &'static str {
        "it never does"
    }

    fn program(&self, job: &Job, code: &[u8], _: Place<'_>) -> Result<Program> {
        Script::check_size(code)?;
        let (start, arguments): (Vec<&[u8]>, _) = match &job.work {
            Work::Bash(Script { origin: Origin::File(path), args, .. }) => {
                (vec![b"bash", b"--", path.as_os_str().as_bytes()], args)
            }
            Work::Bash(Script { args, .. }) => (vec![b"bash", b"-c", b"--", code, b"bash"], args),
            Work::Command(words) => (Vec::new(), words),
            _ => return Err(Error::failed("no language is registered for the job")),
        };
        let arguments = arguments.iter().map(|word| word.as_bytes());
        let words = command_line(start.into_iter().chain(arguments))?;
        Ok(match &job.terminal {
            Some(window) => Program::Terminal(words, *window.borrow()),
            None => Program::Command(words),
        })
    }
}
