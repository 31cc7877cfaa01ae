//! The wasm tier of one interpreter: a few worker processes, each of which holds many sandboxes.

mod needs;
mod preload;
mod runtime;
mod saved;
mod stacks;
mod workers;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use parking_lot::Mutex;
use rung_store::{CacheEntry, Part};
use rung_tiers::{
    Backend, CacheKind, Connection, Error, Foundations, Hint, Installed, Installer, JobContext,
    JobSettings, Language, Need, Packages, Policy, RestoreScope, Result, Sandbox, SandboxBackend,
    SavedSandbox, Streams, Tier, TierName, TierServices, UnmetNeed, Work, block_in_place,
};
use rung_wasm_recipes::{Engine, NativePackage, RuntimeKey, Stack, ensure_native, native_needs};
use rung_wasm_runtimes::ModuleKind;
use rung_wire::ToGuest;
use tokio::sync::OnceCell;

use self::runtime::{Module, Runtime};
use self::saved::SavedRuntime;
pub use self::workers::WORKER;
use self::workers::{WorkerLease, WorkerPool};
use crate::{DataPack, DataPackState, RootId};

/// Runs one engine's language on wasmtime.
pub struct InterpreterTier {
    services: TierServices,
    engine: Engine,
    /// The runtime that has no native package.
    plain_key: RuntimeKey,
    plain: OnceCell<Arc<Runtime>>,
    data_pack: DataPack,
    /// The data pack's runtimes, once a job has had one.
    stacks: OnceCell<BTreeMap<Stack, Arc<Runtime>>>,
    find_root_id: RootId,
    /// What that has found.
    root_id: OnceLock<String>,
    workers: WorkerPool,
}

/// What has been settled about the Python of one job or session.
#[derive(Default)]
struct JobPython {
    /// The runtime that all its sandboxes start from: one that has its packages, or an upgrade.
    runtime: Option<Arc<Runtime>>,
    /// Whether a stack has been chosen for it.
    has_data_pack: bool,
}

/// A sandbox in a worker.
struct InterpreterBackend {
    runtime: Arc<Runtime>,
    _lease: WorkerLease,
}

impl InterpreterTier {
    /// Starts nothing until the first job.
    pub fn new(services: TierServices, engine: Engine, find_root_id: RootId) -> Self {
        Self {
            data_pack: DataPack::new(&services),
            services,
            engine,
            plain_key: RuntimeKey::plain(engine),
            plain: OnceCell::new(),
            stacks: OnceCell::new(),
            find_root_id,
            root_id: OnceLock::new(),
            workers: WorkerPool::default(),
        }
    }

    /// Returns the state of the data pack, if that is what `need` asks for.
    fn data_pack_for(&self, need: &Need) -> Option<DataPackState> {
        let is_wanted = matches!(need, Need::Package(name) if comes_with_data_pack(name));
        (self.engine == Engine::Python && is_wanted).then(|| self.data_pack.state())
    }

    /// Whether the job would climb to this rung's own image, whose answers the data pack gives. A
    /// template keeps its image, which may have other builds of the same releases.
    fn has_own_image(&self, settings: &JobSettings) -> bool {
        let Some(template) = &settings.template else { return true };
        let own = self.root_id.get().or_else(|| {
            let found = block_in_place(|| (self.find_root_id)(&self.services.store))?;
            Some(self.root_id.get_or_init(|| found))
        });
        own.zip(template.disks.first()).is_some_and(|(own, root)| own == root.id())
    }

    /// Returns the runtime that has no native package, which is built first if need be.
    async fn plain(&self) -> Result<&Arc<Runtime>> {
        let open = || async {
            let key = self.plain_key.clone();
            let built = self.services.cached(
                |store| self.plain_key.find(store),
                move |store, progress| key.ensure(store, progress),
            );
            let built = built.await?;
            Ok(Arc::new(block_in_place(|| Runtime::open(&built))?))
        };
        self.plain.get_or_try_init(open).await
    }

    /// Returns the data pack's runtimes, if it has been built. A pack that cannot be opened takes
    /// nothing from the jobs that do not need it.
    async fn stacks(&self) -> Option<&BTreeMap<Stack, Arc<Runtime>>> {
        let open = || async {
            let built = self.data_pack.find().await.map_err(Some)?.ok_or(None)?;
            let open = |stack| Ok((stack, Arc::new(Runtime::open(&built.with_stack(stack))?)));
            block_in_place(|| Stack::all().map(open).collect::<Result<_>>()).map_err(Some)
        };
        let opened = self.stacks.get_or_try_init(open).await;
        if let Err(Some(error)) = &opened {
            tracing::warn!(error = error.message, "cannot open the data pack");
        }
        opened.ok()
    }

