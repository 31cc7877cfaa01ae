//! Starting a saved interpreter again, on the runtime that it was saved with.

use std::collections::BTreeMap;
use std::sync::Arc;

use rung_store::Part;
use rung_tiers::{
    CacheKind, Error, JobContext, JobSettings, RestoreScope, Result, Sandbox, SavedSandbox, Tier,
};
use rung_wasm_recipes::{Engine, ensure_native};
use rung_wasm_runtimes::ModuleKind;

use super::job_python::{job_python, settled};
use super::saved::{self, SavedRuntime};
use super::{InterpreterTier, Module, Runtime};

impl InterpreterTier {
    pub(super) async fn start_saved(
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
            return self.start_fresh(settings, None, job_context).await;
        }
        let runtime = Arc::new(self.saved_runtime(saved_runtime).await?);
        if runtime.installed.is_some() || needs_own_environment {
            job_python(job_context).lock().runtime.get_or_insert_with(|| runtime.clone());
        }
        let shell = self.shell_for(&runtime, settings, None, job_context);
        let mut sandbox = self.start(runtime, shell, settings).await?;
        if scope == RestoreScope::Whole {
            saved::load_state(&mut sandbox, &saved.folder).await?;
        }
        Ok(sandbox)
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
}
