//! Programs that run beside the session's Python.

use std::time::Duration;

use rung_scheduler::{Clipped, Command, Ending, Error, Follower, News};
use rung_server::{Admitted, Fault};
use serde::Deserialize;

use super::Work;
use crate::{advice, in_background};

pub const BASH: [&str; 3] = ["bash", "-c", "--"];
pub const NODE: [&str; 4] = ["node", "--require", "/usr/lib/rung/require.cjs", "--eval"];
/// Linux's limit on one argument, less its NUL.
const MAX_SCRIPT: usize = (128 << 10) - 1;
const SIGKILL: u8 = 9;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Line {
    pub command: String,
    pub timeout: Option<f64>,
}

/// Dropping it kills the command, unless that has ended.
struct Running {
    live: Option<Admitted>,
    follower: Follower,
}

impl Work<'_> {
    pub async fn run_script(
        &mut self,
        interpreter: &[&str],
        source: String,
        timeout: Option<Duration>,
    ) -> Result<(), Fault> {
        if source.len() > MAX_SCRIPT || source.contains('\0') {
            return Err(Fault::invalid(format!(
                "a script can have {MAX_SCRIPT} bytes, and none of them NUL"
            ))
            .hint("save it with write_file, and run that file with run_command"));
        }
        let words = interpreter.iter().map(|&word| word.into()).chain([source]).collect();
        let timeout = Some(self.entry.time_for_command(timeout)?);
        let ending = self.execute(Command { words, timeout, ..Command::default() }).await?;
        if ending == Ending::Stopped {
            self.answer.note(advice::more_time());
        }
        Ok(())
    }

    fn take_package_problem(&self) -> Option<String> {
        self.entry.live().ok()?.take_package_problem()
    }

    /// Runs a command to its end, and adds its output and any failure to the answer.
    pub async fn execute(&mut self, command: Command) -> Result<Ending, Fault> {
        self.set_up_to_climb().await?;
        let timeout = command.timeout.unwrap_or_default();
        let mut listener = self.entry.listen();
        // An earlier one is not this command's.
        self.take_package_problem();
        let mut running = self.start(command).await?;
        let [mut stdout, mut stderr] =
            [(); 2].map(|()| Clipped::new(self.entry.policy().max_output));
        let ending = loop {
            tokio::select! {
                ask = listener.next() => self.ask(ask).await,
                ask = self.left_over() => self.ask(ask).await,
                news = running.follower.next() => match news {
                    Ok(News::Output(output)) if output.is_stderr => stderr.write(output.bytes),
                    Ok(News::Output(output)) => stdout.write(output.bytes),
                    Ok(News::Exited(ending)) => break Ok(ending),
                    Err(refusal) => break Err(refusal),
                },
            }
        };
        self.answer.section(None, &String::from_utf8_lossy(&stdout.finish()));
        self.answer.section(Some("stderr"), &String::from_utf8_lossy(&stderr.finish()));
        let ending = ending?;
        running.live = None;
        if let Some(problem) = self.take_package_problem() {
            self.answer.note(crate::advice::for_model(&problem));
        }
        let failure = match &ending {
            Ending::Code(0) => return Ok(ending),
            Ending::Code(127) => "It exited with status 127. If a program is missing, call \
                                  install_packages with its apt package."
                .into(),
            Ending::Code(code) | Ending::Returned(code) => format!("It exited with status {code}."),
            Ending::Signal(signal) => format!("It was killed by signal {signal}."),
            Ending::Stopped => format!("It ran out of time after {timeout:?}, and was killed."),
            Ending::OutOfMemory => format!(
                "It ran out of memory. The limit is {}, so work on smaller pieces.",
                self.entry.policy().memory
            ),
            Ending::Escalate(cause) | Ending::Failed(cause) => format!("Error: {cause}."),
        };
        self.answer.is_error = true;
        self.answer.note(failure);
        Ok(ending)
    }

    async fn start(&self, command: Command) -> Result<Running, Fault> {
        let admitted = self.entry.admit().await?;
        // In a task, so that a command which starts after its call was cancelled is still killed.
        let starting = tokio::spawn(async move {
            let follower = admitted.start(command).await?;
            Ok(Running { live: Some(admitted), follower })
        });
        starting.await.map_err(Error::failed)?
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let pid = self.follower.pid();
        if let Some(live) = self.live.take() {
            in_background(async move { drop(live.signal(pid, SIGKILL).await) });
        }
    }
}
