//! The wasm tier: a few worker processes, each of which holds many sandboxes.

mod numpy;
mod preload;
mod saved;
mod workers;

use std::sync::{Arc, OnceLock};

use rung_store::Part;
use rung_wasm_runtimes::{Half, Language, MAX_MEMORY};
use rung_wire::ToGuest;
use tokio::sync::OnceCell;

pub use self::numpy::NumpyPack;
use self::preload::Furnished;
pub(crate) use self::saved::save;
pub(crate) use self::workers::WORKER;
use self::workers::Workers;
use crate::sandbox::Home;
use crate::tier::Pending;
use crate::{
    ByteSize, Context, Error, Installed, Job, JobContext, Policy, RestoreScope, Result, Sandbox,
    SavedSandbox, Streams, Tier,
};

/// Runs one language on wasmtime.
pub struct WasmTier {
    plain: Language,
    /// Whether the numpy pack takes its place.
    has_numpy: OnceLock<bool>,
    context: Context,
    current: OnceCell<Arc<Runtime>>,
    workers: Workers,
}

/// One build of the interpreter, with any packages. A paused session may need an older one than new
/// jobs get.
#[derive(Clone)]
pub(crate) struct Runtime {
    /// Its code, its memory and its pack.
    pub parts: [Part; 3],
    /// The first two, compiled.
    native: [Part; 2],
    pub installed: Option<Installed>,
    /// Whether it is the one for jobs without packages.
    is_usual: bool,
}

impl Runtime {
    fn bundle(&self) -> Option<&Part> {
        self.installed.as_ref()?.bundle.pack.as_ref()
    }

    fn maps_the_same(&self, other: &Self) -> bool {
        self.parts[1].id() == other.parts[1].id()
            && self.bundle().map(Part::id) == other.bundle().map(Part::id)
    }
}

impl WasmTier {
    /// The most memory that a job can have in this tier.
    pub const MAX_MEMORY: ByteSize = ByteSize(MAX_MEMORY);

    /// Starts nothing until the first job.
    pub fn new(context: Context, language: Language) -> Self {
        let (current, workers) = Default::default();
        Self { plain: language, has_numpy: false.into(), context, current, workers }
    }

    /// The same for Python, with the numpy pack if the cache has it by the first job.
    pub fn python(context: Context) -> Self {
        Self { has_numpy: OnceLock::new(), ..Self::new(context, Language::PYTHON) }
    }

    /// Builds the numpy pack, for the tiers that are made afterwards.
    pub async fn add_numpy(context: &Context) -> Result<()> {
        context.build(|store, progress| NumpyPack(store).add(progress)).await
    }

    fn has_numpy(&self) -> bool {
        *self.has_numpy.get_or_init(|| NumpyPack(&self.context.store).is_ready())
    }

    fn language(&self) -> Language {
        if self.has_numpy() { Language::NUMPY } else { self.plain }
    }

    async fn current(&self) -> Result<&Arc<Runtime>> {
        let open = || async {
            let language = self.language();
            let built = self.context.cached(
                move |store| language.find(store),
                move |store, progress| language.ensure(store, progress),
            );
            let built = built.await?;
            let [code, memory, pack] = built.portable().map(Part::open);
            let parts = [code?, memory?, pack?];
            let [code, memory] = built.native().map(Part::open);
            Ok(Runtime { parts, native: [code?, memory?], installed: None, is_usual: true }.into())
        };
        self.current.get_or_try_init(open).await
    }

    /// The current runtime, with these packages.
    async fn furnished(&self, installed: Installed) -> Result<Furnished> {
        if let Err(reason) = installed.bundle.pack_for(self.provides()) {
            return Ok(Err(reason));
        }
        let plain = Runtime::clone(self.current().await?);
        let runtime = Runtime { installed: Some(installed), is_usual: false, ..plain };
        self.preloaded(runtime).await
    }

