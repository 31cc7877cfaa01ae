//! The wasm tier: a few worker processes, each of which holds many sandboxes.

use std::ffi::OsString;
use std::fs::File;
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use rung_jail::Profile;
use rung_wasm_runtimes::{MAX_MEMORY, Python, Worker};
use tokio::sync::{Mutex, OnceCell};

use crate::child::{Child, Role, enter_jail};
use crate::tier::Pending;
use crate::{Backend, ByteSize, Context, Error, Job, Policy, Result, Sandbox, Tier};

/// The sandboxes of one worker. Each slot costs a little at every start, so more jobs than this get
/// more workers.
const CAPACITY: u32 = 16;

pub(crate) const WORKER: Role =
    Role { name: c"rung-worker", title: "the wasm worker", main: serve, max_streams: 256 };

/// Runs Python on wasmtime.
pub struct WasmTier {
    context: Context,
    python: OnceCell<Python>,
    workers: Mutex<Vec<Arc<Child>>>,
}

impl WasmTier {
    /// The most memory that a job can have in this tier.
    pub const MAX_MEMORY: ByteSize = ByteSize(MAX_MEMORY);

    /// Starts nothing until the first job.
    pub fn new(context: Context) -> Self {
        Self { context, python: OnceCell::new(), workers: Mutex::default() }
    }

    async fn python(&self) -> Result<&Python> {
        self.python.get_or_try_init(|| self.context.cached(Python::find, Python::ensure)).await
    }

    /// An idle worker, else a new one while there are processors for it, else the least busy.
    async fn worker(&self) -> Result<Arc<Child>> {
        let python = self.python().await?;
        let mut workers = self.workers.lock().await;
        workers.retain(|worker| !worker.channel.is_closed());
        // Each sandbox holds its worker.
        let load = |worker: &&Arc<Child>| Arc::strong_count(worker) - 1;
        if let Some(worker) = workers.iter().min_by_key(load) {
            let has_room = load(&worker) < CAPACITY as usize;
            let processors = || std::thread::available_parallelism().map_or(1, usize::from);
            if load(&worker) == 0 || (has_room && workers.len() >= processors()) {
                return Ok(worker.clone());
            }
        }
        // The worker's own streams are refused: wasm has no way out.
        let (worker, _) = self.context.children.spawn(WORKER, &[], python.open()?).await?;
        let worker = Arc::new(worker);
        workers.push(worker.clone());
        Ok(worker)
    }
}

impl Tier for WasmTier {
    fn is_prepared(&self) -> Result<bool> {
        Ok(Python::find(&self.context.store)?.is_some())
    }

    fn prepare<'a>(&'a self, _: &'a Policy) -> Pending<'a, ()> {
        Box::pin(async { self.python().await.map(drop) })
    }

    fn open<'a>(&'a self, job: &'a Job) -> Pending<'a, Sandbox> {
        Box::pin(async { Sandbox::open(self.worker().await?, Backend::Wasmtime, job).await })
    }
}

/// The worker process.
fn serve(_: Vec<OsString>) -> Result<()> {
    let [parent, module, pack] = rung_jail::inherit()?;
    let parent = UnixStream::from(parent);
    let worker = Worker::load([module, pack].map(File::from), CAPACITY).map_err(Error::failed)?;
    enter_jail(&parent, &Profile::worker())?;
    worker.serve(parent).map_err(Error::failed)
}
