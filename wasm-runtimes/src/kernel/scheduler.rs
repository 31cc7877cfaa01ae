//! Runs all of one kernel's tasks inside its sandbox's one Tokio task.
//!
//! They share a turn, which ends at the next tick of the worker's clock. So a job has the same share
//! of the thread however many processes it starts.

use std::collections::{BTreeMap, VecDeque};
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::task::{Context, Poll, Wake, Waker};

use parking_lot::Mutex;

use super::{Error, Result};
use crate::ticker::Ticks;

/// A task's number, which is never used again.
type TaskId = u64;
/// A task that fails ends all the others.
type TaskFuture = Pin<Box<dyn Future<Output = Result<()>> + Send>>;

/// The future that [`Scheduler::run`] is given.
const MAIN: TaskId = 0;

pub struct Scheduler {
    queue: Arc<Mutex<RunQueue>>,
    /// The tasks that are not being polled.
    tasks: Mutex<BTreeMap<TaskId, Task>>,
    last_id: AtomicU64,
    ticks: Ticks,
    /// The tick in which the present turn began.
    turn: AtomicU64,
}

struct Task {
    future: TaskFuture,
    waker: Arc<TaskWaker>,
}

#[derive(Default)]
struct RunQueue {
    ready: VecDeque<TaskId>,
    /// The sandbox's waker, while no turn is going on.
    sandbox: Option<Waker>,
    /// Whether the last turn was used up, and Tokio has not yet served the other sandboxes.
    is_yielding: bool,
}

struct TaskWaker {
    id: TaskId,
    is_queued: AtomicBool,
    queue: Arc<Mutex<RunQueue>>,
}

impl Wake for TaskWaker {
    fn wake(self: Arc<Self>) {
        if self.is_queued.swap(true, Relaxed) {
            return;
        }
        let mut queue = self.queue.lock();
        queue.ready.push_back(self.id);
        if !queue.is_yielding
            && let Some(sandbox) = queue.sandbox.take()
        {
            sandbox.wake();
        }
    }
}

/// Ends a yield.
struct NextTurn(Arc<Mutex<RunQueue>>);

impl Wake for NextTurn {
    fn wake(self: Arc<Self>) {
        let mut queue = self.0.lock();
        queue.is_yielding = false;
        if let Some(sandbox) = queue.sandbox.take() {
            sandbox.wake();
        }
    }
}

/// Drops every task. They hold the kernel, which would otherwise never be freed.
struct EndTasks<'a>(&'a Scheduler);

impl Drop for EndTasks<'_> {
    fn drop(&mut self) {
        let tasks = std::mem::take(&mut *self.0.tasks.lock());
        drop(tasks);
    }
}

impl Scheduler {
    pub fn new(ticks: Ticks) -> Self {
        Self {
            queue: Arc::default(),
            tasks: Mutex::default(),
            last_id: AtomicU64::new(MAIN),
            ticks,
            turn: AtomicU64::new(0),
        }
    }

    /// Adds a task, which runs after those that are ready now.
    pub fn spawn(&self, future: impl Future<Output = Result<()>> + Send + 'static) -> TaskId {
        let id = self.last_id.fetch_add(1, Relaxed) + 1;
        let task = Task { future: Box::pin(future), waker: self.enqueue(id) };
        self.tasks.lock().insert(id, task);
        id
    }

    /// Drops another task than the running one.
    pub fn cancel(&self, id: TaskId) {
        let task = self.tasks.lock().remove(&id);
        drop(task);
    }

    /// Whether the running task should yield.
    pub fn is_turn_over(&self) -> bool {
        self.ticks.count() != self.turn.load(Relaxed)
    }

    /// Runs the tasks until `main` ends, or one of them fails.
    pub async fn run<T>(&self, main: impl Future<Output = T>) -> Result<T> {
        let _end_tasks = EndTasks(self);
        let mut main = pin!(main);
        let main_waker = self.enqueue(MAIN);
        poll_fn(|context| {
            self.turn.store(self.ticks.count(), Relaxed);
            while let Some(id) = self.next_ready(context) {
                if id != MAIN {
                    self.poll_task(id)?;
                } else if let Poll::Ready(value) = main_waker.poll(main.as_mut()) {
                    return Poll::Ready(Ok::<T, Error>(value));
                }
                if self.is_turn_over() {
                    self.begin_yield();
                }
            }
            Poll::Pending
        })
        .await
    }

