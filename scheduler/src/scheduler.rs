//! One job's way through the tiers.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use rung_store::{Progress, Silent, Store};
use rung_tiers::{
    Children, Context, Error, Escalation, Event, Input, Job, Layer, Outcome, Policy, Result,
    Status, Streams, Tier, TierName, VmTier, WasmTier, When, Workspace,
};

use crate::attempt::{Attempt, Climb};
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
    /// Its files, to [`save`](Workspace::save). `None` if its code never ran to an end.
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

    fn tier(&self, name: TierName) -> &dyn Tier {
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
        let mut streams = Streams::new(&job.policy, input, events);
        let mut outcome = Outcome::new(Status::Failed);
        let workspace = match self.climb(job, &mut streams, &mut outcome).await {
            Ok(workspace) => workspace,
            Err(error) => {
                outcome.fail(error);
                None
            }
        };
        streams.finish(&mut outcome, workspace.is_some());
        Finished { outcome, workspace }
    }

    /// Tries the job on each tier in turn, until one sees it to its end.
    async fn climb(
        &self,
        job: &Job,
        streams: &mut Streams<'_>,
        outcome: &mut Outcome,
    ) -> Result<Option<Workspace>> {
        job.policy.check()?;
        let (mut tier, mut escalation) = start(job)?;
        let mut time_spent = Duration::ZERO;
        loop {
            let (program, installer) = (job.program()?, job.installer()?);
            if let Some(escalation) = escalation.take() {
                streams.tell(Event::Climbed(escalation.clone()));
                outcome.escalation = Some(escalation);
            }
            let next = (tier == TierName::Wasm && job.tier.is_none()).then_some(TierName::Vm);
            if next.is_some() {
                streams.record();
            }
            // An abandoned attempt's files go with its workspace.
            let workspace = Workspace::new(&job.grants, job.policy.quota(), self.scratch.clone());
            let attempt = Attempt { job, workspace, streams, outcome, time_spent: &mut time_spent };
            match attempt.run(self.tier(tier), installer, program).await? {
                Ok(workspace) => return Ok(workspace),
                Err(Climb(reason)) => {
                    tier = next.ok_or_else(|| pinned(&reason))?;
                    escalation = Some(Escalation { when: When::During, reason });
                    streams.rewind()?;
                }
            }
        }
    }

    /// Ends every child process, and waits until they and any cancelled set-up are gone.
    pub async fn shut_down(self) {
        let children = self.children.clone();
        drop(self);
        children.gone().await;
    }
}

/// The first tier, and the escalation if that is not the lowest.
fn start(job: &Job) -> Result<(TierName, Option<Escalation>)> {
    match job.tier {
        // What the source only seems to need is left to run time.
        Some(TierName::Wasm) => {
            beyond_wasm(job).map_or(Ok((TierName::Wasm, None)), |why| Err(pinned(&why)))
        }
        Some(tier) => Ok((tier, None)),
        None => {
            let route = route(job);
            let escalation = Escalation { when: When::Before, reason: route.reason };
            Ok((route.tier, (route.tier != TierName::Wasm).then_some(escalation)))
        }
    }
}

fn pinned(reason: &str) -> Error {
    Error::unsupported(format!("{reason}, and the job may not leave its tier"))
        .hint("use --tier auto to let it climb to the VM")
}
