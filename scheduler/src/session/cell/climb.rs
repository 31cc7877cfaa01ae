//! A context's climb from wasm into its session's VM.

use rung_tiers::{ContextSpec, Result, Sandbox, Tier};
use tracing::info_span;

use super::CellRun;
use crate::attempt::{Attempts, step};
use crate::moving::{self, Destination, Move};
use crate::session::Turn;
use crate::session::context::{Interpreter, LinuxContext, Place};
use crate::session::turn::Sandboxes;

impl CellRun<'_> {
    /// Moves the context to Linux. If that fails or is interrupted, it stays in wasm as it was.
    pub(super) async fn move_to_linux(
        &mut self,
        turn: &mut Turn<'_>,
        tier: &dyn Tier,
        attempts: &mut Attempts<'_>,
    ) -> Result<()> {
        let session = self.session;
        let id = &self.context.id;
        session.reach_vm(turn).await;
        turn.files.workspace.keep_changes();
        turn.refresh_files();
        let workspace = &turn.files.workspace;
        // The workspace does not know who opened what, so it can close only all files or none.
        let Sandboxes { vm, wasm } = &*turn.sandboxes;
        let has_neighbours =
            vm.is_some() || wasm.iter().any(|(other, wasm)| other != id && wasm.sandbox.is_some());
        let open_files = if has_neighbours { Vec::new() } else { workspace.open_files() };

        let wasm = turn.wasm_context(id);
        let has_started = wasm.has_started;
        let moved = if wasm.sandbox.is_some() && !wasm.history.is_empty() {
            step(info_span!("transfer"), self.carry_variables(turn, tier, attempts)).await.map(Some)
        } else {
            attempts.outcome.restarted |= !wasm.history.cells.is_empty();
            session.ensure_vm(turn, tier, attempts).await.map(|_| None)
        };
        if moved.is_err() && has_started {
            attempts.outcome.escalation = None;
            attempts.outcome.backend = turn.wasm_context(id).sandbox.as_ref().map(Sandbox::backend);
        }
        let connection = moved?.map(Box::new);

        turn.files.workspace.close_files(&open_files);
        turn.sandboxes.wasm.remove(id);
        session.count_memory(turn);
        self.context.state.lock().place = Place::Linux(LinuxContext {
            interpreter: Interpreter::Idle,
            vm_number: session.status.borrow().vm_number,
            connection,
            ..LinuxContext::new(tier.name())
        });
        Ok(())
    }

    /// Returns a context in the session's VM that has the variables of the one in wasm.
    async fn carry_variables(
        &self,
        turn: &mut Turn<'_>,
        tier: &dyn Tier,
        attempts: &mut Attempts<'_>,
    ) -> Result<Sandbox> {
        let session = self.session;
        let id = &self.context.id;
        let memory = moving::memory_for(&session.settings, turn.sandboxes.wasm_heaps(Some(id)));
        let Sandboxes { vm, wasm } = &mut *turn.sandboxes;
        let wasm = wasm.entry(id.clone()).or_default();
        let destination = match vm {
            Some(vm) => Destination::Running(vm),
            None => {
                let is_first = !session.status.borrow().has_used_linux();
                Destination::New { tier, memory, is_first, vm: None }
            }
        };
        let mut moving = Move {
            scheduler: &session.scheduler,
            attempts,
            workspace: &mut turn.files.workspace,
            history: &wasm.history,
            driver: self.driver,
            // The variables bring their own working directory.
            spec: ContextSpec { cwd: None, as_root: false, ..self.context_spec() },
            destination,
            has_failed: &mut wasm.has_failed_to_move,
        };
        let context = moving.make(&mut wasm.sandbox).await?;
        if let Destination::New { vm: Some(vm), memory, .. } = moving.destination {
            session.adopt_vm(turn, *vm, memory);
        }
        Ok(context)
    }
}
