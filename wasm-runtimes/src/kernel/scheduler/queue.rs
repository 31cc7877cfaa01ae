//! The tasks that are ready, and the wakers that make them so.

use std::collections::VecDeque;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, Wake, Waker};

use parking_lot::Mutex;

use super::TaskId;

#[derive(Default)]
pub struct RunQueue(Mutex<State>);

#[derive(Default)]
struct State {
    ready: VecDeque<TaskId>,
    /// The sandbox's waker, while no turn is going on.
    sandbox: Option<Waker>,
    /// Whether the last turn was used up, and Tokio has not yet served the other sandboxes.
    is_yielding: bool,
}

pub struct TaskWaker {
    id: TaskId,
    is_queued: AtomicBool,
    queue: Arc<RunQueue>,
}

impl RunQueue {
    /// Returns the waker of a new task, which is ready.
    pub fn add(self: &Arc<Self>, id: TaskId) -> Arc<TaskWaker> {
        let waker = Arc::new(TaskWaker { id, is_queued: false.into(), queue: self.clone() });
        waker.wake_by_ref();
        waker
    }

    /// Takes the task that has been ready for longest.
    pub fn take_first(&self) -> Option<TaskId> {
        self.0.lock().ready.pop_front()
    }

    /// Takes the task `id`, and returns whether it was ready.
    pub fn take(&self, id: TaskId) -> bool {
        let ready = &mut self.0.lock().ready;
        ready.iter().rposition(|other| *other == id).and_then(|place| ready.remove(place)).is_some()
    }

    /// Sets who is woken when a task is. During a turn that is nobody.
    pub fn set_sandbox(&self, sandbox: Option<&Waker>) {
        self.0.lock().sandbox = sandbox.cloned();
    }

    pub fn is_yielding(&self) -> bool {
        self.0.lock().is_yielding
    }

    /// Yields until Tokio has polled the worker's channel, and run the other sandboxes. A plain
    /// `yield_now` would end as soon as anything else woke the sandbox.
    pub fn begin_yield(self: &Arc<Self>) {
        self.0.lock().is_yielding = true;
        let _ = pin!(tokio::task::yield_now()).poll(&mut Context::from_waker(&self.clone().into()));
    }
}

/// Ends a yield.
impl Wake for RunQueue {
    fn wake(self: Arc<Self>) {
        let mut state = self.0.lock();
        state.is_yielding = false;
        if let Some(sandbox) = state.sandbox.take() {
            sandbox.wake();
        }
    }
}

impl TaskWaker {
    /// Polls the task, which has been taken from the queue.
    pub fn poll<F: Future + ?Sized>(self: &Arc<Self>, future: Pin<&mut F>) -> Poll<F::Output> {
        self.is_queued.store(false, Relaxed);
        future.poll(&mut Context::from_waker(&self.clone().into()))
    }
}

impl Wake for TaskWaker {
    fn wake(self: Arc<Self>) {
        if self.is_queued.swap(true, Relaxed) {
            return;
        }
        let mut state = self.queue.0.lock();
        state.ready.push_back(self.id);
        if !state.is_yielding
            && let Some(sandbox) = state.sandbox.take()
        {
            sandbox.wake();
        }
    }
}
