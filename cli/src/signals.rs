//! SIGINT, SIGTERM and SIGHUP: rung ends its children first, and then exits.

use rung_api::{Error, Result};
use tokio::signal::unix::{Signal, SignalKind, signal};

pub const INTERRUPT: i32 = SignalKind::interrupt().as_raw_value();
pub const TERMINATE: i32 = SignalKind::terminate().as_raw_value();
pub const HANGUP: i32 = SignalKind::hangup().as_raw_value();

/// Receives one kind of signal, from when the listener is made.
pub struct SignalListener(Signal);

impl SignalListener {
    pub fn interrupts() -> Result<Self> {
        Self::new(INTERRUPT)
    }

    pub fn new(number: i32) -> Result<Self> {
        let caught = signal(SignalKind::from_raw(number));
        caught.map(Self).map_err(|error| Error::failed(format!("cannot catch signals: {error}")))
    }

    pub async fn next(&mut self) {
        self.0.recv().await;
    }
}

/// Starts catching the signals. The future returns the number of the first that should end rung,
/// which Ctrl-C should not if it is `for_cells`.
///
/// SIGHUP is left alone, so that `nohup` works. The kernel ends rung's children in any case.
pub fn watch(for_cells: bool) -> Result<impl Future<Output = i32>> {
    watch_for(!for_cells, true)
}

/// Starts catching SIGINT and SIGTERM. The future returns the number of the first that is wanted.
pub fn watch_for(
    wants_interrupt: bool,
    wants_terminate: bool,
) -> Result<impl Future<Output = i32>> {
    let mut interrupt = SignalListener::interrupts()?;
    let mut terminate = SignalListener::new(TERMINATE)?;
    Ok(async move {
        tokio::select! {
            () = interrupt.next(), if wants_interrupt => INTERRUPT,
            () = terminate.next(), if wants_terminate => TERMINATE,
            else => std::future::pending().await,
        }
    })
}

/// Returns whether rung was started with this signal ignored. Ask before catching it.
pub fn is_ignored(number: i32) -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let mask = mask.and_then(|digits| u64::from_str_radix(digits.trim(), 16).ok());
    // Where that cannot be told, it is left as it is.
    mask.is_none_or(|mask| (mask >> (number - 1)) & 1 == 1)
}

/// Says that rung was interrupted, and returns the status of a program that `signal` killed.
pub fn status_for(signal: i32) -> u8 {
    crate::console::say("interrupted");
    u8::try_from(128 + signal).unwrap_or(u8::MAX)
}
