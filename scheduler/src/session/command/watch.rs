//! Watching a command in wasm: keeping its output back, and deciding when it must stop.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rung_tiers::agent::Output;
use rung_tiers::{Ending, Event, Interrupts, Need, Ran, UnmetNeed};

use super::Transaction;
use super::patience::Waiter;
use crate::Session;

/// The most bytes of output that are kept back.
const MAX_OUTPUT: usize = 16 << 20;
/// Small writes are joined up to this size.
const PIECE: usize = 32 << 10;
const SIGKILL: u8 = 9;

/// What is known of one command while it runs.
#[derive(Default)]
pub(super) struct Watch(Arc<Mutex<Watched>>);

#[derive(Default)]
struct Watched {
    output: Vec<Output>,
    /// The position of the next output.
    end: u64,
    room_used: usize,
    stop: Option<Stop>,
}

/// Why the host stops a command.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stop {
    Killed,
    TooMuchOutput,
    KeptWaiting(Waiter),
}

impl Watch {
    /// Takes any output that `event` has.
    pub fn capture(&self, event: Event) {
        let is_stderr = matches!(event, Event::Stderr(_));
        let (Event::Stdout(bytes) | Event::Stderr(bytes)) = event else { return };
        let watched = &mut *self.0.lock();
        watched.room_used = watched.room_used.saturating_add(bytes.len());
        if watched.room_used > MAX_OUTPUT {
            watched.stop = Some(Stop::TooMuchOutput);
            return;
        }
        let position = watched.end;
        watched.end += bytes.len() as u64;
        match watched.output.last_mut() {
            Some(last) if last.is_stderr == is_stderr && last.bytes.len() < PIECE => {
                last.bytes.extend(bytes);
            }
            _ => {
                watched.room_used += size_of::<Output>();
                watched.output.push(Output { position, is_stderr, bytes });
            }
        }
    }

    /// Returns what takes the readings of the command's processor time, and says when it must stop.
    pub fn measurer(
        &self,
        session: &Session,
        transaction: &Transaction<'_>,
    ) -> impl FnMut(Duration) -> Option<UnmetNeed> + use<> {
        let watched = self.0.clone();
        let start = Instant::now();
        let mut patience = transaction.patience.clone();
        let kill = transaction.kill.clone();
        let is_turn_wanted = session.turns.is_wanted_by_another();
        let activity = session.activity.clone();
        let uses = activity.uses();
        move |cpu| {
            // What is done in the VM meanwhile may be what the command waits for.
            let is_awaited =
                is_turn_wanted() || activity.is_command_awaited() || activity.uses() != uses;
            let stop = if kill.as_ref().is_some_and(Interrupts::have_come) {
                Some(Stop::Killed)
            } else {
                patience.check(start.elapsed(), cpu, is_awaited).map(Stop::KeptWaiting)
            };
            let mut watched = watched.lock();
            watched.stop = watched.stop.or(stop);
            watched.stop.map(Stop::need)
        }
    }

    /// Puts into `ran` what any stop means for the command. Returns its output, and that stop.
    pub fn finish(&self, ran: &mut Ran) -> (Vec<Output>, Option<Stop>) {
        let Watched { output, stop, .. } = std::mem::take(&mut *self.0.lock());
        if ran.timed_out {
            ran.ending = Ending::Stopped;
        }
        match stop {
            Some(Stop::Killed) if ran.need.take().is_some() => ran.ending = Ending::Signal(SIGKILL),
            Some(Stop::TooMuchOutput) => ran.need = stop.map(Stop::need),
            _ => {}
        }
        (output, stop)
    }
}

impl Stop {
    fn need(self) -> UnmetNeed {
        match self {
            Self::Killed => UnmetNeed::new(Need::Other, "the command was killed"),
            Self::TooMuchOutput => UnmetNeed::new(Need::Memory, "over 16M of output needs Linux"),
            Self::KeptWaiting(waiter) => waiter.need(),
        }
    }
}
