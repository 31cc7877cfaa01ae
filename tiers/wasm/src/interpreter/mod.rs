//! The wasm tier of one interpreter: a few worker processes, each of which holds many sandboxes.

mod needs;
mod preload;
mod runtime;
mod saved;
mod workers;

use std::path::Path;
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use rung_store::Part;
use rung_tiers::{
    Backend, CacheKind, Connection, Error, Foundations, Installed, Installer, JobContext,
    JobSettings, Language, Need, Packages, Policy, RestoreScope, Result, Sandbox, SandboxBackend,
    SavedSandbox, Streams, Tier, TierName, TierServices, UnmetNeed, Work, block_in_place,
};
use rung_wasm_recipes::{Engine, RuntimeKey, ensure_native};
use rung_wasm_runtimes::ModuleKind;
use rung_wire::ToGuest;
use tokio::sync::OnceCell;

use self::runtime::{Module, Runtime};
use self::saved::SavedRuntime;
pub use self::workers::WORKER;
use self::workers::{WorkerLease, WorkerPool};
use crate::PackageSelection;

/// Runs one engine's language on wasmtime.
pub struct InterpreterTier {
    services: TierServices,
    engine: Engine,
    /// The runtime for new jobs. It is chosen when it is first needed, and then stays.
    key: OnceLock<RuntimeKey>,
    current: OnceCell<Arc<Runtime>>,
    workers: WorkerPool,
}

/// The Python that has a job's packages, once they are installed. All its sandboxes start from it.
#[derive(Default)]
struct JobPython(OnceLock<Arc<Runtime>>);

/// A sandbox in a worker.
struct InterpreterBackend {
    runtime: Arc<Runtime>,
    _lease: WorkerLease,
}

impl InterpreterTier {
    /// Starts nothing until the first job.
    pub fn new(services: TierServices, engine: Engine) -> Self {
        Self {
            services,
            engine,
            key: OnceLock::new(),
            current: OnceCell::new(),
            workers: WorkerPool::default(),
        }
    }

    fn key(&self) -> &RuntimeKey {
        self.key.get_or_init(|| match self.engine {
            Engine::Python => {
                block_in_place(|| PackageSelection::new(&self.services.store).usable_runtime())
            }
            Engine::JavaScript => RuntimeKey::plain(self.engine),
        })
    }

    /// Whether new jobs get a native package, by its own name or by that of one of its modules.
    fn has_package(&self, name: &str) -> bool {
        self.key().packages().iter().any(|package| package.is_or_provides(name))
    }

    /// Returns the runtime for jobs that declare no packages, which is built first if need be.
    async fn current(&self) -> Result<&Arc<Runtime>> {
        let open = || async {
            let key = self.key().clone();
            let built = self.services.cached(
                |store| self.key().find(store),
                move |store, progress| key.ensure(store, progress),
            );
            let built = built.await?;
            Ok(Arc::new(block_in_place(|| Runtime::open(&built))?))
        };
        self.current.get_or_try_init(open).await
    }

    /// Returns the current runtime with `installed` packages, or what those need beyond wasm.
    async fn with_packages(&self, installed: Installed) -> Result<Result<Runtime, UnmetNeed>> {
        if let Err(need) = installed.bundle.pack_for(|name| self.has_package(name)) {
            return Ok(Err(need));
        }
        let current = Runtime::clone(self.current().await?);
        self.preloaded(Runtime { installed: Some(installed), is_default: false, ..current }).await
    }

    /// Returns the runtime that a sandbox was saved with. It never waits for the current one to be
    /// built.
    async fn saved_runtime(&self, saved: SavedRuntime) -> Result<Runtime> {
        let current = if self.is_prepared()? { Some(self.current().await?) } else { None };
        let code = current.map(|runtime| &runtime.code);
        let code = self.saved_module(ModuleKind::Code, saved.code, code).await?;
        let memory = current.map(|runtime| &runtime.memory);
        let is_current = memory.is_some_and(|memory| memory.portable.id() == saved.memory.id());
        let memory = self.saved_module(ModuleKind::Memory, saved.memory, memory).await?;
        let is_default = is_current && saved.installed.is_none();
        let SavedRuntime { stdlib, environment, installed, .. } = saved;
        Ok(Runtime { code, memory, stdlib, environment, installed, is_default })
    }

    /// Pairs a saved module with its native form: that of `current`, if the two are the same.
    async fn saved_module(
        &self,
        kind: ModuleKind,
        portable: Part,
        current: Option<&Module>,
    ) -> Result<Module> {
        if let Some(current) = current.filter(|module| module.portable.id() == portable.id()) {
            return Ok(Module { portable, native: current.native.clone() });
        }
        let compiled = self.services.build(move |store, progress| {
            let native =
                Part::open(ensure_native(store, progress, CacheKind::OLDER, kind, &portable)?)?;
            Ok(Module { portable, native })
        });
        compiled.await
    }

    /// Asks a worker for a sandbox, and does not wait for it.
    async fn start(&self, runtime: Arc<Runtime>, settings: &JobSettings) -> Result<Sandbox> {
        let lease = self.workers.lease(&self.services.children, &runtime, &settings.tenant).await?;
        let link = lease.link().clone();
        let mut sandbox =
            Sandbox::open(link, InterpreterBackend { runtime, _lease: lease }).await?;
        sandbox.queue(&ToGuest::Open(settings.setup(&Default::default())))?;
        Ok(sandbox)
    }

