//! Running a context's earlier cells again on Linux, for the objects that cannot be copied.
//!
//! The cells run on files and a `/tmp` of their own, which are then dropped; the rest of the VM goes
//! on with the session's. Linux's runner lets go of those files, and is shown the session's and what
//! the objects were like in wasm. It opens again what was open, mends what has come out differently,
//! and names what it cannot mend.
//!
//! What another context wrote in `/tmp` is put in the `/tmp` of the replay's workspace, from where the
//! agent copies it when it is told to forget its files.

use std::collections::BTreeSet;
use std::path::Path;

use rung_tiers::agent;
use rung_tiers::{
    Action, Ending, Field, Limits, Means, Mount, NewCalls, Outcome, Program, Ran, Report, Request,
    Result, Sandbox, Streams, ToolCalls, Workspace, block_in_place,
};
use tracing::warn;

use super::packer::{self, Packer};
use super::{Arrival, HIDDEN_STATE, Move, answer, interruptible};
use crate::history::History;
use crate::languages::CellDriver;

/// The cells of a history, running again on files of their own.
struct Replay<'a, 'b> {
    context: &'a mut Sandbox,
    scratch: Workspace,
    mounts: Vec<Mount>,
    limits: Limits,
    driver: &'static dyn CellDriver,
    streams: &'a mut Streams<'b>,
}

/// What a replay found out.
struct Replayed {
    /// Whether all that cannot be checked afterwards can be taken to be as it was in wasm.
    is_alike: bool,
    /// The runner's report on letting go of the files.
    released: Report,
}

impl Move<'_, '_> {
    /// Returns `None` if the replay broke off.
    pub(super) async fn replay(
        &mut self,
        packer: &mut Packer<'_>,
        packed: &Report,
    ) -> Result<Option<Arrival>> {
        if self.attempts.streams.stdin.return_to(0).is_err() {
            return Ok(None);
        }
        let mut context = self.new_context().await?;
        let interrupts = self.attempts.interrupts.clone();
        let replay = Replay {
            scratch: self.scheduler.new_workspace(self.attempts.settings),
            mounts: self.attempts.settings.mounts(),
            limits: self.limits(&context),
            context: &mut context,
            driver: self.driver,
            streams: &mut self.attempts.streams,
        };
        let replaying = interruptible(interrupts, replay.run(self.history, packed));
        let replayed = self.destination.vm()?.serve_during(self.workspace, replaying).await?;
        let Some(Replayed { is_alike, released }) = replayed else {
            warn!("the replay of a context's cells broke off");
            return Ok(None);
        };

        let described;
        let (bulk, shapes) = if self.driver.packs_whole() {
            described = packer.describe(released.digests.as_deref().unwrap_or_default()).await;
            if !packer::is_complete(self.driver, &described) {
                return Ok(None);
            }
            (&described.bulk[..], &described.state)
        } else {
            (&[][..], &packed.outline)
        };
        let parts = [bulk, shapes.as_deref().unwrap_or_default()];
        let Ok(mended) = self.deliver(&mut context, Action::Mend, &parts).await? else {
            warn!("Linux could not mend a replayed context's variables");
            return Ok(None);
        };
        let mut lost = mended.lost;
        if !packer::is_complete(self.driver, packed) {
            lost.push(HIDDEN_STATE.into());
        } else if !is_alike {
            lost.extend_from_slice(&packed.hidden);
            lost.extend_from_slice(&packed.carried);
        }
        Ok(Some(Arrival { context, by: Means::Replay, lost }))
    }
}

impl Replay<'_, '_> {
    async fn run(mut self, history: &History, packed: &Report) -> Result<Option<Replayed>> {
        let hidden = packed.hidden.iter().map(|name| Field::Hidden(name));
        let opening = hidden.fold(Request::action(Action::Replay), Request::with);
        if self.step(Program::BeginReplay).await?.is_none()
            || self.step(self.driver.program(opening.into_bytes())).await?.is_none()
        {
            return Ok(None);
        }
        let Some(is_alike) = self.run_cells(history).await? else { return Ok(None) };
        self.streams.job_context.replay_tool_calls(ToolCalls::default(), NewCalls::Refuse);
        let release = self.driver.program(Request::action(Action::Release).into_bytes());
        let Some(released) = self.step(release).await? else { return Ok(None) };
        Ok(self.step(Program::EndReplay).await?.map(|_| Replayed { is_alike, released }))
    }

    /// Returns whether the cells took the course that they took in wasm, or `None` if one of them
    /// ended the interpreter.
    async fn run_cells(&mut self, history: &History) -> Result<Option<bool>> {
        let mut is_alike = true;
        let mut uploads = history.uploads.iter().peekable();
        for (index, past) in history.cells.iter().enumerate() {
            let mut uploaded = BTreeSet::new();
            while let Some((_, path, action)) = uploads.next_if(|(before, ..)| *before == index) {
                let done = block_in_place(|| self.scratch.act(&self.mounts, path, action));
                // Another context may have made a file and removed it again.
                is_alike &= done.is_ok() || *action == agent::Action::Remove;
                uploaded.insert(path);
            }
            if !uploaded.is_empty() {
                self.context.forget_files()?;
            }
            self.streams.job_context.replay_tool_calls(past.tool_calls(), NewCalls::Refuse);
            let (ran, log) = self.run_program(self.driver.program(past.request.clone())).await?;
            if !matches!(ran.ending, Ending::Returned(_)) {
                return Ok(None);
            }
            for path in uploaded {
                self.remove_if_in_tmp(path);
            }
            is_alike &= past.ended_like(&ran);
            // Such a language's closures cannot be looked into, so any sign of another course counts.
            if is_alike && !self.driver.packs_whole() {
                is_alike = past.printed_like(self.streams.head_of(&log.stdout))
                    && !past.ended().is_some_and(|end| self.scratch.has_met_an_edit_after(end));
            }
        }
        Ok(Some(is_alike))
    }

    /// Removes a file that the agent has copied to its `/tmp`, so that it is not copied again over what
    /// the cells write there.
    fn remove_if_in_tmp(&mut self, path: &str) {
        let is_below = |top: &str| Path::new(path).starts_with(top);
        if is_below("/tmp") && !self.mounts.iter().any(|mount| is_below(&mount.path)) {
            // This fails only if the upload did.
            drop(block_in_place(|| self.scratch.act(&self.mounts, path, &agent::Action::Remove)));
        }
    }

    /// Runs one of rung's own programs, and returns its report if it succeeds.
    async fn step(&mut self, program: Program) -> Result<Option<Report>> {
        Ok(answer(self.run_program(program).await?.0).ok())
    }

    async fn run_program(&mut self, program: Program) -> Result<(Ran, Outcome)> {
        self.context.run_unseen(program, self.limits, &mut self.scratch, self.streams.stdin).await
    }
}
