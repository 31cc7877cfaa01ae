//! Placing one of a session's commands: it ends in wasm, or else the VM's agent starts it.
//!
//! In wasm a command is a [transaction](transaction). Nobody sees its output, its files or its process
//! id before it has ended, so a command that a caller can see running is always a process in the VM.

mod ended;
mod patience;
mod transaction;
mod watch;

use std::path::{Path, PathBuf};
use std::time::Duration;

use async_trait::async_trait;
use rung_tiers::agent::{Command, Output};
use rung_tiers::{
    EffectLog, Ending, Errno, Escalation, Interrupts, JobSettings, Language, Need, Result, Stdin,
    TierName, UnmetNeed, os_error,
};

pub(super) use self::ended::CommandTable;
pub(crate) use self::ended::{EndedCommand, EndedCommands, KeptOutput};
pub(super) use self::patience::Patience;
pub(super) use self::transaction::{Input, Transacted, Transaction};
use super::{Session, Turn};
use crate::attempt::Attempts;
use crate::escalation::{Attempted, Placeable, Rung, Supports};
use crate::languages::shell::command_need;

/// How long a command waits for the turn, if the VM could run it at once.
pub(crate) const TURN_WAIT: Duration = Duration::from_millis(200);
/// Stands for the time limit of a command that has none.
const NO_LIMIT: Duration = Duration::from_secs(10 * 365 * 24 * 60 * 60);

/// How the caller of a command takes part in it.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct CommandOptions {
    /// When the caller needs the command's process id and its output.
    pub following: Following,
    /// Whether the command must not run in wasm, since the host has no memory for that beside the VM.
    pub avoids_wasm: bool,
    /// Hears when the caller has gone. A command that is still in wasm is then killed.
    pub hang_up: Option<Interrupts>,
}

/// When the caller of a command needs its process id and its output, and so how long it may stay in wasm.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Following {
    /// At the command's end. It may take all its time in wasm.
    AtEnd,
    /// While the command runs. It climbs once it waits, or has computed for some seconds.
    #[default]
    Live,
    /// At once, since the caller has other things to do. It climbs unless it ends in a moment.
    Later,
}

/// Where a command has got to, once it has been placed.
pub(crate) enum CommandPlace {
    /// The command has run in wasm.
    Ended(EndedCommand),
    /// The VM takes requests, and its agent is to start the command with this much of its time left.
    Linux { timeout: Option<Duration>, escalation: Option<Escalation> },
}

/// One command on its way through the escalation loop.
struct CommandRun<'a, 'b> {
    session: &'a Session,
    turn: &'a mut Turn<'b>,
    command: &'a Command,
    options: &'a CommandOptions,
    /// The session's settings, with the command's variables.
    settings: &'a JobSettings,
    /// The process id that the command has in wasm.
    pid: u32,
    /// The time that abandoned attempts have taken of the command's limit.
    time_spent: Duration,
    ended: Option<EndedCommand>,
}

impl Session {
    /// Runs a command in wasm under the process id `pid`, or else gets the VM ready for it. It moves no
    /// context.
    pub(crate) async fn place_command(
        &self,
        turn: &mut Turn<'_>,
        command: &Command,
        pid: u32,
        options: &CommandOptions,
    ) -> Result<CommandPlace> {
        self.check_expiry(turn)?;
        let mut settings = self.settings.clone();
        let variables = &mut settings.policy.env;
        variables.insert("PWD".into(), self.folder_of(command.folder.as_deref()));
        variables.extend(command.env.iter().cloned());
        let need = options.avoids_wasm.then(|| {
            UnmetNeed::new(Need::Memory, "there is no memory for wasm beside the session's VM")
        });
        let ladder = self.scheduler.tiers.ladder(&settings, Language::Bash, need);

        // The VM and any install get the session's own settings.
        let mut stdin = Stdin::empty();
        let mut events = drop;
        let mut attempts =
            Attempts::unlogged(&self.settings, &mut stdin, &mut events, &self.job_context);
        attempts.interrupts.clone_from(&options.hang_up);
        let mut run = CommandRun {
            session: self,
            turn,
            command,
            options,
            settings: &settings,
            pid,
            time_spent: Duration::ZERO,
            ended: None,
        };
        self.scheduler.escalate(&mut run, &ladder, None, &mut attempts).await?.into_result()?;
        let timeout = run.time_left();
        let Some(ended) = run.ended else {
            return Ok(CommandPlace::Linux {
                timeout,
                escalation: attempts.outcome.escalation.take(),
            });
        };
        self.ended_commands.add(&ended);
        self.count_memory(turn);
        Ok(CommandPlace::Ended(ended))
    }

