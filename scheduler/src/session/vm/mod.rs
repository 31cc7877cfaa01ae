//! A session's VM, or its sandbox on another Linux tier: starting it, reaching it, and losing it.

mod activity;
mod beside;
mod placing;
mod tmp;

use std::future::pending;
use std::time::Duration;

use rung_tiers::{
    AgentClient, ByteSize, Ending, Error, JobSettings, Language, Limits, LinuxState, Packages,
    Policy, Program, Ran, Result, Sandbox, Stdin, Streams, Tier, Workspace, file,
    serve_file_request,
};
use tracing::warn;

pub(crate) use self::activity::{Activity, ActivityGuard, VmActivity};
pub(super) use self::beside::Neighbour;
use self::beside::SharedFiles;
use self::tmp::TmpCopy;
use super::serving::STOPPED_BETWEEN_CELLS;
use super::status::{VmLink, VmStatus};
use super::{Session, Turn};
use crate::attempt::Attempts;
use crate::moving::{self, step_time};

/// How long an agent may take over one of rung's own short steps.
const STEP_TIMEOUT: Duration = Duration::from_secs(30);

/// A running VM. All of its file requests come on the stream of `sandbox`.
pub(crate) struct Vm {
    pub sandbox: Sandbox,
    /// `None` after a save or a restore, until the VM is next needed.
    agent: Option<AgentClient>,
    /// What the VM last said that it has of its own, and the count of its uses by then.
    known_state: Option<(LinuxState, u64)>,
    /// Set while a wasm cell uses the workspace.
    wasm_cell: Option<SharedFiles>,
    tmp: TmpCopy,
}

impl Vm {
    pub fn new(sandbox: Sandbox) -> Self {
        Self { sandbox, agent: None, known_state: None, wasm_cell: None, tmp: TmpCopy::default() }
    }

    /// Starts a VM that may use `memory`. A session's first VM gets a copy of the workspace's `/tmp`.
    /// An interrupt of the cell that needs the VM cuts this short.
    pub async fn start(
        tier: &dyn Tier,
        memory: ByteSize,
        is_first: bool,
        workspace: &mut Workspace,
        attempts: &mut Attempts<'_>,
    ) -> Result<Self> {
        let mut settings = attempts.settings.clone();
        settings.policy.memory = memory;
        // A later cell is likely to draw, and a running VM cannot take another snapshot.
        if attempts.expected_imports.iter().any(|name| name == "pandas") {
            settings.expected_imports.push("matplotlib".into());
        }
        let interrupts = attempts.interrupts.clone();
        let starting = async {
            let mut vm = Self::new(attempts.open(tier, &settings, None).await?);
            Packages::install_direct(&mut vm.sandbox, workspace, &mut attempts.streams).await?;
            vm.connect(workspace).await?;
            if is_first && workspace.has_temporary_files() {
                vm.import_tmp(workspace, &settings).await?;
            }
            Ok(vm)
        };
        moving::interruptible(interrupts, starting).await
    }

    async fn import_tmp(
        &mut self,
        workspace: &mut Workspace,
        settings: &JobSettings,
    ) -> Result<()> {
        let limits = Limits::new(step_time(settings, &self.sandbox), &settings.policy);
        let mut stdin = Stdin::empty();
        let (ran, _) =
            self.sandbox.run_unseen(Program::ImportTmp, limits, workspace, &mut stdin).await?;
        if ran.ending != Ending::Returned(0) {
            warn!(ending = ?ran.ending, "cannot copy /tmp to the VM");
            return Err(Error::failed("this needs Linux, and /tmp could not be copied there")
                .hint("delete what is large in /tmp"));
        }
        Ok(())
    }

    /// Returns the client of the VM's agent. Making one lets the VM's processes use the workspace.
    async fn connect(&mut self, workspace: &mut Workspace) -> Result<AgentClient> {
        if self.agent.is_none() {
            self.agent = self.sandbox.agent_client(workspace).await?;
        }
        self.agent()
    }

