//! Carries messages between a sandbox's stream and its running program.

use std::time::Duration;

use rung_wire::{CodecError, FromGuest, MAX_CHUNK, Receiver, Sender, ToGuest};
use tokio::sync::mpsc;

use crate::host::InstanceSender;

/// The turns that an interrupted cell still gets after a stop. If the thread was held up, the two
/// arrive together, and the cell has had no chance to end in a way that spares its session.
const GRACE_TURNS: u32 = 20;
const TURN: Duration = Duration::from_millis(10);

/// Passes the parent's messages to the instance, until it says to stop or goes away.
pub async fn listen(
    receiver: &mut Receiver<ToGuest>,
    to_instance: &InstanceSender,
    cpu: impl Fn() -> Duration,
    on_interrupt: impl Fn(),
) {
    let mut was_interrupted = false;
    while let Ok(Some(message)) = receiver.receive().await {
        if message == ToGuest::Interrupt {
            was_interrupted = true;
            on_interrupt();
        }
        match message {
            ToGuest::Stop if was_interrupted => return grace_turns(receiver, to_instance).await,
            ToGuest::Stop => return,
            ToGuest::Measure => to_instance.send_to_parent(FromGuest::Cpu(cpu())).await,
            other => to_instance.deliver(other),
        }
    }
}

/// Goes on passing the parent's answers for [`GRACE_TURNS`].
async fn grace_turns(receiver: &mut Receiver<ToGuest>, to_instance: &InstanceSender) {
    for _ in 0..GRACE_TURNS {
        let deliver = async {
            while let Ok(Some(message)) = receiver.receive().await {
                to_instance.deliver(message);
            }
        };
        let _ = tokio::time::timeout(TURN, deliver).await;
    }
}

/// Passes on the instance's messages, for as long as the stream lasts.
pub async fn forward(
    outgoing: &mut mpsc::Receiver<FromGuest>,
    sender: &mut Sender<FromGuest>,
) -> CodecError {
    loop {
        let first = outgoing.recv().await;
        if let Err(error) = queue_all(first, outgoing, sender) {
            return error;
        }
        if let Err(error) = sender.flush().await {
            return error;
        }
    }
}

/// Queues `first` and all that is waiting, with neighbouring writes to one stream joined.
pub fn queue_all(
    first: Option<FromGuest>,
    outgoing: &mut mpsc::Receiver<FromGuest>,
    sender: &mut Sender<FromGuest>,
) -> Result<(), CodecError> {
    let mut held = first;
    while let Ok(next) = outgoing.try_recv() {
        match (&mut held, next) {
            (Some(FromGuest::Stdout(bytes)), FromGuest::Stdout(more))
            | (Some(FromGuest::Stderr(bytes)), FromGuest::Stderr(more))
                if bytes.len() + more.len() <= MAX_CHUNK =>
            {
                bytes.extend(more);
            }
            // bash's `read` takes a byte at a time.
            (Some(FromGuest::StdinRead(count)), FromGuest::StdinRead(more)) => {
                *count = count.saturating_add(more);
            }
            (_, next) => held.replace(next).map_or(Ok(()), |message| sender.queue(&message))?,
        }
    }
    held.map_or(Ok(()), |message| sender.queue(&message))
}
