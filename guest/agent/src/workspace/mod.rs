//! `/workspace` and the mounts: FUSE file systems whose every operation is a request to the host.

mod caches;
mod convert;
mod filesystem;
pub mod hosted;

use std::ffi::CString;
use std::fs::{self, File};
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use fuser::{Config, Session, SessionACL};
use rung_wire::file::{self, NodeId};
use rung_wire::layout::{FORMER_HOME, USER_ID, WORKSPACE};
use rung_wire::{MAX_CHUNK, Mount};
use rustix::fs::{Advice, fadvise};
use rustix::mount::{MountFlags, mount, mount_bind};
use tokio::sync::mpsc;

use self::caches::Caches;
use self::filesystem::Remote;
use crate::error::{Context, Error, Result};
use crate::init::hosted::{is_gvisor, settings};

const CONNECTIONS: &str = "/sys/fs/fuse/connections";

/// Passes the host's answer on to the kernel, without blocking.
pub type Answer = Box<dyn FnOnce(file::Result) + Send>;

/// A request for the host, and what to do with its answer.
pub struct Call {
    pub request: file::Request,
    pub answer: Answer,
}

/// The mounted workspace.
pub struct Workspace {
    calls: mpsc::UnboundedSender<Call>,
    /// The trees that the next program expects, and how the kernel has each.
    trees: Mutex<Vec<(Mount, SessionStatus)>>,
    caches: Arc<Caches>,
    /// Whether the kernel may have cached any of this job's files.
    is_used: AtomicBool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum SessionStatus {
    Unmounted,
    /// The host's files may have changed since the kernel saw them.
    Stale,
    Current,
}

impl Workspace {
    /// Mounts the working directory, which makes no call.
    pub fn new(calls: mpsc::UnboundedSender<Call>) -> Result<Self> {
        let caches = Arc::new(Caches::new(calls.clone()));
        serve(working_directory(), calls.clone(), caches.clone())?;
        Ok(Self { calls, trees: Mutex::default(), caches, is_used: AtomicBool::new(false) })
    }

    /// Takes note of a job's mounts, which makes no call either. `is_resumed` if it has run before.
    pub fn plan(&self, mounts: &[Mount], is_resumed: bool) {
        let has_own = mounts.iter().any(|tree| tree.path == WORKSPACE);
        let trees = (!has_own).then(working_directory).into_iter().chain(mounts.iter().cloned());
        self.caches.set_trees(trees.clone().collect());
        self.is_used.store(is_resumed, Relaxed);
        let judge = |tree: Mount| match tree.root {
            _ if is_resumed => (tree, SessionStatus::Stale),
            NodeId::WORKSPACE if tree.path != WORKSPACE => (tree, SessionStatus::Unmounted),
            NodeId::WORKSPACE if tree.writable => (tree, SessionStatus::Current),
            NodeId::WORKSPACE => (tree, SessionStatus::Stale),
            _ => (tree, SessionStatus::Unmounted),
        };
        *self.trees.lock().unwrap_or_else(PoisonError::into_inner) = trees.map(judge).collect();
    }

    /// Readies the files for a program: carries out the plan, once, and takes in the host's changes.
    /// The host must be answering.
    pub async fn catch_up(&self) -> Result<()> {
        let trees = std::mem::take(&mut *self.trees.lock().unwrap_or_else(PoisonError::into_inner));
        for (tree, standing) in trees.into_iter().filter(|(_, it)| *it != SessionStatus::Current) {
            let (calls, caches) = (self.calls.clone(), self.caches.clone());
            let work = tokio::task::spawn_blocking(move || match standing {
                SessionStatus::Stale => hosted::apart(None, || forget(&tree)),
                _ if tree.root == NodeId::WORKSPACE => hosted::apart(None, || repeat(&tree.path)),
                _ => serve(tree, calls, caches),
            });
            work.await.context("mount a folder")??;
        }
        if self.is_used.swap(true, Relaxed) {
            self.refresh().await?;
        }
        Ok(())
    }