    /// The runtime that a sandbox was saved with. It never waits for the current one to be built.
    async fn runtime_of(&self, frozen: &SavedSandbox) -> Result<Runtime> {
        let Some([code, memory, pack]) = frozen.parts.first_chunk().cloned() else {
            return Err(Error::failed("the saved interpreter names no runtime"));
        };
        let current = if self.is_prepared()? { Some(self.current().await?) } else { None };
        let compiled = async |at: usize, half: Half, part: Part| {
            if let Some(current) = current.filter(|it| it.parts[at].id() == part.id()) {
                return Ok(current.native[at].clone());
            }
            self.context.build(move |store, it| Part::open(half.adapt(store, it, &part)?)).await
        };
        let native = [
            compiled(0, Half::Code, code.clone()).await?,
            compiled(1, Half::Memory, memory.clone()).await?,
        ];
        let installed = frozen.installed();
        let is_current = current.is_some_and(|it| it.parts[1].id() == memory.id());
        let is_usual = is_current && installed.is_none();
        Ok(Runtime { parts: [code, memory, pack], native, installed, is_usual })
    }

    /// Asks for a sandbox, without waiting for it.
    async fn start(&self, runtime: Arc<Runtime>, job: &Job) -> Result<Sandbox> {
        let worker = self.workers.get(&self.context.children, &runtime, &job.tenant).await?;
        let mut sandbox = Sandbox::new(worker, Home::Wasm(runtime)).await?;
        sandbox.queue(&ToGuest::Open(job.setup(&Default::default()))).map(|()| sandbox)
    }

    /// A sandbox that has the packages which the job has been given.
    async fn start_anew(&self, job: &Job, job_context: &JobContext) -> Result<Sandbox> {
        match job_context.given().runtime.get() {
            Some(furnished) => self.start(furnished.clone(), job).await,
            None => self.start(self.current().await?.clone(), job).await,
        }
    }

    async fn wake(
        &self,
        frozen: &SavedSandbox,
        job: &Job,
        job_context: &JobContext,
        how: RestoreScope,
    ) -> Result<Sandbox> {
        let furnished = &job_context.given().runtime;
        if how == RestoreScope::Files {
            if let Some(installed) = frozen.installed() {
                let runtime = self.furnished(installed).await?.map_err(Error::unsupported)?;
                furnished.get_or_init(|| runtime.into());
            }
            return self.start_anew(job, job_context).await;
        }
        let runtime = Arc::new(self.runtime_of(frozen).await?);
        if runtime.installed.is_some() {
            furnished.get_or_init(|| runtime.clone());
        }
        let mut sandbox = self.start(runtime, job).await?;
        saved::load(&mut sandbox, &frozen.folder).await.map(|()| sandbox)
    }
}

impl Tier for WasmTier {
    fn is_prepared(&self) -> Result<bool> {
        Ok(self.current.initialized() || self.language().find(&self.context.store)?.is_some())
    }

    fn provides(&self) -> &'static [&'static str] {
        if self.has_numpy() { NumpyPack::PROVIDES } else { &[] }
    }

    fn prepare<'a>(&'a self, _: &'a Policy) -> Pending<'a, ()> {
        Box::pin(async { self.current().await.map(drop) })
    }

    fn obstacle<'a>(
        &'a self,
        job: &'a Job,
        installer: &'a dyn Tier,
        streams: &'a mut Streams<'_>,
    ) -> Pending<'a, Option<String>> {
        Box::pin(async {
            let is_plain = job.packages.is_empty() && job.template.is_none();
            if is_plain || streams.job_context.given().runtime.get().is_some() {
                return Ok(None);
            }
            if !job.packages.is_empty() {
                if job.tier.is_some() && !installer.is_prepared()? {
                    return Err(crate::vm::not_installed(&job.packages));
                }
                installer.prepare(&job.policy).await?;
            }
            let furnished = self.furnished(installer.install(job, streams).await?).await?;
            let given = &streams.job_context.given().runtime;
            Ok(furnished.map(|runtime| given.get_or_init(|| runtime.into())).err())
        })
    }

    fn open<'a>(&'a self, job: &'a Job, streams: &'a mut Streams<'_>) -> Pending<'a, Sandbox> {
        Box::pin(self.start_anew(job, &streams.job_context))
    }

    fn tidy(&self) -> Pending<'_, ()> {
        Box::pin(async {
            self.workers.tidy().await;
            Ok(())
        })
    }

    fn thaw<'a>(
        &'a self,
        frozen: &'a SavedSandbox,
        job: &'a Job,
        job_context: &'a JobContext,
        how: RestoreScope,
    ) -> Pending<'a, Sandbox> {
        Box::pin(self.wake(frozen, job, job_context, how))
    }
}
