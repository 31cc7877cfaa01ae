//! Making the kernel drop what it has cached of files that the host has changed.
//!
//! A remount drops every name that no process is using. A node that is in use loses its attributes,
//! and if it has lost its name it answers `ESTALE`, on which the kernel looks its path up again.
//!
//! FUSE's notice for a single name would drop less. But it waits for the folder's lock, whose holder
//! may be waiting for the host, and a thread that waits so with the device open cannot be killed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;

use fuser::{INodeNo, Notifier};
use parking_lot::Mutex;
use rung_wire::Mount;
use rung_wire::file::{Attr, NodeId, Reply, Request, Stale, Staleness};
use rustix::mount::mount_remount;

use super::router::Router;
use super::{filesystem, flags, hosted};
use crate::error::{Doing, Error, Result};
use crate::init::hosted::{is_gvisor, settings};

const REFRESH: &str = "take in the host's changes to the files";

pub struct Caches {
    router: Router,
    /// Held for a whole refresh, so that a second cannot end before the first has had its effect.
    turn: tokio::sync::Mutex<()>,
    /// Counts the times that the trees have been set, from 1.
    generation: AtomicU64,
    /// The generation for which the host has said that it has no files that could change.
    fixed_generation: AtomicU64,
    trees: Mutex<Vec<Mount>>,
    /// The way to notify the kernel, for the top of each mounted tree.
    notifiers: Mutex<Vec<(NodeId, Notifier)>>,
    /// The nodes that have lost their names, and that the kernel may still know.
    gone: Mutex<BTreeSet<NodeId>>,
    /// The files of which the kernel may still have old pages.
    rewritten: Mutex<BTreeSet<NodeId>>,
    /// The last attributes of each FIFO and socket that the kernel knows. It opens these without a
    /// word, so the host forgets one with its last name, while a descriptor may still ask about it.
    special: Mutex<BTreeMap<NodeId, Attr>>,
}

impl Caches {
    pub fn new(router: Router) -> Self {
        Self {
            router,
            turn: Default::default(),
            generation: AtomicU64::new(1),
            fixed_generation: AtomicU64::new(0),
            trees: Mutex::default(),
            notifiers: Mutex::default(),
            gone: Mutex::default(),
            rewritten: Mutex::default(),
            special: Mutex::default(),
        }
    }

    /// Takes note of a job's trees, of whose files nothing is known yet.
    pub fn set_trees(&self, trees: Vec<Mount>) {
        *self.trees.lock() = trees;
        self.generation.fetch_add(1, Relaxed);
    }

    pub fn trees(&self) -> Vec<Mount> {
        self.trees.lock().clone()
    }

    /// Returns whether the host has changed a file's bytes since this was last asked.
    pub fn take_rewritten(&self, node: NodeId) -> bool {
        self.rewritten.lock().remove(&node)
    }

    pub fn add_notifier(&self, root: NodeId, notifier: Notifier) {
        self.notifiers.lock().push((root, notifier));
    }

    pub fn is_gone(&self, node: NodeId) -> bool {
        self.gone.lock().contains(&node)
    }

    /// Takes note of attributes that the kernel is about to be given.
    pub fn remember(&self, attr: &Attr) {
        if attr.kind.is_special() {
            self.special.lock().insert(attr.node, *attr);
        }
    }

    /// Returns the attributes of a node that the host has forgotten, if it is a FIFO or a socket.
    pub fn unlinked(&self, node: NodeId) -> Option<Attr> {
        self.special.lock().get(&node).map(|attr| Attr { links: 0, ..*attr })
    }

    /// Takes note that the kernel has let go of a node.
    pub fn forget(&self, node: NodeId) {
        self.gone.lock().remove(&node);
        self.rewritten.lock().remove(&node);
        self.special.lock().remove(&node);
    }

