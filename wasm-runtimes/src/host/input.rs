//! Waiting for standard input without reading it.

use rung_wire::FromGuest;
use tokio::sync::{mpsc, watch};

/// How far the next piece of input has come.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum InputState {
    None,
    Asked,
    /// Bytes have come, or the end of them.
    Ready,
}

/// A handle on standard input. It holds nothing of the instance, so it can be waited on beside other things.
pub struct Input {
    pub outgoing: mpsc::Sender<FromGuest>,
    pub input_state: watch::Sender<InputState>,
}

impl Input {
    /// Whether a read would not wait. If it would, the parent has been asked for more.
    pub async fn is_ready(&self) -> bool {
        let is = |input_state| *self.input_state.borrow() == input_state;
        if is(InputState::None)
            && self.outgoing.send(FromGuest::WantStdin).await.is_ok()
            && is(InputState::None)
        {
            self.input_state.send_replace(InputState::Asked);
        }
        is(InputState::Ready)
    }

    /// Waits until a read would not. Cancelling it loses nothing.
    pub async fn ready(&self) {
        let mut input_state = self.input_state.subscribe();
        while !self.is_ready().await && input_state.changed().await.is_ok() {}
    }
}
