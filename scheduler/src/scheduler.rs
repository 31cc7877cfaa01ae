//! One job's way through the tiers.

use std::sync::Arc;

use rung_store::{Progress, Silent, Store};
use rung_tiers::{
    Children, Context, Ecosystem, Ending, Event, Input, JavaScript, Job, Language, Layer,
    NativeTier, Outcome, Policy, Request, Result, Script, Stdin, Streams, Tier, TierName, VmTier,
    Warden, WasmTier, When, Workspace,
};

use crate::attempt::{Attempts, pinned, with_neighbours};
use crate::route::{beyond_wasm, route};

/// Runs jobs, any number at once. It needs a Tokio runtime with I/O and timers. Clones share all.
#[derive(Clone)]
pub struct Scheduler {
    wasm: Arc<WasmTier>,
    /// The wasm tier for JavaScript, which has workers of its own.
    quickjs: Arc<WasmTier>,
    pub(crate) vm: Arc<VmTier>,
    gvisor: Arc<NativeTier>,
    process: Arc<NativeTier>,
    children: Children,
    pub(crate) store: Store,
}

/// A job that is over.
pub struct Finished {
    /// How it ended.
    pub outcome: Outcome,
    /// Its files, to [`save`](Workspace::save) and compare. `None` if its code never ran to an end.
    pub workspace: Option<Workspace>,
    /// What can [`apply`](Warden::apply) them to the job's `rw` mounts.
    pub warden: Warden,
}

impl Scheduler {
    /// A scheduler on the usual cache, which builds what is missing without a word.
    pub fn from_env() -> Result<Self> {
        Ok(Self::new(Store::from_env()?, Arc::new(Silent)))
    }

    /// A scheduler that tells `progress` of any set-up. It starts nothing until the first job.
    pub fn new(store: Store, progress: Arc<dyn Progress>) -> Self {
        let children = Children::default();
        let context = Context { store: store.clone(), progress, children: children.clone() };
        let gvisor = NativeTier::gvisor(context.clone()).into();
        let process = NativeTier::process(context.clone()).into();
        let [wasm, quickjs] = [Language::PYTHON, Language::JAVASCRIPT]
            .map(|language| WasmTier::new(context.clone(), language).into());
        Self { wasm, quickjs, vm: VmTier::new(context).into(), gvisor, process, children, store }
    }

    pub(crate) fn workspace(&self, job: &Job) -> Workspace {
        Workspace::new(&job.grants, job.policy.quota(), self.store.scratch_path())
    }

    pub(crate) fn tier(&self, name: TierName) -> &dyn Tier {
        match name {
            TierName::Wasm => &*self.wasm,
            TierName::Gvisor => &*self.gvisor,
            TierName::Process => &*self.process,
            _ => &*self.vm,
        }
    }

    /// Builds what `tier` lacks, so that no job has to wait for it.
    pub async fn set_up(&self, tier: TierName) -> Result<()> {
        self.tier(tier).prepare(&Policy::default()).await
    }

    /// Builds what JavaScript needs in the wasm tier, which [`set_up`](Self::set_up) leaves out.
    pub async fn set_up_javascript(&self) -> Result<()> {
        self.quickjs.prepare(&Policy::default()).await
    }

    /// Makes the snapshot that VMs with the default limits start from, so that no job has to.
    pub async fn make_snapshot(&self) -> Result<()> {
        self.vm.make_snapshot(&Policy::default(), None).await
    }

    /// Sets how many restored VMs wait for each of the last few kinds of job. It starts at one.
    pub fn keep_warm(&self, count: usize) {
        self.vm.keep_warm(count);
    }

    /// Has VMs waiting for jobs with this policy and no packages, unless that needs any set-up.
    pub async fn warm_up(&self, policy: &Policy) -> Result<()> {
        self.vm.warm_up(policy).await
    }

    /// Ends idle workers that are in excess. A process that lives long should call it now and then.
    pub async fn tidy(&self) {
        self.wasm.tidy().await;
        self.quickjs.tidy().await;
    }

    /// Whether `tier` has been set up.
    pub fn is_set_up(&self, tier: TierName) -> Result<bool> {
        self.tier(tier).is_prepared()
    }

    /// Why VMs on this host are emulated, if they are.
    pub fn check_kvm(&self) -> Result<()> {
        VmTier::check_kvm()
    }

    /// Why this host cannot run `tier`, if that can be told without setting it up.
    pub async fn check_host(&self, tier: TierName) -> Result<()> {
        self.tier(tier).check_host().await
    }

    /// The layers of the jail that this host lacks.
    pub async fn check_jail(&self) -> Result<Vec<Layer>> {
        self.children.probe_jail().await
    }

    /// The origin of the index that an installer's packages come from.
    pub async fn check_index(&self, ecosystem: Ecosystem) -> Result<String> {
        self.vm.check_index(ecosystem).await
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
        let (warden, (language, code)) = (Warden::new(job, Default::default()), job.work.code());
        let streams = Streams::new(&job.policy, &mut stdin, events);
        let mut attempts = Attempts::new(job, streams, warden.begin(language, &code, None));
        let (workspace, result) = match self.climb(&mut attempts).await {
            Ok(workspace) => (Some(workspace), Ok(())),
            Err(error) => (None, Err(error)),
        };
        Finished { outcome: attempts.finish(result), workspace, warden }
    }

    /// Tries the job on each tier in turn, until one sees it to its end.
    async fn climb(&self, attempts: &mut Attempts<'_>) -> Result<Workspace> {
        let job = attempts.job;
        attempts.streams.warden.admit(job)?;
        let javascript = JavaScript::of(job, &self.children).await?;
        let mut tier = start(attempts)?;
        let mut readings: Option<Vec<u8>> = None;
        loop {
            let is_wasm = tier == TierName::Wasm;
            let next = (is_wasm && job.tier.is_none()).then_some(job.native);
            let for_python = |script: &Script, request: Request| match &readings {
                _ if is_wasm => with_neighbours(request, job, script, &script.source),
                Some(readings) => request.with("readings", readings),
                None => request,
            };
            let (place, program): (&dyn Tier, _) = match &javascript {
                Some(code) if is_wasm => (&*self.quickjs, code.for_wasm(next.is_some())?),
                Some(code) => {
                    (self.tier(tier), code.for_node(readings.as_deref().unwrap_or_default())?)
                }
                None => (self.tier(tier), job.program(for_python)?),
            };
            if next.is_none() {
                attempts.streams.stdin.stop_recording();
            }
            // An abandoned attempt's files go with its workspace.
            let mut workspace = self.workspace(job);
            let mut sandbox = attempts.open(place).await?;
            let ran = attempts.run(&mut sandbox, program, &mut workspace).await?;
            let Ending::Escalate(reason) = ran.ending else {
                attempts.judge(ran, &sandbox, &mut workspace);
                return Ok(workspace);
            };
            (tier, readings) = (next.ok_or_else(|| pinned(&reason))?, Some(ran.readings));
            attempts.streams.warden.owe(ran.calls, true);
            attempts.streams.stdin.return_to(0)?;
            attempts.streams.rewind_output();
            attempts.escalate(When::During, reason);
        }
    }

    /// Ends every child process, and waits until they and any cancelled set-up are gone, which
    /// is not before its clones and sessions have been dropped.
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
