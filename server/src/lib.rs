//! Many callers on one scheduler: keys, admission, sessions, and the HTTP API.
//!
//! An [`App`] is what every protocol shares. The operator, the keys' policies and the data folder
//! are trusted. A caller is trusted as far as its key's ceiling, and a guest not at all.

#![forbid(unsafe_code)]

mod admission;
mod app;
mod body;
mod buffers;
mod command;
mod counter;
pub mod errors;
mod forward;
mod http;
mod keys;
mod listen;
pub mod log;
mod metrics;
mod prompts;
mod routes;
mod run;
mod session;
mod set_up;
mod utf8;

pub use admission::Capacity;
pub use app::{App, NewSession};
pub use body::read_body;
pub use buffers::Charge;
pub use command::{CommandOutput, CommandRun, CommandStep, CommandText, SIGKILL, exit_code};
pub use counter::{InUse, UseCounter};
pub use forward::relay;
pub use http::{
    HandoverSignal, HttpError, KEEPALIVE_INTERVAL, MAX_JSON, RunAnswer, affinities, error_body,
    event_line, http_status, may_have_effects, ndjson, read_json, routes, run_result, start_run,
};
pub use keys::{Environment, Key, KeyFolder, Keys, Quotas, StoredKey, token};
pub use listen::serve;
pub use log::RequestId;
pub use metrics::METRICS_TYPE;
pub use prompts::{Prompt, PromptListener, PromptSubject};
pub use routes::{Affinities, Affinity, RouteAffinity, Routes, SessionUse};
pub use run::{Run, RunEnd, Step};
use rung_api::{Error, Result};
pub use session::{Admitted, Losses, OnTimeout, ServerSession, SessionTransfer, without_retention};
pub use utf8::Utf8Chunker;

/// Does `work` in a task of its own, which goes on if the client hangs up.
pub async fn to_the_end<T: Send + 'static, E: From<Error> + Send + 'static>(
    work: impl Future<Output = std::result::Result<T, E>> + Send + 'static,
) -> std::result::Result<T, E> {
    log::spawn(work).await.map_err(Error::failed)?
}
