//! What a [`SessionHandle`](crate::SessionHandle) session does besides running cells.

use rung_tiers::agent::{Action, MAX_PIECE, PathReply};
use rung_tiers::{
    AgentClient, ByteSize, DetachedFile, Job, JobContext, PathError, Result, Sandbox, Status,
    Stdin, TierName, Visit,
};
use tokio::sync::{mpsc, watch};

use super::{Session, State, closing};
use crate::attempt::{Attempts, pinned};
use crate::history::History;
use crate::route::beyond_wasm;

/// What a live session's callers can see without waiting for their turn.
#[derive(Clone)]
pub struct SessionStatus {
    /// Where it is, or will start.
    pub tier: TierName,
    pub door: Option<AgentClient>,
    /// Whether it has ever had one.
    pub has_agent: bool,
    /// The bytes of the host's memory that its state in wasm takes, once a cell has run.
    pub memory: Option<u64>,
    /// The memory that its Linux sandbox may use, if that is more than its policy's.
    pub linux_memory: Option<ByteSize>,
    /// Whether its sandbox has died between cells, and nobody has asked since.
    pub has_died: bool,
    pub has_ended: bool,
}

impl Session {
    pub(crate) fn job(&self) -> &Job {
        &self.job
    }

    /// From now on it shows its standing, and serves visits.
    pub(crate) fn go_live(
        &mut self,
    ) -> (watch::Sender<SessionStatus>, mpsc::UnboundedSender<Visit>) {
        let must_climb = self.state.tier == TierName::Wasm && beyond_wasm(&self.job).is_some();
        let tier =
            if must_climb { self.job.tier.unwrap_or(self.job.native) } else { self.state.tier };
        let has_agent = self.state.has_started && self.state.tier != TierName::Wasm;
        let standing = watch::Sender::new(SessionStatus {
            tier,
            door: None,
            has_agent,
            memory: None,
            linux_memory: self.state.linux_memory,
            has_died: false,
            has_ended: false,
        });
        let (visitor, visits) = mpsc::unbounded_channel();
        (self.state.doorway, self.visits) = (Some(standing.clone()), Some(visits));
        (standing, visitor)
    }

    /// Takes cells again, after a hand-over that came to nothing.
    pub(crate) fn stay(&mut self) {
        self.is_leaving = false;
    }

    pub(crate) fn history_size(&self) -> u64 {
        self.state.history.bytes as u64
    }

    /// Serves its sandbox's processes and its visitors, until `next` is ready.
    pub(crate) async fn attend<T>(&mut self, next: impl Future<Output = T>) -> T {
        let (state, mut next) = (&mut self.state, std::pin::pin!(next));
        let mut sandbox = self.lease.take();
        if let Some(kept) = &mut sandbox
            && let Err(why) = state.show_door(kept).await
        {
            sandbox = None;
            state.note_death(&why.message, &self.job_context);
        }
        let result = loop {
            let request = tokio::select! {
                result = &mut next => break result,
                Some(visit) = async { self.visits.as_mut()?.recv().await } => {
                    visit(&mut state.workspace);
                    continue;
                }
                Some(request) = async { Some(sandbox.as_mut()?.attend().await) } => request,
            };
            let result = request.map(|request| state.workspace.handle(request));
            if let Some(Err(why)) = sandbox.as_mut().map(|it| it.answer(result?)) {
                sandbox = None;
                state.note_death(&why.message, &self.job_context);
            }
        };
        if state.has_started {
            self.lease.put(sandbox);
        }
        result
    }

    /// Climbs if it must, so that it has an agent.
    pub(crate) async fn find_agent(&mut self) -> Result<()> {
        self.prepare_to_climb().await;
        let mut outcome = self.run_as(self.job_context.begin_unlogged(), None, &mut drop).await;
        if outcome.status == Status::Ok && outcome.escalation.is_some() {
            self.state.untold = Some((outcome.escalation.take(), outcome.moved.take()));
        }
        outcome.into_result()
    }

    /// Only an interpreter can take `/tmp` along.
    pub(super) async fn prepare_to_climb(&mut self) {
        if self.state.tier == TierName::Wasm
            && self.lease.is_empty()
            && self.state.workspace.has_temporary_files()
        {
            // If none starts, neither will the cell's.
            let _ = Box::pin(self.start_interpreter()).await;
        }
    }

