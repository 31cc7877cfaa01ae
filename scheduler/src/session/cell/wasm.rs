//! A cell's attempt in wasm, which can be undone.

use std::future::pending;

use rung_tiers::{
    Ending, Need, Program, Ran, Result, Sandbox, Tier, ToGuest, UnmetNeed, block_in_place,
};

use super::{CellRun, finish_visits};
use crate::attempt::Attempts;
use crate::escalation::Attempted;
use crate::languages::WasmCell;
use crate::session::rest::RestSignal;
use crate::session::serving::forward_visits;
use crate::session::turn::SessionFiles;
use crate::session::vm::Neighbour;
use crate::session::{Turn, installs};

impl CellRun<'_> {
    pub(super) async fn run_in_wasm(
        &mut self,
        turn: &mut Turn<'_>,
        tier: &dyn Tier,
        may_climb: bool,
        attempts: &mut Attempts<'_>,
    ) -> Result<Attempted> {
        let session = self.session;
        let id = &self.context.id;
        let neighbour = session.find_neighbour(turn, Some(id), attempts.interrupts.clone()).await;
        let wasm_cell = WasmCell {
            settings: attempts.settings,
            script: &session.script,
            source: &self.cell.source,
            is_first: turn.wasm_context(id).sandbox.is_none(),
            may_climb,
        };
        let request = self.driver.for_wasm(self.request.clone(), &wasm_cell);
        let request = installs::name_changes(request, neighbour.as_ref());
        let mut sandbox = self.take_wasm_sandbox(turn, tier, attempts).await?;
        if let Err(interrupted) = attempts.check_interrupts() {
            turn.wasm_context(id).sandbox = Some(sandbox);
            return Err(interrupted);
        }
        self.catch_up(turn);
        self.limit_memory(turn, &mut sandbox)?;

        if may_climb {
            attempts.streams.waiting_work = Some(Box::new(self.waiting_work(turn)));
        }
        turn.files.workspace.checkpoint();
        let program = self.driver.program(request.into_bytes());
        let ran = self.run_program(turn, &mut sandbox, program, neighbour, attempts).await;
        let mut ran = match ran {
            Ok(ran) => ran,
            Err(error) => {
                session.publish_wasm_changes(turn).await;
                turn.wasm_context(id).end_interpreter();
                return Err(error);
            }
        };
        if let Some(unmet) = ran.need.take() {
            session.undo_wasm_program(turn, id, sandbox).await;
            return Ok(Attempted::Abandoned(unmet, ran.effects));
        }
        if ran.had_late_need {
            // The cell can neither climb nor return, and only undoing it spares the earlier variables.
            attempts.streams.rewind_input(&ran.effects)?;
            attempts.judge(ran, &sandbox, Some(&mut turn.files.workspace));
            let warning = "the cell could not be ended in wasm, so its variables and its changes to files were undone";
            attempts.streams.job_context.record().warnings.push(warning.into());
            session.undo_wasm_program(turn, id, sandbox).await;
            return Ok(Attempted::Finished);
        }

        let stays = matches!(ran.ending, Ending::Returned(_));
        self.context.state.lock().restored = None;
        let wasm = turn.wasm_context(id);
        wasm.is_unused = false;
        wasm.has_failed_to_move = false;
        wasm.peak_memory = ran.peak_memory;
        wasm.history.add(&self.request, &ran, attempts.streams.stdout());
        attempts.judge(ran, &sandbox, Some(&mut turn.files.workspace));
        attempts.outcome.files = turn.report_changes(id);
        if stays {
            turn.wasm_context(id).sandbox = Some(sandbox);
        } else {
            attempts.outcome.restarted = true;
            turn.wasm_context(id).end_interpreter();
        }
        session.publish_wasm_changes(turn).await;
        Ok(Attempted::Finished)
    }

    /// Returns what says why the cell must climb if it is idle: a first command, a pause or a fork is
    /// waiting for it.
    fn waiting_work(&self, turn: &Turn<'_>) -> impl Fn() -> Option<UnmetNeed> + use<> {
        let session = self.session;
        let activity = turn.sandboxes.vm.is_none().then(|| session.activity.clone());
        let rest =
            (self.cell.outlasts_saves && session.can_save_vm()).then(|| session.rest.clone());
        move || {
            let reason = if activity.as_ref().is_some_and(|activity| activity.is_vm_awaited()) {
                "waiting while a command starts the VM needs Linux"
            } else if rest.as_ref().is_some_and(RestSignal::is_raised) {
                "going on through a pause or a fork needs Linux"
            } else {
                return None;
            };
            Some(UnmetNeed::new(Need::Linux, reason))
        }
    }

    /// Takes the context's sandbox out of the session, or opens one.
    async fn take_wasm_sandbox(
        &self,
        turn: &mut Turn<'_>,
        tier: &dyn Tier,
        attempts: &mut Attempts<'_>,
    ) -> Result<Sandbox> {
        let wasm = turn.wasm_context(&self.context.id);
        if let Some(kept) = wasm.sandbox.take() {
            return Ok(kept);
        }
        if wasm.has_started {
            // The earlier interpreter's cells have changed the files, and will not be replayed.
            wasm.end_interpreter();
            wasm.history.start_over();
        }
        let sandbox = attempts.open(tier, attempts.settings, None).await?;
        wasm.has_started = true;
        wasm.is_unused = true;
        self.session.status.send_modify(|status| status.has_started = true);
        Ok(sandbox)
    }

    /// Takes in what the host, commands and other contexts have changed since the last cell.
    fn catch_up(&self, turn: &mut Turn<'_>) {
        turn.refresh_files();
        turn.collect_tmp_changes(Some(&self.context.id), &self.session.settings);
        turn.collect_foreign_changes();
        if let Some(wasm) = turn.sandboxes.wasm.get_mut(&self.context.id)
            && !wasm.foreign_changes.is_empty()
        {
            let mounts = self.session.settings.mounts();
            block_in_place(|| wasm.record_foreign_changes(&mut turn.files.workspace, &mounts));
        }
    }

    /// Leaves the interpreter the memory that the session's other interpreters in wasm have not taken.
    fn limit_memory(&self, turn: &mut Turn<'_>, sandbox: &mut Sandbox) -> Result<()> {
        let id = &self.context.id;
        let taken = turn.sandboxes.wasm_heaps(Some(id));
        let was_limited = std::mem::replace(&mut turn.wasm_context(id).shares_memory, taken > 0);
        if taken == 0 && !was_limited {
            return Ok(());
        }
        sandbox.limit_memory(self.session.settings.policy.memory.0.saturating_sub(taken))
    }

    /// Runs the cell's program, and meanwhile serves other tasks' visits and any VM.
    async fn run_program(
        &self,
        turn: &mut Turn<'_>,
        sandbox: &mut Sandbox,
        program: Program,
        neighbour: Option<Neighbour>,
        attempts: &mut Attempts<'_>,
    ) -> Result<Ran> {
        let SessionFiles { workspace, visits, .. } = &mut *turn.files;
        let mut server = None;
        if let Some(neighbour) = neighbour {
            if let Some(vm) = &mut turn.sandboxes.vm {
                server =
                    Some((self.session.share_files(vm, &neighbour, &mut attempts.streams), vm));
            }
            sandbox.queue(&ToGuest::LinuxState(neighbour.state))?;
        }
        let serving = async {
            match server {
                Some((server, vm)) => server.serve(vm, &self.visitor).await,
                None => pending().await,
            }
        };
        let ran = tokio::select! {
            biased;
            ran = attempts.run(sandbox, program, Some(workspace)) => ran,
            never = forward_visits(visits, &self.visitor) => match never {},
            never = serving => match never {},
        };
        attempts.streams.file_check = None;
        attempts.streams.abandon = None;
        attempts.streams.waiting_work = None;
        finish_visits(&mut attempts.streams, workspace);
        ran
    }
}
