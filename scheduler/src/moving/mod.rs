//! Moving a context's variables from wasm to Linux.
//!
//! The wasm runner packs its values, and Linux's unpacks them; to the host they are only bytes. If
//! that would leave anything behind, the earlier cells are [replayed](replay) instead, and the way
//! that loses less is taken. Until the variables have arrived, the interpreter in wasm is kept as it
//! was.

mod destination;
mod packer;
mod replay;

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use rung_tiers::{
    Action, ByteSize, ContextSpec, Ending, Error, Event, Field, Interrupts, JobSettings, Limits,
    Means, Moved, NewCalls, Policy, Program, Ran, Report, Request, Result, Sandbox, Status, Stdin,
    ToolCalls, Workspace,
};
use tracing::{debug, warn};

pub(crate) use self::destination::Destination;
use self::packer::Packer;
use crate::Scheduler;
use crate::attempt::{Attempts, Interrupted};
use crate::history::History;
use crate::languages::CellDriver;

/// The bytes of packed state in one request.
const PIECE: usize = 4 << 20;
/// How many times the policy's memory Linux may have for a state that fitted in wasm. Its objects
/// take up to twice the room with 64-bit addresses, and taking them in needs some more.
const MAX_GROWTH: u64 = 3;
/// Names, among lost variables, whatever no variable shows.
const HIDDEN_STATE: &str = "hidden-state";

/// One context's move.
pub(crate) struct Move<'a, 'b> {
    pub scheduler: &'a Scheduler,
    pub attempts: &'a mut Attempts<'b>,
    pub workspace: &'a mut Workspace,
    pub history: &'a History,
    pub driver: &'static dyn CellDriver,
    /// The context in the VM that is to get the variables.
    pub spec: ContextSpec,
    pub destination: Destination<'a>,
    /// Whether the move before this one was refused. If so, this one goes on without the variables.
    pub has_failed: &'a mut bool,
}

/// A context in the VM that has the variables, but for those that are `lost`.
struct Arrival {
    context: Sandbox,
    by: Means,
    lost: Vec<String>,
}

/// Why Linux did not take the variables in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Failure {
    OutOfMemory,
    Other,
}

/// The result of a step that leaves another way open if it fails.
type Delivered<T> = Result<T, Failure>;

/// Returns the time for each step of a move, which is apart from the cell's own.
pub(crate) fn step_time(settings: &JobSettings, sandbox: &Sandbox) -> Duration {
    let backend = sandbox.backend();
    settings.policy.timeout_on(backend).max(Policy::default().timeout_on(backend)) * 2
}

/// Returns the memory for a VM that may have to take in interpreters of `wasm_bytes`: the policy's
/// once more for each third of it that they take.
pub(crate) fn memory_for(settings: &JobSettings, wasm_bytes: u64) -> ByteSize {
    let own = settings.policy.memory.0;
    let times = wasm_bytes.div_ceil((own / 3).max(1)).clamp(1, MAX_GROWTH);
    ByteSize(own.saturating_mul(times).min(settings.most_memory.0).max(own))
}

/// Takes a wasm interpreter back to the end of its last cell, and returns whether it could.
pub(crate) async fn rewind(
    wasm: &mut Sandbox,
    settings: &JobSettings,
    workspace: &mut Workspace,
) -> bool {
    let limits = Limits::new(step_time(settings, wasm), &settings.policy);
    match wasm.run_unseen(Program::Rewind, limits, workspace, &mut Stdin::empty()).await {
        Ok((ran, _)) if ran.ending == Ending::Returned(0) => return true,
        Ok((ran, _)) => warn!(ending = ?ran.ending, "cannot rewind a wasm interpreter"),
        Err(error) => warn!(error = error.message, "cannot rewind a wasm interpreter"),
    }
    false
}

/// Drops `step` if the cell is interrupted. Only what is in Linux may be left half way by that.
pub(crate) fn interruptible<T>(
    interrupts: Option<Interrupts>,
    step: impl Future<Output = Result<T>>,
) -> impl Future<Output = Result<T>> {
    let step = Box::pin(step);
    async {
        let Some(interrupts) = interrupts else { return step.await };
        tokio::select! {
            biased;
            () = interrupts.wait() => Err(Interrupted.into()),
            result = step => result,
        }
    }
}

