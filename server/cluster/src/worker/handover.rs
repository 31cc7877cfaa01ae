//! Handing a session to a worker with a VM.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use rung_server::{ServerSession, SessionTransfer, errors, log};

use super::Worker;
use crate::bus::retry;
use crate::tunnel::Purpose;
use crate::{Error, Result, pipe};

/// How long after a hand-over the requests that were already on their way here are passed on.
const FORWARDING_TIME: Duration = Duration::from_secs(120);

/// A session's hand-over, which yields the id of its new worker.
pub type PendingHandover = Shared<BoxFuture<'static, Result<String>>>;

/// By session, the hand-overs that are under way or have just been made.
#[derive(Default)]
pub struct Handovers(Arc<Mutex<HashMap<String, PendingHandover>>>);

impl Handovers {
    pub fn of(&self, id: &str) -> Option<PendingHandover> {
        self.0.lock().get(id).cloned()
    }

    fn forget(&self, id: &str) {
        self.0.lock().remove(id);
    }

    fn forget_later(&self, id: String) {
        let all = self.0.clone();
        tokio::spawn(async move {
            tokio::time::sleep(FORWARDING_TIME).await;
            all.lock().remove(&id);
        });
    }
}

impl Worker {
    /// Starts the session's hand-over, unless it has one. That goes on whether or not it is waited
    /// for.
    pub(super) fn start_handover(self: &Arc<Self>, id: &str) -> PendingHandover {
        let start = || {
            let worker = self.clone();
            let id = id.to_owned();
            let task = log::spawn(async move {
                let handed_over = worker.hand_over(&id).await;
                match &handed_over {
                    Ok(target) => {
                        tracing::info!(
                            session = %id,
                            to = worker.name_of(target),
                            "session handed over"
                        );
                        worker.handovers.forget_later(id);
                    }
                    Err(error) => {
                        tracing::warn!(
                            session = id,
                            error = error.message,
                            "cannot hand over the session"
                        );
                        worker.handovers.forget(&id);
                    }
                }
                handed_over
            });
            task.map(|joined| joined.map_err(Error::failed)?).boxed().shared()
        };
        self.handovers.0.lock().entry(id.into()).or_insert_with(start).clone()
    }

    fn name_of(&self, worker: &str) -> String {
        self.roster.borrow().name_of(worker)
    }

    /// Returns the id of the session's new worker. If this fails, the session stays here as it was.
    async fn hand_over(&self, id: &str) -> Result<String> {
        let session = self.app.session(id).ok_or_else(ServerSession::missing)?;
        let prepare = async {
            let target_worker = self.bus.find_room(true).await?;
            Ok::<_, Error>((target_worker, session.pause_for_handover().await?))
        };
        let (target_worker, transfer) = match prepare.await {
            Ok(prepared) => prepared,
            Err(error) => {
                session.handle()?.cancel_handover().await;
                return Err(error);
            }
        };
        let _lock = self.directory.lock(id).await;
        if let Err(error) = self.send_session(id, &target_worker, transfer.clone()).await
            // It may be only the reply that was lost.
            && !self.is_owner(&target_worker, id).await
        {
            session.resume_after_handover(transfer).await?;
            self.sync_record(id).await?;
            return Err(error);
        }
        self.release(id).await;
        Ok(target_worker)
    }

    async fn is_owner(&self, worker: &str, session: &str) -> bool {
        let found = self.bus.records.get(session).await.ok().flatten();
        found.is_some_and(|versioned| versioned.record.owner == worker)
    }

    async fn send_session(
        &self,
        id: &str,
        target_worker: &str,
        transfer: SessionTransfer,
    ) -> Result<()> {
        self.sync_record(id).await?;
        let mut pipe = retry("call a worker", || self.bus.call(target_worker)).await?;
        pipe::write(&mut pipe, &Purpose::take_session(id, transfer)).await?;
        match pipe::read::<Option<String>>(&mut pipe).await? {
            Some(why) => Err(errors::busy(format!("a worker with a VM refused it: {why}"))),
            None => Ok(()),
        }
    }
}