    fn enqueue(&self, id: TaskId) -> Arc<TaskWaker> {
        let waker = Arc::new(TaskWaker { id, is_queued: false.into(), queue: self.queue.clone() });
        waker.wake_by_ref();
        waker
    }

    /// Returns the next task of this turn, or arranges for the sandbox to be woken.
    fn next_ready(&self, context: &Context<'_>) -> Option<TaskId> {
        let mut queue = self.queue.lock();
        let next = if queue.is_yielding { None } else { queue.ready.pop_front() };
        queue.sandbox = next.is_none().then(|| context.waker().clone());
        next
    }

    fn poll_task(&self, id: TaskId) -> Result<()> {
        // No lock is held while it runs, since it may add or cancel others.
        let Some(mut task) = self.tasks.lock().remove(&id) else { return Ok(()) };
        if let Poll::Ready(result) = task.waker.poll(task.future.as_mut()) {
            return result;
        }
        self.tasks.lock().insert(id, task);
        Ok(())
    }

    /// Holds every task until Tokio has polled the worker's channel, and run the other sandboxes. A
    /// plain `yield_now` would end as soon as anything else woke the sandbox.
    fn begin_yield(&self) {
        self.queue.lock().is_yielding = true;
        let waker = Waker::from(Arc::new(NextTurn(self.queue.clone())));
        let _ = pin!(tokio::task::yield_now()).poll(&mut Context::from_waker(&waker));
    }
}

impl TaskWaker {
    fn poll<F: Future + ?Sized>(self: &Arc<Self>, future: Pin<&mut F>) -> Poll<F::Output> {
        self.is_queued.store(false, Relaxed);
        future.poll(&mut Context::from_waker(&Waker::from(self.clone())))
    }
}

/// Lets the kernel's other tasks that are ready run first.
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
mod tests {
    use super::*;

    /// Runs `count` tasks that each use up a tick, `rounds` times, and notes who had the tick.
    async fn job(name: char, count: usize, rounds: usize, ticks: Ticks, log: Arc<Mutex<String>>) {
        let scheduler = Scheduler::new(ticks.clone());
        let (running, mut all_ended) = tokio::sync::mpsc::channel::<()>(1);
        for (running, ticks, log) in vec![(running, ticks, log); count] {
            scheduler.spawn(async move {
                for _ in 0..rounds {
                    log.lock().push(name);
                    ticks.advance();
                    pass().await;
                }
                drop(running);
                Ok(())
            });
        }
        scheduler.run(all_ended.recv()).await.unwrap();
    }

    #[tokio::test]
    async fn a_job_of_many_tasks_gets_no_more_turns_than_a_job_of_one() {
        let ticks = Ticks::default();
        let log = Arc::new(Mutex::new(String::new()));
        let many = tokio::spawn(job('m', 20, 5, ticks.clone(), log.clone()));
        let one = tokio::spawn(job('1', 1, 100, ticks, log.clone()));
        many.await.unwrap();
        one.await.unwrap();
        let log = log.lock();
        assert_eq!(log.len(), 200);
        assert!(!log.contains("mmm"), "{log}");
    }

    #[tokio::test]
    async fn a_task_that_fails_ends_the_others() {
        let scheduler = Scheduler::new(Ticks::default());
        let held = Arc::new(());
        let copy = held.clone();
        scheduler.spawn(async move {
            let _copy = copy;
            std::future::pending().await
        });
        scheduler.spawn(async { Err(Error::unsupported("this")) });
        let result = scheduler.run(std::future::pending::<()>()).await;
        assert!(matches!(result, Err(Error::Climb(_))));
        assert_eq!(Arc::strong_count(&held), 1);
    }
}
