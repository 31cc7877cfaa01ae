//! A context's climb from wasm into its session's VM.

use rung_tiers::{ContextSpec, Escalation, Limits, Program, Result, Sandbox, Stdin, Tier, When};
use tracing::{info_span, warn};

use super::context::{Context, Interpreter, LinuxContext, Place};
use super::turn::Sandboxes;
use super::{ContextId, Session, Turn};
use crate::attempt::{Attempts, step};
use crate::languages;
use crate::moving::{self, Destination, Move};

pub(super) const NO_ROOM: &str = "there is no memory for its interpreter beside the session's VM";

impl Session {
    /// Before the VM starts, moves there the contexts that cannot stay in wasm beside it, apart from
    /// `except`.
    pub(super) async fn make_way_for_vm(
        &self,
        turn: &mut Turn<'_>,
        linux: &dyn Tier,
        except: Option<&ContextId>,
    ) -> Result<()> {
        let may_stay = turn.sandboxes.vm.is_some() || self.status.borrow().has_room_beside_vm;
        self.move_database_users(turn, linux, except).await?;
        if may_stay {
            return Ok(());
        }
        for context in self.contexts.all() {
            let id = &context.id;
            let wasm = turn.sandboxes.wasm.get(id).filter(|_| Some(id) != except);
            if wasm.is_none_or(|wasm| wasm.sandbox.is_none()) {
                continue;
            }
            let climbed = Box::pin(self.climb_between_cells(turn, &context, linux, NO_ROOM)).await;
            if let Err(error) = climbed {
                warn!(
                    context = id.as_str(),
                    error = error.message,
                    "a context stays beside the VM"
                );
                // No caller has been told that a second try gives the variables up.
                turn.wasm_context(id).has_failed_to_move = false;
            }
        }
        Ok(())
    }

    /// Moves a context to Linux for a `reason` that no cell of its own has. Its next cell reports that.
    pub(super) async fn climb_between_cells(
        &self,
        turn: &mut Turn<'_>,
        context: &Context,
        linux: &dyn Tier,
        reason: &str,
    ) -> Result<()> {
        // A cell that holds the input may be waiting for this turn.
        let mut input = context.input.try_lock();
        let mut no_input = Stdin::empty();
        let stdin = input.as_deref_mut().unwrap_or(&mut no_input);
        let mut events = drop;
        let job_context = self.job_context.for_context(context.id.as_str());
        let mut attempts = Attempts::unlogged(&self.settings, stdin, &mut events, &job_context);
        self.move_to_linux(turn, context, linux, &mut attempts).await?;
        let escalation = Escalation { when: When::Before, reason: reason.into() };
        context.state.lock().unreported_climb = Some((escalation, attempts.outcome.moved));
        Ok(())
    }

    /// Moves a context to Linux. If that fails or is interrupted, it stays in wasm as it was.
    pub(super) async fn move_to_linux(
        &self,
        turn: &mut Turn<'_>,
        context: &Context,
        tier: &dyn Tier,
        attempts: &mut Attempts<'_>,
    ) -> Result<()> {
        let id = &context.id;
        self.reach_vm(turn).await;
        turn.files.workspace.keep_changes();
        turn.refresh_files();
        let open_files = self.find_open_files(turn, id).await;

        let wasm = turn.wasm_context(id);
        let has_started = wasm.has_started;
        let moved = if wasm.sandbox.is_some() && !wasm.is_unused && !wasm.history.is_empty() {
            step(info_span!("transfer"), self.carry_variables(turn, context, tier, attempts))
                .await
                .map(Some)
        } else {
            attempts.outcome.restarted |= !wasm.history.cells.is_empty();
            self.ensure_vm(turn, tier, attempts).await.map(|_| None)
        };
        if moved.is_err() && has_started {
            attempts.outcome.escalation = None;
            attempts.outcome.backend = turn.wasm_context(id).sandbox.as_ref().map(Sandbox::backend);
        }
        let connection = moved?.map(Box::new);

        turn.files.workspace.close_inodes(&open_files);
        turn.sandboxes.wasm.remove(id);
        self.count_memory(turn);
        context.state.lock().place = Place::Linux(LinuxContext {
            interpreter: Interpreter::Idle,
            vm_number: self.status.borrow().vm_number,
            connection,
            ..LinuxContext::new(tier.name())
        });
        Ok(())
    }

    /// Returns the inodes that the context `id` has open in wasm, once for each descriptor.
    async fn find_open_files(&self, turn: &mut Turn<'_>, id: &ContextId) -> Vec<u64> {
        let wasm = turn.sandboxes.wasm.get_mut(id);
        let Some(sandbox) = wasm.and_then(|wasm| wasm.sandbox.as_mut()) else { return Vec::new() };
        let limits = Limits::new(moving::step_time(&self.settings, sandbox), &self.settings.policy);
        let workspace = &mut turn.files.workspace;
        let mut stdin = Stdin::empty();
        let ran = sandbox.run_unseen(Program::FindOpenFiles, limits, workspace, &mut stdin).await;
        // If the sandbox has broken, the move finds that out.
        ran.map(|(ran, _)| ran.report.open_files).unwrap_or_default()
    }

    /// Returns a context in the session's VM that has the variables of the one in wasm.
    async fn carry_variables(
        &self,
        turn: &mut Turn<'_>,
        context: &Context,
        tier: &dyn Tier,
        attempts: &mut Attempts<'_>,
    ) -> Result<Sandbox> {
        let id = &context.id;
        let language = context.state.lock().language;
        self.prepare_workspace_for_vm(&mut turn.files.workspace);
        let memory = moving::memory_for(&self.settings, turn.sandboxes.wasm_heaps(Some(id)));
        let Sandboxes { vm, wasm } = &mut *turn.sandboxes;
        let wasm = wasm.entry(id.clone()).or_default();
        let destination = match vm {
            Some(vm) => Destination::Running(vm),
            None => {
                let is_first = !self.status.borrow().has_used_linux();
                Destination::New { tier, memory, is_first, vm: None }
            }
        };
        let mut moving = Move {
            scheduler: &self.scheduler,
            attempts,
            workspace: &mut turn.files.workspace,
            history: &wasm.history,
            driver: languages::cell_driver(language)?,
            // The variables bring their own working directory.
            spec: ContextSpec { id: id.to_string(), language, cwd: None, as_root: false },
            destination,
            has_failed: &mut wasm.has_failed_to_move,
        };
        let arrived = moving.make(&mut wasm.sandbox).await?;
        if let Destination::New { vm: Some(vm), memory, .. } = moving.destination {
            self.adopt_vm(turn, *vm, memory);
        }
        Ok(arrived)
    }
}