    /// Returns the runtime of `stack`, if a job with these settings gets the data pack.
    async fn stack(&self, stack: Stack, settings: &JobSettings) -> Option<&Arc<Runtime>> {
        let is_ready = || self.data_pack.state() == DataPackState::Ready;
        if self.engine != Engine::Python || !is_ready() || !self.has_own_image(settings) {
            return None;
        }
        self.stacks().await?.get(&stack)
    }

    /// Returns the smallest runtime for what a job or a session may import.
    async fn smallest(
        &self,
        settings: &JobSettings,
        installed: Option<&Installed>,
        job_context: &JobContext,
    ) -> Result<&Arc<Runtime>> {
        let stack = if job_context.is_one_run() {
            stacks::for_script(settings, installed)
        } else {
            Some(stacks::for_any_import(settings))
        };
        if let Some(stack) = stack
            && let Some(runtime) = self.stack(stack, settings).await
        {
            job_python(job_context).lock().has_data_pack = true;
            return Ok(runtime);
        }
        self.plain().await
    }

    /// Settles a job's Python as one that has `installed` packages, or returns what those need beyond
    /// wasm.
    async fn install(
        &self,
        installed: Installed,
        settings: &JobSettings,
        job_context: &JobContext,
    ) -> Result<Option<UnmetNeed>> {
        let is_provided =
            |name: &str| self.supports(&Need::Package(name.into())) && self.has_own_image(settings);
        if let Err(need) = installed.bundle.pack_for(is_provided) {
            return Ok(Some(need));
        }
        let below = self.smallest(settings, Some(&installed), job_context).await?;
        let unmet = self.settle(below, Some(&installed), job_context).await?;
        // The plain Python may have failed to preload a module that imports one of the pack's.
        if unmet.is_some()
            && self.settle_on_data_pack(Some(&installed), settings, job_context).await?
        {
            return Ok(None);
        }
        Ok(unmet)
    }

    /// Has all of a job's later sandboxes start from `below` with any `installed` packages, or returns
    /// what those need beyond wasm.
    async fn settle(
        &self,
        below: &Arc<Runtime>,
        installed: Option<&Installed>,
        job_context: &JobContext,
    ) -> Result<Option<UnmetNeed>> {
        let installed = installed.cloned();
        let runtime =
            Runtime { is_default: installed.is_none(), installed, ..Runtime::clone(below) };
        match self.preloaded(runtime).await? {
            Ok(runtime) => job_python(job_context).lock().runtime = Some(runtime.into()),
            Err(need) => return Ok(Some(need)),
        }
        Ok(None)
    }

    /// Gives the data pack to a job that has had the plain Python. Returns whether it has.
    async fn settle_on_data_pack(
        &self,
        installed: Option<&Installed>,
        settings: &JobSettings,
        job_context: &JobContext,
    ) -> Result<bool> {
        let had_it = std::mem::replace(&mut job_python(job_context).lock().has_data_pack, true);
        if had_it {
            return Ok(false);
        }
        let Some(below) = self.stack(stacks::for_any_import(settings), settings).await else {
            return Ok(false);
        };
        Ok(self.settle(below, installed, job_context).await?.is_none())
    }

    /// Returns the runtime that a sandbox was saved with. It never waits for one of this rung's to be
    /// built.
    async fn saved_runtime(&self, saved: SavedRuntime) -> Result<Runtime> {
        let mut own = Vec::new();
        if self.is_prepared()? {
            own.push(self.plain().await?);
        }
        let has_code = own.iter().any(|runtime| runtime.code.portable.id() == saved.code.id());
        if self.engine == Engine::Python && !has_code {
            own.extend(self.stacks().await.into_iter().flat_map(BTreeMap::values));
        }
        let code = own.iter().find(|runtime| runtime.code.portable.id() == saved.code.id());
        let code = self.saved_module(ModuleKind::Code, saved.code, code.map(|it| &it.code)).await?;
        let same = own.iter().find(|runtime| runtime.memory.portable.id() == saved.memory.id());
        let memory = same.map(|runtime| &runtime.memory);
        let memory = self.saved_module(ModuleKind::Memory, saved.memory, memory).await?;
        let is_default = same.is_some() && saved.installed.is_none();
        let SavedRuntime { stdlib, environment, installed, .. } = saved;
        Ok(Runtime { code, memory, stdlib, environment, installed, is_default })
    }

