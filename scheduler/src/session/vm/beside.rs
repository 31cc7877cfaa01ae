//! A cell in wasm, beside a VM that has mounted the same workspace. All that is said here of a cell
//! holds for a command too.
//!
//! The cell may yet be abandoned, which takes the workspace back to its last checkpoint. That must
//! undo none of the VM's writes, and the VM must never have seen the cell's. So:
//!
//! - While the cell has changed nothing, each of the VM's requests is served, and followed by a new
//!   checkpoint.
//! - Once the cell has changed something, the VM's requests wait for its end. If that is long in
//!   coming, the cell climbs, since it may be waiting for the VM.
//! - While a process lives in the VM, the cell climbs in place of making its first change.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rung_tiers::agent::AgentRequest;
use rung_tiers::file::{self, NodeId, Place, Reply, Request};
use rung_tiers::{
    Interrupts, LinuxState, Need, Sandbox, Streams, UnmetNeed, Visit, Workspace, serve_file_request,
};
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;
use tracing::{debug, warn};

use super::activity::ActivityGuard;
use super::tmp::TMP;
use super::{Activity, Vm};
use crate::moving::{self, interruptible};
use crate::session::{ContextId, Session, Turn};

/// How long a request of the VM's waits for a wasm cell that has changed files.
const WAIT_TIMEOUT: Duration = Duration::from_secs(2);
/// How long a wasm cell waits for one of the agent's answers.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(3);
/// The most nodes that are noted as changed or opened by one cell.
const MAX_NODES: usize = 1 << 16;

/// What the cell's driver and the server of the VM's requests both use.
#[derive(Clone, Default)]
pub(super) struct SharedFiles(Arc<Mutex<Ledger>>);

#[derive(Default)]
struct Ledger {
    /// The nodes that the cell has changed.
    changed: BTreeSet<NodeId>,
    /// The nodes of a change that made the cell climb. It is made after all if the cell ends first.
    refused: Vec<NodeId>,
    /// The nodes that the cell has opened and not closed. Opening a file changes nothing for the VM.
    opened: Vec<NodeId>,
    /// What `opened` was at the last checkpoint, and so what a roll-back leaves open.
    opened_at_checkpoint: Vec<NodeId>,
    /// The VM's request that has yet to be served.
    request: Option<Request>,
    /// The answer that has yet to be sent to the VM.
    answer: Option<file::Result>,
}

/// What a session's VM means for its next cell in wasm.
pub(in crate::session) struct Neighbour {
    /// What the cell must climb to see.
    pub state: LinuxState,
    /// How many commands and cells had begun in the VM, if none of them was still alive.
    idle_after: Option<u64>,
    /// Whether the workspace's `/tmp` is [as the VM's is](super::tmp), and may be used.
    pub(super) has_copy_of_tmp: bool,
}

/// Serves the VM while one cell runs in wasm.
pub(in crate::session) struct Server {
    files: SharedFiles,
    abandon: oneshot::Sender<UnmetNeed>,
    _running: ActivityGuard,
}

impl Neighbour {
    fn new(state: LinuxState, idle_after: Option<u64>) -> Self {
        Self { state, idle_after, has_copy_of_tmp: false }
    }

    /// Whether the VM has said that it has a `/tmp` of its own.
    pub(super) fn owns_tmp(&self) -> bool {
        self.state.changed_paths.iter().any(|path| path == TMP.as_bytes())
    }

    /// Lets the next command use the workspace's `/tmp`, which is a copy of the VM's.
    pub fn share_tmp(&mut self) {
        self.state.changed_paths.retain(|path| path != TMP.as_bytes());
        self.has_copy_of_tmp = true;
    }
}

impl Session {
    /// Finds out what the next program of the wasm context `id`, or else the next command, must climb
    /// for, if anything. An interrupt cuts the wait for the VM's answer short.
    pub(in crate::session) async fn find_neighbour(
        &self,
        turn: &mut Turn<'_>,
        id: Option<&ContextId>,
        interrupts: Option<Interrupts>,
    ) -> Option<Neighbour> {
        if !self.status.borrow().has_used_linux() {
            // Any state at all makes a cell climb for a database.
            let shares_database = !self.find_database_users(turn, id).await.is_empty();
            return shares_database.then(|| Neighbour::new(LinuxState::default(), None));
        }
        self.collect_executed_programs(turn).await;
        let link = self.reach_vm(turn).await;
        let processes_begun = self.activity.processes_begun();
        let (Some(link), Some(vm)) = (link, &mut turn.sandboxes.vm) else {
            let state = LinuxState { changed_paths: vec![TMP.into()], has_processes: false };
            return Some(Neighbour::new(state, processes_begun));
        };

        let uses = self.activity.uses();
        let may_change_unasked = self.may_vm_change_unasked();
        let mut state = match &vm.known_state {
            Some((state, then)) if *then == uses && !state.has_processes && !may_change_unasked => {
                state.clone()
            }
            _ => {
                let limit = link.agent.backend().stretch(ANSWER_TIMEOUT);
                let asking = timeout(limit, interruptible(interrupts, link.agent.linux_state()));
                match vm.serve_during(&mut turn.files.workspace, asking).await {
                    Ok(Ok(Some(state))) => state.bounded(),
                    other => {
                        debug!(answer = ?other, "the VM does not say what it has of its own");
                        LinuxState::unknown()
                    }
                }
            }
        };
        vm.known_state = Some((state.clone(), uses));
        state.has_processes |= processes_begun.is_none();
        let idle_after = processes_begun.filter(|_| !state.has_processes);
        Some(Neighbour::new(state, idle_after))
    }

