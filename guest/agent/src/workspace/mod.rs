//! `/workspace` and the mounts: FUSE file systems whose every operation is a request to the host.

mod caches;
mod convert;
mod filesystem;
pub mod hosted;
mod replay;
mod router;
pub mod tmp;

use std::ffi::CString;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use fuser::{Config, Session, SessionACL};
use parking_lot::Mutex;
use rung_wire::file::{Errno, NodeId};
use rung_wire::layout::{FORMER_HOME, USER_ID, WORKSPACE};
use rung_wire::{MAX_CHUNK, Mount};
use rustix::fs::{Advice, fadvise};
use rustix::mount::{MountFlags, mount, mount_bind};

use self::caches::Caches;
use self::filesystem::Remote;
pub use self::replay::ReplayView;
use self::router::Router;
pub use self::router::{Answer, FileCall, FileCalls};
use crate::error::{Doing, Error, Result};
use crate::init::hosted::{is_gvisor, settings};
use crate::requests::thread::as_user;

const CONNECTIONS: &str = "/sys/fs/fuse/connections";

/// The mounted workspace.
pub struct Workspace {
    router: Router,
    /// Held while a plan is carried out, so that no other program starts before its mounts are made.
    mounting: tokio::sync::Mutex<()>,
    /// The trees that the next program expects, and how the kernel has each.
    trees: Mutex<Vec<(Mount, MountState)>>,
    caches: Arc<Caches>,
    /// Whether the kernel may have cached any of this job's files.
    is_used: AtomicBool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum MountState {
    Unmounted,
    /// The host's files may have changed since the kernel saw them.
    Stale,
    Current,
}

impl Workspace {
    /// Mounts the working directory, which makes no call.
    pub fn new(calls: FileCalls) -> Result<Self> {
        let router = Router::new(calls);
        let caches = Arc::new(Caches::new(router.clone()));
        serve(working_directory(), router.clone(), caches.clone())?;
        Ok(Self {
            router,
            mounting: tokio::sync::Mutex::default(),
            trees: Mutex::default(),
            caches,
            is_used: AtomicBool::new(false),
        })
    }

    /// Takes note of a job's mounts, which makes no call either. `is_resumed` if it has run before.
    pub fn plan(&self, mounts: &[Mount], is_resumed: bool) {
        let has_own = mounts.iter().any(|tree| tree.path == WORKSPACE);
        let trees = (!has_own).then(working_directory).into_iter().chain(mounts.iter().cloned());
        self.caches.set_trees(trees.clone().collect());
        self.is_used.store(is_resumed, Relaxed);
        let with_state = |tree: Mount| match tree.root {
            _ if is_resumed => (tree, MountState::Stale),
            NodeId::WORKSPACE if tree.path != WORKSPACE => (tree, MountState::Unmounted),
            NodeId::WORKSPACE if tree.writable => (tree, MountState::Current),
            NodeId::WORKSPACE => (tree, MountState::Stale),
            _ => (tree, MountState::Unmounted),
        };
        *self.trees.lock() = trees.map(with_state).collect();
    }

    /// Readies the files for a program: carries out the plan, once, and takes in the host's changes.
    /// The host must be answering.
    pub async fn catch_up(&self) -> Result<()> {
        let mounting = self.mounting.lock().await;
        let trees = std::mem::take(&mut *self.trees.lock());
        for (tree, state) in trees.into_iter().filter(|(_, state)| *state != MountState::Current) {
            let router = self.router.clone();
            let caches = self.caches.clone();
            let work = tokio::task::spawn_blocking(move || match state {
                MountState::Stale => hosted::without_devices(None, || forget(&tree, &tree.path)),
                _ if tree.root == NodeId::WORKSPACE => {
                    hosted::without_devices(None, || show_at(&tree.path))
                }
                _ => serve(tree, router, caches),
            });
            work.await.doing("mount a folder")??;
        }
        drop(mounting);
        if self.is_used.swap(true, Relaxed) {
            self.refresh().await?;
        }
        Ok(())
    }

    /// Has the kernel see the host's files as they are now. The host must be answering.
    pub async fn refresh(&self) -> Result<()> {
        self.caches.refresh().await
    }

