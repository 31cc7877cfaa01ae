//! One process's signals: what it does on each, which it blocks, and which are pending.

mod action;

use std::future::poll_fn;
use std::pin::pin;
use std::task::{Context, Poll, Waker};

use parking_lot::Mutex;

pub use self::action::{Action, Delivery, SignalInfo};
use super::{Error, Result};

/// The highest signal.
pub const MAX_SIGNAL: i32 = 64;
/// The first signal of which Linux keeps every one that is sent.
const FIRST_QUEUED: i32 = 32;
const UNBLOCKABLE: u64 = bit(libc::SIGKILL) | bit(libc::SIGSTOP);
const IGNORED_BY_DEFAULT: u64 =
    bit(libc::SIGCHLD) | bit(libc::SIGCONT) | bit(libc::SIGURG) | bit(libc::SIGWINCH);
const STOPPING: u64 =
    bit(libc::SIGSTOP) | bit(libc::SIGTSTP) | bit(libc::SIGTTIN) | bit(libc::SIGTTOU);

/// Returns a signal's place in a mask.
const fn bit(signal: i32) -> u64 {
    1 << (signal - 1)
}

pub struct Signals(Mutex<State>);

struct State {
    actions: [Action; MAX_SIGNAL as usize],
    blocked: u64,
    /// The process's own mask, while a call waits under another.
    saved_mask: Option<u64>,
    /// In the order of their numbers. None is both ignored and unblocked.
    pending: Vec<SignalInfo>,
    /// Whether the process is in a call that no signal may cut short.
    is_in_file_call: bool,
    waker: Option<Waker>,
}

impl State {
    fn action(&mut self, signal: i32) -> &mut Action {
        &mut self.actions[index(signal)]
    }

    fn ignores(&self, signal: i32) -> bool {
        let action = self.actions[index(signal)];
        action.is_ignored() || (!action.is_caught() && IGNORED_BY_DEFAULT & bit(signal) != 0)
    }

    /// Returns the place of the first unblocked signal that is caught, or of the first that is not.
    fn find(&self, is_caught: bool) -> Option<usize> {
        self.pending.iter().position(|info| {
            self.blocked & bit(info.signal) == 0
                && self.actions[index(info.signal)].is_caught() == is_caught
        })
    }

    fn block(&mut self, mask: u64) {
        self.blocked = mask & !UNBLOCKABLE;
        let mut pending = std::mem::take(&mut self.pending);
        pending.retain(|info| self.blocked & bit(info.signal) != 0 || !self.ignores(info.signal));
        self.pending = pending;
        if self.find(false).is_some() {
            self.wake();
        }
    }

    fn wake(&self) {
        if let Some(waker) = &self.waker {
            waker.wake_by_ref();
        }
    }

    fn register(&mut self, context: &Context<'_>) {
        if !self.waker.as_ref().is_some_and(|waker| waker.will_wake(context.waker())) {
            self.waker = Some(context.waker().clone());
        }
    }
}

fn index(signal: i32) -> usize {
    (signal - 1).cast_unsigned() as usize
}

/// Every `signal` is from 1 to [`MAX_SIGNAL`].
impl Signals {
    pub(super) fn new() -> Self {
        Self::with([Action::DEFAULT; MAX_SIGNAL as usize], 0)
    }

    fn with(actions: [Action; MAX_SIGNAL as usize], blocked: u64) -> Self {
        Self(Mutex::new(State {
            actions,
            blocked,
            saved_mask: None,
            pending: Vec::new(),
            is_in_file_call: false,
            waker: None,
        }))
    }

    /// Returns a child's signals, of which none is pending.
    pub(super) fn fork(&self) -> Self {
        let state = self.0.lock();
        Self::with(state.actions, state.blocked)
    }

    /// Forgets the handlers, as `execve` does.
    pub(super) fn reset_handlers(&self) {
        let mut state = self.0.lock();
        for action in &mut state.actions {
            *action = if action.is_ignored() { Action::IGNORE } else { Action::DEFAULT };
        }
        let blocked = state.blocked;
        state.block(blocked);
    }

    pub fn action(&self, signal: i32) -> Action {
        *self.0.lock().action(signal)
    }

    /// Returns the action that `signal` had before.
    pub fn set_action(&self, signal: i32, action: Action) -> Action {
        let mut state = self.0.lock();
        let action = Action { mask: action.mask & !UNBLOCKABLE, ..action };
        let old = std::mem::replace(state.action(signal), action);
        if state.ignores(signal) {
            state.pending.retain(|info| info.signal != signal);
        }
        old
    }

    pub fn mask(&self) -> u64 {
        self.0.lock().blocked
    }

    pub fn set_mask(&self, mask: u64) {
        self.0.lock().block(mask);
    }

    /// Blocks just `mask` until the present call returns, or until the handler that ends it does.
    pub fn mask_during_call(&self, mask: u64) {
        let mut state = self.0.lock();
        let own = state.blocked;
        state.saved_mask.get_or_insert(own);
        state.block(mask);
    }

