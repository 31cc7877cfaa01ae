//! The wasm tier: a few worker processes, each of which holds many sandboxes.

use std::ffi::OsString;
use std::fs::{self, File};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use rung_jail::{Budget, Profile};
use rung_store::{Part, PathContext};
use rung_wasm_runtimes::{Half, Language, MAX_MEMORY, Worker};
use rung_wire::{Channel, ToGuest};
use tokio::sync::{Mutex, OnceCell};

use crate::child::{Link, Role, enter_jail};
use crate::error::blocking;
use crate::sandbox::Home;
use crate::tier::Pending;
use crate::{
    ByteSize, Context, Ending, Error, Frozen, Grants, Job, Limits, Policy, Program, Report, Result,
    Sandbox, Stdin, Streams, Thaw, Tier, Warden, Workspace,
};

/// The sandboxes of one worker. Each slot costs a little at every start, so more jobs than this get
/// more workers.
const CAPACITY: u32 = 16;
/// The idle workers that are kept for each processor, of all tenants together.
const IDLE_WORKERS: usize = 4;
const MAX_STREAMS: usize = 256;
/// A worker runs on one thread. Each sandbox has its own limit, and may keep a copy of its memory.
const BUDGET: Budget = Budget { memory: 2 * MAX_MEMORY * CAPACITY as u64, threads: 16, cpus: 2 };
/// The file of a saved interpreter, and how it travels.
const STATE: &str = "interpreter";
const PIECE: usize = 4 << 20;
const TRANSFER: Limits =
    Limits { time: Duration::from_secs(120), cpu: Duration::MAX, report: 2 * MAX_MEMORY };

pub(crate) const WORKER: Role =
    Role { name: c"rung-worker", title: "the wasm worker", main: serve };

/// Runs one language on wasmtime.
pub struct WasmTier {
    language: Language,
    context: Context,
    current: OnceCell<Arc<Runtime>>,
    processors: OnceLock<usize>,
    /// The one that was used longest ago comes first.
    workers: Mutex<Vec<Hand>>,
}

/// A worker, and what it serves.
struct Hand {
    runtime: Arc<Runtime>,
    tenant: Arc<str>,
    link: Arc<Link>,
}

impl Hand {
    /// Each sandbox holds its worker.
    fn load(&self) -> usize {
        Arc::strong_count(&self.link) - 1
    }
}

/// One build of the interpreter. A paused session may need an older one than new jobs get.
pub(crate) struct Runtime {
    /// Its code, its memory and its pack.
    pub parts: [Part; 3],
    native: [PathBuf; 2],
}

impl WasmTier {
    /// The most memory that a job can have in this tier.
    pub const MAX_MEMORY: ByteSize = ByteSize(MAX_MEMORY);

    /// Starts nothing until the first job.
    pub fn new(context: Context, language: Language) -> Self {
        Self {
            language,
            context,
            current: OnceCell::new(),
            processors: OnceLock::new(),
            workers: Mutex::default(),
        }
    }

    async fn current(&self) -> Result<&Arc<Runtime>> {
        let open = || async {
            let language = self.language;
            let built = self.context.cached(
                move |store| language.find(store),
                move |store, progress| language.ensure(store, progress),
            );
            let built = built.await?;
            let [code, memory, pack] = built.portable().map(Part::open);
            Ok(Arc::new(Runtime { parts: [code?, memory?, pack?], native: built.native() }))
        };
        self.current.get_or_try_init(open).await
    }

    /// The runtime that has these parts. It never waits for the current one to be built.
    async fn runtime(&self, parts: &[Part]) -> Result<Arc<Runtime>> {
        let [code, memory, pack] = parts else {
            return Err(Error::failed("the saved interpreter names no runtime"));
        };
        if self.is_prepared()? && self.current().await?.parts[1].id() == memory.id() {
            return self.current().await.cloned();
        }
        let adapt = |half: Half, part: Part| {
            self.context.build(move |store, progress| half.adapt(store, progress, &part))
        };
        let native =
            [adapt(Half::Code, code.clone()).await?, adapt(Half::Memory, memory.clone()).await?];
        Ok(Arc::new(Runtime { parts: [code, memory, pack].map(Part::clone), native }))
    }

    fn processors(&self) -> usize {
        *self.processors.get_or_init(|| std::thread::available_parallelism().map_or(1, usize::from))
    }

