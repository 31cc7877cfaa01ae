//! The worker processes, each of which holds many sandboxes of one runtime and one tenant.

use std::ffi::OsString;
use std::fs::File;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use rung_jail::{Budget, Profile};
use rung_tiers::{Children, Doing, Error, Link, Result, Role, enter_jail};
use rung_wasm_runtimes::{MAX_MEMORY, Worker, WorkerFiles};
use rung_wire::Channel;
use tokio::sync::Mutex;

use super::Runtime;
use crate::shell::{self, MappedShell};

/// The sandboxes of one worker. Each slot costs a little at every start, so more jobs than this get
/// more workers.
const CAPACITY: u32 = 16;
/// The sandboxes of a worker whose native code has over [`LARGE_CODE`] bytes, as the data pack's has.
/// Such a worker takes more memory of its own, so more sessions share that.
const LARGE_CAPACITY: u32 = 48;
const LARGE_CODE: u64 = 48 << 20;
/// The idle workers that are kept for each processor, of all tenants together.
const IDLE_WORKERS: usize = 4;
/// How long an idle worker is kept, unless it has a default runtime.
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_STREAMS: usize = 256;
/// A worker runs on one thread. Each sandbox has its own limit, and may keep a copy of its memory.
const BUDGET: Budget =
    Budget { memory: 2 * MAX_MEMORY * LARGE_CAPACITY as u64, threads: 16, cpus: 2 };

pub const WORKER: Role = Role::new(c"rung-worker", "the wasm worker", serve);

/// The workers of one tier.
#[derive(Default)]
pub struct WorkerPool {
    processors: OnceLock<usize>,
    /// The worker that was used longest ago comes first.
    workers: Mutex<Vec<PooledWorker>>,
}

/// What a worker maps, and whose sandboxes it holds.
pub struct WorkerKind {
    pub runtime: Arc<Runtime>,
    pub shell: Option<Arc<MappedShell>>,
    pub tenant: Arc<str>,
}

/// A worker process, and what it serves.
struct PooledWorker {
    kind: WorkerKind,
    capacity: u32,
    link: Arc<Link>,
    /// The number of its [`WorkerLease`]s.
    sandboxes: Arc<AtomicU32>,
    last_used: Instant,
}

/// The room for one sandbox in a worker, until it is dropped.
pub struct WorkerLease {
    link: Arc<Link>,
    sandboxes: Arc<AtomicU32>,
}

impl WorkerLease {
    pub fn link(&self) -> &Arc<Link> {
        &self.link
    }
}

impl Drop for WorkerLease {
    fn drop(&mut self) {
        self.sandboxes.fetch_sub(1, Ordering::Relaxed);
    }
}

impl WorkerKind {
    fn is_the_same(&self, other: &Self) -> bool {
        let has_same_shell = match (&self.shell, &other.shell) {
            (Some(own), Some(other)) => Arc::ptr_eq(own, other) || own.maps_the_same(other),
            (own, other) => own.is_none() && other.is_none(),
        };
        self.tenant == other.tenant && self.runtime.maps_the_same(&other.runtime) && has_same_shell
    }

    /// Returns the files to map, in the order in which [`serve`] takes them.
    fn descriptors(&self) -> Result<Vec<OwnedFd>> {
        let Runtime { code, memory, stdlib, .. } = &*self.runtime;
        let parts = [&code.native, &memory.native, stdlib].into_iter();
        let files = parts.chain(self.runtime.packages()).map(|part| Ok(part.reopen()?.into()));
        let mut descriptors = files.collect::<Result<Vec<_>>>()?;
        if let Some(shell) = &self.shell {
            descriptors.extend(shell.descriptors()?);
        }
        Ok(descriptors)
    }
}

impl PooledWorker {
    async fn spawn(children: &Children, kind: WorkerKind) -> Result<Self> {
        let capacity = capacity_for(&kind.runtime.code.native.reopen()?)?;
        let (child, pipe) = children.spawn(WORKER, &[], kind.descriptors()?, BUDGET).await?;
        // Streams that the worker opens are refused: wasm has no way out.
        let (channel, _) = Channel::host(pipe, MAX_STREAMS);
        Ok(Self {
            kind,
            capacity,
            link: Link::new(child.into(), channel),
            sandboxes: Arc::default(),
            last_used: Instant::now(),
        })
    }

