//! One run of a command in wasm, which can be taken back until it has ended.
//!
//! The command holds the session's turn, and serves no caller's visit, so uploads, downloads, cells and other
//! commands come before it or after it. Its output is kept back. If any of those waits too long, or
//! the command meets a need, the workspace is rolled back, and it is as if it had not begun.

use std::borrow::Cow;
use std::future::pending;
use std::io::Cursor;
use std::time::{Duration, Instant};

use rung_tiers::agent::Output;
use rung_tiers::{
    Interrupter, Interrupts, JobSettings, Limits, Need, Program, Ran, Rerun, Result, Sandbox,
    Stdin, Streams, Tier, ToGuest, UnmetNeed,
};
use tokio::sync::mpsc;
use tracing::info_span;

use super::patience::Patience;
use super::watch::{Stop, Watch};
use crate::attempt::{Attempts, step};
use crate::session::vm::Neighbour;
use crate::session::{Session, Turn};

/// A command for [`Session::transact`].
pub(in crate::session) struct Transaction<'a> {
    pub tier: &'a dyn Tier,
    /// The session's settings, with the command's variables.
    pub settings: &'a JobSettings,
    pub words: Vec<Vec<u8>>,
    /// The absolute path at which the command starts.
    pub folder: String,
    pub input: Input,
    pub pid: u32,
    /// The time limit. With `None` it is what is left of the work's own limits.
    pub time: Option<Duration>,
    pub patience: Patience,
    pub may_climb: bool,
    /// Hears when the command is to be killed, which keeps what it has done.
    pub kill: Option<Interrupts>,
}

/// A command's standard input.
pub(in crate::session) enum Input {
    /// `/dev/null`.
    None,
    /// A pipe that nobody writes to, since nobody knows of the command yet.
    Open,
    /// A pipe with these bytes.
    Bytes(Vec<u8>),
}

/// How a transaction ended.
pub(in crate::session) enum Transacted {
    /// The command's changes are final.
    Ended { ran: Box<Ran>, output: Vec<Output>, sandbox: Box<Sandbox> },
    /// The command has left no trace. So much time is `charged` against its limit.
    Abandoned { unmet: UnmetNeed, charged: Duration },
}

impl Session {
    /// Runs a command in wasm. Once it has ended, `review` may still find a need in how it did, and may
    /// edit its output.
    pub(in crate::session) async fn transact(
        &self,
        turn: &mut Turn<'_>,
        transaction: &Transaction<'_>,
        attempts: &mut Attempts<'_>,
        mut review: impl FnMut(&Ran, &mut Vec<Output>) -> Option<UnmetNeed> + Send,
    ) -> Result<Transacted> {
        let mut neighbour = self.find_neighbour(turn, None, attempts.interrupts.clone()).await;
        if neighbour.as_ref().is_some_and(|neighbour| neighbour.state.has_processes) {
            let unmet = UnmetNeed::new(Need::Linux, "running beside a process needs Linux");
            return Ok(Transacted::Abandoned { unmet, charged: Duration::ZERO });
        }
        turn.collect_tmp_changes(None, &self.settings);
        let shares_tmp = self.has_copy_of_tmp(turn);
        if shares_tmp && let Some(neighbour) = &mut neighbour {
            neighbour.share_tmp();
        }
        let first = self.try_once(turn, transaction, neighbour.as_ref(), attempts, &mut review);
        let first = first.await?;

        // Most commands do without `/tmp`, so it is copied only for one that may have missed it.
        if !shares_tmp
            && matches!(&first, Transacted::Abandoned { unmet, .. } if unmet.need == Need::Files)
            && let Some(neighbour) = &mut neighbour
            && self.copy_tmp_from_vm(turn, neighbour).await
        {
            neighbour.share_tmp();
            return self.try_once(turn, transaction, Some(neighbour), attempts, &mut review).await;
        }
        Ok(first)
    }