    /// Returns the absolute path of `folder`, which may be relative to the working directory.
    pub(super) fn folder_of(&self, folder: Option<&str>) -> String {
        let path = Path::new(self.settings.policy.folder()).join(folder.unwrap_or("."));
        path.components().collect::<PathBuf>().display().to_string()
    }

    /// Returns the tier on which commands start unless they have a need, if that is not the Linux tier.
    pub(crate) fn lower_tier_of_commands(&self) -> Option<TierName> {
        let tiers = &self.scheduler.tiers;
        let first = tiers.ladder(&self.settings, Language::Bash, None).first_tier();
        (!tiers.is_linux(first)).then_some(first)
    }
}

impl CommandRun<'_, '_> {
    fn time_left(&self) -> Option<Duration> {
        self.command.timeout.map(|timeout| timeout.saturating_sub(self.time_spent))
    }

    fn patience(&self, may_climb: bool) -> Patience {
        let command = self.command;
        // With nowhere to climb to, a command that is sure to end is better late than refused.
        if !may_climb && command.timeout.is_some() && !command.has_input {
            return Patience::unlimited();
        }
        match self.options.following {
            Following::AtEnd => Patience::of_other_work(),
            Following::Later if may_climb => Patience::of_busy_caller(),
            Following::Live | Following::Later => Patience::of_caller(command.timeout),
        }
    }

    async fn run_in_wasm(
        &mut self,
        rung: Rung<'_>,
        attempts: &mut Attempts<'_>,
    ) -> Result<Attempted> {
        let session = self.session;
        let command = self.command;
        let may_climb = rung.may_climb() && session.scheduler.check_linux("").is_ok();
        let transaction = Transaction {
            tier: rung.tier(),
            settings: self.settings,
            words: command.words.iter().map(|word| word.as_bytes().into()).collect(),
            folder: session.folder_of(command.folder.as_deref()),
            input: if command.has_input { Input::Open } else { Input::None },
            pid: self.pid,
            time: Some(self.time_left().unwrap_or(NO_LIMIT)),
            patience: self.patience(may_climb),
            may_climb,
            kill: self.options.hang_up.clone(),
        };
        match session.transact(self.turn, &transaction, attempts, |_, _| None).await? {
            Transacted::Ended { ran, output, .. } => {
                if let Some(why) = refusal(&command.words[0], &ran.ending, &output) {
                    return Err(os_error(Errno::EINVAL.0, why));
                }
                self.ended = Some(EndedCommand::new(self.pid, command, output, ran.ending));
                Ok(Attempted::Finished)
            }
            Transacted::Abandoned { unmet, charged } => {
                self.time_spent += charged;
                Ok(Attempted::Abandoned(unmet, EffectLog::default()))
            }
        }
    }
}

#[async_trait]
impl Placeable for CommandRun<'_, '_> {
    fn can_start_over(&self) -> bool {
        true
    }

    fn source_need(&self, supports: Supports<'_>) -> Option<UnmetNeed> {
        command_need(&self.command.words, supports)
    }

    async fn attempt(&mut self, rung: Rung<'_>, attempts: &mut Attempts<'_>) -> Result<Attempted> {
        let Rung::Linux(tier) = rung else {
            return Box::pin(self.run_in_wasm(rung, attempts)).await;
        };
        if self.turn.sandboxes.vm.is_none() {
            self.session.make_way_for_vm(self.turn, tier, None).await?;
        }
        self.session.ensure_vm(self.turn, tier, attempts).await?;
        Ok(Attempted::Finished)
    }
}

/// Returns why `program` could not be executed at all, if that is what the output says. The VM's agent
/// refuses such a command in the same words.
fn refusal<'a>(program: &str, ending: &Ending, output: &'a [Output]) -> Option<&'a str> {
    let (Ending::Code(126 | 127), [Output { is_stderr: true, bytes, .. }]) = (ending, output)
    else {
        return None;
    };
    let why = str::from_utf8(bytes).ok()?.strip_prefix("rung: ")?.strip_suffix('\n')?;
    why.strip_prefix(program)?.starts_with(": ").then_some(why)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_first_program_that_cannot_be_executed_is_refused() {
        for (program, code, said, expected) in [
            ("nope", 127, "rung: nope: command not found\n", Some("nope: command not found")),
            ("nope", 1, "rung: nope: command not found\n", None),
            ("bash", 127, "bash: line 1: nope: command not found\n", None),
            ("no", 127, "rung: nope: command not found\n", None),
        ] {
            let output = [Output { position: 0, is_stderr: true, bytes: said.into() }];
            assert_eq!(refusal(program, &Ending::Code(code), &output), expected, "{said}");
        }
    }
}
