//! A session that many callers use at once.
//!
//! One task owns the [`Session`], and carries out the callers' [orders](orders). Once there is a VM,
//! files and ports go straight to its agent, and so does a command that would have to wait for a cell.

mod agent;
mod cells;
mod commands;
mod files;
mod follower;
mod orders;
mod starting;

use std::sync::Arc;

use rung_store::Slot;
use rung_tiers::{Hint, JobContext, JobSettings, Language, Mount, Result, TierName};
use tokio::sync::mpsc;
use tracing::warn;

use self::cells::RunningCells;
use self::files::Transfers;
pub use self::files::{Download, Files, Upload};
pub use self::follower::{CommandEvent, Follower};
use self::orders::Order;
use self::starting::Placements;
use crate::session::{Phase, SessionStatus, SharedState};
use crate::{Cell, ContextStatus, Session};

/// The languages that a context can have.
const CONTEXT_LANGUAGES: [Language; 4] =
    [Language::Python, Language::JavaScript, Language::TypeScript, Language::Bash];

/// A shared hold on a session, with commands, files and ports beside its cells.
///
/// The session has no idle timeout: it lasts until it is [ended](Self::end) or its last handle is
/// dropped.
#[derive(Clone)]
pub struct SessionHandle(Arc<Inner>);

struct Inner {
    orders: mpsc::UnboundedSender<Order>,
    session: SharedState,
    cells: Arc<RunningCells>,
    placements: Placements,
    /// The tier on which commands start unless they have a need, if that is not the Linux tier.
    lower_tier_of_commands: Option<TierName>,
    job_context: JobContext,
    /// The session's own language.
    language: Language,
    /// The tier on which a new context in each language starts.
    first_tiers: [(Language, TierName); CONTEXT_LANGUAGES.len()],
    /// The session's working directory.
    folder: &'static str,
    mounts: Vec<Mount>,
    transfers: Transfers,
}

impl Drop for Inner {
    fn drop(&mut self) {
        self.session.status.send_modify(end);
    }
}

fn end(status: &mut SessionStatus) {
    status.phase = Phase::Ended;
}

impl SessionHandle {
    /// Starts the task that owns `session`.
    pub fn new(mut session: Session) -> Self {
        let (orders, queue) = mpsc::unbounded_channel();
        let inner = Inner {
            orders,
            session: session.share(),
            cells: Arc::default(),
            placements: Placements::default(),
            lower_tier_of_commands: session.lower_tier_of_commands(),
            job_context: session.job_context(),
            language: session.language(),
            first_tiers: CONTEXT_LANGUAGES.map(|language| (language, session.first_tier(language))),
            folder: session.settings().policy.folder(),
            mounts: session.settings().mounts(),
            transfers: Transfers::new(&session.settings().policy),
        };
        tokio::spawn(orders::carry_out(session, queue, inner.session.status.subscribe()));
        Self(Arc::new(inner))
    }

    fn read_status<T>(&self, read: impl FnOnce(&SessionStatus) -> T) -> T {
        read(&self.0.session.status.borrow())
    }

    /// Returns why the gateway has refused or failed to get a package since the last call, if it has.
    pub fn take_package_problem(&self) -> Option<Hint> {
        self.0.job_context.take_package_problem()
    }

    /// Whether the session has had a sandbox, once it is [at rest](Self::wait_for_rest).
    pub async fn has_started(&self) -> Result<bool> {
        self.order_at_rest(|session| Box::pin(std::future::ready(session.has_started()))).await
    }

    /// Waits until the session could be saved: the cells that have been queued so far are over, apart
    /// from those that [outlast saves](Cell::outlasts_saves).
    pub async fn wait_for_rest(&self) {
        self.order_at_rest(|_| Box::pin(async {})).await.unwrap_or_default();
    }

    /// Returns the Linux tier if the session has used it or must start there, and else the lower tier.
    pub fn tier(&self) -> TierName {
        self.read_status(|status| status.tier)
    }

    /// Returns the contexts that have run a cell, and the tier of each.
    pub fn contexts(&self) -> Vec<ContextStatus> {
        self.0.session.contexts.upgrade().map(|contexts| contexts.statuses()).unwrap_or_default()
    }

