//! Exchanging messages with a guest while its program runs.

use std::pin::Pin;

use rung_wire::{CodecError, Exit, FromGuest, ToGuest, Window};
use tokio::sync::futures::Notified;
use tokio::sync::{Notify, oneshot, watch};
use tokio::time::Instant;

use super::Sandbox;
use super::run_state::{MEASURE_INTERVAL, RunState};
use crate::tools::OpenCall;
use crate::{Doing, Result, Streams, UnmetNeed};

/// Waits for interrupts, and misses none between two waits.
pub(super) struct Interruption<'a, 'b> {
    pub source: &'a Notify,
    pub next: Pin<&'b mut Notified<'a>>,
}

/// Why serving a program is over.
pub(super) enum Served {
    Exited(Exit),
    OutOfCpu,
    Detached,
}

impl Sandbox {
    /// Answers the guest until its program exits, or is out of processor time. It is cancel-safe.
    pub(super) async fn serve(
        &mut self,
        interruption: &mut Interruption<'_, '_>,
        state: &mut RunState<'_>,
        streams: &mut Streams<'_>,
    ) -> Result<Served> {
        let takes_tool_calls = !self.has_agent();
        loop {
            // A guest that does not read its answers is not heard either, so they cannot pile up.
            if self.connection.sender.flush().await.is_err() {
                return Err(self.lost().await);
            }
            let room = streams.room(state.interrupted || state.is_out_of_time());
            let may_detach = self.connection.can_detach && !state.is_out_of_time();
            let answer = tokio::select! {
                biased;
                () = interruption.next.as_mut() => {
                    interruption.next.set(interruption.source.notified());
                    state.interrupted = true;
                    state.wants_stdin = false;
                    Some(ToGuest::Interrupt)
                }
                Some(need) = abandoned(&mut streams.abandon) => state.abandon(need),
                Some(()) = detach_wanted(&mut streams.detach), if may_detach => {
                    state.detaching = Some(streams.interrupter.listen());
                    Some(ToGuest::Detach)
                }
                bytes = streams.stdin.next(), if state.wants_stdin => {
                    state.wants_stdin = false;
                    Some(ToGuest::Stdin(bytes?))
                }
                Some((number, answer)) = answered(&mut state.tool_call) => {
                    state.effects.tool_calls.end(&answer);
                    Some(ToGuest::Result(number, answer))
                }
                Some(visit) = async { streams.visits.as_mut()?.recv().await }, if state.workspace.is_some() => {
                    if let Some(workspace) = &mut state.workspace {
                        crate::block_in_place(|| visit(workspace));
                    }
                    None
                }
                Some(()) = reached(streams.hold.next_review()) => {
                    streams.review_hold();
                    Some(ToGuest::Measure)
                }
                Some(()) = reached(Some(state.next_measure)), if streams.on_measure.is_some() => {
                    state.next_measure = Instant::now() + MEASURE_INTERVAL;
                    Some(ToGuest::Measure)
                }
                Some(size) = resized(&mut streams.window) => Some(ToGuest::Resize(size)),
                message = async { room.await; self.connection.receiver.receive().await } => match message {
                    Ok(Some(FromGuest::Ended(exit))) => return Ok(Served::Exited(exit)),
                    Ok(Some(FromGuest::Parked)) if state.detaching.is_some() => return Ok(Served::Detached),
                    Ok(Some(FromGuest::Ready)) => {
                        self.connection.can_detach = !takes_tool_calls;
                        None
                    }
                    Ok(Some(FromGuest::File(request))) if !state.can_hold(&request) => {
                        return Err(self.stop("did not wait for its file requests").await);
                    }
                    Ok(Some(FromGuest::File(request))) => state.take_file_request(request, streams),
                    Ok(Some(FromGuest::Call(number, request))) if takes_tool_calls => {
                        match streams.hold.need("calling a tool") {
                            Some(need) => state.abandon(need),
                            None => state.start_tool_call(number, request, &streams.job_context),
                        }
                    }
                    Ok(Some(FromGuest::Executed(words))) if takes_tool_calls => {
                        streams.note_program(&words);
                        None
                    }
                    Ok(Some(message)) => {
                        let need = state.note(message, streams);
                        if state.cpu_limit.is_some_and(|limit| state.cpu >= limit) {
                            return Ok(Served::OutOfCpu);
                        }
                        need.filter(|_| !state.interrupted).and_then(|need| state.abandon(need))
                    }
                    Ok(None) | Err(CodecError::Io(_)) => return Err(self.lost().await),
                    Err(error) => return Err(self.stop(&format!("sent nonsense: {error}")).await),
                },
            };
            if let Some(answer) = answer {
                self.connection.sender.queue(&answer).doing("answer the guest")?;
            }
        }
    }
}

async fn abandoned(receiver: &mut Option<oneshot::Receiver<UnmetNeed>>) -> Option<UnmetNeed> {
    let need = receiver.as_mut()?.await;
    *receiver = None;
    need.ok()
}

async fn detach_wanted(wanted: &mut Option<impl Future<Output = ()> + Unpin>) -> Option<()> {
    wanted.as_mut()?.await;
    *wanted = None;
    Some(())
}

async fn answered(call: &mut Option<(u32, OpenCall)>) -> Option<(u32, Vec<u8>)> {
    let (number, open) = call.as_mut()?;
    let answered = (*number, open.answer.as_mut().await);
    *call = None;
    Some(answered)
}

async fn reached(time: Option<Instant>) -> Option<()> {
    tokio::time::sleep_until(time?).await;
    Some(())
}

async fn resized(window: &mut Option<watch::Receiver<Window>>) -> Option<Window> {
    let window = window.as_mut()?;
    window.changed().await.ok().map(|()| *window.borrow())
}
