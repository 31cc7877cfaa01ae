//! `/workspace` and the mounts: FUSE file systems whose every operation is a request to the host.

mod convert;
mod filesystem;

use std::ffi::CString;
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::sync::{Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use fuser::{Config, Session, SessionACL};
use rung_wire::file::{self, NodeId};
use rung_wire::layout::{USER_ID, WORKSPACE};
use rung_wire::{MAX_CHUNK, Mount};
use rustix::mount::{MountFlags, mount, mount_remount};
use tokio::sync::mpsc;

use self::filesystem::Remote;
use crate::error::{Context, Error, Result};

const CONNECTIONS: &str = "/sys/fs/fuse/connections";
const FLAGS: MountFlags = MountFlags::NOSUID.union(MountFlags::NODEV).union(MountFlags::NOATIME);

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
    /// The trees beside the working directory, and whether each has been mounted.
    others: Mutex<Vec<(Mount, bool)>>,
}

impl Workspace {
    /// Mounts the working directory, which makes no call.
    pub fn new(calls: mpsc::UnboundedSender<Call>) -> Result<Self> {
        let own = Mount { path: WORKSPACE.into(), root: NodeId::WORKSPACE, writable: true };
        serve(&own, calls.clone())?;
        Ok(Self { calls, others: Mutex::default() })
    }

    /// Takes note of a job's mounts, which makes no call either.
    pub fn plan(&self, mounts: &[Mount]) -> Result<()> {
        let mut others = self.others.lock().unwrap_or_else(PoisonError::into_inner);
        for tree in mounts {
            if tree.root != NodeId::WORKSPACE && others.iter().all(|(known, _)| known != tree) {
                others.push((tree.clone(), false));
            } else if tree.root == NodeId::WORKSPACE && !tree.writable {
                mount_remount(WORKSPACE, FLAGS | MountFlags::BIND | MountFlags::RDONLY, c"")
                    .context("make the workspace read-only")?;
            }
        }
        Ok(())
    }

    /// Mounts the other trees, once. Their paths may lead through the working directory, so the
    /// host must be answering.
    pub async fn mount_the_rest(&self) -> Result<()> {
        let mut rest = Vec::new();
        for (tree, is_mounted) in &mut *self.others.lock().unwrap_or_else(PoisonError::into_inner) {
            rest.extend((!std::mem::replace(is_mounted, true)).then(|| tree.clone()));
        }
        for tree in rest {
            let calls = self.calls.clone();
            let work = tokio::task::spawn_blocking(move || {
                fs::create_dir_all(&tree.path).context(format_args!("create {}", tree.path))?;
                serve(&tree, calls)
            });
            work.await.context("mount a folder")??;
        }
        Ok(())
    }

    /// Waits until the host has answered everything. A `write` waits for its own answer, but the
    /// pages of a shared mapping and the closing of files follow a process's end in the background.
    /// While processes are `alive` there may always be more, so that wait is short.
    pub async fn settle(&self, alive: bool) -> Result<()> {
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

/// Mounts a tree, and serves it from a new thread.
fn serve(tree: &Mount, calls: mpsc::UnboundedSender<Call>) -> Result<()> {
    let device = File::options().read(true).write(true).open("/dev/fuse");
    let device = device.context("open /dev/fuse")?;
    let options = format!(
        "fd={},rootmode=40000,user_id={USER_ID},group_id={USER_ID},max_read={MAX_CHUNK},\
         default_permissions,allow_other",
        device.as_raw_fd()
    );
    let options = CString::new(options).context("word the workspace's options")?;
    let mut flags = FLAGS;
    flags.set(MountFlags::RDONLY, !tree.writable);
    mount("workspace", &tree.path, "fuse", flags, options.as_c_str())
        .context(format_args!("mount {}", tree.path))?;
    let remote = Remote::new(calls, tree.root);
    let session = Session::from_fd(remote, device.into(), SessionACL::All, Config::default())
        .context("start the workspace's FUSE session")?;
    let serve = move || {
        let cause = session.run().err().map_or("it was unmounted".into(), |e| e.to_string());
        crate::init::abandon(&Error::new("serve the workspace", cause))
    };
    thread::Builder::new().spawn(serve).map(drop).context("start the workspace's thread")
}
