//! Many callers on one scheduler: keys, admission, sessions, and the HTTP API.
//!
//! An [`App`] is what every protocol shares. The operator, the keys' policies and the data folder are
//! trusted. A caller is trusted as far as its key's ceiling, and a guest not at all.

#![forbid(unsafe_code)]

mod admission;
mod app;
mod asks;
mod body;
mod buffers;
mod ceiling;
mod entry;
mod fault;
mod forward;
mod handover;
mod http;
mod keys;
mod listen;
mod metrics;
mod run;
mod set_up;
mod settings;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use admission::Capacity;
pub use app::{App, NewSession};
pub use asks::{Ask, Listener, Subject};
pub use body::read_body;
pub use buffers::Charge;
pub use ceiling::{Key, Quotas};
pub use entry::{Admitted, Entry, InUse, Losses, OnTimeout, SessionTransfer, without_retention};
pub use fault::Fault;
pub use forward::relay;
pub use handover::{Handover, HandoverSlot};
pub use http::{KEEPALIVE, MAX_JSON, NewRun, lines, read_json, routes};
pub use keys::{KeyFolder, Keys, StoredKey, token};
pub use listen::{read_to_end, serve};
pub use metrics::METRICS_TYPE;
pub use run::{Done, Run, Step};
pub use settings::{Access, Approve, Secret, Settings, Size, TierChoice, Time};

/// Takes a lock even if a task panicked with it, since every change under one is whole.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Does `work` in a task of its own, which goes on if the client hangs up.
pub async fn to_the_end<T: Send + 'static, E: From<Fault> + Send + 'static>(
    work: impl Future<Output = Result<T, E>> + Send + 'static,
) -> Result<T, E> {
    tokio::spawn(work).await.map_err(Fault::failed)?
}

/// Tells the operator of something that no caller hears of.
pub fn warn(words: impl std::fmt::Display) {
    use std::io::Write;
    let _ = writeln!(std::io::stderr(), "rung: {words}");
}