    /// Pairs a saved module with its native form: that of the `same` module of this rung's, if any.
    async fn saved_module(
        &self,
        kind: ModuleKind,
        portable: Part,
        same: Option<&Module>,
    ) -> Result<Module> {
        if let Some(same) = same {
            return Ok(Module { portable, native: same.native.clone() });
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
        let runtime = match self.engine {
            Engine::Python => match settled(job_context) {
                Some(runtime) => runtime,
                None => self.smallest(settings, None, job_context).await?.clone(),
            },
            Engine::JavaScript => self.plain().await?.clone(),
        };
        self.start(runtime, settings).await
    }
}

fn job_python(job_context: &JobContext) -> Arc<Mutex<JobPython>> {
    job_context.tier_state()
}

/// Returns the runtime that all of a job's Python sandboxes start from, if there is one.
fn settled(job_context: &JobContext) -> Option<Arc<Runtime>> {
    job_python(job_context).lock().runtime.clone()
}

/// Whether the data pack is all that the project or top-level module `name` lacks in wasm.
fn comes_with_data_pack(name: &str) -> bool {
    let is_in_pack = |name: &str| NativePackage::buildable().any(|it| it.is_or_provides(name));
    let needs = rung_environment::provider(name).map(native_needs).unwrap_or_default();
    is_in_pack(name) || (!needs.is_empty() && needs.into_iter().all(is_in_pack))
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
        self.data_pack_for(need) == Some(DataPackState::Ready)
    }

    fn remedy(&self, need: &Need) -> Option<Hint> {
        let state = self.data_pack_for(need)?;
        let is_missing = matches!(state, DataPackState::Unbuilt | DataPackState::LeftOut);
        is_missing.then_some(Hint::BuildDataPack)
    }

    fn may_upgrade(&self, job_context: &JobContext) -> bool {
        self.engine == Engine::Python
            && self.data_pack.is_wanted()
            && !job_python(job_context).lock().has_data_pack
    }

    async fn upgrade(
        &self,
        need: &Need,
        settings: &JobSettings,
        job_context: &JobContext,
    ) -> Result<bool> {
        if !self.supports(need) {
            return Ok(false);
        }
        let runtime = settled(job_context);
        let installed = runtime.as_ref().and_then(|runtime| runtime.installed.as_ref());
        self.settle_on_data_pack(installed, settings, job_context).await
    }

    fn unmet_need(&self, settings: &JobSettings) -> Option<UnmetNeed> {
        needs::unmet_need(self.engine, settings)
    }

    fn is_prepared(&self) -> Result<bool> {
        let find = || block_in_place(|| self.plain_key.find(&self.services.store));
        Ok(self.plain.initialized() || find()?.is_some())
    }

    async fn prepare(&self, _: &Policy) -> Result<()> {
        self.plain().await.map(drop)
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
        if settled(&streams.job_context).is_some() {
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
        self.install(installed, settings, &streams.job_context).await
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
        // The session's own environment met its requirements, which this rung's does not.
        let needs_own_environment = self.engine == Engine::Python
            && saved_runtime.installed.is_none()
            && settings.needs_install();
        if scope == RestoreScope::Files && !needs_own_environment {
            if let Some(installed) = saved_runtime.installed
                && settled(job_context).is_none()
                && let Some(need) = self.install(installed, settings, job_context).await?
            {
                return Err(Error::unsupported(need.reason));
            }
            return self.start_fresh(settings, job_context).await;
        }
        let runtime = Arc::new(self.saved_runtime(saved_runtime).await?);
        if runtime.installed.is_some() || needs_own_environment {
            job_python(job_context).lock().runtime.get_or_insert_with(|| runtime.clone());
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
        let mut names = self.plain_key.cache_entries()?;
        if self.engine == Engine::Python {
            names.extend(self.data_pack.cache_entries()?);
        }
        Ok(names)
    }

    fn describe_cache_entry(&self, entry: &CacheEntry) -> Option<String> {
        let is_of_pack = self.engine == Engine::Python && self.data_pack.owns(&entry.name);
        is_of_pack.then(|| "part of the data pack".into())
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
