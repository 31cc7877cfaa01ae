//! A cell in its session's VM.

use std::time::Duration;

use rung_tiers::{
    ContextSpec, Ending, Error, Means, Moved, Ran, Result, Sandbox, Tier, unanswered,
};
use tokio::time::timeout;

use super::{CellRun, finish_visits};
use crate::attempt::Attempts;
use crate::session::context::{Context, Interpreter, LinuxContext, Place};
use crate::session::serving::forward_visits;
use crate::session::status::VmLink;
use crate::session::turn::SessionFiles;
use crate::session::vm::end_context;
use crate::session::{Activity, Turn};

/// How long a cell that has ended waits for the turn, to list its changes to files. If another
/// context's cell holds the turn for longer, that cell's result lists them.
const TURN_TIMEOUT: Duration = Duration::from_millis(250);

impl CellRun<'_> {
    pub(super) async fn run_in_linux(
        &mut self,
        tier: &dyn Tier,
        attempts: &mut Attempts<'_>,
    ) -> Result<()> {
        let session = self.session;
        let mut link = self.reach_vm(tier, attempts).await?;
        self.join_vm(tier, &link);
        let _running = session.activity.begin(Activity::Cell);
        session.activity.wait_for_tmp().await;
        if self.context.is_on_vm_stream() {
            let mut turn = self.take_turn().await;
            let ran = self.run_on_vm_stream(&mut turn, attempts).await;
            self.turn = Some(turn);
            return ran;
        }

        self.turn = None;
        let ran = loop {
            if self.cell.outlasts_saves {
                attempts.streams.detach = Some(Box::pin(session.rest.until(true)));
            }
            let ran = tokio::select! {
                biased;
                ran = self.run_on_own_stream(&link, attempts) => ran,
                never = session.serve() => match never {},
            };
            if !ran.as_ref().is_ok_and(|(_, ran)| ran.is_detached) {
                break ran;
            }
            drop(ran);
            match self.wait_detached(link.number).await {
                Some(new) => link = new,
                None => break Err(unanswered()),
            }
        };
        self.turn = timeout(TURN_TIMEOUT, session.take_turn()).await.ok();
        if let Some(turn) = &mut self.turn
            && turn.sandboxes.vm.as_ref().is_some_and(|vm| !vm.sandbox.is_alive())
        {
            session.lose_vm(turn, "the sandbox stopped during a cell");
        }
        let (sandbox, ran) = ran?;

        let stays = self.note_ending(&ran, attempts);
        let workspace = self.turn.as_mut().map(|turn| &mut turn.files.workspace);
        attempts.judge(ran, &sandbox, workspace);
        if let Some(turn) = &mut self.turn {
            attempts.outcome.files = turn.report_changes(&self.context.id);
        }
        // The next interpreter may be started with other options.
        self.context.in_linux(|linux| linux.connection = stays.then_some(sandbox));
        Ok(())
    }

    /// Waits while the session is at rest. Returns the new way to the VM with this `number`, unless
    /// that has been lost.
    async fn wait_detached(&self, number: u64) -> Option<VmLink> {
        /// A cell that is dropped meanwhile leaves a busy interpreter, as any other does.
        struct Detached<'a>(&'a Context);
        impl Drop for Detached<'_> {
            fn drop(&mut self) {
                self.0.state.lock().is_detached = false;
                self.0.in_linux(|linux| linux.interpreter = Interpreter::Busy);
            }
        }
        // In a copy, the agent has the next cell wait for this one.
        self.set_interpreter(Interpreter::Idle);
        self.context.state.lock().is_detached = true;
        let _detached = Detached(self.context);
        self.session.rest.until(false).await;
        self.session.status.borrow().vm_link().filter(|link| link.number == number)
    }

    /// Returns the way to the session's VM. It waits for the turn only if that VM must be started.
    async fn reach_vm(&mut self, tier: &dyn Tier, attempts: &mut Attempts<'_>) -> Result<VmLink> {
        let session = self.session;
        if self.turn.is_none()
            && session.turns.is_claimed()
            && let Some(link) = session.status.borrow().vm_link()
        {
            return Ok(link);
        }
        if self.turn.is_none() {
            self.turn = Some(session.take_turn_for_vm().await);
        }
        let turn = self.turn().await;
        session.make_way_for_vm(turn, tier, None).await?;
        session.ensure_vm(turn, tier, attempts).await
    }

    /// Places the context in the VM of `link`, and notes if its variables were in an earlier VM.
    fn join_vm(&self, tier: &dyn Tier, link: &VmLink) {
        let state = &mut *self.context.state.lock();
        if matches!(state.place, Place::Wasm) {
            state.place = Place::Linux(LinuxContext::new(tier.name()));
        }
        if let Place::Linux(linux) = &mut state.place {
            state.has_lost_variables |= linux.follow_vm(link.number);
        }
    }

    fn context_spec(&self) -> ContextSpec {
        ContextSpec {
            id: self.context.id.to_string(),
            language: self.language,
            // A state from wasm brings its own working directory.
            cwd: self.cell.cwd.clone().filter(|_| self.context.state.lock().bash.is_none()),
            as_root: self.cell.as_root,
        }
    }

    /// Runs the cell on its context's stream, while someone else serves the VM's files.
    async fn run_on_own_stream(
        &self,
        link: &VmLink,
        attempts: &mut Attempts<'_>,
    ) -> Result<(Box<Sandbox>, Ran)> {
        let kept = self.context.in_linux(|linux| linux.connection.take()).flatten();
        let mut sandbox = match kept.filter(|kept| kept.is_alive()) {
            Some(kept) => kept,
            None => link.agent.open_context(&self.context_spec()).await?.into(),
        };
        if !attempts.streams.has_detached_program() {
            if self.context.in_linux(|linux| linux.interpreter) == Some(Interpreter::Busy) {
                end_context(&mut sandbox).await?;
                self.set_interpreter(Interpreter::Absent);
            }
            if self.context.state.lock().bash.is_some() {
                self.set_interpreter(Interpreter::Busy);
                self.restore_bash_state(&mut sandbox).await?;
                attempts.outcome.moved =
                    Some(Moved { by: Means::Transfer, whole: true, lost: Vec::new() });
            }
            attempts.check_interrupts()?;
        }
        self.set_interpreter(Interpreter::Busy);
        let program = self.driver.program(self.request.clone().into_bytes());
        let ran = attempts.run(&mut sandbox, program, None).await?;
        Ok((sandbox, ran))
    }

    /// Runs the cell in the VM's own interpreter. If this future is dropped, the VM ends.
    async fn run_on_vm_stream(
        &self,
        turn: &mut Turn<'_>,
        attempts: &mut Attempts<'_>,
    ) -> Result<()> {
        attempts.check_interrupts()?;
        let mut vm = turn.sandboxes.vm.take().ok_or_else(unanswered)?;
        self.set_interpreter(Interpreter::Busy);
        let program = self.driver.program(self.request.clone().into_bytes());
        let SessionFiles { workspace, visits, .. } = &mut *turn.files;
        let ran = tokio::select! {
            biased;
            ran = attempts.run(&mut vm.sandbox, program, Some(workspace)) => ran,
            never = forward_visits(visits, &self.visitor) => match never {},
        };
        finish_visits(&mut attempts.streams, workspace);
        let ran = ran.inspect_err(|error: &Error| self.session.lose_vm(turn, &error.message))?;

        self.note_ending(&ran, attempts);
        attempts.judge(ran, &vm.sandbox, Some(&mut turn.files.workspace));
        attempts.outcome.files = turn.report_changes(&self.context.id);
        if vm.sandbox.is_alive() {
            turn.sandboxes.vm = Some(vm);
        } else {
            self.session.lose_vm(turn, "the sandbox stopped during a cell");
        }
        Ok(())
    }

    /// Takes note of what a cell's ending means for its interpreter, and returns whether that stays.
    fn note_ending(&self, ran: &Ran, attempts: &mut Attempts<'_>) -> bool {
        let stays = matches!(ran.ending, Ending::Returned(_));
        self.set_interpreter(if stays { Interpreter::Idle } else { Interpreter::Absent });
        self.context.state.lock().restored = None;
        attempts.outcome.restarted |= !stays;
        stays
    }

    pub(super) fn set_interpreter(&self, state: Interpreter) {
        self.context.in_linux(|linux| linux.interpreter = state);
    }
}