    async fn try_once(
        &self,
        turn: &mut Turn<'_>,
        transaction: &Transaction<'_>,
        neighbour: Option<&Neighbour>,
        attempts: &mut Attempts<'_>,
        review: &mut (impl FnMut(&Ran, &mut Vec<Output>) -> Option<UnmetNeed> + Send),
    ) -> Result<Transacted> {
        let mut sandbox = self.open_for(turn, transaction, neighbour, attempts).await?;
        let policy = &transaction.settings.policy;
        let (_silent_writer, open_input) = tokio::io::duplex(1);
        let mut stdin = match &transaction.input {
            Input::None => Stdin::absent(),
            Input::Open => Stdin::new(Box::pin(open_input), policy),
            Input::Bytes(bytes) => Stdin::new(Box::pin(Cursor::new(bytes.clone())), policy),
        };
        stdin.stop_recording();
        let watch = Watch::default();
        let mut events = |event| watch.capture(event);
        let (driver, mut visits) = mpsc::unbounded_channel();
        let job_context = attempts.streams.job_context.clone();
        let mut streams =
            Streams::for_job(policy, &mut stdin, &mut events, job_context, Interrupter::default());
        streams.visits = Some(&mut visits);
        streams.on_measure = Some(Box::new(watch.measurer(self, transaction)));
        streams.uncap_output();
        streams.begin_attempt(if transaction.may_climb { Rerun::InLinux } else { Rerun::Never });

        turn.files.workspace.keep_changes();
        turn.refresh_files();
        turn.files.has_run_commands = true;
        turn.files.workspace.checkpoint();
        let start = Instant::now();
        let limits = match transaction.time {
            Some(time) => Limits::new(time, policy),
            None => attempts.limits(&sandbox, start),
        };
        let beside = neighbour.zip(turn.sandboxes.vm.as_mut());
        let server =
            beside.map(|(neighbour, vm)| (self.share_files(vm, neighbour, &mut streams), vm));
        let serving = async {
            match server {
                Some((server, vm)) => server.serve(vm, &driver).await,
                None => pending().await,
            }
        };
        streams.expect_command(&transaction.words);
        let running =
            sandbox.run(transaction.program(), limits, &mut turn.files.workspace, &mut streams);
        let ran = tokio::select! {
            biased;
            ran = step(info_span!("run"), running) => ran,
            never = serving => match never {},
        };
        let mut ran = ran.inspect_err(|_| turn.undo_wasm_changes())?;

        let (mut output, stop) = watch.finish(&mut ran);
        // A command that only the host has stopped is as one that starts later.
        let is_put_off = ran.timed_out || matches!(stop, Some(Stop::KeptWaiting(_)));
        let charged = if is_put_off { Duration::ZERO } else { start.elapsed() };
        attempts.count_run(start.elapsed(), charged, &ran);
        let unmet = ran.need.take().or_else(|| review(&ran, &mut output));
        match unmet.map_or_else(|| self.find_tmp_changes(turn, neighbour), Err) {
            Ok(tmp_changes) => {
                turn.files.workspace.keep_changes();
                self.publish_wasm_changes(turn).await;
                self.copy_tmp_to_vm(turn, tmp_changes).await?;
                Ok(Transacted::Ended { ran: ran.into(), output, sandbox: sandbox.into() })
            }
            Err(unmet) => {
                turn.undo_wasm_changes();
                if transaction.may_climb {
                    // The audit log gets the rerun's programs.
                    streams.discard_output();
                }
                Ok(Transacted::Abandoned { unmet, charged })
            }
        }
    }

    /// Opens a sandbox in which the command can start.
    async fn open_for(
        &self,
        turn: &mut Turn<'_>,
        transaction: &Transaction<'_>,
        neighbour: Option<&Neighbour>,
        attempts: &mut Attempts<'_>,
    ) -> Result<Sandbox> {
        let mut settings = Cow::Borrowed(transaction.settings);
        // The command shares the session's memory with its contexts in wasm.
        if let taken @ 1.. = turn.sandboxes.wasm_heaps(None) {
            let memory = &mut settings.to_mut().policy.memory.0;
            *memory = memory.saturating_sub(taken);
        }
        let mut sandbox = attempts.open(transaction.tier, &settings, None).await?;
        if let Some(neighbour) = neighbour {
            sandbox.queue(&ToGuest::LinuxState(neighbour.state.clone()))?;
        }
        sandbox.queue(&ToGuest::Folder(transaction.folder.clone()))?;
        sandbox.queue(&ToGuest::Pid(transaction.pid))?;
        Ok(sandbox)
    }
}

impl Transaction<'_> {
    fn program(&self) -> Program {
        match self.input {
            Input::None => Program::CommandWithoutInput(self.words.clone()),
            Input::Open | Input::Bytes(_) => Program::Command(self.words.clone()),
        }
    }
}
