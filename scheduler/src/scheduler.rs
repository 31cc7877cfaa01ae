//! One job's way through the tiers.

use std::path::PathBuf;
use std::sync::Arc;

use rung_store::{Progress, Silent, Store};
use rung_tiers::{
    Children, Context, Ending, Event, Input, Job, Layer, Outcome, Policy, Result, Stdin, Streams,
    Tier, TierName, VmTier, WasmTier, When, Workspace,
};

use crate::attempt::{Attempts, pinned, with_neighbours};
use crate::route::{beyond_wasm, route};

/// Runs jobs, any number at once. It needs a Tokio runtime with I/O and timers.
pub struct Scheduler {
    wasm: WasmTier,
    vm: VmTier,
    children: Children,
    scratch: PathBuf,
}

/// A job that is over.
pub struct Finished {
    /// How it ended.
    pub outcome: Outcome,
    /// Its files, to [`save`](Workspace::save) and [`apply`](Workspace::apply). `None` if its code never ran to an end.
    pub workspace: Option<Workspace>,
}

impl Scheduler {
    /// A scheduler on the usual cache, which builds what is missing without a word.
    pub fn from_env() -> Result<Self> {
        Ok(Self::new(Store::from_env()?, Arc::new(Silent)))
    }

    /// A scheduler that tells `progress` of any set-up. It starts nothing until the first job.
    pub fn new(store: Store, progress: Arc<dyn Progress>) -> Self {
        let (children, scratch) = (Children::default(), store.scratch_path());
        let context = Context { store, progress, children: children.clone() };
        Self { wasm: WasmTier::new(context.clone()), vm: VmTier::new(context), children, scratch }
    }

    pub(crate) fn workspace(&self, job: &Job) -> Workspace {
        Workspace::new(&job.grants, job.policy.quota(), self.scratch.clone())
    }

    pub(crate) fn tier(&self, name: TierName) -> &dyn Tier {
        match name {
            TierName::Wasm => &self.wasm,
            _ => &self.vm,
        }
    }

    /// Builds what `tier` lacks, so that no job has to wait for it.
    pub async fn set_up(&self, tier: TierName) -> Result<()> {
        self.tier(tier).prepare(&Policy::default()).await
    }

    /// Whether `tier` has been set up.
    pub fn is_set_up(&self, tier: TierName) -> Result<bool> {
        self.tier(tier).is_prepared()
    }

    /// Why VMs on this host are emulated, if they are.
    pub fn check_kvm(&self) -> Result<()> {
        VmTier::check_kvm()
    }

    /// The layers of the jail that this host lacks.
    pub async fn check_jail(&self) -> Result<Vec<Layer>> {
        self.children.probe_jail().await
    }

    /// The origin of the package index that installs come from.
    pub async fn check_index(&self) -> Result<String> {
        self.vm.check_index().await
    }

    /// Runs a job that has no input.
    pub async fn run(&self, job: &Job) -> Finished {
        self.run_streaming(job, Box::pin(tokio::io::empty()), &mut drop).await
    }

    /// Runs a job, and tells `events` what happens meanwhile. Dropping the future ends the job.
    pub async fn run_streaming(
        &self,
        job: &Job,
        input: Input,
        events: &mut (dyn FnMut(Event) + Send),
    ) -> Finished {
        let mut stdin = Stdin::new(input, &job.policy);
        let mut attempts = Attempts::new(job, Streams::new(&job.policy, &mut stdin, events));
        let (workspace, result) = match self.climb(&mut attempts).await {
            Ok(workspace) => (workspace, Ok(())),
            Err(error) => (None, Err(error)),
        };
        Finished { outcome: attempts.finish(result), workspace }
    }

    /// Tries the job on each tier in turn, until one sees it to its end.
    async fn climb(&self, attempts: &mut Attempts<'_>) -> Result<Option<Workspace>> {
        let job = attempts.job;
        job.policy.check()?;
        let mut tier = start(attempts)?;
        let mut readings = None;
        loop {
            let program = job.program(|script, request| match &readings {
                _ if tier == TierName::Wasm => {
                    with_neighbours(request, job, script, &script.source)
                }
                Some(readings) => request.with("readings", readings),
                None => request,
            })?;
            let next = (tier == TierName::Wasm && job.tier.is_none()).then_some(TierName::Vm);
            if next.is_none() {
                attempts.streams.stdin.stop_recording();
            }
            // An abandoned attempt's files go with its workspace.
            let mut workspace = self.workspace(job);
            let opened = attempts.open(self.tier(tier), &mut workspace).await?;
            let Some(mut sandbox) = opened else { return Ok(None) };
            let ran = attempts.run(&mut sandbox, program, &mut workspace).await?;
            let Ending::Escalate(reason) = ran.ending else {
                attempts.judge(ran, &sandbox, &mut workspace);
                return Ok(Some(workspace));
            };
            (tier, readings) = (next.ok_or_else(|| pinned(&reason))?, Some(ran.readings));
            attempts.streams.stdin.return_to(0)?;
            attempts.streams.rewind_output();
            attempts.escalate(When::During, reason);
        }
    }

    /// Ends every child process, and waits until they and any cancelled set-up are gone.
    pub async fn shut_down(self) {
        let children = self.children.clone();
        drop(self);
        children.gone().await;
    }
}

/// The first tier.
fn start(attempts: &mut Attempts<'_>) -> Result<TierName> {
    match attempts.job.tier {
        // What the source only seems to need is left to run time.
        Some(TierName::Wasm) => {
            beyond_wasm(attempts.job).map_or(Ok(TierName::Wasm), |why| Err(pinned(&why)))
        }
        Some(tier) => Ok(tier),
        None => {
            let route = route(attempts.job);
            if route.tier != TierName::Wasm {
                attempts.escalate(When::Before, route.reason);
            }
            Ok(route.tier)
        }
    }
}
