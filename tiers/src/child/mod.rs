//! rung's child processes. Each is this same program, with a hidden first argument.

mod process;
mod role;

use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::sync::Arc;

use parking_lot::Mutex;
use rung_jail::{Budget, Cgroup, CgroupRoot, DescriptorSender, LayerKind};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::sync::watch;

pub use self::process::Child;
use self::role::{MARKER, PROBE};
pub use self::role::{Role, enter_jail, limit_memory, run_child};
use crate::{Doing, Layer, Result, javascript};

/// The longest report that a child may send on how it entered its jail.
const MAX_JAIL_REPORT: u64 = 1 << 16;

/// The socket that carries a child's channel.
pub type Pipe = BufReader<tokio::net::UnixStream>;

/// Starts child processes, and knows whether any child or build is still going. Clones share that.
#[derive(Clone, Default)]
pub struct Children {
    cgroup_root: Arc<CgroupRoot>,
    running: watch::Sender<()>,
    /// A child that was started before any job asked for one.
    early: Arc<Mutex<Option<WaitingChild>>>,
}

/// A child that waits for its descriptors.
struct WaitingChild {
    role: Role,
    process: tokio::process::Child,
    descriptors: DescriptorSender,
}

impl WaitingChild {
    fn start(role: Role, arguments: &[OsString]) -> Result<Self> {
        let (mut command, descriptors) = rung_jail::command_ahead("/proc/self/exe")?;
        command.arg0("rung").arg(MARKER).arg(&*role.name.to_string_lossy()).args(arguments);
        let process = tokio::process::Command::from(command).spawn();
        let process = process.doing(&format!("start {}", role.title))?;
        Ok(Self { role, process, descriptors })
    }
}

impl Children {
    /// Makes each child's cgroup under `cgroup_root`.
    pub fn new(cgroup_root: CgroupRoot) -> Self {
        Self { cgroup_root: cgroup_root.into(), ..Self::default() }
    }

    /// Waits until every child that has been dropped is gone, and every build has returned.
    pub async fn gone(&self) {
        if let Some(mut early) = self.take_early() {
            let _ = early.process.kill().await;
        }
        self.running.closed().await;
    }

    /// Has the kernel load a child's program while this process prepares its first job. `role` must
    /// take no arguments. The next [`spawn`](Self::spawn) uses the child, or else ends it.
    pub fn start_early(&self, role: Role) {
        let mut early = self.early.lock();
        if early.is_none() {
            // The job that needs the child will report a failure.
            *early = WaitingChild::start(role, &[]).ok();
        }
    }

    fn take_early(&self) -> Option<WaitingChild> {
        let mut early = self.early.lock().take()?;
        matches!(early.process.try_wait(), Ok(None)).then_some(early)
    }

    /// Returns the early child if it has `role`, and else a new one.
    async fn take_or_start(&self, role: Role, arguments: &[OsString]) -> Result<WaitingChild> {
        // The parser runs before a job's sandbox is opened, so the early child may yet be needed.
        if role.name != javascript::PARSER.name
            && let Some(mut early) = self.take_early()
        {
            if early.role.name == role.name {
                return Ok(early);
            }
            let _ = early.process.kill().await;
        }
        WaitingChild::start(role, arguments)
    }

    /// Returns the layers of the jail that this host lacks.
    pub async fn probe_jail(&self) -> Result<Vec<Layer>> {
        let budget = Budget { memory: 256 << 20, threads: 16, cpus: 1 };
        let (child, _) = self.spawn(PROBE, &[], Vec::new(), budget).await?;
        Ok(child.weakened.clone())
    }

    /// Holds up [`gone`](Self::gone) until the result is dropped.
    pub fn hold(&self) -> watch::Receiver<()> {
        self.running.subscribe()
    }

    /// Starts a child, whose first descriptor is the channel, and waits until it is in its jail.
    pub async fn spawn(
        &self,
        role: Role,
        arguments: &[OsString],
        files: Vec<OwnedFd>,
        budget: Budget,
    ) -> Result<(Child, Pipe)> {
        let start = format!("start {}", role.title);
        let (ours, theirs) = UnixStream::pair().doing(&start)?;
        let WaitingChild { process, descriptors, .. } = self.take_or_start(role, arguments).await?;
        descriptors.send([theirs.into()].into_iter().chain(files).collect())?;
        let cgroup = process.id().and_then(|id| Cgroup::confine(&self.cgroup_root, id, budget));
        let has_cgroup = cgroup.is_some();
        let mut child = Child::supervise(role, process, cgroup, self.hold());

        ours.set_nonblocking(true).doing(&start)?;
        let mut pipe = BufReader::new(tokio::net::UnixStream::from_std(ours).doing(&start)?);
        // Processes that the child started before it was moved would stay outside the cgroup.
        if role.forks && pipe.write_u8(0).await.is_err() {
            return Err(child.lost().await);
        }
        let mut line = Vec::new();
        let read = (&mut pipe).take(MAX_JAIL_REPORT).read_until(b'\n', &mut line).await;
        if read.is_err() || line.is_empty() {
            return Err(child.lost().await);
        }
        child.weakened = rung_jail::read_report(&line[..])?;
        if role.forks && !has_cgroup {
            let cause = Cgroup::check(&self.cgroup_root).err();
            let cause = cause.unwrap_or_else(|| "the kernel refused one".into());
            child.weakened.push(Layer { kind: LayerKind::Cgroups, cause });
        }
        Ok((child, pipe))
    }
}
