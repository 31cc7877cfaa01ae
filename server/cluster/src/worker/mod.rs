//! `rung worker`: a single server's [`App`], which takes its work from the cluster.

mod directory;
mod handover;
mod jobs;
mod recorded_body;
mod requests;
mod transfer;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use futures_util::StreamExt;
use parking_lot::Mutex;
use rung_scheduler::LinuxPlacement;
use rung_server::{App, log, token};
use serde::{Deserialize, Serialize};
use tokio::sync::{Semaphore, watch};
use tokio::task::JoinSet;

use self::directory::Directory;
use self::handover::Handovers;
use crate::bus::{RepeatedFailure, decode, request_id_in};
use crate::queue::Ticket;
use crate::roster::{Member, Roster, State};
use crate::route_table::RouteTable;
use crate::{Bus, Error, Result, SharedKeys, recovery, tunnel};

/// How often sessions that have ended or paused by themselves are recorded.
const SYNC_INTERVAL: Duration = Duration::from_millis(500);
/// How often a worker that is full looks for room.
const ROOM_INTERVAL: Duration = Duration::from_millis(5);

/// The work that a worker takes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tiers {
    /// New jobs and sessions.
    pub wasm: bool,
    /// Jobs and sessions that need Linux. Without this, the worker hands them over.
    pub vm: bool,
}

impl Tiers {
    pub(crate) fn take(self, needs_linux: bool) -> bool {
        if needs_linux { self.vm } else { self.wasm }
    }
}

/// How a worker takes part in its cluster.
pub struct WorkerOptions {
    /// What answers, metrics and logs call the worker.
    pub name: String,
    /// The work that the worker takes.
    pub tiers: Tiers,
    /// The one-shot jobs that the worker may hold at once.
    pub max_jobs: usize,
}

/// One member of a cluster that runs jobs.
pub struct Worker {
    bus: Arc<Bus>,
    app: Arc<App>,
    routes: Router,
    route_table: RouteTable,
    id: String,
    name: String,
    tiers: Tiers,
    roster: watch::Receiver<Roster>,
    directory: Directory,
    handovers: Handovers,
    /// One permit for each ticket that the worker may hold.
    places: Arc<Semaphore>,
    /// The jobs whose tickets the worker holds, each with its queue.
    held: Mutex<HashSet<(String, bool)>>,
}

