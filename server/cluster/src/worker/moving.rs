//! Handing a session to a worker with a VM.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use rung_server::{Entry, Fault, SessionTransfer, lock};

use super::Worker;
use crate::bus::patiently;
use crate::tunnel::Purpose;
use crate::{Result, pipe};

/// How long requests that were already on their way here are passed on.
const FORWARDING: Duration = Duration::from_secs(120);

/// Gives the id of the session's new worker.
pub type Move = Shared<BoxFuture<'static, Result<String>>>;

/// By session, those that are under way or have just been made.
#[derive(Default)]
pub struct Moves(Mutex<HashMap<String, Move>>);

impl Moves {
    pub fn of(&self, id: &str) -> Option<Move> {
        lock(&self.0).get(id).cloned()
    }
}

impl Worker {
    /// Starts the session's move, unless it has one. That goes on whether or not it is waited for.
    pub(super) fn start_move(self: &Arc<Self>, id: &str) -> Move {
        let start = || {
            let (worker, id) = (self.clone(), id.to_owned());
            let task = tokio::spawn(async move {
                let moved = worker.hand_over(&id).await;
                let (linger, worker) = (moved.is_ok(), Arc::downgrade(&worker));
                let forget = move || worker.upgrade().map(|it| lock(&it.moves.0).remove(&id));
                match linger {
                    true => {
                        drop(tokio::spawn(tokio::time::sleep(FORWARDING).map(move |()| forget())))
                    }
                    false => drop(forget()),
                }
                moved
            });
            task.map(|it| it.map_err(Fault::failed)?).boxed().shared()
        };
        lock(&self.moves.0).entry(id.into()).or_insert_with(start).clone()
    }

    /// If this fails, the session stays here as it was.
    async fn hand_over(&self, id: &str) -> Result<String> {
        let entry = self.app.find_unchecked(id).ok_or_else(Entry::missing)?;
        let departure = async { Ok((self.bus.find_room(true).await?, entry.depart().await?)) };
        let (heir, luggage): (String, SessionTransfer) = match departure.await {
            Ok(both) => both,
            Err(fault) => {
                entry.live()?.stay().await;
                return Err(fault);
            }
        };
        let _turn = self.directory.turn(id).await;
        let Err(fault) = self.send(id, &heir, luggage.clone()).await else {
            self.release(id).await;
            return Ok(heir);
        };
        // Only its reply may have been lost.
        if self
            .bus
            .records
            .get(id)
            .await
            .is_ok_and(|it| it.is_some_and(|it| it.record.owner == heir))
        {
            self.release(id).await;
            return Ok(heir);
        }
        entry.arrive(luggage).await?;
        self.file_one(id).await.and(Err(fault))
    }

    async fn send(&self, id: &str, heir: &str, luggage: SessionTransfer) -> Result<()> {
        self.file_one(id).await?;
        let mut pipe = patiently("call a worker", || self.bus.call(heir)).await?;
        pipe::write(&mut pipe, &Purpose::take(id, luggage)).await?;
        let refusal = pipe::read::<Option<String>>(&mut pipe).await?;
        refusal
            .map_or(Ok(()), |why| Err(Fault::busy(format!("a worker with a VM refused it: {why}"))))
    }
}