    /// Copies the workspace's `/tmp` into the sandbox's own. The host must be answering.
    pub async fn import_tmp(&self) -> Result<()> {
        let router = self.router.clone();
        let ask = move |request| {
            let answer = router.ask(request).blocking_recv().map_err(io::Error::other)?;
            answer.map_err(|errno: Errno| io::Error::from_raw_os_error(errno.linux()))
        };
        as_user(false, || tmp::import(Path::new("/tmp"), ask)).await.doing("copy /tmp")
    }

    /// Makes a view of the files of a replay, whose requests go to `calls`.
    pub async fn replay_view(&self, calls: FileCalls) -> Result<ReplayView> {
        ReplayView::new(self.router.clone(), self.caches.trees(), calls).await
    }

    /// Waits until the host has answered everything. A `write` waits for its own answer, but the
    /// pages of a shared mapping and the closing of files follow a process's end in the background.
    /// While processes are `alive` there may always be more, so that wait is short.
    pub async fn wait_for_requests(&self, alive: bool) -> Result<()> {
        if settings().is_some() {
            return hosted::wait_for_requests(alive).await;
        }
        let mut polls = if alive { 0..20 } else { 0..u32::MAX };
        for connection in fs::read_dir(CONNECTIONS).doing("list the FUSE connections")? {
            let waiting = connection.doing("list the FUSE connections")?.path().join("waiting");
            while fs::read(&waiting).doing("count the workspace's requests")? != b"0\n"
                && polls.next().is_some()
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

/// Makes the kernel drop all that it can of a tree, and the listing of the folder `top` in it.
fn forget(tree: &Mount, top: &str) -> Result<()> {
    // gVisor cannot remount. The host still refuses writes to a read-only tree.
    if is_gvisor() {
        thread::sleep(filesystem::lifetime());
        return Ok(());
    }
    caches::remount(tree)?;
    // The top is always in use, and so would keep its listing.
    let folder = File::open(top).doing(format_args!("open {top}"))?;
    fadvise(folder, 0, None, Advice::DontNeed).doing(format_args!("forget {top}"))
}

/// Shows the working directory at `path` too. What was there stays within reach.
fn show_at(path: &str) -> Result<()> {
    for (from, to) in [(path, FORMER_HOME), (WORKSPACE, path)] {
        fs::create_dir_all(from).and_then(|()| fs::create_dir_all(to)).doing("create a home")?;
        mount_bind(from, to).doing(format_args!("show {from} at {to}"))?;
    }
    Ok(())
}

fn open_device() -> Result<OwnedFd> {
    let device = File::options().read(true).write(true).open("/dev/fuse");
    device.map(Into::into).doing("open /dev/fuse")
}

/// Mounts a tree, and serves it from a new thread.
fn serve(tree: Mount, router: Router, caches: Arc<Caches>) -> Result<()> {
    let device = hosted::take_device().unwrap_or_else(open_device)?;
    let options = format!(
        "fd={},rootmode=40000,user_id={USER_ID},group_id={USER_ID},max_read={MAX_CHUNK},\
         default_permissions,allow_other",
        device.as_raw_fd()
    );
    let options = CString::new(options).doing("word the workspace's options")?;
    hosted::without_devices(Some(device.as_raw_fd()), || {
        fs::create_dir_all(&tree.path).doing(format_args!("create {}", tree.path))?;
        mount("workspace", &tree.path, "fuse", flags(&tree), options.as_c_str())
            .doing(format_args!("mount {}", tree.path))?;
        hosted::note_mount(&tree.path)
    })?;
    let remote = Remote::new(router, tree.root, caches.clone());
    let session = Session::from_fd(remote, device, SessionACL::All, Config::default())
        .doing("start the workspace's FUSE session")?;
    caches.add_notifier(tree.root, session.notifier());
    let serve = move || {
        let cause = session.run().err().map_or("it was unmounted".into(), |e| e.to_string());
        crate::init::exit_with_error(&Error::new("serve the workspace", cause))
    };
    thread::Builder::new().spawn(serve).map(drop).doing("start the workspace's thread")
}