    /// Whether the VM's files may change without a request: an idle interpreter may have timers and threads.
    pub(super) fn may_vm_change_unasked(&self) -> bool {
        self.contexts.all().iter().any(|context| context.is_in_linux())
    }

    /// Has the next program on `streams` share the workspace with `vm`. When it is over, call
    /// [`publish_wasm_changes`](Self::publish_wasm_changes) or [`undo_wasm_program`](Self::undo_wasm_program).
    pub(in crate::session) fn share_files(
        &self,
        vm: &mut Vm,
        neighbour: &Neighbour,
        streams: &mut Streams<'_>,
    ) -> Server {
        let files = vm.wasm_cell.insert(SharedFiles::default()).clone();
        let ledger = files.0.clone();
        let activity = self.activity.clone();
        let idle_after = neighbour.idle_after;
        streams.file_check = Some(Box::new(move |workspace, request| {
            let mut ledger = ledger.lock();
            let nodes = ledger.note(workspace, request);
            let is_idle = || idle_after.is_some() && activity.processes_begun() == idle_after;
            if !nodes.is_empty() && ledger.changed.is_empty() && !is_idle() {
                ledger.refused = nodes;
                let reason = "changing files beside a running process needs Linux";
                return Some(UnmetNeed::new(Need::Files, reason));
            }
            ledger.add_changes(nodes);
            None
        }));
        let (abandon, abandoned) = oneshot::channel();
        streams.abandon = Some(abandoned);
        Server { files, abandon, _running: self.activity.begin(Activity::WasmCell) }
    }

    /// Makes the changes of a wasm program final, and has every process in the VM see them.
    pub(in crate::session) async fn publish_wasm_changes(&self, turn: &mut Turn<'_>) {
        let vm = turn.sandboxes.vm.as_mut();
        if !vm.is_some_and(|vm| vm.keep_wasm_cell(&mut turn.files.workspace)) {
            return;
        }
        let link = self.reach_vm(turn).await;
        let (Some(link), Some(vm)) = (link, &mut turn.sandboxes.vm) else { return };
        let refreshing = async { link.agent.send(&AgentRequest::Refresh).await?.receive().await };
        let refreshing = timeout(link.agent.backend().stretch(ANSWER_TIMEOUT), refreshing);
        let answer = vm.serve_during(&mut turn.files.workspace, refreshing).await;
        if !matches!(answer, Ok(Ok(_))) {
            // The agent still asks what has changed before its next command or cell.
            debug!(?answer, "the VM has not taken in a wasm cell's changes");
        }
    }

    /// Takes the files, and the interpreter of the context `id`, back to before a wasm program that
    /// was abandoned. The context gets its `sandbox` back unless that fails.
    pub(in crate::session) async fn undo_wasm_program(
        &self,
        turn: &mut Turn<'_>,
        id: &ContextId,
        mut sandbox: Sandbox,
    ) {
        turn.undo_wasm_changes();
        if moving::rewind(&mut sandbox, &self.settings, &mut turn.files.workspace).await {
            turn.wasm_context(id).sandbox = Some(sandbox);
        }
    }
}

impl Turn<'_> {
    /// Takes the files back to before a wasm program that was abandoned.
    pub(in crate::session) fn undo_wasm_changes(&mut self) {
        let workspace = &mut self.files.workspace;
        workspace.roll_back();
        if let Some(vm) = &mut self.sandboxes.vm {
            vm.undo_wasm_cell(workspace);
        }
    }
}

impl Server {
    /// Serves the VM's requests through `driver`, which has the workspace. It is cancel-safe.
    pub async fn serve(self, vm: &mut Vm, driver: &mpsc::UnboundedSender<Visit>) -> Infallible {
        while let Ok(request) = vm.sandbox.next_file_request().await {
            self.files.0.lock().request = Some(request);
            let (done, is_done) = oneshot::channel();
            let files = self.files.clone();
            drop(driver.send(Box::new(move |workspace| {
                files.0.lock().serve_unless_changed(workspace);
                done.send(()).unwrap_or_default();
            })));
            is_done.await.unwrap_or_default();

            let Some(answer) = self.files.0.lock().answer.take() else {
                tokio::time::sleep(WAIT_TIMEOUT).await;
                let reason = "sharing its changed files with a command needs Linux";
                drop(self.abandon.send(UnmetNeed::new(Need::Files, reason)));
                break;
            };
            if vm.sandbox.answer_file_request(answer).is_err() {
                break;
            }
        }
        pending().await
    }
}

