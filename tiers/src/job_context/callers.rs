//! Telling a job's records and tools whose connection the gateway is serving.

use std::time::Duration;

use rung_egress::Gateway;
use rung_wire::Caller;
use tokio::io::{AsyncRead, AsyncWrite, BufReader};
use tokio::time::timeout;

use super::JobNetwork;

/// How long a guest's connection may stay open without a first byte.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(120);

tokio::task_local! {
    static CALLER: Option<Caller>;
}

impl JobNetwork {
    /// Has `gateway` serve one of an agent's connections. What it does counts as its caller's.
    pub async fn serve(
        gateway: &Gateway,
        stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    ) {
        let mut stream = BufReader::new(stream);
        match timeout(SILENCE_TIMEOUT, Caller::read(&mut stream)).await {
            Ok(Ok(caller)) => CALLER.scope(caller, gateway.serve(stream)).await,
            unread => tracing::debug!(?unread, "a guest's connection had no proper start"),
        }
    }
}

/// Returns the caller of the connection that this task serves, if its agent has named one.
pub(crate) fn current() -> Option<Caller> {
    CALLER.try_with(Clone::clone).ok().flatten()
}