    /// Undoes [`mask_during_call`](Self::mask_during_call).
    pub(super) fn restore_mask(&self) {
        let mut state = self.0.lock();
        if let Some(mask) = state.saved_mask.take() {
            state.block(mask);
        }
    }

    /// Returns the signals that are pending and blocked.
    pub(super) fn held(&self) -> u64 {
        let state = self.0.lock();
        state.pending.iter().fold(0, |mask, info| mask | bit(info.signal)) & state.blocked
    }

    /// Whether sending `signal` would do nothing.
    pub(super) fn discards(&self, signal: i32) -> bool {
        let state = self.0.lock();
        state.blocked & bit(signal) == 0 && state.ignores(signal)
    }

    /// Makes a signal pending, unless it is ignored.
    pub(super) fn send(&self, info: SignalInfo) -> Result<()> {
        if self.discards(info.signal) {
            return Ok(());
        }
        let mut state = self.0.lock();
        match state.pending.binary_search_by_key(&info.signal, |pending| pending.signal) {
            Ok(_) if info.signal >= FIRST_QUEUED => {
                return Err(Error::unsupported("a queue of signals"));
            }
            Ok(_) => {}
            Err(place) => state.pending.insert(place, info),
        }
        state.wake();
        Ok(())
    }

    /// Sends the process a standard signal that its own call has caused, such as `SIGPIPE`.
    pub fn raise(&self, signal: i32) {
        let _ = self.send(SignalInfo { signal, code: libc::SI_USER, ..SignalInfo::default() });
    }

    /// Makes the process look again at what it waits for.
    pub(super) fn wake(&self) {
        self.0.lock().wake();
    }

    /// Returns the action of the signal whose handler is to run next.
    pub(super) fn next_caught(&self) -> Option<Action> {
        let state = self.0.lock();
        state.find(true).map(|place| state.actions[index(state.pending[place].signal)])
    }

    /// Whether a handler is to run.
    pub fn has_caught(&self) -> bool {
        self.0.lock().find(true).is_some()
    }

    /// Is ready while a handler is to run. Otherwise the task is woken at the next signal.
    pub fn poll_caught(&self, context: &Context<'_>) -> Poll<()> {
        let mut state = self.0.lock();
        state.register(context);
        state.find(true).map_or(Poll::Pending, |_| Poll::Ready(()))
    }

    /// Waits until a handler is to run.
    pub async fn caught(&self) {
        poll_fn(|context| self.poll_caught(context)).await;
    }

    /// Waits for `future`, unless a handler is to run before that is ready.
    pub async fn interruptible<T>(&self, future: impl Future<Output = T>) -> Result<T> {
        let mut future = pin!(future);
        poll_fn(|context| match future.as_mut().poll(context) {
            Poll::Ready(value) => Poll::Ready(Ok(value)),
            Poll::Pending => self.poll_caught(context).map(|()| Err(Error::Interrupted)),
        })
        .await
    }

    /// Takes the next caught signal, and blocks what its handler wants blocked.
    pub(super) fn deliver(&self) -> Option<Delivery> {
        let mut state = self.0.lock();
        let place = state.find(true)?;
        let info = state.pending.remove(place);
        let action = *state.action(info.signal);
        if action.has_flag(libc::SA_RESETHAND) {
            state.action(info.signal).handler = Action::DEFAULT.handler;
        }
        let old_mask = state.saved_mask.take().unwrap_or(state.blocked);
        let own = if action.has_flag(libc::SA_NODEFER) { 0 } else { bit(info.signal) };
        state.blocked |= action.mask | own;
        Some(Delivery { info, action, old_mask })
    }

    /// Takes the next caught signal, for a handler that runs under the process's own mask.
    pub fn take(&self) -> Option<i32> {
        let delivery = self.deliver()?;
        self.set_mask(delivery.old_mask);
        Some(delivery.info.signal)
    }

    /// Keeps signals from killing the process, or lets them again. Linux too finishes a call on a
    /// file first, whose offset other processes may share.
    pub fn set_in_file_call(&self, is_in_file_call: bool) {
        let mut state = self.0.lock();
        state.is_in_file_call = is_in_file_call;
        if !is_in_file_call && state.find(false).is_some() {
            state.wake();
        }
    }

    /// Whether a signal's default action is due, so that the process must run no further.
    pub(super) fn has_fatal(&self) -> bool {
        self.0.lock().find(false).is_some()
    }

    /// Is ready with the signal that kills the process. One that would stop it climbs.
    pub(super) fn poll_fatal(&self, context: &Context<'_>) -> Poll<Result<i32>> {
        let mut state = self.0.lock();
        state.register(context);
        match state.find(false).map(|place| state.pending[place].signal) {
            None => Poll::Pending,
            Some(_) if state.is_in_file_call => Poll::Pending,
            Some(signal) if STOPPING & bit(signal) != 0 => {
                Poll::Ready(Err(Error::unsupported("stopping a process")))
            }
            Some(signal) => Poll::Ready(Ok(signal)),
        }
    }
}

#[cfg(test)]
mod tests;
