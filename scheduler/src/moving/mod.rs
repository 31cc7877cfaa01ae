//! Getting a session's state from wasm to Linux.
//!
//! The wasm runner packs its values, and Linux's unpacks them; to the host they are only bytes. If
//! that would leave anything behind, the earlier cells are [replayed](replay) instead, and the way
//! that loses less is taken. A language that cannot tell what would be left behind is always
//! replayed. Until the state has arrived, the interpreter in wasm and the session's files are kept
//! as they were.

mod packer;
mod replay;
mod temporary;

use std::time::{Duration, Instant};

use rung_tiers::{
    ByteSize, Ending, Error, Event, Interrupts, Job, Limits, Means, Moved, Policy, Program, Ran,
    Report, Request, Result, Sandbox, Status, Stdin, Workspace,
};

use self::packer::Packer;
use crate::Scheduler;
use crate::attempt::{Attempts, interrupted};
use crate::history::History;
use crate::languages::Cells;

/// The bytes of packed state in one request.
const PIECE: usize = 4 << 20;
/// How many times the policy's memory Linux may have for a state that fitted in wasm. Its objects
/// take up to twice the room with 64-bit addresses, and taking them in needs some more.
const MAX_GROWTH: u64 = 3;

pub struct Move<'a, 'b> {
    pub scheduler: &'a Scheduler,
    pub attempts: &'a mut Attempts<'b>,
    pub workspace: &'a mut Workspace,
    pub history: &'a History,
    pub cells: &'static dyn Cells,
    /// The memory that Linux may use: at first the policy's.
    pub memory: ByteSize,
    /// Whether the move before this one was refused. If so, this one goes on without the state.
    pub has_failed: &'a mut bool,
}

/// A sandbox that has the state, but for what is `lost`.
struct Arrival {
    linux: Sandbox,
    by: Means,
    lost: Vec<String>,
}

/// Why Linux did not take the state in.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Failure {
    OutOfMemory,
    Other,
}

type Delivered<T> = std::result::Result<T, Failure>;

/// The time for each step, which is apart from the cell's own.
fn step_time(job: &Job, sandbox: &Sandbox) -> Duration {
    let [own, usual] = [&job.policy, &Policy::default()].map(|it| it.timeout_on(sandbox.backend()));
    own.max(usual) * 2
}

/// Takes a wasm interpreter back to the end of its last cell, and gives whether it could.
pub async fn rewind(wasm: &mut Sandbox, job: &Job, workspace: &mut Workspace) -> bool {
    let limits = Limits::new(step_time(job, wasm), &job.policy);
    let rewound = wasm.run_unseen(Program::Rewind, limits, workspace, &mut Stdin::empty()).await;
    rewound.is_ok_and(|(ran, _)| ran.ending == Ending::Returned(0))
}

/// Drops `step` if the cell is interrupted. Only Linux's sandbox may be left half way by that.
async fn interruptible<T>(
    interrupts: Option<Interrupts>,
    step: impl Future<Output = Result<T>>,
) -> Result<T> {
    let Some(interrupts) = interrupts else { return step.await };
    tokio::select! {
        biased;
        () = interrupts.wait() => Err(interrupted()),
        result = step => result,
    }
}

impl Move<'_, '_> {
    /// Gives a Linux sandbox that has the state of `wasm`. After an error `wasm` is as it was, or
    /// else gone.
    pub async fn make(&mut self, wasm: &mut Option<Sandbox>) -> Result<Sandbox> {
        // Rebuilding an object can run its code, which must call no tool.
        self.attempts.streams.job_context.owe(Default::default(), false);
        let open_files = self.workspace.open_files();
        let Some(interpreter) = wasm.as_mut().filter(|_| !self.history.is_empty()) else {
            let linux = self.start_afresh().await?;
            self.workspace.close_files(&open_files);
            self.attempts.outcome.restarted |= !self.history.cells.is_empty();
            return Ok(linux);
        };
        let (start, wall) = (Instant::now(), self.attempts.outcome.usage.wall);
        let (job, position) = (self.attempts.job, self.attempts.streams.stdin.position());
        let mut packer = Packer::new(interpreter, job, self.cells, self.workspace)?;
        let carried = self.carry(&mut packer).await;
        self.attempts.outcome.usage.wall = wall + start.elapsed();
        let Arrival { linux, by, mut lost } = match carried {
            Ok(arrival) => arrival,
            Err(error) => {
                self.workspace.roll_back();
                if !packer.undo().await {
                    *wasm = None;
                }
                self.attempts.streams.stdin.return_to(position)?;
                return Err(error);
            }
        };
        self.workspace.keep_changes();
        self.workspace.close_files(&open_files);
        self.workspace.forget_refusals();
        let mut named = std::collections::BTreeSet::new();
        lost.retain(|name| named.insert(name.clone()));
        let moved = Moved { by, whole: lost.is_empty(), lost };
        self.attempts.streams.tell(Event::Moved(moved.clone()));
        self.attempts.outcome.moved = Some(moved);
        Ok(linux)
    }

