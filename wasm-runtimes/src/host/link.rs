//! A sandbox's connection to the parent: output, input and the workspace.
//!
//! An interpreter has one [`ParentLink`], and [shares](ParentLink::share) it with the processes that
//! it starts. Any holder may be dropped in the middle of any call.

mod cache;
mod opens;
mod requests;
mod state;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use parking_lot::Mutex;
use rung_wire::{FromGuest, ToGuest};
use tokio::sync::{Notify, mpsc};
use wasmtime_wasi::p1::types::{self, Errno};

pub use self::cache::Purpose;
use self::state::State;
use super::input::Input;
use super::interrupt::Interrupt;
use super::journal::{Journal, JournalEntry};
use super::{LinuxChanges, Result};

/// The messages that may wait for the parent before the instance is held up.
const BACKLOG: usize = 64;

/// What every handle on one stream has in common.
struct Shared {
    outgoing: mpsc::Sender<FromGuest>,
    input: Input,
    state: Mutex<State>,
    /// Tells of each answer to a file request or to a call.
    answered: Notify,
}

/// One handle on the channels to and from the parent.
pub struct ParentLink {
    shared: Arc<Shared>,
    pub(super) interrupt: Arc<Interrupt>,
    pub(super) journal: Journal,
    /// Whether this handle was shared from another. It then batches file requests, which depends on
    /// timing, and so keeps no journal.
    is_shared: bool,
    /// What the names that are looked up next are wanted for.
    pub purpose: Purpose,
}

/// Delivers the parent's messages to an instance.
pub struct InstanceSender {
    shared: Arc<Shared>,
    interrupt: Arc<Interrupt>,
}

impl InstanceSender {
    pub fn deliver(&self, message: ToGuest) {
        let shared = &self.shared;
        match message {
            ToGuest::File(answer) => {
                shared.state.lock().take_answer(answer);
                shared.answered.notify_waiters();
            }
            ToGuest::Stdin(bytes) => {
                // Whoever sends input may have changed files before.
                shared.state.lock().cache.expire();
                shared.input.deliver(bytes);
            }
            ToGuest::Result(number, bytes) => {
                shared.state.lock().note_call_result(number, bytes);
                shared.answered.notify_waiters();
            }
            ToGuest::Interrupt => {
                self.interrupt.raise();
                shared.input.lapse();
            }
            _ => {}
        }
    }

    /// Sends the parent a message on the instance's behalf.
    pub async fn send_to_parent(&self, message: FromGuest) {
        let _ = self.shared.outgoing.send(message).await;
    }

    /// After a program, whose processes have been dropped: returns the file requests that they have
    /// put off. These must be sent next after all that is waiting.
    pub fn take_deferred(&self) -> Vec<FromGuest> {
        self.shared.state.lock().end_program().into_iter().map(FromGuest::File).collect()
    }

    /// Waits until the parent has asked for an interrupt.
    pub async fn interrupted(&self) {
        self.interrupt.pending().await;
    }

    pub fn forget_interrupt(&self) {
        self.interrupt.take();
    }
}

impl ParentLink {
    /// Returns a link, the messages that the instance sends on it, and the way back to the instance.
    pub fn new() -> (Self, mpsc::Receiver<FromGuest>, InstanceSender) {
        let (outgoing, messages) = mpsc::channel(BACKLOG);
        let input = Input::new(outgoing.clone());
        let shared = Shared { outgoing, input, state: Mutex::default(), answered: Notify::new() };
        let link = Self::on(Arc::new(shared), false);
        let to_instance =
            InstanceSender { shared: link.shared.clone(), interrupt: link.interrupt.clone() };
        (link, messages, to_instance)
    }

    fn on(shared: Arc<Shared>, is_shared: bool) -> Self {
        let interrupt = Arc::default();
        Self { shared, interrupt, journal: Journal::Off, is_shared, purpose: Purpose::Inspect }
    }

    /// Returns another handle on the same stream, input and caches, which no interrupt reaches. What
    /// it does cannot be repeated from this handle's journal.
    pub fn share(&self) -> Self {
        Self::on(self.shared.clone(), true)
    }

