//! Taking turns with a session's workspace and sandboxes.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use rung_tiers::{Visit, Workspace};
use tokio::sync::{Mutex, MutexGuard, mpsc, watch};

use super::changes::UnreportedChanges;
use super::tmp_changes::TmpWatch;
use super::wasm_context::WasmContext;
use super::{ContextId, Vm};

/// Hands out a session's [`Turn`], in the order in which it is asked for.
pub(super) struct Turns {
    files: Mutex<SessionFiles>,
    /// Locked after `files`. It is apart from them so that a lease can free it.
    sandboxes: Arc<Mutex<Sandboxes>>,
    /// How many pieces of work hold the turn or wait for it.
    claims: watch::Sender<usize>,
}

/// The sole use of a session's workspace and sandboxes.
pub(crate) struct Turn<'a> {
    pub(super) files: MutexGuard<'a, SessionFiles>,
    pub(super) sandboxes: MutexGuard<'a, Sandboxes>,
    /// Whether this turn has started the VM, which then has nothing in its caches to forget.
    pub(super) has_started_vm: bool,
    _claim: Option<Claim<'a>>,
}

pub(super) struct SessionFiles {
    pub workspace: Workspace,
    /// Other tasks' uses of the workspace, which the holder of the turn carries out.
    pub visits: mpsc::UnboundedReceiver<Visit>,
    /// Whether the VM must be told to forget all that it has cached of the workspace.
    pub is_stale_in_vm: bool,
    /// Whether a command has run in wasm since the workspace's changes were last collected.
    pub has_run_commands: bool,
    pub unreported: UnreportedChanges,
    pub tmp: TmpWatch,
}

/// A session's sandboxes. One that is running a program has been taken out, so that it ends if that
/// program's future is dropped.
pub(super) struct Sandboxes {
    pub vm: Option<Vm>,
    /// The contexts that are in wasm, or will start there.
    pub wasm: BTreeMap<ContextId, WasmContext>,
}

struct Claim<'a>(&'a watch::Sender<usize>);

impl Turns {
    pub fn new(
        workspace: Workspace,
        visits: mpsc::UnboundedReceiver<Visit>,
        own_context: &ContextId,
    ) -> Self {
        let unreported = UnreportedChanges::default();
        let tmp = TmpWatch::default();
        let files = SessionFiles {
            workspace,
            visits,
            is_stale_in_vm: false,
            has_run_commands: false,
            unreported,
            tmp,
        };
        let wasm = BTreeMap::from([(own_context.clone(), WasmContext::default())]);
        Self {
            files: files.into(),
            sandboxes: Arc::new(Sandboxes { vm: None, wasm }.into()),
            claims: watch::Sender::new(0),
        }
    }

    /// Waits for the turn.
    pub async fn take(&self) -> Turn<'_> {
        change_claims(&self.claims, |count| count + 1);
        self.lock(Some(Claim(&self.claims))).await
    }

    /// Waits for a turn that nobody else wants. Give it up once it is [claimed](Self::claimed).
    pub async fn take_unclaimed(&self) -> Turn<'_> {
        self.wait_for_claims(|count| count == 0).await;
        self.lock(None).await
    }

    /// Waits until some work wants the turn.
    pub async fn claimed(&self) {
        self.wait_for_claims(|count| count > 0).await;
    }

    /// Whether some work holds the turn or waits for it.
    pub fn is_claimed(&self) -> bool {
        *self.claims.borrow() > 0
    }

    /// Returns what tells the holder of the turn whether other work waits for it.
    pub fn is_wanted_by_another(&self) -> impl Fn() -> bool + use<> {
        let claims = self.claims.clone();
        move || *claims.borrow() > 1
    }

    pub fn files_mut(&mut self) -> &mut SessionFiles {
        self.files.get_mut()
    }

    pub fn into_workspace(self) -> Workspace {
        self.files.into_inner().workspace
    }

    pub fn sandboxes(&self) -> Weak<Mutex<Sandboxes>> {
        Arc::downgrade(&self.sandboxes)
    }

    /// Returns the turn at once, which cannot be in use while the session is borrowed mutably.
    /// `None` if the lease is freeing the sandboxes.
    pub fn take_now(&mut self) -> Option<Turn<'_>> {
        let files = self.files.try_lock().ok()?;
        let sandboxes = self.sandboxes.try_lock().ok()?;
        Some(Turn::new(files, sandboxes, None))
    }

    async fn wait_for_claims(&self, is_ready: fn(usize) -> bool) {
        // The sender lives as long as `self`, so this cannot fail.
        drop(self.claims.subscribe().wait_for(|count| is_ready(*count)).await);
    }

    async fn lock<'a>(&'a self, claim: Option<Claim<'a>>) -> Turn<'a> {
        let files = self.files.lock().await;
        Turn::new(files, self.sandboxes.lock().await, claim)
    }
}

impl<'a> Turn<'a> {
    fn new(
        mut files: MutexGuard<'a, SessionFiles>,
        mut sandboxes: MutexGuard<'a, Sandboxes>,
        claim: Option<Claim<'a>>,
    ) -> Self {
        if let Some(vm) = &mut sandboxes.vm {
            // The last holder may have been dropped in the middle of a wasm cell.
            vm.keep_wasm_cell(&mut files.workspace);
        }
        Self { files, sandboxes, has_started_vm: false, _claim: claim }
    }
}

impl Sandboxes {
    /// Ends every sandbox.
    pub fn clear(&mut self) {
        self.vm = None;
        for context in self.wasm.values_mut() {
            context.sandbox = None;
        }
    }

    /// Returns the bytes of memory that the interpreters in wasm have, apart from that of `except`.
    pub fn wasm_heaps(&self, except: Option<&ContextId>) -> u64 {
        let others = self.wasm.iter().filter(|(id, _)| Some(*id) != except);
        others.map(|(_, context)| context.heap()).sum()
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        change_claims(self.0, |count| count - 1);
    }
}

/// Changes the count of claims. Waking takes several locks, so it is left out if nobody waits.
fn change_claims(claims: &watch::Sender<usize>, change: fn(usize) -> usize) {
    claims.send_if_modified(|count| {
        *count = change(*count);
        claims.receiver_count() > 0
    });
}
