//! Runs all of one kernel's tasks inside its sandbox's one Tokio task.
//!
//! They share a turn, which ends at the next tick of the worker's clock. So a job has the same share
//! of the thread however many processes it starts.
//!
//! A task runs until it blocks, or has had its [`SLICE`]. Neither the end of a turn nor a file request
//! lets another in, so the processes of a short command always run in the same order.

mod queue;

use std::collections::{BTreeMap, VecDeque};
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::Poll;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::oneshot;

use self::queue::{RunQueue, TaskWaker};
use super::{Error, Result};
use crate::host::CpuClock;
use crate::ticker::Ticks;

/// A task's number, which is never used again.
pub type TaskId = u64;

/// The future that [`Scheduler::run`] is given.
const MAIN: TaskId = 0;
/// The processor time for which a task may keep the others waiting.
const SLICE: Duration = Duration::from_millis(10);

pub struct Scheduler {
    queue: Arc<RunQueue>,
    state: Mutex<State>,
    ticks: Ticks,
    /// The tick in which the present turn began.
    turn: AtomicU64,
}

#[derive(Default)]
struct State {
    /// The tasks that are not being polled.
    tasks: BTreeMap<TaskId, Task>,
    last_id: TaskId,
    /// The task that ran last, and the time at which its slice ends.
    current: Option<(TaskId, Duration)>,
    /// The tasks that let the others go first, each with the time at which it stops doing so.
    deferring: VecDeque<(oneshot::Sender<()>, Duration)>,
    /// The processor time that tasks have had while there was more than one.
    time: Duration,
    /// The processor time of all tasks but the main one.
    cpu: Duration,
}

struct Task {
    /// If it fails, all the others end.
    future: Pin<Box<dyn Future<Output = Result<()>> + Send>>,
    waker: Arc<TaskWaker>,
    clock: Arc<CpuClock>,
}

/// Drops every task. They hold the kernel, which would otherwise never be freed.
struct EndTasks<'a>(&'a Scheduler);

impl Drop for EndTasks<'_> {
    fn drop(&mut self) {
        let tasks = std::mem::take(&mut self.0.state.lock().tasks);
        drop(tasks);
    }
}

impl Scheduler {
    pub fn new(ticks: Ticks) -> Self {
        Self { queue: Arc::default(), state: Mutex::default(), ticks, turn: AtomicU64::new(0) }
    }

    /// Adds a task, which runs after those that are ready now. `clock` counts its time.
    pub fn spawn(
        &self,
        clock: Arc<CpuClock>,
        future: impl Future<Output = Result<()>> + Send + 'static,
    ) -> TaskId {
        let mut state = self.state.lock();
        state.last_id += 1;
        let id = state.last_id;
        // Tokio's own budget would switch tasks at moments that depend on the other sandboxes.
        let future = Box::pin(tokio::task::coop::unconstrained(future));
        state.tasks.insert(id, Task { future, waker: self.queue.add(id), clock });
        id
    }

    /// Drops another task than the running one.
    pub fn cancel(&self, id: TaskId) {
        let task = self.state.lock().tasks.remove(&id);
        drop(task);
    }

    /// Whether the running task should [pass].
    pub fn is_turn_over(&self) -> bool {
        self.ticks.count() != self.turn.load(Relaxed)
    }

    /// Returns the processor time of all tasks but the main one.
    pub fn cpu(&self) -> Duration {
        self.state.lock().cpu
    }

    /// Waits until every other task has blocked or waits so too, or until they have had two slices.
    pub async fn let_others_run(&self) {
        let (release, released) = oneshot::channel();
        {
            let mut state = self.state.lock();
            let deadline = state.time + 2 * SLICE;
            state.deferring.push_back((release, deadline));
            state.current = None;
        }
        let _ = released.await;
    }

    /// Runs the tasks until `main` ends, or one of them fails. `awaits_file` tells whether a task is
    /// in a file request.
    pub async fn run<T>(
        &self,
        main: impl Future<Output = T>,
        awaits_file: impl Fn() -> bool,
    ) -> Result<T> {
        let _end_tasks = EndTasks(self);
        let mut main = pin!(main);
        let main_waker = self.queue.add(MAIN);
        let main_clock = CpuClock::default();
        poll_fn(|context| {
            self.turn.store(self.ticks.count(), Relaxed);
            self.queue.set_sandbox(None);
            while !self.queue.is_yielding()
                && let Some(id) = self.choose(&awaits_file)
            {
                let mut poll_main = || main_waker.poll(main.as_mut());
                let poll = match id {
                    MAIN if self.state.lock().tasks.is_empty() => poll_main(),
                    MAIN => self.measure(id, &main_clock, poll_main),
                    _ => self.poll_task(id).map(|()| Poll::Pending)?,
                };
                if let Poll::Ready(value) = poll {
                    return Poll::Ready(Ok::<T, Error>(value));
                }
                if self.is_turn_over() {
                    self.queue.begin_yield();
                }
            }
            self.queue.set_sandbox(Some(context.waker()));
            Poll::Pending
        })
        .await
    }

    /// Returns the task to poll next, if any.
    fn choose(&self, awaits_file: impl Fn() -> bool) -> Option<TaskId> {
        let mut state = self.state.lock();
        let now = state.time;
        if let Some((id, _)) = state.current.filter(|(_, end)| now < *end) {
            if self.queue.take(id) {
                return Some(id);
            }
            if awaits_file() {
                return None;
            }
        }
        while let Some((release, _)) = state.deferring.pop_front_if(|(_, end)| *end <= now) {
            let _ = release.send(());
        }
        loop {
            if let Some(id) = self.queue.take_first() {
                state.current = Some((id, now + SLICE));
                return Some(id);
            }
            let (release, _) = state.deferring.pop_front_if(|_| !awaits_file())?;
            let _ = release.send(());
        }
    }

    fn poll_task(&self, id: TaskId) -> Result<()> {
        // No lock is held while it runs, since it may add or cancel others.
        let Some(mut task) = self.state.lock().tasks.remove(&id) else { return Ok(()) };
        let poll = self.measure(id, &task.clock, || task.waker.poll(task.future.as_mut()));
        if let Poll::Ready(result) = poll {
            return result;
        }
        self.state.lock().tasks.insert(id, task);
        Ok(())
    }

    fn measure<T>(&self, id: TaskId, clock: &CpuClock, poll: impl FnOnce() -> T) -> T {
        let before = clock.used();
        let result = clock.measure(poll);
        let spent = clock.used() - before;
        let mut state = self.state.lock();
        state.time += spent;
        if id != MAIN {
            state.cpu += spent;
        }
        result
    }
}

/// Lets the scheduler end the turn or the task's slice, if either is over.
pub async fn pass() {
    let mut has_passed = false;
    poll_fn(|context| {
        if std::mem::replace(&mut has_passed, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

#[cfg(test)]
mod tests;
