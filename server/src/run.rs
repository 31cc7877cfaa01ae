//! A job or a cell that is under way. It never waits for its reader.

use std::collections::VecDeque;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use rung_scheduler::{ByteSize, Change, ChangeKind, Event, Outcome, Placed, Workspace};
use tokio::sync::Notify;

use crate::buffers::Charge;
use crate::{Error, Prompt, PromptListener, log};

/// Past so many unread events, the two output streams are no longer kept in step.
const BACKLOG: usize = 1024;

/// A job or a cell that is under way. Dropping it early interrupts the cell, or ends the job.
pub struct Run {
    queue: Arc<EventQueue>,
    listener: PromptListener,
    end: BoxFuture<'static, Placed<RunEnd>>,
}

/// What a [`Run`] reports.
pub enum Step {
    /// Something happened.
    Event(Event),
    /// The job waits for an answer.
    Prompt(Arc<Prompt>),
    /// The run is over. This is the last step.
    Done(Box<RunEnd>),
}

/// The end of a [`Run`].
pub struct RunEnd {
    /// How the job or the cell ended.
    pub outcome: Outcome,
    /// If they were asked for, the contents of each of the outcome's `files`.
    pub contents: Option<Vec<Collected>>,
}

/// What is brought back of one file.
pub enum Collected {
    /// All of a regular file.
    Bytes(Vec<u8>),
    /// The target of a symbolic link.
    Link(Vec<u8>),
    /// Nothing, since the file is gone.
    Deleted,
    /// There was no room for the file, or it could not be read.
    LeftOut,
}

struct EventQueue {
    unread: Mutex<Unread>,
    changed: Notify,
}

struct Unread {
    events: VecDeque<Event>,
    /// Whether there will be no more events.
    is_closed: bool,
    /// Counts the source and the output against the key's buffers.
    charge: Charge,
}

/// Where a run's events go. Dropping it ends them.
pub struct EventSender(Arc<EventQueue>);

impl From<Error> for RunEnd {
    fn from(error: Error) -> Self {
        Self { outcome: error.into(), contents: None }
    }
}

impl EventSender {
    /// Queues an event. Output is joined to unread output of the same stream.
    pub fn send(&self, event: Event) {
        let Unread { events, charge, .. } = &mut *self.0.unread.lock();
        if let Event::Stdout(bytes) | Event::Stderr(bytes) = &event {
            charge.add(bytes.len());
        }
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

impl Drop for EventSender {
    fn drop(&mut self) {
        self.0.unread.lock().is_closed = true;
        self.0.changed.notify_one();
    }
}

impl Run {
    /// `start` must set the work going in another task.
    pub(crate) fn new<F>(
        listener: PromptListener,
        charge: Charge,
        start: impl FnOnce(EventSender) -> F,
    ) -> Self
    where
        F: Future<Output = Placed<RunEnd>> + Send + 'static,
    {
        let unread = Unread { events: VecDeque::new(), is_closed: false, charge };
        let queue = Arc::new(EventQueue { unread: unread.into(), changed: Notify::new() });
        let ending = start(EventSender(queue.clone()));
        let end = Box::pin(async move {
            let placed = ending.await;
            if let Placed::Here(end) = &placed {
                log::set_outcome(&end.outcome);
            }
            placed
        });
        Self { queue, listener, end }
    }

    /// Waits for the next step, for a protocol whose work is never handed over. Cancelling it loses
    /// nothing.
    pub async fn next(&mut self) -> Step {
        let step = self.next_or_handover().await.into_result();
        step.unwrap_or_else(|error| Step::Done(Box::new(error.into())))
    }

    /// Waits for the next step, or for a hand-over, which ends the run. Cancelling it loses
    /// nothing.
    pub(crate) async fn next_or_handover(&mut self) -> Placed<Step> {
        loop {
            {
                let mut unread = self.queue.unread.lock();
                if let Some(event) = unread.events.pop_front() {
                    return Placed::Here(Step::Event(event));
                } else if unread.is_closed {
                    break;
                }
            }
            tokio::select! {
                biased;
                () = self.queue.changed.notified() => {}
                prompt = self.listener.next() => return Placed::Here(Step::Prompt(prompt)),
            }
        }
        match self.end.as_mut().await {
            Placed::Here(end) => Placed::Here(Step::Done(Box::new(end))),
            Placed::HandedOver(handover) => Placed::HandedOver(handover),
        }
    }

    /// Waits for the end, for a caller that wants nothing else. The run's prompts can be polled
    /// for.
    pub(crate) async fn finish(self) -> Placed<RunEnd> {
        let Self { listener, end, .. } = self;
        drop(listener);
        end.await
    }
}

/// Reads the files that a job made or changed, up to `limit` bytes in all. It blocks.
pub fn collect(outcome: &Outcome, workspace: &mut Workspace, limit: ByteSize) -> Vec<Collected> {
    let mut room = limit.0;
    let read = |change: &Change| {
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