impl Move<'_, '_> {
    /// Returns a context in the VM that has the variables of `wasm`. After an error `wasm` is as it
    /// was, or else gone.
    pub async fn make(&mut self, wasm: &mut Option<Sandbox>) -> Result<Sandbox> {
        let interpreter = wasm.as_mut().ok_or_else(|| Error::failed("the interpreter is gone"))?;
        let start = Instant::now();
        let wall_before = self.attempts.outcome.usage.wall;
        let position = self.attempts.streams.stdin.position();
        let mut packer =
            Packer::new(interpreter, self.attempts.settings, self.driver, self.workspace)?;
        let mut stale = Vec::new();
        let carried = {
            // Rebuilding an object can run its code, which must call no tool.
            let _no_tools = self.attempts.refuse_tool_calls();
            Box::pin(self.carry(&mut packer, &mut stale)).await
        };
        self.attempts.outcome.usage.wall = wall_before + start.elapsed();
        let Arrival { context, by, mut lost } = match carried {
            Ok(arrival) => arrival,
            Err(error) => {
                self.discard().await;
                if !packer.undo().await {
                    *wasm = None;
                }
                self.attempts.streams.stdin.return_to(position)?;
                return Err(error);
            }
        };
        self.workspace.keep_changes();
        self.workspace.forget_refusals();
        if !stale.is_empty() {
            self.attempts.streams.job_context.record().warnings.push(format!(
                "the interpreter moved to Linux, and from this cell on uses what is now installed \
                 of {}; variables keep their earlier values",
                stale.join(", ")
            ));
        }
        let mut named = BTreeSet::new();
        lost.retain(|name| named.insert(name.clone()));
        debug!(?by, lost = lost.len(), "a context has moved to Linux");
        let moved = Moved { by, whole: lost.is_empty(), lost };
        self.attempts.streams.tell(Event::Moved(moved.clone()));
        self.attempts.outcome.moved = Some(moved);
        Ok(context)
    }

    /// Tries a transfer and a replay, as far as each could help, and takes the one that loses less.
    /// `stale` gets the packages that were installed after wasm had loaded them.
    async fn carry(&mut self, packer: &mut Packer<'_>, stale: &mut Vec<String>) -> Result<Arrival> {
        let (packed, wasm_memory) = packer.pack().await;
        stale.clone_from(&packed.stale_packages);
        let first_memory = self.destination.memory();
        if wasm_memory > self.attempts.settings.policy.memory.0 / 3 {
            self.grow();
        }
        let stdin = &self.attempts.streams.stdin;
        let position = stdin.position().saturating_sub(packed.unread.unwrap_or(0));
        let may_replay = !self.history.has_gap;

        let mut failure = None;
        // How much a transfer loses, if it can be made at all.
        let mut losses = packer::is_complete(self.driver, &packed)
            .then_some(packed.lost.len() + packed.hidden.len());
        if losses == Some(0) || !may_replay {
            match Box::pin(self.transfer(&packed, position)).await? {
                Ok(arrival) if arrival.lost.is_empty() || !may_replay => return Ok(arrival),
                Ok(arrival) => losses = Some(arrival.lost.len()),
                Err(why) => {
                    losses = None;
                    failure = Some(why);
                }
            }
        }
        // A replay's large arrays are checked against a second copy, which comes from wasm.
        if may_replay && packed.bulk.len() as u64 > self.attempts.settings.policy.memory.0 / 3 {
            self.grow();
        }
        if may_replay
            && let Some(arrival) = Box::pin(self.replay(packer, &packed)).await?
            && losses.is_none_or(|losses| arrival.lost.len() <= losses)
        {
            return Ok(arrival);
        }
        let failure = match failure {
            Some(failure) => failure,
            None => match Box::pin(self.transfer(&packed, position)).await? {
                Ok(arrival) => return Ok(arrival),
                Err(failure) => failure,
            },
        };
        if !std::mem::replace(self.has_failed, true) {
            return Err(failure.into());
        }

        self.attempts.streams.stdin.return_to(position)?;
        self.destination.set_memory(first_memory);
        let mut lost = packed.names.unwrap_or_default();
        lost.push(HIDDEN_STATE.into());
        Ok(Arrival { context: self.new_context().await?, by: Means::Transfer, lost })
    }

    /// Gives a new VM the policy's memory once more, unless it has the most. Returns whether it did.
    fn grow(&mut self) -> bool {
        let settings = self.attempts.settings;
        let Some(ByteSize(memory)) = self.destination.memory() else { return false };
        let most = memory_for(settings, u64::MAX).0;
        let more = memory.saturating_add(settings.policy.memory.0).min(most);
        self.destination.set_memory(Some(ByteSize(more)));
        more > memory
    }

