//! `rung worker`: a single server's [`App`], which takes its work from the cluster.

mod calls;
mod directory;
mod jobs;
mod moving;
mod parcels;
mod tape;

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::Router;
use futures_util::StreamExt;
use rung_scheduler::{Error, Linux};
use rung_server::{App, lock, token, warn};
use serde::{Deserialize, Serialize};
use tokio::sync::{Semaphore, watch};
use tokio::task::JoinSet;

use self::directory::Directory;
use self::moving::Moves;
use crate::bus::decode;
use crate::queue::Ticket;
use crate::roster::{Member, Roster, State};
use crate::{Bus, SharedKeys, sweeper, tunnel};

/// How often sessions that have ended or paused by themselves are filed.
const TICK: Duration = Duration::from_millis(500);
/// How often a worker that is full looks for room.
const FULL: Duration = Duration::from_millis(5);

/// The work that a worker takes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tiers {
    /// New jobs and sessions.
    pub wasm: bool,
    /// Those that need Linux. Without this, it hands them over.
    pub vm: bool,
}

impl Tiers {
    pub(crate) fn take(self, is_native: bool) -> bool {
        if is_native { self.vm } else { self.wasm }
    }
}

/// One member of a cluster that runs jobs.
pub struct Worker {
    bus: Arc<Bus>,
    app: Arc<App>,
    routes: Router,
    id: String,
    name: String,
    tiers: Tiers,
    roster: watch::Receiver<Roster>,
    directory: Directory,
    moves: Moves,
    /// One permit for each ticket that it may hold.
    places: Arc<Semaphore>,
    /// The jobs whose tickets it holds, each with its queue.
    held: Mutex<HashSet<(String, bool)>>,
}

impl Worker {
    /// Joins the cluster, to hold up to `places` jobs. `routes` are those of `app`, whose data
    /// folder must be this worker's own.
    pub async fn join(
        bus: Arc<Bus>,
        app: Arc<App>,
        routes: Router,
        (name, tiers, places): (String, Tiers, usize),
    ) -> rung_scheduler::Result<Joined> {
        SharedKeys::mirror(&bus, &app, App::keys, |key| key).await?;
        let id = token()[..16].to_owned();
        let subscribe = async |subject| bus.client.subscribe(subject).await.map_err(Error::failed);
        let (door, mut bell) =
            (subscribe(tunnel::door(&id)).await?, subscribe(tunnel::bell(&id)).await?);
        let (mut chores, client) = (JoinSet::new(), bus.client.clone());
        chores.spawn(async move {
            while let Some(ring) = bell.next().await {
                if let Some(reply) = ring.reply {
                    let _ = client.publish(reply, Default::default()).await;
                }
            }
        });
        let member = Member {
            name: name.clone(),
            tiers,
            state: State::Serving,
            home_of: Default::default(),
        };
        bus.edit(|roster: &mut Roster| Ok(roster.0.insert(id.clone(), member.clone()))).await?;
        let worker = Arc::new(Self {
            roster: bus.follow().await?,
            places: Semaphore::new(places).into(),
            directory: Directory::default(),
            moves: Moves::default(),
            held: Mutex::default(),
            bus,
            app,
            routes,
            id,
            name,
            tiers,
        });
        worker.find_linux();
        chores.spawn(worker.clone().take_calls(door));
        Ok(Joined { worker, places, _chores: chores })
    }

    fn find_linux(&self) {
        self.app.scheduler().set_linux(match self.roster.borrow().check_served(true) {
            _ if self.tiers.vm => Linux::Here,
            Ok(()) => Linux::Elsewhere,
            Err(_) => Linux::Nowhere,
        });
    }

    /// Ends once the others have given this worker up.
    async fn follow_the_roster(&self) {
        let mut roster = self.roster.clone();
        while roster.borrow_and_update().has(&self.id) {
            self.find_linux();
            let _ = roster.changed().await;
        }
    }

    async fn pull(self: Arc<Self>, is_native: bool) {
        while let Ok(place) = self.places.clone().acquire_owned().await {
            drop(place);
            if !self.app.has_room() {
                tokio::time::sleep(FULL).await;
                continue;
            }
            let Some(message) = self.bus.queue(is_native).pull().await else { continue };
            match decode(&message.payload) {
                Ok(Ticket::Job(order)) => {
                    // The other queue may have filled the place meanwhile.
                    let Ok(place) = self.places.clone().acquire_owned().await else { return };
                    let worker = self.clone();
                    tokio::spawn(async move {
                        let name = (order.id.clone(), is_native);
                        // NATS may deliver again what this worker is still running.
                        if lock(&worker.held).insert(name.clone()) {
                            worker.take_job(&message, &order, is_native).await;
                            lock(&worker.held).remove(&name);
                        }
                        drop(place);
                    });
                }
                Ok(Ticket::Offer(inbox)) => {
                    let _ = self.bus.client.publish(inbox, self.id.clone().into()).await;
                    let _ = message.ack().await;
                }
                // It is left for a worker that can read it.
                Err(why) => warn(why),
            }
        }
    }

    async fn keep_filing(self: Arc<Self>) {
        loop {
            tokio::time::sleep(TICK).await;
            if let Err(why) = self.file(|_, _| true).await {
                warn(why);
            }
        }
    }

    /// Pauses its sessions for other workers. One that cannot be stored is left on file as it was.
    async fn leave(self: &Arc<Self>, places: usize, time: Duration) -> rung_scheduler::Result<()> {
        let drain = async {
            let start = Instant::now();
            let _ = tokio::time::timeout(time, async {
                let _ = self.bus.set_state(&self.id, State::Draining).await;
                self.places.acquire_many(places.try_into().unwrap_or(u32::MAX)).await
            })
            .await;
            self.app.drain(time.saturating_sub(start.elapsed())).await
        };
        // Each session is uploaded as soon as it is paused, in case this process is killed.
        let filing = tokio::spawn(self.clone().keep_filing());
        let drained = drain.await;
        filing.abort();
        let filed = self.file(|_, _| true).await;
        self.bus.set_state(&self.id, State::Gone).await.and(filed)?;
        drained
    }
}

/// A worker that is on the roster.
pub struct Joined {
    worker: Arc<Worker>,
    places: usize,
    _chores: JoinSet<()>,
}

impl Joined {
    /// Takes work until `stop` gives the time for draining, and then leaves.
    pub async fn serve(self, stop: impl Future<Output = Duration>) -> rung_scheduler::Result<()> {
        let (worker, mut tasks) = (&self.worker, JoinSet::new());
        for is_native in [false, true].into_iter().filter(|it| worker.tiers.take(*it)) {
            tasks.spawn(worker.clone().pull(is_native));
        }
        let (bus, roster, heir) = (&worker.bus, &worker.roster, worker.clone());
        tasks.spawn(worker.clone().keep_filing());
        tasks.spawn(sweeper::find_the_dead(bus.clone(), roster.clone()));
        tasks.spawn(sweeper::settle_estates(bus.clone(), roster.clone(), move |id, filed| {
            heir.clone().adopt(id, filed)
        }));
        let time = tokio::select! {
            time = stop => Some(time),
            () = worker.follow_the_roster() => None,
        };
        tasks.shutdown().await;
        match time {
            Some(time) => worker.leave(self.places, time).await,
            None => Err(Error::failed("the cluster has given this worker up for dead")
                .hint("it was cut off from NATS or stalled; start it again")),
        }
    }
}