    async fn carry(&mut self, packer: &mut Packer<'_>) -> Result<Arrival> {
        let (packed, wasm_memory) = packer.pack().await;
        if wasm_memory > self.memory.0 / 3 {
            self.grow();
        }
        let unread = packed.words("unread").first().and_then(|count| count.parse().ok());
        let position = self.attempts.streams.stdin.position().saturating_sub(unread.unwrap_or(0));
        let left_behind = [packed.words("lost"), packed.words("hidden")].concat();

        let mut failure = None;
        // How much a transfer loses, if it can be made at all.
        let mut losses = packer::is_complete(self.cells, &packed).then_some(left_behind.len());
        let may_replay = !self.history.has_gap;
        if losses == Some(0) || !may_replay {
            match self.transfer(&packed, position).await? {
                Ok(arrival) if arrival.lost.is_empty() || !may_replay => return Ok(arrival),
                Ok(arrival) => losses = Some(arrival.lost.len()),
                Err(why) => (losses, failure) = (None, Some(why)),
            }
        }
        if may_replay
            && let Some(arrival) = self.replay(packer, &packed).await?
            && losses.is_none_or(|losses| arrival.lost.len() <= losses)
        {
            return Ok(arrival);
        }
        let failure = match failure {
            Some(failure) => failure,
            None => match self.transfer(&packed, position).await? {
                Ok(arrival) => return Ok(arrival),
                Err(failure) => failure,
            },
        };
        if !std::mem::replace(self.has_failed, true) {
            return Err(self.refusal(failure));
        }
        self.workspace.roll_back();
        self.attempts.streams.stdin.return_to(position)?;
        self.memory = self.attempts.job.policy.memory;
        let mut lost = packed.words("names");
        lost.push("hidden-state".into());
        Ok(Arrival { linux: self.start_afresh().await?, by: Means::Transfer, lost })
    }

    fn refusal(&self, failure: Failure) -> Error {
        let (status, cause) = match failure {
            Failure::OutOfMemory => (Status::OutOfMemory, "do not fit in memory there"),
            Failure::Other => (Status::Failed, "could not be taken there"),
        };
        let message = format!("this needs Linux, and the session's variables {cause}");
        let hint = "the session is as it was: delete or save what is large or unusual, \
                    or try again at once to go on without its variables";
        Error { status, message, hint: Some(hint.into()) }
    }

    /// Gives Linux the policy's memory once more, unless it has the most. Gives whether it did.
    fn grow(&mut self) -> bool {
        let own = self.attempts.job.policy.memory.0;
        let most = (own * MAX_GROWTH).min(self.attempts.job.most_memory.0);
        let may_grow = self.memory.0 < most;
        if may_grow {
            self.memory.0 = (self.memory.0 + own).min(most);
        }
        may_grow
    }

    async fn boot(&mut self) -> Result<Sandbox> {
        let mut job = self.attempts.job.clone();
        job.policy.memory = self.memory;
        let tier = self.scheduler.tier(job.native, &job)?;
        interruptible(self.attempts.interrupts.clone(), self.attempts.open_for(tier, &job)).await
    }

    /// A sandbox that has only the session's files.
    async fn start_afresh(&mut self) -> Result<Sandbox> {
        let mut linux = self.boot().await?;
        match self.send_temporary_files(&mut linux).await? {
            Ok(()) => Ok(linux),
            Err(_) => Err(Error::failed("this needs Linux, and /tmp could not be copied there")
                .hint("delete what is large in /tmp")),
        }
    }

    /// Unpacks the state in a new sandbox, whose input goes on from `position`.
    async fn transfer(&mut self, packed: &Report, position: u64) -> Result<Delivered<Arrival>> {
        if !packer::is_complete(self.cells, packed) {
            return Ok(Err(Failure::Other));
        }
        loop {
            self.workspace.roll_back();
            self.workspace.checkpoint();
            self.attempts.streams.stdin.return_to(position)?;
            let mut linux = self.start_afresh().await?;
            match self.deliver(&mut linux, "unpack", packer::parts(self.cells, packed)).await? {
                Ok(report) => {
                    let lost = [packed.words("lost"), packed.words("hidden"), report.words("lost")];
                    return Ok(Ok(Arrival { linux, by: Means::Transfer, lost: lost.concat() }));
                }
                Err(Failure::OutOfMemory) if self.grow() => {}
                Err(failure) => return Ok(Err(failure)),
            }
        }
    }

    /// Sends `parts` in pieces, and has the runner take `action` on them.
    async fn deliver(
        &mut self,
        linux: &mut Sandbox,
        action: &str,
        parts: [&[u8]; 2],
    ) -> Result<Delivered<Report>> {
        let mut pieces: Vec<&[u8]> = parts.iter().flat_map(|part| part.chunks(PIECE)).collect();
        let last = pieces.pop().unwrap_or_default();
        for piece in pieces {
            let request = Request::default().with("action", "hold").with("source", piece);
            if let Err(failure) = self.ask(linux, request).await? {
                return Ok(Err(failure));
            }
        }
        self.ask(linux, Request::default().with("action", action).with("source", last)).await
    }

    /// Has Linux's runner serve one request, on the session's files.
    async fn ask(&mut self, linux: &mut Sandbox, request: Request) -> Result<Delivered<Report>> {
        let (program, limits) = (self.cells.program(request.into_bytes()), self.limits(linux));
        let interrupts = self.attempts.interrupts.clone();
        let step = linux.run_unseen(program, limits, self.workspace, self.attempts.streams.stdin);
        Ok(answer(interruptible(interrupts, step).await?.0))
    }

    fn limits(&self, linux: &Sandbox) -> Limits {
        Limits::new(step_time(self.attempts.job, linux), &self.attempts.job.policy)
    }
}

fn answer(ran: Ran) -> Delivered<Report> {
    match ran.ending {
        Ending::Returned(0) => Ok(ran.report),
        Ending::OutOfMemory => Err(Failure::OutOfMemory),
        _ if ran.report.get("out_of_memory").is_some() => Err(Failure::OutOfMemory),
        _ => Err(Failure::Other),
    }
}
