//! A job or a cell that is under way. It never waits for its reader.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::{Arc, Mutex};

use rung_scheduler::{ChangeKind, Event, Job, Outcome, Workspace};
use tokio::sync::Notify;

use crate::buffers::Charge;
use crate::{Ask, Listener, lock};

/// Past so many unread events, the two output streams are no longer kept in step.
const BACKLOG: usize = 1024;

/// Dropping it early interrupts the cell, or ends the job.
pub struct Run {
    queue: Arc<Queue>,
    listener: Listener,
    done: Pin<Box<dyn Future<Output = Done> + Send>>,
}

/// What a [`Run`] gives.
pub enum Step {
    /// Something happened.
    Event(Event),
    /// The job waits for an answer.
    Ask(Arc<Ask>),
    /// It is over. This is the last.
    Done(Box<Done>),
}

/// The end of a [`Run`].
pub struct Done {
    /// How it ended.
    pub outcome: Outcome,
    /// If they were asked for, the contents of each of its `files`.
    pub contents: Option<Vec<Collected>>,
}

/// What is brought back of one file.
pub enum Collected {
    /// All of a regular file.
    Bytes(Vec<u8>),
    /// What a symbolic link says.
    Link(Vec<u8>),
    /// Nothing, since it is gone.
    Deleted,
    /// There was no room for it, or it could not be read.
    LeftOut,
}

struct Queue {
    /// The events, and whether there will be no more.
    state: Mutex<(VecDeque<Event>, bool)>,
    changed: Notify,
    /// For the source and the output.
    charge: Mutex<Charge>,
}

/// Where a run's events go. Dropping it ends them.
pub struct Teller(Arc<Queue>);

impl Teller {
    pub fn tell(&self, event: Event) {
        if let Event::Stdout(bytes) | Event::Stderr(bytes) = &event {
            lock(&self.0.charge).add(bytes.len());
        }
        let (events, _) = &mut *lock(&self.0.state);
        let reach = if events.len() < BACKLOG { 1 } else { 2 };
        let earlier =
            events.iter_mut().rev().take(reach).find_map(|earlier| match (earlier, &event) {
                (Event::Stdout(earlier), Event::Stdout(more))
                | (Event::Stderr(earlier), Event::Stderr(more)) => Some((earlier, more)),
                _ => None,
            });
        match earlier {
            Some((earlier, more)) => earlier.extend(more),
            None => events.push_back(event),
        }
        self.0.changed.notify_one();
    }
}

impl Drop for Teller {
    fn drop(&mut self) {
        lock(&self.0.state).1 = true;
        self.0.changed.notify_one();
    }
}

impl Run {
    /// `start` must set the work going in another task.
    pub(crate) fn new<F>(
        listener: Listener,
        charge: Charge,
        start: impl FnOnce(Teller) -> F,
    ) -> Self
    where
        F: Future<Output = Done> + Send + 'static,
    {
        let queue = Arc::new(Queue {
            state: Mutex::default(),
            changed: Notify::new(),
            charge: charge.into(),
        });
        Self { done: Box::pin(start(Teller(queue.clone()))), queue, listener }
    }

    /// The next step. Cancelling it loses nothing.
    pub async fn next(&mut self) -> Step {
        loop {
            let (event, is_over) = {
                let (events, is_over) = &mut *lock(&self.queue.state);
                (events.pop_front(), *is_over)
            };
            match event {
                Some(event) => return Step::Event(event),
                None if is_over => return Step::Done(Box::new(self.done.as_mut().await)),
                None => tokio::select! {
                    biased;
                    () = self.queue.changed.notified() => {}
                    ask = self.listener.next() => return Step::Ask(ask),
                },
            }
        }
    }

    /// Its end, for a caller that wants nothing else. Its asks stay on the board.
    pub(crate) async fn finish(self) -> Done {
        let Self { listener, done, .. } = self;
        drop(listener);
        done.await
    }
}

/// What the job made or changed, up to its limit on output.
pub fn collect(job: &Job, outcome: &Outcome, workspace: &mut Workspace) -> Vec<Collected> {
    let mut room = job.policy.max_output.0;
    let read = |change: &rung_scheduler::Change| {
        if change.kind == ChangeKind::Deleted {
            Collected::Deleted
        } else if let Some(bytes) = workspace.contents(&change.path, room) {
            room -= bytes.len() as u64;
            Collected::Bytes(bytes)
        } else if change.size <= room
            && let Some(target) = workspace.link_target(&change.path)
        {
            room = room.saturating_sub(target.len() as u64);
            Collected::Link(target)
        } else {
            Collected::LeftOut
        }
    };
    outcome.files.iter().map(read).collect()
}
