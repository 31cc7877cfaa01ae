//! Getting a pipe to the right worker. No request has been sent yet, so each try is harmless.

use std::time::Instant;

use rung_api::CommandHint;
use rung_server::{Key, log};

use super::Gateway;
use crate::bus::{RETRY_INTERVAL, RETRY_TIMEOUT, unavailable};
use crate::pipe::Pipe;
use crate::records::VersionedRecord;
use crate::{Error, Result};

impl Gateway {
    /// Calls the worker that `choose` names, until one answers or it names none.
    pub(super) async fn call<F>(&self, choose: impl Fn(usize) -> F) -> Result<Option<Pipe>>
    where
        F: Future<Output = Result<Option<String>>>,
    {
        let start = Instant::now();
        for tries in (0..).take_while(|_| start.elapsed() < RETRY_TIMEOUT) {
            let Some(worker) = choose(tries).await? else { return Ok(None) };
            match self.bus.call(&worker).await {
                Ok(pipe) => return Ok(Some(pipe)),
                Err(error) if tries == 0 => {
                    let name = self.roster.borrow().name_of(&worker);
                    tracing::warn!(
                        worker = name,
                        error = error.to_string(),
                        "cannot call a worker; trying again"
                    );
                }
                Err(_) => {}
            }
            tokio::time::sleep(RETRY_INTERVAL).await;
        }
        Err(unavailable(format!("no worker that can serve it has answered in {RETRY_TIMEOUT:?}")))
    }

    pub(super) async fn call_any(&self) -> Result<Pipe> {
        let choose = |tries| {
            let present: Vec<_> = self.roster.borrow().present().cloned().collect();
            std::future::ready(Ok(present.into_iter().cycle().nth(tries)))
        };
        self.call(choose).await?.ok_or_else(no_worker)
    }

    pub(super) async fn call_home(&self, key: &Key) -> Result<Pipe> {
        let choose = |_| async { self.bus.home(&key.id).await.map(Some) };
        self.call(choose).await?.ok_or_else(no_worker)
    }

    /// Calls a session's worker. While that is silent, this waits until it is back or counts as
    /// dead.
    pub(super) async fn call_owner(&self, id: &str, key: Option<&Key>) -> Result<Option<Pipe>> {
        self.call(|_| async { Ok(self.record(id, key).await?.map(|found| found.record.owner)) })
            .await
    }

    pub(super) async fn record(
        &self,
        id: &str,
        key: Option<&Key>,
    ) -> Result<Option<VersionedRecord>> {
        let versioned = self.bus.records.get(id).await?;
        let own = versioned.filter(|found| key.is_none_or(|key| key.id == found.record.key));
        Ok(own.inspect(|_| log::set_session(id)))
    }

    pub(super) async fn call_with_room(&self, needs_linux: bool) -> Result<Pipe> {
        let choose = |_| async { self.bus.find_room(needs_linux).await.map(Some) };
        self.call(choose).await?.ok_or_else(no_worker)
    }
}

fn no_worker() -> Error {
    unavailable("the cluster has no worker").hint(CommandHint::StartWorker)
}
