//! Commands, which run in wasm or in the session's VM, and leave its interpreters where they are.

use std::time::Duration;

use rung_api::{Error, Hint, Limit, Result, TierName};
use rung_scheduler::{Command, Ending};
use rung_server::{CommandOutput, CommandStep};
use serde::Deserialize;

use super::ToolRun;
use crate::hints;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CommandArguments {
    pub command: String,
    pub timeout: Option<f64>,
}

impl ToolRun<'_> {
    /// Runs `script` in a new bash.
    pub async fn run_bash(&mut self, script: String, timeout: Option<Duration>) -> Result<()> {
        if script.contains('\0') {
            return Err(Error::denied("a script cannot hold a NUL")
                .hint("save it with write_file, and run that file with run_command"));
        }
        let words = vec!["bash".into(), "-c".into(), "--".into(), script];
        let timeout = Some(self.session.command_timeout(timeout)?);
        let ending = self.execute(Command { words, timeout, ..Command::default() }).await?;
        if ending == Ending::Stopped {
            self.answer.note(hints::next_step(&Hint::raise(Limit::Timeout)));
        }
        Ok(())
    }

    fn take_package_problem(&self) -> Option<Hint> {
        self.session.handle().ok()?.take_package_problem()
    }

    /// Runs a command to its end, and adds its output and any failure to the answer.
    pub async fn execute(&mut self, command: Command) -> Result<Ending> {
        self.set_up_to_climb().await?;
        let timeout = command.timeout.unwrap_or_default();
        // A problem from before is not this command's.
        self.take_package_problem();
        let mut run = self.session.run_command(command).await?;
        let mut output = CommandOutput::new(self.session.policy().max_output);
        let ending = loop {
            let step = tokio::select! {
                step = run.next() => step,
                prompt = self.unanswered_prompt() => Ok(CommandStep::Prompt(prompt)),
            };
            match step {
                Ok(CommandStep::Output(chunk)) => output.write(chunk),
                Ok(CommandStep::Prompt(prompt)) => self.forward_prompt(prompt).await,
                Ok(CommandStep::Exited(ending)) => break Ok(ending),
                Err(error) => break Err(error),
            }
        };
        let text = output.finish();
        self.answer.section(None, &text.stdout);
        self.answer.section(Some("stderr"), &text.stderr);
        let ending = ending?;
        let problem = self.take_package_problem();
        self.answer.details.set_command_end(&ending, run.tier(), problem.as_ref());
        if let Some(problem) = problem {
            self.answer.note(hints::next_step(&problem));
        }
        let failure = match &ending {
            Ending::Code(0) => return Ok(ending),
            Ending::Code(127) => {
                let sources = if self.caller.key.top_tier() == TierName::Vm {
                    "apt, pip or npm"
                } else {
                    "pip or npm"
                };
                format!(
                    "It exited with status 127. If a program is missing, call install_packages \
                     with its {sources} package."
                )
            }
            Ending::Code(code) | Ending::Returned(code) => format!("It exited with status {code}."),
            Ending::Signal(signal) => format!("It was killed by signal {signal}."),
            Ending::Stopped => format!("It ran out of time after {timeout:?}, and was killed."),
            Ending::OutOfMemory => format!(
                "It ran out of memory. The limit is {}, so work on smaller pieces.",
                self.session.policy().memory
            ),
            Ending::Escalate(cause) | Ending::Failed(cause) => return Err(Error::failed(cause)),
        };
        self.answer.is_error = true;
        self.answer.note(failure);
        Ok(ending)
    }
}
