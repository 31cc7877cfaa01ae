//! A session that many callers use at once.
//!
//! One task owns the [`Session`], and takes cells and other orders in turn. Once there is an agent,
//! commands, files and ports go straight to it, and wait for no cell.

mod commands;
mod files;
mod halt;

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::time::Duration;

use rung_store::Slot;
use rung_tiers::agent::{AgentRequest, Report};
use rung_tiers::{
    AgentClient, AgentStream, Error, Event, Interrupter, Job, JobContext, Mount, Outcome, Refusal,
    TierName, Visit,
};
use tokio::sync::{mpsc, oneshot, watch};

pub use self::commands::{Follower, News};
use self::files::Transfers;
pub use self::files::{Download, Files, Upload};
use self::halt::Halts;
use crate::session::SessionStatus;
use crate::{Cell, Session};

/// How long an agent may take over an errand that waits for no program.
const PATIENCE: Duration = Duration::from_secs(120);
/// How often a cell that nobody waits for is interrupted.
const NAGGING: Duration = Duration::from_secs(1);
const GIVEN_UP: &str = "its sandbox was ended, since the session had to be paused";

type Result<T> = std::result::Result<T, Refusal>;
type Pending<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;
type Order = Box<dyn for<'a> FnOnce(&'a mut Session) -> Pending<'a, ()> + Send>;

/// A shared hold on a session, with commands, files and ports beside its cells.
///
/// It has no idle timeout: it lasts until it is [ended](Self::end) or its last clone is dropped.
#[derive(Clone)]
pub struct SessionHandle(Arc<Shared>);

struct Shared {
    orders: mpsc::UnboundedSender<Order>,
    visits: mpsc::UnboundedSender<Visit>,
    standing: watch::Sender<SessionStatus>,
    interrupter: Interrupter,
    halts: Arc<Halts>,
    job_context: JobContext,
    folder: &'static str,
    mounts: Vec<Mount>,
    transfers: Transfers,
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.standing.send_modify(|it| it.has_ended = true);
    }
}

impl SessionHandle {
    /// Starts the task that owns `session`.
    pub fn new(mut session: Session) -> Self {
        let ((standing, visits), (orders, mut queue)) =
            (session.go_live(), mpsc::unbounded_channel::<Order>());
        let (folder, mounts) = (session.job().policy.folder(), session.job().mounts());
        let transfers = Transfers::new(&session.job().policy);
        let (interrupter, mut end) = (session.interrupter(), standing.subscribe());
        let job_context = session.job_context();
        tokio::spawn(async move {
            let serve = async {
                while let Some(order) = session.attend(queue.recv()).await {
                    order(&mut session).await;
                    // After a pause, no later order may begin.
                    tokio::task::yield_now().await;
                }
            };
            tokio::select! {
                biased;
                // The lock must be gone before `serve` is dropped, which may drop the last handle.
                () = async { drop(end.wait_for(|it| it.has_ended).await) } => {}
                () = serve => {}
            }
        });
        let halts = Arc::default();
        let shared = Shared {
            orders,
            visits,
            standing,
            interrupter,
            halts,
            job_context,
            folder,
            mounts,
            transfers,
        };
        Self(Arc::new(shared))
    }

    /// Why the gateway has refused or failed to get a package since the last call, if it has.
    pub fn take_package_problem(&self) -> Option<String> {
        self.0.job_context.take_package_problem()
    }

