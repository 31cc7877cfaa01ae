//! Running a session's earlier cells again on Linux, for the objects that cannot be copied.
//!
//! The cells run on files of their own, which are then dropped. Linux's runner lets go of those, and
//! is given the session's files and what the objects were like in wasm. It opens again what was
//! open, mends what has come out differently, and names what it cannot mend.

use rung_tiers::{Ending, Means, Report, Request, Result, Sandbox, Workspace};

use super::packer::{self, Packer};
use super::{Arrival, Move, answer, interruptible};

impl Move<'_, '_> {
    /// `None` if the replay broke off.
    pub(super) async fn replay(
        &mut self,
        packer: &mut Packer<'_>,
        packed: &Report,
    ) -> Result<Option<Arrival>> {
        self.workspace.roll_back();
        if self.attempts.streams.stdin.return_to(0).is_err() {
            return Ok(None);
        }
        let mut linux = self.boot().await?;
        let mut scratch = self.scheduler.workspace(self.attempts.job);
        scratch.number_after(self.workspace);
        let interrupts = self.attempts.interrupts.clone();
        let replayed = interruptible(interrupts, self.run_again(&mut linux, &mut scratch, packed));
        let Some((is_alike, released)) = replayed.await? else { return Ok(None) };
        self.workspace.take_guest_from(&scratch);
        drop(scratch);
        linux.forget_files()?;

        let described;
        let shapes = if self.cells.packs_whole() {
            described = packer.describe(released.get("digests").unwrap_or_default()).await;
            if !packer::is_complete(self.cells, &described) {
                return Ok(None);
            }
            described.get("state")
        } else {
            packed.get("outline")
        };
        self.workspace.checkpoint();
        if self.send_temporary_files(&mut linux).await?.is_err() {
            return Ok(None);
        }
        let parts = [&[][..], shapes.unwrap_or_default()];
        let Ok(mended) = self.deliver(&mut linux, "mend", parts).await? else { return Ok(None) };
        let mut lost = mended.words("lost");
        if !packer::is_complete(self.cells, packed) {
            lost.push("hidden-state".into());
        } else if !is_alike {
            lost.extend(packed.words("hidden"));
        }
        Ok(Some(Arrival { linux, by: Means::Replay, lost }))
    }

    /// Gives whether all that cannot be checked afterwards can be taken to be as it was, and the
    /// runner's report on letting go of the files.
    async fn run_again(
        &mut self,
        linux: &mut Sandbox,
        scratch: &mut Workspace,
        packed: &Report,
    ) -> Result<Option<(bool, Report)>> {
        let (limits, mounts) = (self.limits(linux), self.attempts.job.mounts());
        let streams = &mut self.attempts.streams;
        let mut opening = Request::default().with("action", "replay");
        for name in packed.words("hidden") {
            opening = opening.with("hidden", name);
        }
        let program = self.cells.program(opening.into_bytes());
        if answer(linux.run_unseen(program, limits, scratch, streams.stdin).await?.0).is_err() {
            return Ok(None);
        }

        let mut is_alike = true;
        let mut uploads = self.history.uploads.iter().peekable();
        for (index, past) in self.history.cells.iter().enumerate() {
            while let Some((_, path, action)) = uploads.next_if(|(before, ..)| *before == index) {
                is_alike &= scratch.act(&mounts, path, action).is_ok();
                linux.forget_files()?;
            }
            let program = self.cells.program(past.request.clone());
            streams.job_context.owe(past.calls(), false);
            let (ran, log) = linux.run_unseen(program, limits, scratch, streams.stdin).await?;
            if !matches!(ran.ending, Ending::Returned(_)) {
                return Ok(None);
            }
            is_alike &= past.ended_like(&ran);
            // Such a language's closures cannot be looked into, so any sign of another course counts.
            if is_alike && !self.cells.packs_whole() {
                is_alike = past.printed_like(streams.head_of(&log.stdout))
                    && !past.ended().is_some_and(|end| scratch.has_met_an_edit_after(end));
            }
        }
        streams.job_context.owe(Default::default(), false);
        let program = self.cells.program(Request::default().with("action", "release").into_bytes());
        let (ran, _) = linux.run_unseen(program, limits, scratch, streams.stdin).await?;
        Ok(answer(ran).ok().map(|released| (is_alike, released)))
    }
}
