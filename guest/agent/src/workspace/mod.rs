//! `/workspace`: a FUSE file system whose every operation is a request to the host.

mod convert;
mod filesystem;

use std::ffi::CString;
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use fuser::{Config, Session, SessionACL};
use rung_wire::layout::{USER_ID, WORKSPACE};
use rung_wire::{MAX_CHUNK, file};
use rustix::mount::{MountFlags, mount};
use tokio::sync::mpsc;

use self::filesystem::Remote;
use crate::error::{Context, Error, Result};

const CONNECTIONS: &str = "/sys/fs/fuse/connections";

/// Passes the host's answer on to the kernel, without blocking.
pub type Answer = Box<dyn FnOnce(file::Result) + Send>;

/// A request for the host, and what to do with its answer.
pub struct Call {
    pub request: file::Request,
    pub answer: Answer,
}

/// The mounted workspace.
pub struct Mount {
    /// The kernel's count of the requests that have no answer yet.
    waiting: PathBuf,
}

impl Mount {
    /// Mounts the workspace and serves it from a new thread. Mounting makes no call.
    pub fn new(calls: mpsc::UnboundedSender<Call>) -> Result<Self> {
        let device = File::options().read(true).write(true).open("/dev/fuse");
        let device = device.context("open /dev/fuse")?;
        let options = format!(
            "fd={},rootmode=40000,user_id={USER_ID},group_id={USER_ID},max_read={MAX_CHUNK},\
             default_permissions,allow_other",
            device.as_raw_fd()
        );
        let options = CString::new(options).context("word the workspace's options")?;
        let flags = MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOATIME;
        mount("workspace", WORKSPACE, "fuse", flags, options.as_c_str())
            .context("mount the workspace")?;
        let session =
            Session::from_fd(Remote::new(calls), device.into(), SessionACL::All, Config::default())
                .context("start the workspace's FUSE session")?;
        let serve = move || {
            let cause = session.run().err().map_or("it was unmounted".into(), |e| e.to_string());
            crate::init::abandon(&Error::new("serve the workspace", cause))
        };
        thread::Builder::new().spawn(serve).context("start the workspace's thread")?;

        let connection = fs::read_dir(CONNECTIONS)
            .and_then(|mut entries| entries.next().transpose())
            .context(format_args!("list {CONNECTIONS}"))?
            .ok_or_else(|| Error::new("find the workspace's connection", "none is listed"))?;
        Ok(Self { waiting: connection.path().join("waiting") })
    }

    /// Waits until the host has answered everything. A `write` waits for its own answer, but the
    /// pages of a shared mapping and the closing of files follow a process's end in the background.
    pub async fn settle(&self) -> Result<()> {
        while fs::read(&self.waiting).context("count the workspace's requests")? != b"0\n" {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        Ok(())
    }
}