impl Worker {
    /// Joins the cluster. `routes` are those of `app`, whose data folder must be this worker's own.
    pub async fn join(
        bus: Arc<Bus>,
        app: Arc<App>,
        routes: Router,
        WorkerOptions { name, tiers, max_jobs }: WorkerOptions,
    ) -> Result<Joined> {
        SharedKeys::mirror(&bus, app.keys(), |key| key).await?;
        let id = token()[..16].to_owned();
        let subscribe = async |subject| bus.client.subscribe(subject).await.map_err(Error::failed);
        let dials = subscribe(tunnel::pipe_subject(&id)).await?;
        let mut pings = subscribe(tunnel::ping_subject(&id)).await?;
        let mut tasks = JoinSet::new();
        let client = bus.client.clone();
        tasks.spawn(async move {
            while let Some(ping) = pings.next().await {
                if let Some(reply) = ping.reply {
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
            places: Semaphore::new(max_jobs).into(),
            route_table: RouteTable::new()?,
            directory: Directory::default(),
            handovers: Handovers::default(),
            held: Mutex::default(),
            bus,
            app,
            routes,
            id,
            name,
            tiers,
        });
        worker.update_linux_placement();
        tasks.spawn(worker.clone().accept_pipes(dials));
        Ok(Joined { worker, max_jobs, _tasks: tasks })
    }

    fn update_linux_placement(&self) {
        self.app.scheduler().set_linux_placement(match self.roster.borrow().check_served(true) {
            _ if self.tiers.vm => LinuxPlacement::Local,
            Ok(()) => LinuxPlacement::Remote,
            Err(_) => LinuxPlacement::Unavailable,
        });
    }

    /// Follows which workers have a VM. It returns once the other members have given this worker
    /// up.
    async fn follow_roster(&self) {
        let mut roster = self.roster.clone();
        while roster.borrow_and_update().has(&self.id) {
            self.update_linux_placement();
            let _ = roster.changed().await;
        }
    }

    async fn pull(self: Arc<Self>, needs_linux: bool) {
        let mut failure = RepeatedFailure::default();
        while let Ok(place) = self.places.clone().acquire_owned().await {
            drop(place);
            if !self.app.has_room() {
                tokio::time::sleep(ROOM_INTERVAL).await;
                continue;
            }
            let pulled = self.bus.queue(needs_linux).pull().await;
            let Some(message) = failure.check("pull from a queue", pulled).flatten() else {
                continue;
            };
            match decode(&message.payload) {
                Ok(Ticket::Job(job)) => {
                    // The other queue may have filled the place meanwhile.
                    let Ok(place) = self.places.clone().acquire_owned().await else { return };
                    let worker = self.clone();
                    tokio::spawn(async move {
                        let name = (job.id.clone(), needs_linux);
                        // NATS may deliver again what this worker is still running.
                        if worker.held.lock().insert(name.clone()) {
                            let taken = worker.take_job(&message, &job, needs_linux);
                            log::with_line(request_id_in(&message), taken).await;
                            worker.held.lock().remove(&name);
                        }
                        drop(place);
                    });
                }
                Ok(Ticket::Offer(inbox)) => {
                    let _ = self.bus.client.publish(inbox, self.id.clone().into()).await;
                    let _ = message.ack().await;
                }
                // It is left for a worker that can read it.
                Err(error) => tracing::warn!(error = error.message, "cannot read a ticket"),
            }
        }
    }

    async fn keep_records_in_sync(self: Arc<Self>) {
        loop {
            tokio::time::sleep(SYNC_INTERVAL).await;
            self.try_sync_records(|_, _| true).await;
        }
    }

    /// Drains, and pauses this worker's sessions for others. One that cannot be paused keeps its
    /// record.
    async fn leave(self: &Arc<Self>, max_jobs: usize, time: Duration) -> Result<()> {
        let drain = async {
            let start = Instant::now();
            let _ = tokio::time::timeout(time, async {
                let _ = self.bus.set_state(&self.id, State::Draining).await;
                self.places.acquire_many(max_jobs.try_into().unwrap_or(u32::MAX)).await
            })
            .await;
            self.app.drain(time.saturating_sub(start.elapsed())).await
        };
        // Each session is uploaded as soon as it is paused, in case this process is killed.
        let syncing = tokio::spawn(self.clone().keep_records_in_sync());
        let drained = drain.await;
        syncing.abort();
        let synced = self.sync_records(|_, _| true).await;
        self.bus.set_state(&self.id, State::Gone).await.and(synced)?;
        drained
    }
}

/// A worker that is on the roster.
pub struct Joined {
    worker: Arc<Worker>,
    max_jobs: usize,
    _tasks: JoinSet<()>,
}

impl Joined {
    /// Takes work until `stop` yields the time for draining, and then leaves.
    pub async fn serve(self, stop: impl Future<Output = Duration>) -> Result<()> {
        let worker = &self.worker;
        let mut tasks = JoinSet::new();
        for needs_linux in [false, true].into_iter().filter(|queue| worker.tiers.take(*queue)) {
            tasks.spawn(worker.clone().pull(needs_linux));
        }
        let bus = &worker.bus;
        let roster = &worker.roster;
        let adopter = worker.clone();
        tasks.spawn(worker.clone().keep_records_in_sync());
        tasks.spawn(recovery::detect_dead_workers(bus.clone(), roster.clone()));
        tasks.spawn(recovery::recover_orphaned_sessions(
            bus.clone(),
            roster.clone(),
            move |id, versioned| adopter.clone().adopt(id, versioned),
        ));
        let time = tokio::select! {
            time = stop => Some(time),
            () = worker.follow_roster() => None,
        };
        tasks.shutdown().await;
        match time {
            Some(time) => worker.leave(self.max_jobs, time).await,
            None => Err(Error::failed("the cluster has given this worker up for dead")
                .hint("it was cut off from NATS or stalled; start it again")),
        }
    }
}
