//! Ctrl-C and its like: rung ends its children first, and then exits.

use rung_scheduler::{Error, Result};
use tokio::signal::unix::{Signal, SignalKind, signal};

pub const INTERRUPT: i32 = SignalKind::interrupt().as_raw_value();
const TERMINATE: i32 = SignalKind::terminate().as_raw_value();

/// Hears of one signal, from when it is made.
pub struct Catcher(Signal);

impl Catcher {
    pub fn interrupts() -> Result<Self> {
        Self::new(INTERRUPT)
    }

    fn new(number: i32) -> Result<Self> {
        let caught = signal(SignalKind::from_raw(number));
        caught.map(Self).map_err(|error| Error::failed(format!("cannot catch signals: {error}")))
    }

    pub async fn next(&mut self) {
        self.0.recv().await;
    }
}

/// Starts catching the signals. The future gives the number of the first that should end rung,
/// which Ctrl-C should not if it is `for_cells`.
///
/// SIGHUP is left alone, so that `nohup` works. The kernel ends rung's children in any case.
pub fn watch(for_cells: bool) -> Result<impl Future<Output = i32>> {
    let (mut interrupt, mut terminate) = (Catcher::interrupts()?, Catcher::new(TERMINATE)?);
    Ok(async move {
        tokio::select! {
            () = interrupt.next(), if !for_cells => INTERRUPT,
            () = terminate.next() => TERMINATE,
        }
    })
}

/// The status that a shell gives a program which that signal killed.
pub fn status_for(signal: i32) -> u8 {
    crate::words::say("interrupted");
    u8::try_from(128 + signal).unwrap_or(u8::MAX)
}
