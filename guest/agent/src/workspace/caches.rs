//! Making the kernel drop what it has cached of files that the host has changed.
//!
//! A remount drops every name that no process is using. A node that is in use loses its attributes,
//! and if it has lost its name it answers `ESTALE`, on which the kernel looks its path up again.
//!
//! FUSE's notice for a single name would drop less. But it waits for the folder's lock, whose holder
//! may be waiting for the host, and a thread that waits so with the device open cannot be killed.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;

use fuser::{INodeNo, Notifier};
use rung_wire::Mount;
use rung_wire::file::{NodeId, Reply, Request, Stale, Staleness};
use rustix::mount::mount_remount;
use tokio::sync::{mpsc, oneshot};

use super::{Call, filesystem, flags, hosted};
use crate::error::{Context, Error, Result};
use crate::init::hosted::is_gvisor;

const REFRESH: &str = "take in the host's changes to the files";

pub struct Caches {
    calls: mpsc::UnboundedSender<Call>,
    /// Held for a whole refresh, so that a second cannot end before the first has had its effect.
    turn: tokio::sync::Mutex<()>,
    /// Whether the host has said that it has no files that could change.
    is_fixed: AtomicBool,
    trees: Mutex<Vec<Mount>>,
    /// For the top of each mounted tree.
    notifiers: Mutex<Vec<(NodeId, Notifier)>>,
    /// The nodes that have lost their names, and that the kernel may still know.
    gone: Mutex<BTreeSet<NodeId>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Caches {
    pub fn new(calls: mpsc::UnboundedSender<Call>) -> Self {
        Self {
            calls,
            turn: Default::default(),
            is_fixed: AtomicBool::new(false),
            trees: Mutex::default(),
            notifiers: Mutex::default(),
            gone: Mutex::default(),
        }
    }

    /// Takes note of a job's trees, of whose files nothing is known yet.
    pub fn set_trees(&self, trees: Vec<Mount>) {
        *lock(&self.trees) = trees;
        self.is_fixed.store(false, Relaxed);
    }

    pub fn add_notifier(&self, root: NodeId, notifier: Notifier) {
        lock(&self.notifiers).push((root, notifier));
    }

    pub fn is_gone(&self, node: NodeId) -> bool {
        lock(&self.gone).contains(&node)
    }

    /// Takes note that the kernel has let go of a node.
    pub fn forget(&self, node: NodeId) {
        lock(&self.gone).remove(&node);
    }

    /// Asks the host what has changed, and has the kernel drop that. Programs may be running.
    pub async fn refresh(self: &Arc<Self>) -> Result<()> {
        if self.is_fixed.load(Relaxed) {
            return Ok(());
        }
        // The host tells of a change once, so this goes on even if its caller is cancelled.
        tokio::spawn(self.clone().ask_and_drop()).await.context(REFRESH)?
    }

    async fn ask_and_drop(self: Arc<Self>) -> Result<()> {
        let _turn = self.turn.lock().await;
        let (answer, answered) = oneshot::channel();
        let answer = Box::new(move |result| drop(answer.send(result)));
        let _ = self.calls.send(Call { request: Request::Refresh, answer });
        match answered.await.context(REFRESH)? {
            Ok(Reply::Done) => self.is_fixed.store(true, Relaxed),
            Ok(Reply::Stale(stale)) if stale.is_empty() => {}
            Ok(Reply::Stale(stale)) => {
                let caches = self.clone();
                let dropping = tokio::task::spawn_blocking(move || caches.drop_stale(&stale));
                dropping.await.context(REFRESH)??;
            }
            other => return Err(Error::new(REFRESH, format!("it answered {other:?}"))),
        }
        Ok(())
    }

    fn drop_stale(&self, stale: &[Stale]) -> Result<()> {
        // gVisor takes no notices and cannot remount, but it keeps nothing for long.
        if is_gvisor() {
            thread::sleep(filesystem::lifetime());
            return Ok(());
        }
        let gone = stale.iter().filter(|it| it.how == Staleness::Gone);
        lock(&self.gone).extend(gone.map(|it| it.node));
        let notifiers = lock(&self.notifiers).clone();
        for (root, notifier) in notifiers {
            for stale in stale.iter().filter(|it| it.root == root) {
                let inode = if stale.node == root { INodeNo::ROOT } else { INodeNo(stale.node.0) };
                // A negative offset spares the pages. A file's may be locked by a read that waits.
                let offset = if stale.how == Staleness::Folder { 0 } else { -1 };
                notifier.inval_inode(inode, offset, 0).context(REFRESH)?;
            }
        }
        let mut trees = lock(&self.trees).clone();
        trees.retain(|tree| stale.iter().any(|it| it.root == tree.root));
        hosted::apart(None, || trees.iter().try_for_each(remount))
    }
}

/// Makes the kernel drop every name of a tree that no process is using.
pub fn remount(tree: &Mount) -> Result<()> {
    mount_remount(&tree.path, flags(tree), c"").context(format_args!("remount {}", tree.path))
}