    /// Asks the host what has changed, and has the kernel drop that. Programs may be running.
    pub async fn refresh(self: &Arc<Self>) -> Result<()> {
        if self.fixed_generation.load(Relaxed) == self.generation.load(Relaxed) {
            return Ok(());
        }
        // The host tells of a change once, so this goes on even if its caller is cancelled.
        tokio::spawn(self.clone().ask_and_drop()).await.doing(REFRESH)?
    }

    async fn ask_and_drop(self: Arc<Self>) -> Result<()> {
        let _turn = self.turn.lock().await;
        // The trees may be set again before this task sees the answer.
        let generation = self.generation.load(Relaxed);
        match self.router.ask(Request::Refresh).await.doing(REFRESH)? {
            Ok(Reply::Done) => self.fixed_generation.store(generation, Relaxed),
            Ok(Reply::Stale(stale)) if stale.is_empty() => {}
            Ok(Reply::Stale(stale)) => {
                let caches = self.clone();
                let dropping = tokio::task::spawn_blocking(move || caches.drop_stale(&stale));
                dropping.await.doing(REFRESH)??;
            }
            other => return Err(Error::new(REFRESH, format!("it answered {other:?}"))),
        }
        Ok(())
    }

    fn drop_stale(&self, stale: &[Stale]) -> Result<()> {
        let nodes =
            |how| stale.iter().filter(move |stale| stale.how == how).map(|stale| stale.node);
        self.rewritten.lock().extend(nodes(Staleness::File));
        // gVisor takes no notices and cannot remount, but it keeps nothing for long.
        if is_gvisor() {
            thread::sleep(filesystem::lifetime());
            return Ok(());
        }
        let mut trees = self.trees();
        trees.retain(|tree| stale.iter().any(|stale| stale.root == tree.root));
        hosted::without_devices(None, || {
            load_tops(&trees);
            Ok(())
        })?;
        self.gone.lock().extend(nodes(Staleness::Gone));
        let notifiers = self.notifiers.lock().clone();
        for (root, notifier) in notifiers {
            for stale in stale.iter().filter(|stale| stale.root == root) {
                let inode = if stale.node == root { INodeNo::ROOT } else { INodeNo(stale.node.0) };
                // A file's pages may be locked by a read that waits, which only a VM can risk.
                // Elsewhere they are dropped when the file is next opened.
                let drops_pages = match stale.how {
                    Staleness::Folder => true,
                    Staleness::File => settings().is_none(),
                    Staleness::Gone => false,
                };
                let offset = if drops_pages { 0 } else { -1 };
                notifier.inval_inode(inode, offset, 0).doing(REFRESH)?;
            }
        }
        hosted::without_devices(None, || trees.iter().try_for_each(remount))
    }
}

/// Has the kernel fetch the attributes of each tree's top, which has mode 000 until it does.
///
/// The kernel discards attributes whose request crosses a notice. If those were the top's first, the
/// process that asked would be refused entry.
fn load_tops(trees: &[Mount]) {
    for tree in trees {
        // A top that cannot be read cannot be entered either.
        let _ = std::fs::metadata(&tree.path);
    }
}

/// Makes the kernel drop every name of a tree that no process is using.
pub fn remount(tree: &Mount) -> Result<()> {
    mount_remount(&tree.path, flags(tree), c"").doing(format_args!("remount {}", tree.path))
}

#[cfg(test)]
mod tests {
    use tokio::sync::mpsc;

    use super::*;

    #[tokio::test]
    async fn an_answer_from_before_the_trees_were_set_does_not_end_refreshing() {
        let (calls, mut unanswered) = mpsc::unbounded_channel();
        let caches = Arc::new(Caches::new(Router::new(calls)));
        for is_set_meanwhile in [true, false] {
            let answer = async {
                (unanswered.recv().await.unwrap().answer)(Ok(Reply::Done));
                if is_set_meanwhile {
                    caches.set_trees(Vec::new());
                }
            };
            let both = async { tokio::join!(caches.refresh(), answer).0 };
            tokio::time::timeout(std::time::Duration::from_secs(60), both).await.unwrap().unwrap();
        }
        drop(unanswered);
        caches.refresh().await.unwrap();
    }
}
