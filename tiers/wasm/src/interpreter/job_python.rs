//! Which Python a job gets: the plain one or a stack of the data pack, with its packages, and on a
//! worker with or without the shell.

use std::sync::Arc;

use parking_lot::Mutex;
use rung_store::Part;
use rung_tiers::{
    Installed, JobContext, JobSettings, Need, Result, Tier, UnmetNeed, Work, block_in_place,
};
use rung_wasm_recipes::{Engine, NativePackage, Stack, native_needs};

use super::{InterpreterTier, Runtime, stacks};
use crate::DataPackState;
use crate::shell::{self, MappedShell};

/// What a script that starts or looks for programs is likely to have in its source.
const STARTS_PROCESSES: [&str; 4] = ["subprocess", "system(", "popen(", "which("];

/// What has been settled about the Python of one job or session.
#[derive(Default)]
pub(super) struct JobPython {
    /// The runtime that all its sandboxes start from: one that has its packages, or an upgrade.
    pub runtime: Option<Arc<Runtime>>,
    /// Whether a stack has been chosen for it, or has been looked for in vain.
    pub has_tried_data_pack: bool,
    /// Whether its workers are to have the shell, if there is one.
    pub wants_shell: bool,
}

impl InterpreterTier {
    /// Returns the runtime of a job's next sandbox, with any packages that have been prepared for it.
    pub(crate) async fn runtime_for(
        &self,
        settings: &JobSettings,
        job_context: &JobContext,
    ) -> Result<Arc<Runtime>> {
        if self.engine != Engine::Python {
            return self.plain().await.cloned();
        }
        match settled(job_context) {
            Some(runtime) => Ok(runtime),
            None => self.smallest(settings, None, job_context).await.cloned(),
        }
    }

    /// Returns the shell for the worker of a job's `runtime`. A script that shows no use for it goes
    /// without, so that its worker starts sooner.
    pub(super) fn shell_for(
        &self,
        runtime: &Runtime,
        settings: &JobSettings,
        work: Option<&Work>,
        job_context: &JobContext,
    ) -> Option<Arc<MappedShell>> {
        if !runtime.is_default || !self.can_have_shell(settings) {
            return None;
        }
        let is_wanted = !job_context.is_one_run() || may_start_processes(settings, work);
        let job_python = job_python(job_context);
        let mut job_python = job_python.lock();
        job_python.wants_shell |= is_wanted;
        let wants_shell = job_python.wants_shell;
        drop(job_python);
        if wants_shell { self.shell.find() } else { None }
    }

    /// Whether the interpreter of a job with these settings may start processes in wasm.
    pub(super) fn can_have_shell(&self, settings: &JobSettings) -> bool {
        self.engine == Engine::Python && shell::unmet_need(settings).is_none()
    }

    /// Gives the shell to a job that has gone without. Returns whether it has.
    pub(super) fn settle_on_shell(&self, settings: &JobSettings, job_context: &JobContext) -> bool {
        let had_it = std::mem::replace(&mut job_python(job_context).lock().wants_shell, true);
        !had_it && self.can_have_shell(settings) && self.shell.find().is_some()
    }

    /// Returns the state of the data pack, if that is what `need` asks for.
    pub(super) fn data_pack_for(&self, need: &Need) -> Option<DataPackState> {
        let is_wanted = matches!(need, Need::Package(name) if comes_with_data_pack(name));
        (self.engine == Engine::Python && is_wanted).then(|| self.data_pack.state())
    }

    /// Whether the job would climb to this rung's own image, whose answers the data pack gives. A
    /// template keeps its image, which may have other builds of the same releases.
    fn has_own_image(&self, settings: &JobSettings) -> bool {
        let Some(template) = &settings.template else { return true };
        let own = self.root_id.get().or_else(|| {
            let root = block_in_place(|| Part::open((self.find_root)(&self.services.store)?).ok())?;
            Some(self.root_id.get_or_init(|| root.id().into()))
        });
        own.zip(template.disks.first()).is_some_and(|(own, root)| own == root.id())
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
            job_python(job_context).lock().has_tried_data_pack = true;
            return Ok(runtime);
        }
        self.plain().await
    }

    /// Settles a job's Python as one that has `installed` packages, or returns what those need beyond
    /// wasm.
    pub(super) async fn install(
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
    pub(super) async fn settle_on_data_pack(
        &self,
        installed: Option<&Installed>,
        settings: &JobSettings,
        job_context: &JobContext,
    ) -> Result<bool> {
        if std::mem::replace(&mut job_python(job_context).lock().has_tried_data_pack, true) {
            return Ok(false);
        }
        let Some(below) = self.stack(stacks::for_any_import(settings), settings).await else {
            return Ok(false);
        };
        Ok(self.settle(below, installed, job_context).await?.is_none())
    }
}

pub(super) fn job_python(job_context: &JobContext) -> Arc<Mutex<JobPython>> {
    job_context.tier_state()
}

/// Returns the runtime that all of a job's Python sandboxes start from, if there is one.
pub(super) fn settled(job_context: &JobContext) -> Option<Arc<Runtime>> {
    job_python(job_context).lock().runtime.clone()
}

/// Whether a script names a way to start a process, or imports code that its source does not show.
fn may_start_processes(settings: &JobSettings, work: Option<&Work>) -> bool {
    let source = work.and_then(Work::script).map_or(&[][..], |script| &script.source);
    let source = String::from_utf8_lossy(source);
    STARTS_PROCESSES.iter().any(|text| source.contains(text))
        || settings.expected_imports.iter().any(|name| name == JobSettings::ANY_MODULE)
}

/// Whether the data pack is all that the project or top-level module `name` lacks in wasm.
fn comes_with_data_pack(name: &str) -> bool {
    let is_in_pack = |name: &str| NativePackage::buildable().any(|it| it.is_or_provides(name));
    let needs = rung_environment::provider(name).map(native_needs).unwrap_or_default();
    is_in_pack(name) || (!needs.is_empty() && needs.into_iter().all(is_in_pack))
}