    /// Returns the tier that the context of `cell` is on, or will start on.
    pub fn tier_for(&self, cell: &Cell) -> TierName {
        let id = cell.context_id(self.0.language);
        let language = cell.language.unwrap_or(self.0.language);
        let present = self.0.session.contexts.upgrade().and_then(|contexts| contexts.tier_of(&id));
        let first = self.0.first_tiers.iter().find(|(known, _)| *known == language);
        present.or(first.map(|(_, tier)| *tier)).unwrap_or_else(|| self.tier())
    }

    /// Whether a sandbox has died between cells, since this was last asked.
    pub fn take_sandbox_death(&self) -> bool {
        let status = &self.0.session.status;
        status.send_if_modified(|status| std::mem::take(&mut status.has_lost_sandbox))
    }

    /// Whether the session has started a VM, or a sandbox on another Linux tier.
    pub fn has_vm(&self) -> bool {
        self.read_status(SessionStatus::has_vm)
    }

    /// Returns the bytes that the session takes outside its VM, once a cell or a command has run.
    pub fn memory(&self) -> Option<u64> {
        self.read_status(|status| status.wasm_memory)
    }

    /// Returns the bytes that the VM may use, if it has been given more than the policy's for the
    /// sake of what climbs into it.
    pub fn linux_memory(&self) -> Option<u64> {
        self.read_status(|status| status.linux_memory).map(|size| size.0)
    }

    /// Returns the bytes that a VM would be given if it started now, once a cell has run.
    pub fn memory_for_vm(&self) -> Option<u64> {
        self.read_status(|status| status.memory_for_vm).map(|size| size.0)
    }

    /// Says whether the host has memory for the contexts in wasm beside the session's VM. If it has
    /// not when that VM starts, they climb into it.
    pub fn set_room_beside_vm(&self, has_room: bool) {
        // Nobody waits for this to change.
        self.0.session.status.send_if_modified(|status| {
            status.has_room_beside_vm = has_room;
            false
        });
    }

    /// Makes a copy for each of `changes`, which may give it an approver and tools of its own.
    pub async fn fork(
        &self,
        changes: Vec<impl FnOnce(&mut JobSettings) + Send + 'static>,
    ) -> Result<Vec<Self>> {
        let forked = self.order_at_rest(|session| {
            let settings = changes.into_iter().map(|change| {
                let mut settings = session.settings().clone();
                change(&mut settings);
                settings
            });
            let settings = settings.collect();
            Box::pin(session.fork_as(settings))
        });
        Ok(forked.await??.into_iter().map(Self::new).collect())
    }

    /// Stores the session as [`Session::pause`] does, and then ends it. If that fails, it goes on.
    pub async fn pause(&self, slot: Slot, label: String) -> Result<()> {
        let status = self.0.session.status.clone();
        let paused = self.order_at_rest(move |session| {
            Box::pin(async move {
                session.pause_as(&slot, &label, false).await?;
                status.send_modify(end);
                Ok(())
            })
        });
        paused.await?
    }

    /// Stores the workspace without any sandbox, which every tier can do, and then ends the session.
    pub async fn pause_workspace(&self, slot: Slot, label: String) -> Result<()> {
        let status = self.0.session.status.clone();
        let paused = self.order_alone(move |session| {
            Box::pin(async move {
                session.pause_workspace(&slot, &label).await?;
                // Only now may the interpreters go. As they do, they write out their open files.
                if session.has_started() {
                    session.restart().await;
                    if session.pause_workspace(&slot, &label).await.is_err() {
                        warn!("a session was paused without what its open files held");
                    }
                }
                status.send_modify(end);
                Ok(())
            })
        });
        paused.await?
    }

    /// Stores a fork of the session, which itself goes on.
    pub async fn pause_copy(&self, slot: Slot, label: String) -> Result<()> {
        let stored = self.order_at_rest(|session| {
            Box::pin(async move { session.pause_as(&slot, &label, true).await })
        });
        stored.await?
    }

    /// Ends the session at once, with all that it is running.
    pub fn end(&self) {
        self.0.session.status.send_modify(end);
    }

    /// Whether the session has been ended or paused.
    pub fn has_ended(&self) -> bool {
        self.read_status(SessionStatus::has_ended)
    }

    /// Waits until the session has been ended or paused.
    pub async fn wait_until_ended(&self) {
        drop(self.0.session.status.subscribe().wait_for(SessionStatus::has_ended).await);
    }
}