    /// Returns the client of a VM that has been connected.
    pub fn agent(&self) -> Result<AgentClient> {
        self.agent.clone().ok_or_else(|| Error::failed("the Linux sandbox has no agent"))
    }

    /// Has the VM drop all that it has cached of the workspace, and waits until it has.
    async fn forget_files(&mut self, workspace: &mut Workspace) -> Result<()> {
        self.sandbox.forget_files()?;
        let limits = short_step(&self.sandbox);
        let mut stdin = Stdin::empty();
        let (ran, _) =
            self.sandbox.run_unseen(Program::Nothing, limits, workspace, &mut stdin).await?;
        match ran.ending {
            Ending::Returned(0) => Ok(()),
            other => Err(Error::failed(format!("the sandbox cannot reload its files: {other:?}"))),
        }
    }

    pub fn answer(&mut self, workspace: &mut Workspace, request: file::Request) -> Result<()> {
        self.sandbox.answer_file_request(serve_file_request(workspace, request))
    }

    /// Serves the VM's file requests until `work` is over. If the VM breaks, `work` finds out why.
    pub async fn serve_during<T>(
        &mut self,
        workspace: &mut Workspace,
        work: impl Future<Output = T>,
    ) -> T {
        let serving = async {
            while let Ok(request) = self.sandbox.next_file_request().await
                && self.answer(workspace, request).is_ok()
            {}
            pending().await
        };
        tokio::select! {
            biased;
            result = work => result,
            never = serving => never,
        }
    }

    /// Runs one of rung's own programs in a context of this VM, and drops its output.
    pub async fn run_unseen_in(
        &mut self,
        context: &mut Sandbox,
        program: Program,
        limits: Limits,
        workspace: &mut Workspace,
        stdin: &mut Stdin,
    ) -> Result<Ran> {
        let mut events = drop;
        let mut streams = Streams::new(&Policy::default(), stdin, &mut events);
        self.serve_during(workspace, context.run_without_workspace(program, limits, &mut streams))
            .await
    }

    /// Kills the interpreter of a context of this VM, and all that it started.
    pub async fn end_context(
        &mut self,
        context: &mut Sandbox,
        workspace: &mut Workspace,
    ) -> Result<()> {
        self.serve_during(workspace, end_context(context)).await
    }
}

/// Kills the interpreter of a context whose VM someone else is serving.
pub(super) async fn end_context(context: &mut Sandbox) -> Result<()> {
    let mut stdin = Stdin::empty();
    let mut events = drop;
    let mut streams = Streams::new(&Policy::default(), &mut stdin, &mut events);
    let limits = short_step(context);
    context.run_without_workspace(Program::EndContext, limits, &mut streams).await.map(drop)
}

fn short_step(sandbox: &Sandbox) -> Limits {
    Limits::new(sandbox.backend().stretch(STEP_TIMEOUT), &Policy::default())
}

impl Session {
    /// Returns the way to the session's VM, which is started on `tier` if there is none.
    pub(super) async fn ensure_vm(
        &self,
        turn: &mut Turn<'_>,
        tier: &dyn Tier,
        attempts: &mut Attempts<'_>,
    ) -> Result<VmLink> {
        if let Some(link) = self.reach_vm(turn).await {
            return Ok(link);
        }
        // A VM's memory cannot grow later, when the contexts in wasm climb into it.
        let memory = moving::memory_for(&self.settings, turn.sandboxes.wasm_heaps(None));
        let is_first = !self.status.borrow().has_used_linux();
        let workspace = &mut turn.files.workspace;
        workspace.keep_changes();
        self.prepare_workspace_for_vm(workspace);
        let vm = Vm::start(tier, memory, is_first, workspace, attempts).await?;
        self.adopt_vm(turn, vm, memory);
        self.reach_vm(turn).await.ok_or_else(rung_tiers::unanswered)
    }