    /// Has the kernel see the host's files as they are now. The host must be answering.
    pub async fn refresh(&self) -> Result<()> {
        self.caches.refresh().await
    }

    /// Waits until the host has answered everything. A `write` waits for its own answer, but the
    /// pages of a shared mapping and the closing of files follow a process's end in the background.
    /// While processes are `alive` there may always be more, so that wait is short.
    pub async fn settle(&self, alive: bool) -> Result<()> {
        if settings().is_some() {
            return hosted::settle(alive).await;
        }
        let mut patience = if alive { 0..20 } else { 0..u32::MAX };
        for connection in fs::read_dir(CONNECTIONS).context("list the FUSE connections")? {
            let waiting = connection.context("list the FUSE connections")?.path().join("waiting");
            while fs::read(&waiting).context("count the workspace's requests")? != b"0\n"
                && patience.next().is_some()
            {
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
        }
        Ok(())
    }
}

fn working_directory() -> Mount {
    Mount { path: WORKSPACE.into(), root: NodeId::WORKSPACE, writable: true }
}

fn flags(tree: &Mount) -> MountFlags {
    let flags = MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOATIME;
    if tree.writable { flags } else { flags | MountFlags::RDONLY }
}

/// Makes the kernel drop all that it can of a tree.
fn forget(tree: &Mount) -> Result<()> {
    // gVisor cannot remount. The host still refuses writes to a read-only tree.
    if is_gvisor() {
        thread::sleep(filesystem::lifetime());
        return Ok(());
    }
    caches::remount(tree)?;
    // The top is always in use, and so would keep its listing.
    let top = File::open(&tree.path).context(format_args!("open {}", tree.path))?;
    fadvise(top, 0, None, Advice::DontNeed).context(format_args!("forget {}", tree.path))
}

/// Shows the working directory at `path` too. What was there stays within reach.
fn repeat(path: &str) -> Result<()> {
    for (from, to) in [(path, FORMER_HOME), (WORKSPACE, path)] {
        fs::create_dir_all(from).and_then(|()| fs::create_dir_all(to)).context("create a home")?;
        mount_bind(from, to).context(format_args!("show {from} at {to}"))?;
    }
    Ok(())
}

fn open_device() -> Result<OwnedFd> {
    let device = File::options().read(true).write(true).open("/dev/fuse");
    device.map(Into::into).context("open /dev/fuse")
}

/// Mounts a tree, and serves it from a new thread.
fn serve(tree: Mount, calls: mpsc::UnboundedSender<Call>, caches: Arc<Caches>) -> Result<()> {
    let device = hosted::take_device().unwrap_or_else(open_device)?;
    let options = format!(
        "fd={},rootmode=40000,user_id={USER_ID},group_id={USER_ID},max_read={MAX_CHUNK},\
         default_permissions,allow_other",
        device.as_raw_fd()
    );
    let options = CString::new(options).context("word the workspace's options")?;
    hosted::apart(Some(device.as_raw_fd()), || {
        fs::create_dir_all(&tree.path).context(format_args!("create {}", tree.path))?;
        mount("workspace", &tree.path, "fuse", flags(&tree), options.as_c_str())
            .context(format_args!("mount {}", tree.path))?;
        hosted::note_mount(&tree.path)
    })?;
    let remote = Remote::new(calls, tree.root, caches.clone());
    let session = Session::from_fd(remote, device, SessionACL::All, Config::default())
        .context("start the workspace's FUSE session")?;
    caches.add_notifier(tree.root, session.notifier());
    let serve = move || {
        let cause = session.run().err().map_or("it was unmounted".into(), |e| e.to_string());
        crate::init::abandon(&Error::new("serve the workspace", cause))
    };
    thread::Builder::new().spawn(serve).map(drop).context("start the workspace's thread")
}