    /// Starts a new interpreter, with any packages that have been prepared for the job.
    async fn start_fresh(
        &self,
        settings: &JobSettings,
        job_context: &JobContext,
    ) -> Result<Sandbox> {
        let prepared = match self.engine {
            Engine::Python => job_context.tier_state::<JobPython>().0.get().cloned(),
            Engine::JavaScript => None,
        };
        let runtime = match prepared {
            Some(runtime) => runtime,
            None => self.current().await?.clone(),
        };
        self.start(runtime, settings).await
    }
}

#[async_trait]
impl Tier for InterpreterTier {
    fn name(&self) -> TierName {
        TierName::Wasm
    }

    fn runs(&self, language: Language) -> bool {
        match self.engine {
            Engine::Python => language == Language::Python,
            Engine::JavaScript => matches!(language, Language::JavaScript | Language::TypeScript),
        }
    }

    fn supports(&self, need: &Need) -> bool {
        matches!(need, Need::Package(name) if self.has_package(name))
    }

    fn unmet_need(&self, settings: &JobSettings) -> Option<UnmetNeed> {
        needs::unmet_need(self.engine, settings)
    }

    fn is_prepared(&self) -> Result<bool> {
        let find = || block_in_place(|| self.key().find(&self.services.store));
        Ok(self.current.initialized() || find()?.is_some())
    }

    async fn prepare(&self, _: &Policy) -> Result<()> {
        self.current().await.map(drop)
    }

    async fn prepare_packages(
        &self,
        settings: &JobSettings,
        installer: Option<&dyn Installer>,
        streams: &mut Streams<'_>,
    ) -> Result<Option<UnmetNeed>> {
        if !settings.needs_install() && settings.template.is_none() {
            return Ok(None);
        }
        if self.engine != Engine::Python {
            return Ok(self.unmet_need(settings));
        }
        let job_python = streams.job_context.tier_state::<JobPython>();
        if job_python.0.get().is_some() {
            return Ok(None);
        }
        let installed = match (&settings.template, installer) {
            (Some(template), _) if settings.packages.is_empty() => Installed {
                bundle: template.bundle.clone(),
                template: Some(template.clone()),
                packages: Packages::default(),
            },
            (_, Some(installer)) => {
                if settings.tier.is_some() && !installer.is_prepared()? {
                    return Err(settings.packages.not_installed());
                }
                installer.prepare(&settings.policy).await?;
                installer.install(settings, streams).await?
            }
            (_, None) => return Ok(Some(needs::installer(&settings.packages))),
        };
        match self.with_packages(installed).await? {
            Ok(runtime) => {
                job_python.0.get_or_init(|| runtime.into());
                Ok(None)
            }
            Err(need) => Ok(Some(need)),
        }
    }

    async fn open(
        &self,
        settings: &JobSettings,
        _: Option<&Work>,
        streams: &mut Streams<'_>,
    ) -> Result<Sandbox> {
        self.start_fresh(settings, &streams.job_context).await
    }

    async fn restore(
        &self,
        saved: &SavedSandbox,
        settings: &JobSettings,
        job_context: &JobContext,
        scope: RestoreScope,
    ) -> Result<Sandbox> {
        let saved_runtime = SavedRuntime::read(saved)?;
        let job_python = job_context.tier_state::<JobPython>();
        // The session's own environment met its requirements, which this rung's does not.
        let needs_own_environment = self.engine == Engine::Python
            && saved_runtime.installed.is_none()
            && settings.needs_install();
        if scope == RestoreScope::Files && !needs_own_environment {
            if let Some(installed) = saved_runtime.installed {
                let runtime = self.with_packages(installed).await?;
                let runtime = runtime.map_err(|need| Error::unsupported(need.reason))?;
                job_python.0.get_or_init(|| runtime.into());
            }
            return self.start_fresh(settings, job_context).await;
        }
        let runtime = Arc::new(self.saved_runtime(saved_runtime).await?);
        if runtime.installed.is_some() || needs_own_environment {
            job_python.0.get_or_init(|| runtime.clone());
        }
        let mut sandbox = self.start(runtime, settings).await?;
        if scope == RestoreScope::Whole {
            saved::load_state(&mut sandbox, &saved.folder).await?;
        }
        Ok(sandbox)
    }

    fn foundations(&self, saved: &SavedSandbox) -> Result<Foundations> {
        let Some(installed) = SavedRuntime::read(saved)?.installed else {
            return Ok(Foundations::default());
        };
        Ok(Foundations { template: installed.template, packages: installed.packages })
    }

    fn expect_job(&self) {
        self.services.children.start_early(WORKER);
    }

    async fn tidy(&self) {
        self.workers.tidy().await;
    }

    fn cache_entries(&self) -> Result<Vec<String>> {
        let mut names = RuntimeKey::plain(self.engine).cache_entries()?;
        if self.engine == Engine::Python {
            let wanted = PackageSelection::new(&self.services.store).wanted_runtime();
            names.extend(wanted.cache_entries()?);
        }
        Ok(names)
    }
}

#[async_trait]
impl SandboxBackend for InterpreterBackend {
    fn kind(&self) -> Backend {
        Backend::Wasmtime
    }

    async fn save(
        self: Box<Self>,
        connection: Connection,
        folder: &Path,
    ) -> (Result<SavedSandbox>, Option<Sandbox>) {
        let runtime = self.runtime.clone();
        let mut sandbox = Sandbox::from_parts(connection, self);
        let written = saved::save_state(&mut sandbox, folder).await;
        (written.and_then(|()| saved::describe(&runtime, folder)), Some(sandbox))
    }

    fn shares_process(&self) -> bool {
        true
    }
}
