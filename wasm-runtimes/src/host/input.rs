//! Waiting for standard input without reading it.

use rung_wire::FromGuest;
use tokio::sync::{mpsc, watch};

/// How far the next piece of input has come.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Supply {
    None,
    Asked,
    /// Bytes have come, or the end of them.
    Ready,
}

/// Holds nothing of the instance, so it can be waited on beside other things.
pub struct Input {
    pub said: mpsc::Sender<FromGuest>,
    pub supply: watch::Sender<Supply>,
}

impl Input {
    /// Whether a read would not wait. If it would, the parent has been asked for more.
    pub async fn is_ready(&self) -> bool {
        let is = |supply| *self.supply.borrow() == supply;
        if is(Supply::None)
            && self.said.send(FromGuest::WantStdin).await.is_ok()
            && is(Supply::None)
        {
            self.supply.send_replace(Supply::Asked);
        }
        is(Supply::Ready)
    }

    /// Waits until a read would not. Cancelling it loses nothing.
    pub async fn ready(&self) {
        let mut supply = self.supply.subscribe();
        while !self.is_ready().await && supply.changed().await.is_ok() {}
    }
}