    fn load(&self) -> u32 {
        self.sandboxes.load(Ordering::Relaxed)
    }

    fn lease(&mut self) -> WorkerLease {
        self.last_used = Instant::now();
        self.sandboxes.fetch_add(1, Ordering::Relaxed);
        WorkerLease { link: self.link.clone(), sandboxes: self.sandboxes.clone() }
    }
}

impl WorkerPool {
    /// Takes room for a sandbox: in the longest idle worker, else in a new one while there are
    /// processors for it, else in the least busy.
    pub async fn lease(&self, children: &Children, kind: WorkerKind) -> Result<WorkerLease> {
        let mut workers = self.workers.lock().await;
        self.evict(&mut workers);
        let mut worker = match self.choose(&workers, &kind) {
            Some(index) => workers.remove(index),
            None => {
                tracing::debug!(running = workers.len(), "starting a wasm worker");
                PooledWorker::spawn(children, kind).await?
            }
        };
        let lease = worker.lease();
        workers.push(worker);
        Ok(lease)
    }

    /// Ends the idle workers that new jobs are not likely to need.
    pub async fn tidy(&self) {
        self.evict(&mut *self.workers.lock().await);
    }

    /// Returns the index of the worker for a new sandbox, unless another should be started.
    fn choose(&self, workers: &[PooledWorker], kind: &WorkerKind) -> Option<usize> {
        let suitable = workers
            .iter()
            .enumerate()
            .filter(|(_, worker)| worker.kind.is_the_same(kind) && worker.load() < worker.capacity);
        let (load, index) = suitable.clone().map(|(index, worker)| (worker.load(), index)).min()?;
        // A worker that has just answered is still resetting that instance, so two take turns.
        let wanted = if load == 0 { self.processors().min(2) } else { self.processors() };
        (suitable.count() >= wanted).then_some(index)
    }

    /// Removes the workers that have died, and the idle ones that are stale or in excess.
    fn evict(&self, workers: &mut Vec<PooledWorker>) {
        workers.retain(|worker| {
            let is_lost = worker.link.channel.is_closed();
            if is_lost {
                tracing::warn!(sandboxes = worker.load(), "a wasm worker was lost");
            }
            !is_lost
        });
        let idle = workers.iter().filter(|worker| worker.load() == 0).count();
        let mut excess = idle.saturating_sub(IDLE_WORKERS * self.processors());
        workers.retain(|worker| {
            let is_stale =
                || !worker.kind.runtime.is_default && worker.last_used.elapsed() > IDLE_TIMEOUT;
            let is_evicted = worker.load() == 0 && (excess > 0 || is_stale());
            if is_evicted {
                tracing::debug!("ending an idle wasm worker");
                excess = excess.saturating_sub(1);
            }
            !is_evicted
        });
    }

    fn processors(&self) -> usize {
        *self.processors.get_or_init(|| std::thread::available_parallelism().map_or(1, usize::from))
    }
}

/// Returns the sandboxes that a worker with this native `code` holds.
fn capacity_for(code: &File) -> Result<u32> {
    let size = code.metadata().doing("read the interpreter's size")?.len();
    Ok(if size > LARGE_CODE { LARGE_CAPACITY } else { CAPACITY })
}

/// The worker process. It has no arguments, so that it can be started before its job is known.
fn serve(_: Vec<OsString>) -> Result<()> {
    let mut inherited = rung_jail::inherit_all()?.into_iter();
    let mut next = || inherited.next().ok_or(rung_jail::Error::NotAChild);
    let parent = UnixStream::from(next()?);
    let code = next()?.into();
    let memory = next()?.into();
    let stdlib = next()?.into();
    let mut packages = inherited.map(File::from).collect();
    let shell = shell::inherit(&mut packages)?;
    let files = WorkerFiles { code, memory, stdlib, packages, shell };
    let capacity = capacity_for(&files.code)?;
    let worker = Worker::load(files, capacity).map_err(Error::failed)?;
    enter_jail(&parent, &Profile::worker())?;
    worker.serve(parent).map_err(Error::failed)
}
