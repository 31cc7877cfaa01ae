//! Ending a session's interpreters in good order, so that exit handlers run and open files are
//! written out.

use std::time::Duration;

use rung_tiers::{
    Action, ContextSpec, Event, Limits, Outcome, Policy, Program, Ran, Request, Result, Sandbox,
    Status, Stdin, Streams, ToGuest, Workspace,
};
use tokio::task::unconstrained;
use tracing::warn;

use super::context::{Context, Interpreter, Place};
use super::wasm_context::WasmContext;
use super::{Activity, ContextId, Session, Turn};
use crate::languages;

/// The time for an interpreter to end in good order.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(3);

impl Session {
    /// Ends every interpreter in good order, and returns the files, unless the session never started.
    pub async fn close(self, events: &mut (dyn FnMut(Event) + Send)) -> Option<Workspace> {
        self.lease.hold_sandboxes();
        if !self.has_expired() {
            for context in self.contexts.all() {
                let mut input = context.input.lock().await;
                let mut streams = Streams::new(&self.settings.policy, &mut input, events);
                streams.job_context = self.job_context.clone();
                streams.follow(&self.settings);
                self.end_interpreter(&mut self.take_turn().await, &context, &mut streams).await;
                streams.finish(&mut Outcome::new(Status::Ok), true);
            }
            self.collect_executed_programs(&mut self.take_turn().await).await;
        }
        if let Err(error) = self.job_context.log_the_rest() {
            events(Event::Note(error.message));
        }
        let has_started = self.has_started();
        let mut workspace = self.turns.into_workspace();
        workspace.keep_changes();
        has_started.then_some(workspace)
    }

    /// Ends every interpreter, so that the next cells have new ones. Files, installs and commands stay.
    pub async fn restart(&self) {
        for context in self.contexts.all() {
            self.restart_context(&context.id).await;
        }
    }

    /// Ends the interpreter of one context, so that its next cell has a new one, without variables.
    /// Files, installs, commands and the other contexts stay.
    pub async fn restart_context(&self, id: &ContextId) {
        self.end_context(id, false).await;
    }

    /// Ends the interpreter of the context `id`, if there is such a context, once its cells are over.
    pub(crate) async fn end_context(&self, id: &ContextId, removes_it: bool) {
        let Some(context) = self.contexts.get(id) else { return };
        let mut input = unconstrained(context.input.lock()).await;
        let mut turn = self.take_turn().await;
        self.reset_context(&mut turn, &context, &mut input).await;
        if removes_it {
            turn.sandboxes.wasm.remove(id);
            self.contexts.remove(id);
        }
        if self.status.borrow().wasm_memory.is_some() {
            self.count_memory(&turn);
        }
    }

    /// Ends the interpreter of a context whose `input` the caller holds, and has its next one placed anew.
    pub(super) async fn reset_context(
        &self,
        turn: &mut Turn<'_>,
        context: &Context,
        input: &mut Stdin,
    ) {
        let mut no_input = Stdin::empty();
        let mut events = drop;
        let mut streams = Streams::new(&Policy::default(), &mut no_input, &mut events);
        self.end_interpreter(turn, context, &mut streams).await;

        if context.is_in_linux() && !context.is_on_vm_stream() {
            context.state.lock().place = Place::Wasm;
            input.resume_recording();
            // A replay could not go back to the start of the input.
            let has_started = input.position() > 0;
            let wasm = WasmContext::joining(&mut turn.files.workspace);
            turn.sandboxes.wasm.insert(context.id.clone(), WasmContext { has_started, ..wasm });
        }
        context.state.lock().has_lost_variables = false;
    }

    /// Ends a context's interpreter. However that goes, the files are as its cells left them.
    async fn end_interpreter(
        &self,
        turn: &mut Turn<'_>,
        context: &Context,
        streams: &mut Streams<'_>,
    ) {
        turn.files.workspace.keep_changes();
        context.state.lock().bash = None;
        let ended = if context.is_in_linux() {
            Box::pin(self.end_in_linux(turn, context, streams)).await
        } else {
            Box::pin(self.end_in_wasm(turn, context, streams)).await
        };
        if let Err(error) = ended {
            let id = context.id.as_str();
            warn!(context = ?id, error = error.message, "an interpreter did not end in good order");
        }
    }