impl Vm {
    /// Notes what the next wasm program on `streams` changes, for a short one during which the VM
    /// waits. When it is over, publish or undo it.
    pub(in crate::session) fn watch_changes(&mut self, streams: &mut Streams<'_>) {
        let ledger = self.wasm_cell.insert(SharedFiles::default()).0.clone();
        streams.file_check = Some(Box::new(move |workspace, request| {
            let mut ledger = ledger.lock();
            let nodes = ledger.note(workspace, request);
            ledger.add_changes(nodes);
            None
        }));
    }

    /// Makes the changes of the last wasm cell final, and lets the VM see them. Returns whether it
    /// made any. Does nothing if no cell has run beside the VM since the last call.
    pub(in crate::session) fn keep_wasm_cell(&mut self, workspace: &mut Workspace) -> bool {
        let Some(files) = self.wasm_cell.take() else { return false };
        let mut ledger = files.0.lock();
        workspace.keep_changes();
        for node in ledger.changed.iter().chain(&ledger.refused) {
            workspace.mark_stale(*node);
        }
        self.answer_the_rest(&mut ledger, workspace);
        if ledger.changed.len() >= MAX_NODES
            && let Err(error) = self.sandbox.forget_files()
        {
            warn!(error = error.message, "cannot tell the VM that its files have changed");
        }
        !ledger.changed.is_empty() || !ledger.refused.is_empty()
    }

    /// Undoes what is left of a wasm cell after the workspace has been rolled back.
    fn undo_wasm_cell(&mut self, workspace: &mut Workspace) {
        let Some(files) = self.wasm_cell.take() else { return };
        let mut ledger = files.0.lock();
        for node in &ledger.opened_at_checkpoint {
            // This fails only if the open did.
            drop(workspace.handle(Request::Close(*node)));
        }
        self.answer_the_rest(&mut ledger, workspace);
    }

    fn answer_the_rest(&mut self, ledger: &mut Ledger, workspace: &mut Workspace) {
        let served = ledger.request.take().map(|request| serve_file_request(workspace, request));
        if let Some(answer) = ledger.answer.take().or(served)
            && let Err(error) = self.sandbox.answer_file_request(answer)
        {
            warn!(error = error.message, "cannot answer the VM's file request");
        }
    }
}

impl Ledger {
    fn add_changes(&mut self, nodes: Vec<NodeId>) {
        if self.changed.len() < MAX_NODES {
            self.changed.extend(nodes);
        }
    }

    fn serve_unless_changed(&mut self, workspace: &mut Workspace) {
        if self.changed.is_empty()
            && let Some(request) = self.request.take()
        {
            workspace.keep_changes();
            self.answer = Some(serve_file_request(workspace, request));
            workspace.checkpoint();
            self.opened_at_checkpoint.clone_from(&self.opened);
        }
    }

    /// Takes note of one of the cell's requests, and returns the nodes that it would change.
    fn note(&mut self, workspace: &mut Workspace, request: &Request) -> Vec<NodeId> {
        let mut folder_and_entry = |place: &Place| {
            let entry = match serve_file_request(workspace, Request::Lookup(place.clone())) {
                Ok(Reply::Attr(attr)) => Some(attr.node),
                _ => None,
            };
            entry.into_iter().chain([place.parent]).collect::<Vec<_>>()
        };
        match request {
            Request::Open(node) if self.opened.len() >= MAX_NODES => vec![*node],
            Request::Open(node) => {
                self.opened.push(*node);
                Vec::new()
            }
            Request::Close(node) => match self.opened.iter().position(|opened| opened == node) {
                Some(index) => {
                    self.opened.swap_remove(index);
                    Vec::new()
                }
                // An earlier cell opened it, and a deleted file cannot be opened again.
                None => vec![*node],
            },
            Request::SetAttr(node, _) | Request::Write { node, .. } => vec![*node],
            Request::Create { place, .. }
            | Request::MakeDirectory { place, .. }
            | Request::MakeSpecial { place, .. }
            | Request::Symlink { place, .. } => vec![place.parent],
            Request::Link { node, place } => vec![*node, place.parent],
            Request::Unlink(place) | Request::RemoveDirectory(place) => folder_and_entry(place),
            Request::Rename { from, to, .. } => {
                [folder_and_entry(from), folder_and_entry(to)].concat()
            }
            Request::Lookup(_)
            | Request::LookupAny { .. }
            | Request::LookupMany { .. }
            | Request::NoteRead(_)
            | Request::GetAttr(_)
            | Request::ReadLink(_)
            | Request::Read { .. }
            | Request::List { .. }
            | Request::Space
            | Request::Refresh => Vec::new(),
        }
    }
}
