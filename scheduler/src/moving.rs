//! Getting a session's state from wasm to a VM.
//!
//! The wasm runner packs its values, and the VM's unpacks them; to the host they are only bytes.
//! If that would leave anything behind, the earlier cells are replayed in the VM instead. If that
//! does not give what they gave before, the values that can go do, and the rest are named. A
//! language that cannot tell what would be left behind goes straight to the replay.

use std::time::{Duration, Instant};

use rung_tiers::{
    Ending, Event, Job, Limits, Means, Moved, Policy, Report, Request, Result, Sandbox, Stdin,
    Workspace,
};

use crate::Scheduler;
use crate::attempt::Attempts;
use crate::history::History;
use crate::languages::Cells;

/// The bytes of packed state in one request.
const PIECE: usize = 4 << 20;

pub struct Move<'a, 'b> {
    pub scheduler: &'a Scheduler,
    pub attempts: &'a mut Attempts<'b>,
    pub workspace: &'a mut Workspace,
    pub history: &'a History,
    pub cells: &'static dyn Cells,
}

impl Move<'_, '_> {
    /// The time for each step, which is apart from the cell's own.
    pub fn time(job: &Job, sandbox: &Sandbox) -> Duration {
        let [own, usual] =
            [&job.policy, &Policy::default()].map(|it| it.timeout_on(sandbox.backend()));
        own.max(usual) * 2
    }

    /// Gives a VM that has the state of `wasm`.
    pub async fn make(mut self, wasm: Option<&mut Sandbox>) -> Result<Sandbox> {
        let mut vm = self.boot().await?;
        if self.history.is_empty() {
            return Ok(vm);
        }
        // Rebuilding an object can run its code, which must call no tool.
        self.attempts.streams.warden.owe(Default::default(), false);
        let (start, booting) = (Instant::now(), self.attempts.outcome.usage.wall);
        let read = self.attempts.streams.stdin.position();
        let (mut by, mut is_used, mut may_replay) = (None, false, !self.history.has_gap);
        if may_replay && !self.cells.packs_whole() {
            by = self.replay(&mut vm, None).await?.then_some(Means::Replay);
            (is_used, may_replay) = (true, false);
        }
        let packed = match wasm {
            Some(wasm) if by.is_none() => self.pack(wasm).await,
            _ => Report::default(),
        };
        let unread = packed.words("unread").first().and_then(|count| count.parse().ok());
        let position = read.saturating_sub(unread.unwrap_or(0));
        let mut lost = [packed.words("lost"), packed.words("hidden")].concat();
        let mut state = packed.get("state");

        if let Some(whole) = state.take_if(|_| lost.is_empty() && !is_used) {
            by = self.unpack(&mut vm, whole, position).await?.then_some(Means::Transfer);
            is_used = true;
        }
        if by.is_none() && may_replay {
            vm = self.unused(vm, is_used).await?;
            by = self.replay(&mut vm, packed.get("plain")).await?.then_some(Means::Replay);
            is_used = true;
        }
        if by.is_none() {
            vm = self.unused(vm, is_used).await?;
            if !self.unpack(&mut vm, state.unwrap_or_default(), position).await? {
                vm = self.unused(vm, true).await?;
                self.attempts.streams.stdin.return_to(position)?;
                lost = packed.words("names");
            }
        }
        let whole = by.is_some();
        lost.retain(|_| !whole);
        let moved = Moved { by: by.unwrap_or(Means::Transfer), whole, lost };
        self.attempts.streams.tell(Event::Moved(moved.clone()));
        self.attempts.outcome.moved = Some(moved);
        self.attempts.outcome.usage.wall = booting + start.elapsed();
        Ok(vm)
    }

    async fn boot(&mut self) -> Result<Sandbox> {
        let job = self.attempts.job;
        self.attempts.open(self.scheduler.tier(job.native, job)?).await
    }

    async fn unused(&mut self, vm: Sandbox, is_used: bool) -> Result<Sandbox> {
        if !is_used {
            return Ok(vm);
        }
        drop(vm);
        self.boot().await
    }

    fn limits(&self, sandbox: &Sandbox) -> Limits {
        let job = self.attempts.job;
        Limits { time: Self::time(job, sandbox), cpu: Duration::MAX, report: job.policy.memory.0 }
    }

    /// What the runner got as far as saying.
    async fn pack(&mut self, wasm: &mut Sandbox) -> Report {
        let program = self.cells.program(Request::default().with("action", "pack").into_bytes());
        let (limits, mut stdin) = (self.limits(wasm), Stdin::empty());
        let packing = wasm.run_unseen(program, limits, self.workspace, &mut stdin);
        packing.await.map(|(ran, _)| ran.report).unwrap_or_default()
    }

    /// Gives whether the state is in place. The VM's input goes on from `position`.
    async fn unpack(&mut self, vm: &mut Sandbox, state: &[u8], position: u64) -> Result<bool> {
        self.attempts.streams.stdin.return_to(position)?;
        let limits = self.limits(vm);
        deliver(
            self.cells,
            vm,
            "unpack",
            state,
            limits,
            self.workspace,
            self.attempts.streams.stdin,
        )
        .await
    }

    /// Runs the earlier cells on new files, and keeps those if each ends as it did before.
    async fn replay(&mut self, vm: &mut Sandbox, plain: Option<&[u8]>) -> Result<bool> {
        let (limits, mut workspace) =
            (self.limits(vm), self.scheduler.workspace(self.attempts.job));
        let streams = &mut self.attempts.streams;
        if streams.stdin.return_to(0).is_err() {
            return Ok(false);
        }
        let (mounts, mut uploads) =
            (self.attempts.job.mounts(), self.history.uploads.iter().peekable());
        for (index, past) in self.history.cells.iter().map(Some).chain([None]).enumerate() {
            while let Some((_, path, action)) = uploads.next_if(|(before, ..)| *before == index) {
                if workspace.act(&mounts, path, action).is_err() {
                    return Ok(false);
                }
                vm.forget_files()?;
            }
            let Some(past) = past else { break };
            let program = self.cells.program(past.request.clone());
            streams.warden.owe(past.calls(), false);
            let (ran, log) = vm.run_unseen(program, limits, &mut workspace, streams.stdin).await?;
            if !past.is_like(&ran, streams.head_of(&log.stdout)) {
                return Ok(false);
            }
        }
        if let Some(plain) = plain
            && !deliver(self.cells, vm, "mend", plain, limits, &mut workspace, streams.stdin)
                .await?
        {
            return Ok(false);
        }
        workspace.new_changes();
        workspace.forget_refusals();
        *self.workspace = workspace;
        Ok(true)
    }
}

/// Sends `bytes` in pieces, and gives whether the runner's `action` on them succeeded.
async fn deliver(
    cells: &dyn Cells,
    vm: &mut Sandbox,
    action: &str,
    bytes: &[u8],
    limits: Limits,
    workspace: &mut Workspace,
    stdin: &mut Stdin,
) -> Result<bool> {
    let mut pieces = bytes.chunks(PIECE).peekable();
    while let Some(piece) = pieces.next() {
        let action = if pieces.peek().is_some() { "hold" } else { action };
        let request = Request::default().with("action", action).with("source", piece);
        let (ran, _) =
            vm.run_unseen(cells.program(request.into_bytes()), limits, workspace, stdin).await?;
        if ran.ending != Ending::Returned(0) {
            return Ok(false);
        }
    }
    Ok(!bytes.is_empty())
}
