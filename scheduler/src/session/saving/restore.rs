//! Giving a new session the state of a saved one.

use rung_tiers::{RestoreScope, Result, Sandbox, SavedSandbox, Workspace, entropy};

use super::{SavedContext, SavedSession};
use crate::handover::PINNED_TO_LINUX;
use crate::session::context::{Interpreter, LinuxContext, Place};
use crate::session::status::VmStatus;
use crate::session::wasm_context::WasmContext;
use crate::session::{Session, Turn, Vm};

impl Session {
    /// Restores `saved` in a session that has not started.
    pub(super) async fn restore(
        &mut self,
        saved: &SavedSession,
        workspace: Workspace,
        scope: RestoreScope,
    ) -> Result<()> {
        self.turns.files_mut().workspace = workspace;
        let mut turn = self.take_turn().await;
        turn.sandboxes.wasm.clear();
        self.ended_commands.restore(saved.commands.clone());
        match &saved.vm {
            Some(vm) => self.restore_vm(&mut turn, vm, saved, scope).await?,
            None if saved.has_used_linux => {
                turn.files.workspace.give_up_tmp();
                self.status.send_modify(|status| {
                    status.vm = VmStatus::Discarded;
                    status.tier = self.linux_tier();
                    status.is_in_linux = true;
                });
            }
            None => {}
        }
        for context in &saved.contexts {
            self.restore_context(&mut turn, context, scope).await?;
        }

        // An older rung did not store its interpreter's size.
        if turn.sandboxes.wasm_heaps(None) > 0 {
            self.count_memory(&turn);
        }
        let own = turn.sandboxes.wasm.get(self.contexts.own_id());
        let has_new_sandbox =
            scope == RestoreScope::Files && own.is_some_and(|wasm| wasm.sandbox.is_some());
        drop(turn);
        if has_new_sandbox {
            // A climb takes the state of an interpreter that has run.
            Box::pin(self.start_interpreter()).await?;
        }
        if self.has_started() {
            self.start_idling();
        }
        Ok(())
    }

    async fn restore_vm(
        &self,
        turn: &mut Turn<'_>,
        vm: &SavedSandbox,
        saved: &SavedSession,
        scope: RestoreScope,
    ) -> Result<()> {
        self.scheduler.check_linux(PINNED_TO_LINUX)?.into_result()?;
        let mut settings = self.settings.clone();
        settings.policy.memory = saved.linux_memory.unwrap_or(settings.policy.memory);
        let tier = self.scheduler.tiers.named(vm.description.tier())?;
        let sandbox = tier.restore(vm, &settings, &self.job_context, scope).await?;
        self.prepare_workspace_for_vm(&mut turn.files.workspace);
        self.adopt_vm(turn, Vm::new(sandbox), settings.policy.memory);
        Ok(())
    }

    async fn restore_context(
        &self,
        turn: &mut Turn<'_>,
        saved: &SavedContext,
        scope: RestoreScope,
    ) -> Result<()> {
        let record = &saved.record;
        let first_tier = || self.first_tier(record.language);
        let context = self.contexts.get_or_add(&record.id, record.language, first_tier)?;
        let has_vm = turn.sandboxes.vm.is_some();
        let mut place = Place::Wasm;
        let has_interpreter;
        if let Some(linux) = record.linux {
            has_interpreter = has_vm && scope == RestoreScope::Whole;
            let status = self.status.borrow();
            place = Place::Linux(LinuxContext {
                interpreter: if has_interpreter { linux.interpreter } else { Interpreter::Absent },
                vm_number: status.vm_number,
                is_on_vm_stream: has_vm && linux.is_on_vm_stream,
                ..LinuxContext::new(status.tier)
            });
        } else {
            let sandbox = self.restore_wasm_sandbox(saved, scope).await?;
            has_interpreter = sandbox.is_some();
            let mut history = saved.history.clone();
            if scope == RestoreScope::Files {
                history.start_over();
            }
            let wasm = WasmContext {
                has_started: has_interpreter,
                peak_memory: if scope == RestoreScope::Whole { record.wasm_memory } else { 0 },
                sandbox,
                history,
                ..WasmContext::default()
            };
            turn.sandboxes.wasm.insert(record.id.clone(), wasm);
            self.status.send_modify(|status| status.has_started |= has_interpreter);
        }

        let seed = if record.is_copy { entropy::<32>()?.into() } else { Vec::new() };
        let mut state = context.state.lock();
        state.place = place;
        state.bash = record.bash.clone().filter(|_| scope == RestoreScope::Whole);
        self.status.send_modify(|status| status.has_started |= state.bash.is_some());
        state.language = record.language;
        state.cells = record.cells;
        state.has_lost_variables = record.has_lost_variables;
        state.restored = has_interpreter.then_some(seed);
        Ok(())
    }

    async fn restore_wasm_sandbox(
        &self,
        saved: &SavedContext,
        scope: RestoreScope,
    ) -> Result<Option<Sandbox>> {
        let Some(sandbox) = &saved.sandbox else { return Ok(None) };
        // Without its memory, a sandbox is worth restoring only for the session's packages.
        if scope == RestoreScope::Files && saved.record.id != *self.contexts.own_id() {
            return Ok(None);
        }
        let tier = self.scheduler.tiers.restoring(sandbox, saved.record.language)?;
        tier.restore(sandbox, &self.settings, &self.job_context, scope).await.map(Some)
    }
}