    /// Has a VM that is about to get the workspace keep asking what has changed there, if work in
    /// wasm could change it.
    pub(super) fn prepare_workspace_for_vm(&self, workspace: &mut Workspace) {
        let starts_in_wasm = |language| !self.scheduler.tiers.is_linux(self.first_tier(language));
        if starts_in_wasm(Language::Python)
            || starts_in_wasm(Language::JavaScript)
            || self.lower_tier_of_commands().is_some()
        {
            workspace.share_between_tiers();
        }
    }

    /// Makes `vm`, which may use `memory`, the session's.
    pub(super) fn adopt_vm(&self, turn: &mut Turn<'_>, vm: Vm, memory: ByteSize) {
        turn.files.workspace.give_up_tmp();
        turn.files.is_stale_in_vm = false;
        // A restored VM has no client yet, and has its caches.
        turn.has_started_vm = vm.agent.is_some();
        self.status.send_modify(|status| {
            status.vm = vm.agent.clone().map_or(VmStatus::Disconnected, VmStatus::Running);
            status.vm_number += 1;
            status.tier = vm.sandbox.backend().tier();
            status.is_in_linux = true;
            status.has_started = true;
            status.linux_memory = (memory > self.settings.policy.memory).then_some(memory);
        });
        turn.sandboxes.vm = Some(vm);
    }

    /// Returns the way to the session's VM, if it has a live one, after bringing that up to date
    /// with the workspace.
    pub(crate) async fn reach_vm(&self, turn: &mut Turn<'_>) -> Option<VmLink> {
        let Some(mut vm) = turn.sandboxes.vm.take() else {
            let was_running = matches!(self.status.borrow().vm, VmStatus::Running(_));
            if was_running && !self.has_expired() {
                self.lose_vm(turn, "the sandbox was ended with work that was cancelled");
            }
            return None;
        };
        let is_new = turn.has_started_vm;
        let files = &mut *turn.files;
        let was_connected = vm.agent.is_some();
        let reaching = async {
            if !vm.sandbox.is_alive() {
                return Err(Error::failed(STOPPED_BETWEEN_CELLS));
            }
            files.is_stale_in_vm |= !is_new && files.workspace.refresh_for_old_agent();
            if std::mem::take(&mut files.is_stale_in_vm) {
                vm.forget_files(&mut files.workspace).await?;
            }
            vm.connect(&mut files.workspace).await
        };
        let agent = match reaching.await {
            Ok(agent) => agent,
            Err(cause) => {
                self.lose_vm(turn, &cause.message);
                return None;
            }
        };
        turn.sandboxes.vm = Some(vm);
        if !was_connected {
            self.status.send_modify(|status| status.vm = VmStatus::Running(agent.clone()));
        }
        Some(VmLink { agent, number: self.status.borrow().vm_number })
    }

    /// Collects the programs that the VM's commands have executed, for the audit log. The agent reports
    /// them only with a program's messages.
    pub(super) async fn collect_executed_programs(&self, turn: &mut Turn<'_>) {
        if self.settings.audit.is_none() || self.contexts.own().is_on_vm_stream() {
            return;
        }
        let Some(mut vm) = turn.sandboxes.vm.take() else { return };
        let mut stdin = Stdin::empty();
        let mut events = drop;
        let mut streams = Streams::new(&self.settings.policy, &mut stdin, &mut events);
        streams.job_context = self.job_context.clone();
        let limits = short_step(&vm.sandbox);
        let workspace = &mut turn.files.workspace;
        match vm.sandbox.run(Program::EndContext, limits, workspace, &mut streams).await {
            Ok(_) => turn.sandboxes.vm = Some(vm),
            Err(cause) => self.lose_vm(turn, &cause.message),
        }
    }

    /// Takes note that the VM has died. Its contexts find that out at their next cells.
    pub(super) fn lose_vm(&self, turn: &mut Turn<'_>, cause: &str) {
        warn!(error = cause, "a session has lost its VM");
        turn.sandboxes.vm = None;
        self.status.send_modify(|status| status.vm = VmStatus::Lost);
        // A cell that was running there reports the death itself.
        if !self.activity.has_running_cells() {
            self.report_death(cause);
        }
    }
}