    async fn end_in_wasm(
        &self,
        turn: &mut Turn<'_>,
        context: &Context,
        streams: &mut Streams<'_>,
    ) -> Result<()> {
        let id = &context.id;
        let wasm = turn.sandboxes.wasm.get_mut(id);
        let Some(mut sandbox) = wasm.and_then(|wasm| wasm.sandbox.take()) else { return Ok(()) };
        let neighbour = self.find_neighbour(turn, Some(id), None).await;
        if let (Some(neighbour), Some(vm)) = (neighbour, &mut turn.sandboxes.vm) {
            sandbox.queue(&ToGuest::LinuxState(neighbour.state))?;
            vm.watch_changes(streams);
            turn.files.workspace.checkpoint();
        }
        let (program, limits) = self.closing(context, &sandbox)?;
        let ran = sandbox.run(program, limits, &mut turn.files.workspace, streams).await;
        streams.file_check = None;

        // The interpreter may have a file open in `/tmp`, which only the VM can now write out.
        if turn.sandboxes.vm.is_some()
            && let Ok(Ran { need: Some(unmet), .. }) = &ran
        {
            self.undo_wasm_program(turn, id, sandbox).await;
            let linux = self.scheduler.tiers.named(self.linux_tier())?;
            let climbed =
                Box::pin(self.climb_between_cells(turn, context, linux, &unmet.reason)).await;
            if climbed.is_ok() {
                context.state.lock().unreported_climb = None;
                streams.rewind_output();
                return self.end_in_linux(turn, context, streams).await;
            }
            turn.wasm_context(id).end_interpreter();
            return climbed;
        }
        turn.wasm_context(id).end_interpreter();
        self.publish_wasm_changes(turn).await;
        ran.map(drop)
    }

    async fn end_in_linux(
        &self,
        turn: &mut Turn<'_>,
        context: &Context,
        streams: &mut Streams<'_>,
    ) -> Result<()> {
        let link = self.reach_vm(turn).await;
        let ended = context.in_linux(|linux| {
            linux.connection = None;
            linux.follow_vm(link.as_ref().map_or(0, |link| link.number));
            std::mem::replace(&mut linux.interpreter, Interpreter::Absent)
        });
        let (Some(link), Some(interpreter @ (Interpreter::Idle | Interpreter::Busy))) =
            (link, ended)
        else {
            return Ok(());
        };
        let _running = self.activity.begin(Activity::Cell);
        if context.is_on_vm_stream() {
            let Some(mut vm) = turn.sandboxes.vm.take() else { return Ok(()) };
            let (program, limits) = self.closing(context, &vm.sandbox)?;
            let ran = vm.sandbox.run(program, limits, &mut turn.files.workspace, streams).await;
            turn.sandboxes.vm = Some(vm);
            return ran.map(drop);
        }

        let Some(vm) = &mut turn.sandboxes.vm else { return Ok(()) };
        let workspace = &mut turn.files.workspace;
        let language = context.state.lock().language;
        let spec = ContextSpec { id: context.id.to_string(), language, cwd: None, as_root: false };
        let mut sandbox = vm.serve_during(workspace, link.agent.open_context(&spec)).await?;
        if interpreter == Interpreter::Busy {
            return vm.end_context(&mut sandbox, workspace).await;
        }
        let (program, limits) = self.closing(context, &sandbox)?;
        let closing = sandbox.run_without_workspace(program, limits, streams);
        vm.serve_during(workspace, closing).await?;
        vm.end_context(&mut sandbox, workspace).await
    }

    /// Returns the program that ends a context's interpreter in good order, and the time for that.
    fn closing(&self, context: &Context, sandbox: &Sandbox) -> Result<(Program, Limits)> {
        let driver = languages::cell_driver(context.state.lock().language)?;
        let program = driver.program(Request::action(Action::Close).into_bytes());
        Ok((program, Limits::new(sandbox.backend().stretch(CLOSE_TIMEOUT), &self.settings.policy)))
    }
}