    /// Takes a place in the queue at once. `work` is dropped if nobody waits when its turn comes.
    fn order<T: Send + 'static, W>(&self, work: W) -> impl Future<Output = Result<T>> + use<T, W>
    where
        W: for<'a> FnOnce(&'a mut Session) -> Pending<'a, T> + Send + 'static,
    {
        self.order_with(|session, answer: oneshot::Sender<T>| {
            Box::pin(async move { drop(answer.send(work(session).await)) })
        })
    }

    fn order_with<T: Send + 'static, W>(
        &self,
        work: W,
    ) -> impl Future<Output = Result<T>> + use<T, W>
    where
        W: for<'a> FnOnce(&'a mut Session, oneshot::Sender<T>) -> Pending<'a, ()> + Send + 'static,
    {
        let (answer, answered) = oneshot::channel();
        let _ = self.0.orders.send(Box::new(move |session| match answer.is_closed() {
            true => Box::pin(async {}),
            false => work(session, answer),
        }));
        async { answered.await.map_err(|_| Refusal::Ended) }
    }

    /// Queues a cell. If the future is dropped, the cell is interrupted until it ends; `events` is
    /// dropped only then.
    pub fn run<E>(&self, cell: Cell, mut events: E) -> impl Future<Output = Outcome> + use<E>
    where
        E: FnMut(Event) + Send + 'static,
    {
        let standing = self.0.standing.clone();
        let halts = self.0.halts.clone();
        let earlier_halts = halts.count();
        let ran = self.order_with(move |session, mut answer: oneshot::Sender<Outcome>| {
            Box::pin(async move {
                if halts.count() != earlier_halts {
                    drop(events);
                    let refusal =
                        Error::denied("the cell was not run: the session is being paused");
                    return drop(answer.send(refusal.into()));
                }
                let interrupter = session.interrupter();
                let nag = async {
                    answer.closed().await;
                    loop {
                        interrupter.interrupt();
                        tokio::time::sleep(NAGGING).await;
                    }
                };
                let outcome = tokio::select! {
                    outcome = session.run(&cell, &mut events) => outcome,
                    never = nag => never,
                    () = halts.given_up() => {
                        let mut outcome = Outcome::from(Error::failed(GIVEN_UP));
                        outcome.restarted = true;
                        outcome
                    }
                };
                if outcome.restarted && halts.count() != earlier_halts {
                    halts.note_lost_variables();
                }
                if outcome.backend.is_some() {
                    let memory = outcome.usage.peak_memory + session.history_size();
                    standing.send_modify(|it| it.memory = Some(memory));
                }
                drop(events);
                let _ = answer.send(outcome);
            })
        });
        async { ran.await.unwrap_or_else(|ended| Error::failed(ended).into()) }
    }

    /// Does to the running cell what Ctrl-C would.
    pub fn interrupt(&self) {
        self.0.interrupter.interrupt();
    }

    /// Gives the next cell a new interpreter. Files stay, and so do a VM's commands.
    pub async fn restart(&self) -> Result<()> {
        self.order(|session| Box::pin(session.restart())).await
    }

    /// Once a cell has been [handed over](crate::Linux::Elsewhere), so is each later one, until this.
    pub async fn stay(&self) {
        let _ = self.order(|session| Box::pin(async { session.stay() })).await;
    }

    /// Waits until the cells that have been queued so far are over.
    pub async fn settled(&self) {
        let _ = self.order(|_| Box::pin(async {})).await;
    }

    /// Whether it has had a sandbox, once the cells that have been queued so far are over.
    pub async fn has_started(&self) -> Result<bool> {
        self.order(|session| Box::pin(std::future::ready(session.has_started()))).await
    }

    /// Where it is, or will start.
    pub fn tier(&self) -> TierName {
        self.0.standing.borrow().tier
    }

    /// Whether its sandbox has died between cells, since this was last asked.
    pub fn take_sandbox_death(&self) -> bool {
        self.0.standing.send_if_modified(|standing| std::mem::take(&mut standing.has_died))
    }

    /// Whether it has left wasm, or has started in another tier.
    pub fn has_agent(&self) -> bool {
        self.0.standing.borrow().has_agent
    }

    /// The bytes that its state takes while it is in wasm, once a cell has run.
    pub fn memory(&self) -> Option<u64> {
        self.0.standing.borrow().memory
    }

    /// The bytes that it may use on Linux, if a climb has made them more than its policy's.
    pub fn linux_memory(&self) -> Option<u64> {
        self.0.standing.borrow().linux_memory.map(|size| size.0)
    }

    /// Makes a copy for each of `changes`, which may give it an approver and tools of its own.
    pub async fn fork(
        &self,
        changes: Vec<impl FnOnce(&mut Job) + Send + 'static>,
    ) -> Result<Vec<Self>> {
        let forked = self.order(|session| {
            let jobs = changes.into_iter().map(|change| {
                let mut job = session.job().clone();
                change(&mut job);
                job
            });
            let jobs = jobs.collect();
            Box::pin(session.fork_as(jobs))
        });
        Ok(forked.await??.into_iter().map(Self::new).collect())
    }

    /// Stores it as [`Session::pause`] does, and then ends it.
    pub async fn pause(&self, slot: Slot, label: String) -> Result<()> {
        let standing = self.0.standing.clone();
        let paused = self.order(move |session| {
            Box::pin(async move {
                session.pause(&slot, &label).await?;
                standing.send_modify(|it| it.has_ended = true);
                Ok(())
            })
        });
        paused.await?
    }

    /// Stores its workspace without its sandbox, which every tier can do, and then ends it.
    pub async fn pause_workspace(&self, slot: Slot, label: String) -> Result<()> {
        let standing = self.0.standing.clone();
        let paused = self.order(move |session| {
            Box::pin(async move {
                session.pause_workspace(&slot, &label).await?;
                // Only now may the interpreter go. As it does, it writes out its open files.
                if session.has_started() {
                    session.restart().await;
                    let _ = session.pause_workspace(&slot, &label).await;
                }
                standing.send_modify(|it| it.has_ended = true);
                Ok(())
            })
        });
        paused.await?
    }

    /// Stores a fork of it, and goes on.
    pub async fn pause_copy(&self, slot: Slot, label: String) -> Result<()> {
        let stored =
            self.order(|session| Box::pin(async move { session.pause_copy(&slot, &label).await }));
        Ok(stored.await??)
    }

    /// Ends it at once, with all that it is running.
    pub fn end(&self) {
        self.0.standing.send_modify(|it| it.has_ended = true);
    }

    /// Whether it has been ended or paused.
    pub fn has_ended(&self) -> bool {
        self.0.standing.borrow().has_ended
    }

    /// Waits until it has been ended or paused.
    pub async fn ended(&self) {
        let _ = self.0.standing.subscribe().wait_for(|it| it.has_ended).await;
    }

    fn has_door(&self) -> bool {
        self.0.standing.borrow().door.as_ref().is_some_and(AgentClient::is_open)
    }

    async fn find_agent(&self) -> Result<()> {
        let halts = self.0.halts.clone();
        let found = self.order(|session| {
            Box::pin(async move {
                tokio::select! {
                    found = session.find_agent() => found,
                    () = halts.given_up() => Err(Error::failed(GIVEN_UP)),
                }
            })
        });
        Ok(found.await??)
    }

    /// The door to its agent, for which it climbs if it must.
    async fn door(&self) -> Result<AgentClient> {
        let mut standing = self.0.standing.subscribe();
        let mut shown = pin!(async {
            let is_settled = |it: &SessionStatus| {
                it.has_ended || it.door.as_ref().is_some_and(AgentClient::is_open)
            };
            let standing = standing.wait_for(is_settled).await.map_err(|_| Refusal::Ended)?;
            standing.door.clone().filter(|_| !standing.has_ended).ok_or(Refusal::Ended)
        });
        // A running cell may climb, and so show one long before the order's turn comes.
        tokio::select! {
            biased;
            door = &mut shown => door,
            found = self.find_agent() => {
                found?;
                shown.await
            }
        }
    }

    /// Sends an errand, and gives the first answer.
    async fn begin(&self, errand: AgentRequest) -> Result<(AgentStream, Report)> {
        let door = self.door().await?;
        let patience =
            if matches!(errand, AgentRequest::Input(..)) { Duration::MAX } else { PATIENCE };
        let asking = async {
            let mut conversation = door.send(&errand).await?;
            conversation.hear().await.map(|report| (conversation, report))
        };
        match tokio::time::timeout(patience, asking).await {
            Ok(Err(Refusal::Rung(_))) if self.0.standing.borrow().has_ended => Err(Refusal::Ended),
            Ok(answer) => answer,
            Err(_) => {
                Err(Error::failed(format!("the sandbox did not answer in {PATIENCE:?}")).into())
            }
        }
    }

    async fn ask(&self, errand: AgentRequest) -> Result<Report> {
        self.begin(errand).await.map(|(_, report)| report)
    }
}
