//! The wasm tier of one interpreter: a few worker processes, each of which holds many sandboxes.

mod job_python;
pub mod needs;
mod preload;
mod restore;
mod runtime;
mod saved;
mod stacks;
mod workers;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use rung_store::CacheEntry;
use rung_tiers::{
    Backend, CommandHint, Connection, Foundations, Hint, Installed, Installer, JobContext,
    JobSettings, Language, Need, Packages, Policy, RestoreScope, Result, Sandbox, SandboxBackend,
    SavedSandbox, Streams, Tier, TierName, TierServices, UnmetNeed, Work, block_in_place,
};
use rung_wasm_recipes::{Engine, RuntimeKey, Stack};
use rung_wire::{Setup, ToGuest};
use tokio::sync::OnceCell;

use self::job_python::{JobPython, job_python, settled};
use self::runtime::{Module, Runtime};
use self::saved::SavedRuntime;
pub use self::workers::WORKER;
use self::workers::{WorkerKind, WorkerLease, WorkerPool};
use crate::shell::{MappedShell, Shell};
use crate::{DataPack, DataPackState, RootDisk};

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
    shell: Shell,
    find_root: RootDisk,
    /// The id of what that has found.
    root_id: OnceLock<String>,
    workers: WorkerPool,
}

/// A sandbox in a worker.
struct InterpreterBackend {
    runtime: Arc<Runtime>,
    _lease: WorkerLease,
}

impl InterpreterTier {
    /// Starts nothing until the first job.
    pub fn new(services: TierServices, engine: Engine, shell: Shell, find_root: RootDisk) -> Self {
        Self {
            data_pack: DataPack::new(&services),
            services,
            engine,
            plain_key: RuntimeKey::plain(engine),
            plain: OnceCell::new(),
            stacks: OnceCell::new(),
            shell,
            find_root,
            root_id: OnceLock::new(),
            workers: WorkerPool::default(),
        }
    }

    /// Whether the runtime that has no native package has been built, or has come with this release.
    pub(crate) fn needs_no_build(&self) -> bool {
        self.plain.initialized()
            || block_in_place(|| self.plain_key.needs_no_build(&self.services.store))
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

    /// Asks a worker for a sandbox, and does not wait for it.
    pub(crate) async fn start(
        &self,
        runtime: Arc<Runtime>,
        shell: Option<Arc<MappedShell>>,
        settings: &JobSettings,
    ) -> Result<Sandbox> {
        let has_shell = shell.is_some();
        // The other Linux tiers show another kernel.
        let of_the_vm = shell.as_ref().filter(|_| settings.native == TierName::Vm);
        let kernel_names = of_the_vm.and_then(|shell| shell.kernel_names.clone());
        let kind = WorkerKind { runtime: runtime.clone(), shell, tenant: settings.tenant.clone() };
        let lease = self.workers.lease(&self.services.children, kind).await?;
        let link = lease.link().clone();
        let mut sandbox =
            Sandbox::open(link, InterpreterBackend { runtime, _lease: lease }).await?;
        // What has been executed decides whether output is held, with or without an audit log.
        let setup = Setup { trace: true, ..settings.setup(&BTreeMap::new()) };
        sandbox.queue(&ToGuest::Open(setup))?;
        if has_shell && settings.policy.cpus != 1 {
            sandbox.queue(&ToGuest::Cpus(settings.policy.cpus))?;
        }
        if let Some(names) = kernel_names {
            sandbox.queue(&ToGuest::KernelNames(names))?;
        }
        Ok(sandbox)
    }

    /// Starts a new interpreter. `work` is given if it is all that will run there.
    async fn start_fresh(
        &self,
        settings: &JobSettings,
        work: Option<&Work>,
        job_context: &JobContext,
    ) -> Result<Sandbox> {
        let runtime = self.runtime_for(settings, job_context).await?;
        let shell = self.shell_for(&runtime, settings, work, job_context);
        self.start(runtime, shell, settings).await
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
        let has_processes = self.engine == Engine::Python;
        match need {
            Need::Process => has_processes && self.shell.is_ready(),
            Need::Program(name) => {
                has_processes && self.shell.find().is_none_or(|shell| !shell.lacks(name))
            }
            _ => self.data_pack_for(need) == Some(DataPackState::Ready),
        }
    }

    fn supports_under(&self, need: &Need, settings: &JobSettings) -> bool {
        (*need != Need::Process || self.can_have_shell(settings)) && self.supports(need)
    }

    fn remedy(&self, need: &Need) -> Option<Hint> {
        if self.engine == Engine::Python && *need == Need::Process {
            return (!self.shell.is_ready()).then(|| CommandHint::BuildShell.into());
        }
        let state = self.data_pack_for(need)?;
        let is_missing = matches!(state, DataPackState::Unbuilt | DataPackState::LeftOut);
        is_missing.then_some(Hint::BuildDataPack)
    }

    fn may_upgrade(&self, job_context: &JobContext) -> bool {
        let job_python = job_python(job_context);
        let JobPython { has_tried_data_pack, wants_shell, .. } = *job_python.lock();
        self.engine == Engine::Python
            && (!wants_shell || (!has_tried_data_pack && self.data_pack.is_wanted()))
    }

    async fn upgrade(
        &self,
        need: &Need,
        settings: &JobSettings,
        job_context: &JobContext,
    ) -> Result<bool> {
        if *need == Need::Process {
            return Ok(self.settle_on_shell(settings, job_context));
        }
        if self.data_pack_for(need) != Some(DataPackState::Ready) {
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
        work: Option<&Work>,
        streams: &mut Streams<'_>,
    ) -> Result<Sandbox> {
        self.start_fresh(settings, work, &streams.job_context).await
    }

    async fn restore(
        &self,
        saved: &SavedSandbox,
        settings: &JobSettings,
        job_context: &JobContext,
        scope: RestoreScope,
    ) -> Result<Sandbox> {
        self.start_saved(saved, settings, job_context, scope).await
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