    /// Unpacks the variables in a new interpreter, whose input goes on from `position`.
    async fn transfer(&mut self, packed: &Report, position: u64) -> Result<Delivered<Arrival>> {
        if !packer::is_complete(self.driver, packed) {
            return Ok(Err(Failure::Other));
        }
        loop {
            self.attempts.streams.stdin.return_to(position)?;
            let mut context = self.new_context().await?;
            let parts = packer::parts(self.driver, packed);
            match self.deliver(&mut context, Action::Unpack, &parts).await? {
                Ok(report) => {
                    let lost = [&packed.lost[..], &packed.hidden, &report.lost].concat();
                    return Ok(Ok(Arrival { context, by: Means::Transfer, lost }));
                }
                Err(Failure::OutOfMemory) if self.grow() => {}
                Err(failure) => {
                    warn!(?failure, "Linux could not unpack a context's variables");
                    return Ok(Err(failure));
                }
            }
        }
    }

    /// Sends `parts` in pieces, and has the runner take `action` on them.
    async fn deliver(
        &mut self,
        context: &mut Sandbox,
        action: Action,
        parts: &[&[u8]],
    ) -> Result<Delivered<Report>> {
        let mut pieces: Vec<&[u8]> = parts.iter().flat_map(|part| part.chunks(PIECE)).collect();
        let last = pieces.pop().unwrap_or_default();
        for piece in pieces {
            let request = Request::action(Action::Hold).with(Field::Source(piece));
            if let Err(failure) = self.ask(context, request).await? {
                return Ok(Err(failure));
            }
        }
        self.ask(context, Request::action(action).with(Field::Source(last))).await
    }

    /// Has Linux's runner serve one request, on the session's files.
    async fn ask(&mut self, context: &mut Sandbox, request: Request) -> Result<Delivered<Report>> {
        let program = self.driver.program(request.into_bytes());
        let limits = self.limits(context);
        let interrupts = self.attempts.interrupts.clone();
        let stdin = &mut *self.attempts.streams.stdin;
        let vm = self.destination.vm()?;
        let asking = vm.run_unseen_in(context, program, limits, self.workspace, stdin);
        Ok(answer(interruptible(interrupts, asking).await?))
    }

    fn limits(&self, context: &Sandbox) -> Limits {
        let settings = self.attempts.settings;
        Limits::new(step_time(settings, context), &settings.policy)
    }
}

impl Attempts<'_> {
    /// Refuses the context's tool calls until the returned guard is dropped.
    fn refuse_tool_calls(&self) -> impl Drop + use<> {
        struct Guard(rung_tiers::JobContext);
        impl Drop for Guard {
            fn drop(&mut self) {
                self.0.end_replay();
            }
        }
        self.streams.job_context.replay_tool_calls(ToolCalls::default(), NewCalls::Refuse);
        Guard(self.streams.job_context.clone())
    }
}

fn answer(ran: Ran) -> Delivered<Report> {
    match ran.ending {
        Ending::Returned(0) => Ok(ran.report),
        Ending::OutOfMemory => Err(Failure::OutOfMemory),
        _ if ran.report.out_of_memory => Err(Failure::OutOfMemory),
        _ => Err(Failure::Other),
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        let (status, cause) = match failure {
            Failure::OutOfMemory => (Status::OutOfMemory, "do not fit in memory there"),
            Failure::Other => (Status::Failed, "could not be taken there"),
        };
        let hint = "the session is as it was: delete or save what is large or unusual, \
                    or try again at once to go on without its variables";
        Self::new(status, format!("this needs Linux, and the session's variables {cause}"))
            .hint(hint)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_vm_gets_room_for_what_may_climb_into_it() {
        let mut settings = JobSettings::default();
        settings.policy.memory = ByteSize(300);
        for (in_wasm, most, memory) in [
            (0, 1000, 300),
            (100, 1000, 300),
            (101, 1000, 600),
            (201, 1000, 900),
            (u64::MAX, 1000, 900),
            (201, 400, 400),
            (201, 10, 300),
        ] {
            settings.most_memory = ByteSize(most);
            assert_eq!(memory_for(&settings, in_wasm), ByteSize(memory), "{in_wasm} {most}");
        }
    }
}