    /// Whether this handle was [shared](Self::share) from another.
    pub fn is_shared(&self) -> bool {
        self.is_shared
    }

    /// Whether someone waits for the answer to a file request.
    pub fn awaits_answer(&self) -> bool {
        self.shared.state.lock().unanswered.iter().any(Option::is_some)
    }

    /// Gets ready for a program, with nothing cached: the host may have changed files, and a journal
    /// is true to a new instance only if both start alike. A shared handle belongs to a program that
    /// has begun already, and does nothing.
    pub fn begin(&self, changes: &LinuxChanges) {
        if !self.is_shared {
            self.shared.state.lock().begin(changes);
            self.shared.input.lapse();
        }
    }

    /// Gets ready for a command, on any handle. Nothing is owed to an earlier program any more.
    pub fn begin_command(&self, changes: &LinuxChanges) {
        self.drop_pending_requests();
        Self::on(self.shared.clone(), false).begin(changes);
    }

    /// Forgets the file requests of an abandoned program. The parent may have left some unanswered, and
    /// the answers to the others have all come.
    pub fn drop_pending_requests(&self) {
        self.shared.state.lock().drop_pending_requests();
    }

    /// Sends a message that is no file request. Cancelling it sends nothing.
    pub async fn send(&self, message: FromGuest) -> Result<()> {
        if self.journal.is_reading() {
            return Ok(());
        }
        self.shared.outgoing.send(message).await.map_err(|_| protocol_error())
    }

    /// Returns at most `length` bytes of standard input, and none only at its end.
    pub(super) async fn read_stdin(&mut self, length: usize) -> Result<Vec<u8>> {
        if !self.shared.input.has_unread()
            && let Some(piece) = self.next_input().await?
        {
            self.shared.input.set_unread(piece);
        }
        let bytes = self.shared.input.take(length);
        if let Ok(count @ 1..) = u32::try_from(bytes.len()) {
            self.send(FromGuest::StdinRead(count)).await?;
        }
        Ok(bytes)
    }

    /// Returns the input that has come and has not been read.
    pub fn unread_input(&self) -> Vec<u8> {
        self.shared.input.unread()
    }

    pub fn set_unread_input(&self, bytes: Vec<u8>) {
        self.shared.input.set_unread(bytes);
    }

    pub fn input(&self) -> Input {
        self.shared.input.clone()
    }

    /// Waits for the next piece of input. Returns `None` if another process has begun to read it.
    async fn next_input(&mut self) -> Result<Option<Vec<u8>>> {
        if let Some(JournalEntry::Bytes(bytes)) = self.journal.replay() {
            return Ok(Some(bytes));
        }
        let input = &self.shared.input;
        tokio::select! {
            biased;
            () = input.ready() => {}
            () = self.interrupt.pending() => {
                self.send(FromGuest::WantNoStdin).await?;
                input.lapse();
                return Err(Errno::Intr.into());
            }
        }
        if input.has_unread() {
            return Ok(None);
        }
        let bytes = input.next_piece().ok_or_else(protocol_error)?;
        self.journal.record(|| JournalEntry::Bytes(bytes.clone()));
        Ok(Some(bytes))
    }

    /// Calls a tool and returns its answer, unless an interrupt comes first.
    pub(super) async fn call(&mut self, request: Vec<u8>) -> Result<Option<Vec<u8>>> {
        if let Some(JournalEntry::Bytes(bytes)) = self.journal.replay() {
            return Ok(Some(bytes));
        }
        let number = self.shared.state.lock().next_call();
        self.shared.answered.notify_waiters();
        self.send(FromGuest::Call(number, request)).await?;
        loop {
            let answered = self.shared.answered.notified();
            let result = self.shared.state.lock().take_call_result(number)?;
            if let Some(bytes) = result {
                self.journal.record(|| JournalEntry::Bytes(bytes.clone()));
                return Ok(Some(bytes));
            }
            tokio::select! {
                () = answered => {}
                () = self.interrupt.pending() => return Ok(None),
            }
        }
    }
}

fn protocol_error() -> types::Error {
    types::Error::trap(wasmtime::format_err!("the worker's parent sent the wrong kind of answer"))
}
