//! The conversation with the host about one sandbox.

use std::collections::VecDeque;
use std::sync::Arc;

use rung_wire::{FromGuest, MAX_CHUNK, Setup, Stream, ToGuest};
use rustix::time::{ClockId, Timespec, clock_settime};
use tokio::sync::mpsc;

use crate::error::{Context, Error, Result};
use crate::program::{Running, Sandbox};
use crate::workspace::{self, Call};

/// Sets the sandbox up and serves it, until the host closes the stream.
///
/// Nothing here waits for anything but the next event, so the host is heard even while it reads
/// nothing. No code on this thread may touch the workspace, whose answers pass through it.
pub async fn serve(stream: Stream) -> Result<()> {
    let (mut sender, mut receiver) = rung_wire::split::<FromGuest, ToGuest>(stream);
    let (calls, mut new_calls) = mpsc::unbounded_channel();
    let sandbox = match receiver.receive().await.context("hear the host")? {
        Some(ToGuest::Open(setup)) => Arc::new(open(setup, calls)?),
        Some(_) => return Err(out_of_turn("a message before Open")),
        None => return Ok(()),
    };
    sender.queue(&FromGuest::Ready).context("answer the host")?;

    let (events, mut new_events) = mpsc::channel(1);
    let mut unanswered = VecDeque::<workspace::Answer>::new();
    let mut running = None::<Running>;
    loop {
        // In this order, output cannot crowd out a `Stop`, and what is ready goes in one write.
        tokio::select! {
            biased;
            message = receiver.receive() => match message.context("hear the host")? {
                None => return Ok(()),
                Some(ToGuest::Open(_)) => return Err(out_of_turn("a second Open")),
                Some(ToGuest::SetClock(now)) => {
                    let now = Timespec::try_from(now).context("read the host's clock")?;
                    clock_settime(ClockId::Realtime, now).context("set the clock")?;
                }
                Some(ToGuest::Run(_)) if running.is_some() => {
                    return Err(out_of_turn("a Run before Ended"));
                }
                Some(ToGuest::Run(program)) => {
                    running = Some(Running::start(sandbox.clone(), program, events.clone()));
                }
                Some(ToGuest::File(result)) => {
                    unanswered.pop_front().ok_or_else(|| out_of_turn("an unasked File"))?(result);
                }
                // Any of these may have crossed an `Ended`.
                Some(ToGuest::Stdin(bytes)) => sandbox.feed(bytes),
                Some(ToGuest::Interrupt) => if let Some(running) = &running {
                    running.interrupt();
                }
                Some(ToGuest::Stop) => if let Some(running) = &running {
                    running.stop();
                }
            },
            // The job's processes and the kernel's cap on background requests bound these.
            Some(Call { request, answer }) = new_calls.recv() => {
                sender.queue(&FromGuest::File(request)).context("ask the host")?;
                unanswered.push_back(answer);
            }
            Some(event) = new_events.recv(), if sender.queued() < MAX_CHUNK => {
                if matches!(event, FromGuest::Ended(_)) {
                    running = None;
                }
                sender.queue(&event).context("tell the host")?;
            }
            flushed = sender.flush(), if sender.queued() > 0 => {
                flushed.context("write to the host")?;
            }
        }
    }
}

fn open(setup: Setup, calls: mpsc::UnboundedSender<Call>) -> Result<Sandbox> {
    let workspace = workspace::Workspace::new(calls, &setup.mounts)?;
    Sandbox::new(setup, workspace)
}

fn out_of_turn(what: &str) -> Error {
    Error::new("follow the host", format!("it sent {what}"))
}