    /// Changes a file from the host's side, unless that has become the agent's work.
    pub(crate) fn upload(
        &mut self,
        path: String,
        action: Action,
    ) -> std::result::Result<PathReply, PathError> {
        if self.state.tier != TierName::Wasm {
            return Err(PathError::Outside);
        }
        // A replay has Linux's own `/tmp`.
        let is_temporary = |path: &str| std::path::Path::new(path).starts_with("/tmp");
        if is_temporary(&path) || matches!(&action, Action::Rename(to) if is_temporary(to)) {
            self.state.history.start_over();
        }
        self.state.workspace.keep_changes();
        let done = self.state.workspace.act(&self.job.mounts(), &path, &action);
        if done.is_ok() {
            self.state.history.add_upload(path, action);
        }
        done
    }

    /// Puts a whole file at a path from the host's side, unless that has become the agent's work.
    pub(crate) fn replace_file(
        &mut self,
        path: &str,
        file: &mut DetachedFile,
    ) -> std::result::Result<(), PathError> {
        if self.state.tier != TierName::Wasm {
            return Err(PathError::Outside);
        }
        self.state.workspace.keep_changes();
        self.state.workspace.replace_file(&self.job.mounts(), path, file)?;
        let history = &mut self.state.history;
        // A replay has the VM's own `/tmp`.
        if std::path::Path::new(path).starts_with("/tmp") {
            history.start_over();
        }
        history.add_upload(path.into(), Action::Replace);
        for offset in (0..file.size()).step_by(MAX_PIECE) {
            match file.read_at(offset) {
                Ok(piece) if !history.has_gap => {
                    history.add_upload(path.into(), Action::Write(offset, piece));
                }
                _ => {
                    history.start_over();
                    break;
                }
            }
        }
        Ok(())
    }

    /// Ends the interpreter, so that the next cell has a new one. Files and commands stay.
    pub(crate) async fn restart(&mut self) {
        let Some(mut sandbox) = self.lease.take() else { return };
        let (program, limits) = closing(self.state.cells, &sandbox, &self.job);
        self.state.workspace.keep_changes();
        let _ = sandbox
            .run_unseen(program, limits, &mut self.state.workspace, &mut Stdin::empty())
            .await;
        self.state.history = History::default();
        self.lease
            .put(Some(sandbox).filter(|it| it.is_alive() && self.state.tier != TierName::Wasm));
    }
}

impl State {
    pub(super) async fn find_agent(&mut self, attempts: &mut Attempts<'_>) -> Result<()> {
        if self.tier == TierName::Wasm {
            let reason = beyond_wasm(attempts.job)
                .unwrap_or("a command, a port or a file outside the workspace needs Linux".into());
            if attempts.job.tier.is_some() {
                return Err(pinned(&reason));
            }
            attempts.climb_before(&self.scheduler, reason)?;
            self.climb(attempts).await?;
        }
        let mut sandbox = self.take_sandbox(attempts).await?;
        self.show_door(&mut sandbox).await?;
        (self.sandbox, attempts.outcome.status) = (Some(sandbox), Status::Ok);
        Ok(())
    }

    /// Shows a door to this sandbox, if anyone is looking and there is none yet.
    pub(super) async fn show_door(&mut self, sandbox: &mut Sandbox) -> Result<()> {
        let lacks_one = |it: &&watch::Sender<SessionStatus>| {
            !it.borrow().door.as_ref().is_some_and(AgentClient::is_open)
        };
        if let Some(doorway) = self.doorway.as_ref().filter(lacks_one)
            && let Some(door) = sandbox.open_door(&mut self.workspace).await?
        {
            doorway.send_modify(|it| {
                (it.tier, it.door, it.has_agent) = (self.tier, Some(door), true);
                it.linux_memory = self.linux_memory;
            });
        }
        Ok(())
    }

    /// Takes note that its sandbox has ended between cells, for the next cell's result to say.
    pub(super) fn note_death(&mut self, cause: &str, job_context: &JobContext) {
        self.hide_door();
        if let Some(doorway) = &self.doorway {
            doorway.send_modify(|standing| standing.has_died = true);
        }
        self.has_lost_variables = true;
        self.history = History::default();
        job_context
            .record()
            .warnings
            .push(format!("{cause}, and its variables and processes are gone"));
    }

    pub(super) fn hide_door(&self) {
        self.doorway.iter().for_each(|doorway| doorway.send_modify(|it| it.door = None));
    }
}
