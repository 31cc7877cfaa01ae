//! The conversation with the host about one sandbox.

use std::collections::VecDeque;
use std::sync::Arc;

use rung_wire::{FromGuest, MAX_CHUNK, Stream, ToGuest};
use tokio::sync::mpsc;

use crate::error::{Context, Error, Result};
use crate::port::Lease;
use crate::program::{Running, Sandbox};
use crate::workspace::{Answer, Call, Workspace};
use crate::{init, wake};

/// What outlasts any one channel.
pub struct Session {
    pub sandbox: Arc<Sandbox>,
    new_calls: mpsc::UnboundedReceiver<Call>,
    unanswered: VecDeque<(FromGuest, Answer)>,
}

/// How a channel ended.
pub enum Parting {
    Closed,
    Parked,
}

impl Session {
    pub fn new() -> Result<Self> {
        let (calls, new_calls) = mpsc::unbounded_channel();
        let sandbox = Arc::new(Sandbox::new(Workspace::new(calls)?)?);
        Ok(Self { sandbox, new_calls, unanswered: VecDeque::new() })
    }

    /// Serves the sandbox on one stream.
    ///
    /// While a program runs, nothing here waits for anything but the next event, so the host is
    /// heard even while it reads nothing. No code on this thread may touch the workspace, whose
    /// answers pass through it.
    pub async fn serve(&mut self, stream: Stream, lease: &Lease) -> Result<Parting> {
        let Self { sandbox, new_calls, unanswered } = self;
        let (mut sender, mut receiver) = rung_wire::split::<FromGuest, ToGuest>(stream);
        // The host hears file requests only once it has run a program on this stream.
        let mut is_heard = false;
        let (events, mut new_events) = mpsc::channel(1);
        let mut running = None::<Running>;
        loop {
            // In this order, output cannot crowd out a `Stop`, and what is ready goes in one write.
            tokio::select! {
                biased;
                message = receiver.receive() => match message.context("hear the host")? {
                    None => return Ok(Parting::Closed),
                    Some(ToGuest::Open(_) | ToGuest::Run(_) | ToGuest::Park | ToGuest::Forget)
                        if running.is_some() =>
                    {
                        return Err(out_of_turn("an order before Ended"));
                    }
                    Some(ToGuest::Open(setup)) => {
                        sandbox.open(setup).await?;
                        sender.queue(&FromGuest::Ready).context("answer the host")?;
                    }
                    Some(ToGuest::Forget) => sandbox.forget().await,
                    Some(ToGuest::Result(..) | ToGuest::LinuxState(_)) => {
                        return Err(out_of_turn("a message that is for wasm"));
                    }
                    Some(ToGuest::Wake { now, seed }) => {
                        wake::set_clock(now).and_then(|()| wake::reseed(seed))?;
                        sandbox.cgroup.freeze(false)?;
                    }
                    Some(ToGuest::Park) => {
                        sandbox.cgroup.freeze(true).and_then(|()| init::sync_scratch())?;
                        // Sending may need the host to make room, so the port is left only after it.
                        sender.send(&FromGuest::Parked).await.context("answer the host")?;
                        lease.stop_reading();
                        return Ok(Parting::Parked);
                    }
                    Some(ToGuest::Run(program)) => {
                        if !std::mem::replace(&mut is_heard, true) {
                            let mut questions = unanswered.iter().map(|(question, _)| question);
                            questions.try_for_each(|it| sender.queue(it)).context("ask the host")?;
                        }
                        running = Some(Running::start(sandbox.clone(), program, events.clone()));
                    }
                    Some(ToGuest::File(result)) => {
                        unanswered.pop_front().ok_or_else(|| out_of_turn("an unasked File"))?.1(result);
                    }
                    // Any of these may have crossed an `Ended`.
                    Some(ToGuest::Stdin(bytes)) => sandbox.feed(bytes),
                    Some(ToGuest::Interrupt) => running.iter().for_each(Running::interrupt),
                    Some(ToGuest::Measure) => running.iter().for_each(Running::measure),
                    Some(ToGuest::Stop) => running.iter().for_each(Running::stop),
                    Some(ToGuest::Resize(window)) => running.iter().for_each(|it| it.resize(window)),
                },
                // The job's processes and the kernel's cap on background requests bound these.
                Some(Call { request, answer }) = new_calls.recv(), if is_heard => {
                    let question = FromGuest::File(request);
                    sender.queue(&question).context("ask the host")?;
                    unanswered.push_back((question, answer));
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
}

fn out_of_turn(what: &str) -> Error {
    Error::new("follow the host", format!("it sent {what}"))
}
