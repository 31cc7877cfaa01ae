//! A stream on which the host runs one context's programs, and answers file requests.

use std::collections::VecDeque;
use std::sync::Arc;

use rung_wire::{Ending, FromGuest, MAX_CHUNK, Program, Receiver, Sender, ToGuest};
use tokio::sync::mpsc;

use crate::error::{Doing, Error, Result};
use crate::program::{Context, Running, Sandbox};
use crate::workspace::{Answer, FileCall, FileCalls};

/// What a program's standard error ends with, if it only waited for an earlier one.
const NOT_RUN: &[u8] = b"rung: this cell did not run: it waited for the one that was running when \
    the session was saved, which was interrupted or ended the interpreter\n";

/// The file requests that wait to be sent to the host, or to be answered.
pub struct FileQueue {
    unsent: mpsc::UnboundedReceiver<FileCall>,
    unanswered: VecDeque<(FromGuest, Answer)>,
}

impl FileQueue {
    pub fn new() -> (FileCalls, Self) {
        let (calls, unsent) = mpsc::unbounded_channel();
        (calls, Self { unsent, unanswered: VecDeque::new() })
    }
}

/// One context's stream. Dropping it abandons the program that is running.
pub struct ProgramStream {
    sender: Sender<FromGuest>,
    receiver: Receiver<ToGuest>,
    sandbox: Arc<Sandbox>,
    context: Arc<Context>,
    /// Where a replay's file requests go. The first stream carries the real ones, and has none.
    replay_calls: Option<FileCalls>,
    /// Whether the host has run a program on this stream. Only then does it answer file requests.
    has_run: bool,
    running: Option<Running>,
    /// The host's program, while `running` is an earlier one that was detached.
    next: Option<Program>,
    /// Whether `next` has been given up, so that the host takes the end of `running` for its end.
    has_dropped_next: bool,
}

impl ProgramStream {
    pub fn new(
        sender: Sender<FromGuest>,
        receiver: Receiver<ToGuest>,
        sandbox: Arc<Sandbox>,
        context: Arc<Context>,
        replay_calls: Option<FileCalls>,
    ) -> Self {
        Self {
            sender,
            receiver,
            sandbox,
            context,
            replay_calls,
            has_run: false,
            running: None,
            next: None,
            has_dropped_next: false,
        }
    }

    pub fn queue(&mut self, message: &FromGuest) -> Result<()> {
        self.sender.queue(message).doing("write to the host")
    }

    pub async fn send(&mut self, message: &FromGuest) -> Result<()> {
        self.sender.send(message).await.doing("write to the host")
    }

    /// Runs programs until the host sends a message that is not about one, and returns that; or
    /// returns `None` once the host has closed the stream.
    ///
    /// Nothing here waits for anything but the next event, so the host is heard even while it reads
    /// nothing. No code on this thread may touch the workspace, whose answers pass through it.
    pub async fn serve(&mut self, files: &mut FileQueue) -> Result<Option<ToGuest>> {
        loop {
            // In this order, output cannot crowd out a `Stop`, and what is ready goes in one write.
            tokio::select! {
                biased;
                message = self.receiver.receive() => {
                    let Some(message) = message.doing("hear the host")? else { return Ok(None) };
                    if let Some(other) = self.handle(message, files)? {
                        return Ok(Some(other));
                    }
                }
                // The job's processes and the kernel's cap on background requests bound these.
                Some(FileCall { request, answer }) = files.unsent.recv(), if self.has_run => {
                    let request = FromGuest::File(request);
                    self.queue(&request)?;
                    files.unanswered.push_back((request, answer));
                }
                Some(event) = next_event(&mut self.running), if self.sender.queued() < MAX_CHUNK => {
                    self.pass_on(event)?;
                }
                flushed = self.sender.flush(), if self.sender.queued() > 0 => {
                    flushed.doing("write to the host")?;
                }
            }
        }
    }

