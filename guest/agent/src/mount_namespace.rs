//! A mount namespace beside the agent's own, which a thread keeps.

use std::sync::mpsc;
use std::thread;

use rustix::mount::{MountPropagationFlags, mount_change};
use rustix::thread::{UnshareFlags, unshare_unsafe};
use tokio::sync::oneshot;

use crate::error::{Doing, Result};

type Work = Box<dyn FnOnce() + Send>;

/// A copy of the agent's mounts. It lasts as long as this does, or any process that was started in it.
pub struct MountNamespace(mpsc::Sender<Work>);

impl MountNamespace {
    pub async fn new() -> Result<Self> {
        let (work_sender, work) = mpsc::channel::<Work>();
        let (answer, answered) = oneshot::channel();
        let keep = move || {
            let _ = answer.send(enter_new());
            // A new thread inherits the namespace. If none can start, its caller hears of that.
            for work in work {
                let _ = thread::Builder::new().spawn(work);
            }
        };
        thread::Builder::new().spawn(keep).doing("start a thread")?;
        answered.await.doing("make a mount namespace")??;
        Ok(Self(work_sender))
    }

    /// Does `work` on a new thread in the namespace.
    pub fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> oneshot::Receiver<T> {
        let (answer, answered) = oneshot::channel();
        let _ = self.0.send(Box::new(move || drop(answer.send(work()))));
        answered
    }
}

fn enter_new() -> Result<()> {
    // SAFETY: only `UnshareFlags::FILES` can invalidate descriptors.
    unsafe { unshare_unsafe(UnshareFlags::NEWNS | UnshareFlags::FS) }
        .doing("make a mount namespace")?;
    mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)
        .doing("keep a namespace's mounts to itself")
}