    /// The longest idle worker, else a new one while there are processors for it, else the least busy.
    async fn worker(&self, runtime: &Arc<Runtime>, tenant: &Arc<str>) -> Result<Arc<Link>> {
        let mut workers = self.workers.lock().await;
        self.dismiss(&mut workers);
        let suitable = || {
            let suits = |it: &Hand| it.tenant == *tenant && it.runtime.native == runtime.native;
            let loads = workers.iter().enumerate().filter(move |(_, it)| suits(it));
            loads.map(|(at, it)| (it.load(), at)).filter(|(load, _)| *load < CAPACITY as usize)
        };
        if let Some((load, at)) = suitable().min() {
            // One that has just answered is still resetting that instance, so two take turns.
            let wanted = if load == 0 { self.processors().min(2) } else { self.processors() };
            if suitable().count() >= wanted {
                let link = workers[at].link.clone();
                workers[at..].rotate_left(1);
                return Ok(link);
            }
        }
        let [code, memory] = runtime.native.each_ref().map(|it| File::open(it).at("open", it));
        let files = vec![code?.into(), memory?.into(), runtime.parts[2].reopen()?.into()];
        let (child, pipe) = self.context.children.spawn(WORKER, &[], files, BUDGET).await?;
        // The worker's own streams are refused: wasm has no way out.
        let worker =
            Arc::new(Link { child: child.into(), channel: Channel::host(pipe, MAX_STREAMS).0 });
        workers.push(Hand {
            runtime: runtime.clone(),
            tenant: tenant.clone(),
            link: worker.clone(),
        });
        Ok(worker)
    }

    fn dismiss(&self, workers: &mut Vec<Hand>) {
        let idle = workers.iter().filter(|it| it.load() == 0).count();
        let mut excess = idle.saturating_sub(IDLE_WORKERS * self.processors());
        workers.retain(|it| {
            let is_current = self.current.get().is_some_and(|own| Arc::ptr_eq(own, &it.runtime));
            let goes = it.load() == 0 && (excess > 0 || !is_current);
            excess = excess.saturating_sub(goes.into());
            !goes && !it.link.channel.is_closed()
        });
    }

    /// Asks for a sandbox, without waiting for it.
    async fn start(&self, runtime: Arc<Runtime>, job: &Job) -> Result<Sandbox> {
        let mut sandbox =
            Sandbox::new(self.worker(&runtime, &job.tenant).await?, Home::Wasm(runtime)).await?;
        sandbox.queue(&ToGuest::Open(job.setup(&Default::default()))).map(|()| sandbox)
    }

    async fn load(&self, frozen: &Frozen, job: &Job) -> Result<Sandbox> {
        let mut sandbox = self.start(self.runtime(&frozen.parts).await?, job).await?;
        let path = frozen.folder.join(STATE);
        let state = blocking(move || Ok(fs::read(&path).at("read", &path)?)).await?;
        for piece in state.chunks(PIECE).chain([&[][..]]) {
            transfer(&mut sandbox, Program::Load(piece.into()), "load").await?;
        }
        Ok(sandbox)
    }
}

impl Tier for WasmTier {
    fn is_prepared(&self) -> Result<bool> {
        Ok(self.current.initialized() || self.language.find(&self.context.store)?.is_some())
    }

    fn prepare<'a>(&'a self, _: &'a Policy) -> Pending<'a, ()> {
        Box::pin(async { self.current().await.map(drop) })
    }

    fn open<'a>(&'a self, job: &'a Job, _: &'a mut Streams<'_>) -> Pending<'a, Sandbox> {
        Box::pin(async { self.start(self.current().await?.clone(), job).await })
    }

    fn tidy(&self) -> Pending<'_, ()> {
        Box::pin(async {
            self.dismiss(&mut *self.workers.lock().await);
            Ok(())
        })
    }

    fn thaw<'a>(
        &'a self,
        frozen: &'a Frozen,
        job: &'a Job,
        _: &'a Warden,
        how: Thaw,
    ) -> Pending<'a, Sandbox> {
        Box::pin(async move {
            match how {
                Thaw::Whole => self.load(frozen, job).await,
                Thaw::Files => self.start(self.current().await?.clone(), job).await,
            }
        })
    }
}

/// Writes a sandbox's interpreter into `folder`.
pub(crate) async fn save(sandbox: &mut Sandbox, folder: &Path) -> Result<()> {
    let (report, path) = (transfer(sandbox, Program::Save, "save").await?, folder.join(STATE));
    blocking(move || {
        Ok(fs::write(&path, report.get("state").unwrap_or_default()).at("write", &path)?)
    })
    .await
}

/// Runs a program of the worker's own, which touches no file.
async fn transfer(sandbox: &mut Sandbox, program: Program, verb: &str) -> Result<Report> {
    let mut nothing = Workspace::new(&Grants::default(), Policy::default().quota(), PathBuf::new());
    let (ran, _) = sandbox.run_unseen(program, TRANSFER, &mut nothing, &mut Stdin::empty()).await?;
    match ran.ending {
        Ending::Returned(0) => Ok(ran.report),
        Ending::Failed(why) => Err(Error::failed(format!("cannot {verb} the interpreter: {why}"))),
        other => Err(Error::failed(format!("cannot {verb} the interpreter: {other:?}"))),
    }
}

/// The worker process.
fn serve(_: Vec<OsString>) -> Result<()> {
    let [parent, code, memory, pack] = rung_jail::inherit()?;
    let parent = UnixStream::from(parent);
    let worker = Worker::load([code, memory, pack].map(File::from), None, CAPACITY)
        .map_err(Error::failed)?;
    enter_jail(&parent, &Profile::worker())?;
    worker.serve(parent).map_err(Error::failed)
}
