//! Getting a pipe to the right worker. No request has been sent yet, so each try is harmless.

use std::time::Instant;

use rung_server::{Fault, Key};

use super::Gateway;
use crate::Result;
use crate::bus::{PATIENCE, RETRY, unavailable};
use crate::pipe::Pipe;
use crate::records::Filed;

impl Gateway {
    /// Calls the worker that `choose` names, until one answers or it names none.
    pub(super) async fn call<F>(&self, choose: impl Fn(usize) -> F) -> Result<Option<Pipe>>
    where
        F: Future<Output = Result<Option<String>>>,
    {
        let start = Instant::now();
        for tries in (0..).take_while(|_| start.elapsed() < PATIENCE) {
            let Some(worker) = choose(tries).await? else { return Ok(None) };
            if let Ok(pipe) = self.bus.call(&worker).await {
                return Ok(Some(pipe));
            }
            tokio::time::sleep(RETRY).await;
        }
        Err(unavailable(format!("no worker that can serve it has answered in {PATIENCE:?}")))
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

    /// Waits while a session's worker is silent, until that is back or its fate is known.
    pub(super) async fn call_owner(&self, id: &str, key: Option<&Key>) -> Result<Option<Pipe>> {
        self.call(|_| async { Ok(self.record(id, key).await?.map(|it| it.record.owner)) }).await
    }

    pub(super) async fn record(&self, id: &str, key: Option<&Key>) -> Result<Option<Filed>> {
        let filed = self.bus.records.get(id).await?;
        Ok(filed.filter(|it| key.is_none_or(|key| key.id == it.record.key)))
    }

    pub(super) async fn call_with_room(&self, is_native: bool) -> Result<Pipe> {
        let choose = |_| async { self.bus.find_room(is_native).await.map(Some) };
        self.call(choose).await?.ok_or_else(no_worker)
    }
}

fn no_worker() -> Fault {
    unavailable("the cluster has no worker").hint("start `rung worker`")
}