    /// Sends the running program's event. Of an earlier program, the host gets only the output, and an
    /// end that has cost the context its interpreter.
    fn pass_on(&mut self, mut event: FromGuest) -> Result<()> {
        match &mut event {
            FromGuest::Ended(exit) => {
                self.running = None;
                let stays = matches!(exit.ending, Ending::Returned(_));
                match self.next.take() {
                    Some(next) if stays || next == Program::EndContext => {
                        self.start(next);
                        return Ok(());
                    }
                    next => self.has_dropped_next |= next.is_some(),
                }
                if std::mem::take(&mut self.has_dropped_next) {
                    deny_success(&mut exit.ending);
                    self.queue(&FromGuest::Stderr(NOT_RUN.into()))?;
                }
            }
            FromGuest::Report(_) if self.next.is_some() => return Ok(()),
            _ => {}
        }
        self.queue(&event)
    }

    /// Starts a program, or has it wait for one that was detached.
    fn start(&mut self, program: Program) {
        // A program that waited for it then belonged to the session that was saved.
        if let Some((earlier, _)) = self.context.detached.lock().take() {
            if program == Program::EndContext {
                earlier.stop();
            }
            self.running = Some(earlier);
            self.next = Some(program);
            return;
        }
        let replay_calls = self.replay_calls.clone();
        let running =
            Running::start(self.sandbox.clone(), self.context.clone(), program, replay_calls);
        self.running = Some(running);
    }

    /// Acts on a message about a program or a file. Returns any other.
    fn handle(&mut self, message: ToGuest, files: &mut FileQueue) -> Result<Option<ToGuest>> {
        match (message, &self.running) {
            (ToGuest::File(result), _) => {
                let unanswered = files.unanswered.pop_front();
                let (_, answer) = unanswered.ok_or_else(|| out_of_turn("an unasked File"))?;
                answer(result);
            }
            (ToGuest::Stdin(bytes), _) => self.context.feed(bytes),
            // A program that is interrupted while it waits never starts, and fails when the earlier one ends.
            (ToGuest::Interrupt, Some(running)) => {
                self.has_dropped_next |= self.next.take().is_some();
                running.interrupt();
            }
            (ToGuest::Measure, Some(running)) => running.measure(),
            (ToGuest::Stop, Some(running)) => {
                self.has_dropped_next |= self.next.take().is_some();
                running.stop();
            }
            (ToGuest::Resize(window), Some(running)) => running.resize(window),
            (ToGuest::Detach, Some(_)) => {
                let next = self.next.take();
                let detached = self.running.take().map(|running| (running.detach(), next));
                *self.context.detached.lock() = detached;
                self.queue(&FromGuest::Parked)?;
            }
            // These have crossed an `Ended`.
            (ToGuest::Interrupt | ToGuest::Measure | ToGuest::Stop | ToGuest::Resize(_), None) => {}
            (ToGuest::Detach, None) => {}
            (ToGuest::Attach, None) => {
                let detached = self.context.detached.lock().take();
                let (running, next) =
                    detached.ok_or_else(|| out_of_turn("an Attach to nothing"))?;
                self.running = Some(running);
                self.next = next;
            }
            (_, Some(_)) => return Err(out_of_turn("an order before Ended")),
            (ToGuest::Run(program), None) => {
                if !self.has_run {
                    self.has_run = true;
                    // These were sent on the channel of a machine that has been saved since.
                    for (request, _) in &files.unanswered {
                        self.queue(request)?;
                    }
                }
                self.start(program);
            }
            (other, None) => return Ok(Some(other)),
        }
        Ok(None)
    }
}

/// Makes an earlier program's `ending` fit one that never ran, and so cannot have succeeded.
fn deny_success(ending: &mut Ending) {
    if let Ending::Code(status) | Ending::Returned(status) = ending {
        *status = (*status).max(1);
    }
}

async fn next_event(running: &mut Option<Running>) -> Option<FromGuest> {
    running.as_mut()?.next_event().await
}

/// Returns the error for a host that has sent `what` it should not have.
pub fn out_of_turn(what: &str) -> Error {
    Error::new("follow the host", format!("it sent {what}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_that_never_ran_does_not_succeed() {
        for (mut earlier, expected) in [
            (Ending::Code(0), Ending::Code(1)),
            (Ending::Returned(0), Ending::Returned(1)),
            (Ending::Returned(130), Ending::Returned(130)),
            (Ending::OutOfMemory, Ending::OutOfMemory),
        ] {
            deny_success(&mut earlier);
            assert_eq!(earlier, expected);
        }
    }
}
