//! One job's way through the tiers.

use std::sync::{Arc, Mutex};

use rung_store::{Progress, Silent, Store};
use rung_tiers::{
    Children, Context, Ecosystem, Ending, Error, Event, Input, Job, JobContext, Layer, NativeTier,
    Outcome, Policy, Result, Stdin, Streams, Tier, TierName, VmTier, WasmTier, Workspace,
};
use tokio::task::JoinSet;

use crate::Linux;
use crate::attempt::{Attempts, pinned};
use crate::languages::{self, Place};
use crate::route::beyond_wasm;

/// The place of the usual language among [`languages::ALL`].
const USUAL: usize = 0;

/// Runs jobs, any number at once. It needs a Tokio runtime with I/O and timers. Clones share all.
#[derive(Clone)]
pub struct Scheduler {
    /// The wasm tier of each of [`languages::ALL`].
    wasm: Arc<[Option<Box<dyn Tier>>]>,
    pub(crate) vm: Arc<VmTier>,
    gvisor: Arc<NativeTier>,
    process: Arc<NativeTier>,
    pub(crate) children: Children,
    pub(crate) store: Store,
    pub(crate) linux: Arc<Mutex<Linux>>,
}

/// A job that is over.
pub struct Finished {
    /// How it ended.
    pub outcome: Outcome,
    /// Its files, to [`save`](Workspace::save) and compare. `None` if its code never ran to an end.
    pub workspace: Option<Workspace>,
    /// What can [`apply`](JobContext::apply) them to the job's `rw` mounts.
    pub job_context: JobContext,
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
        let wasm = languages::ALL.iter().map(|it| it.wasm_tier(&context)).collect();
        let (vm, linux) = (VmTier::new(context).into(), Arc::default());
        Self { wasm, vm, gvisor, process, children, store, linux }
    }

    pub(crate) fn workspace(&self, job: &Job) -> Workspace {
        Workspace::new(&job.grants, job.policy.quota(), self.store.scratch_path())
    }

    /// The tier of this name that runs `job`.
    pub(crate) fn tier(&self, name: TierName, job: &Job) -> Result<&dyn Tier> {
        if name != TierName::Wasm {
            self.check_linux("the job's tier is native")?;
        }
        self.tier_of(name, languages::position(&job.work))
    }

    fn tier_of(&self, name: TierName, language: usize) -> Result<&dyn Tier> {
        Ok(match name {
            TierName::Wasm => {
                let lack = || Error::failed("the job's language has no wasm tier");
                self.wasm[language].as_deref().ok_or_else(lack)?
            }
            TierName::Gvisor => &*self.gvisor,
            TierName::Process => &*self.process,
            _ => &*self.vm,
        })
    }

    /// Builds what `tier` lacks for the usual language, so that its jobs do not have to wait.
    pub async fn set_up(&self, tier: TierName) -> Result<()> {
        self.tier_of(tier, USUAL)?.prepare(&Policy::default()).await
    }

    /// Builds the wasm tier of every language, side by side.
    pub async fn set_up_languages(&self) -> Result<()> {
        let mut builds = JoinSet::new();
        for language in 0..self.wasm.len() {
            let tiers = self.wasm.clone();
            builds.spawn(async move {
                let Some(tier) = &tiers[language] else { return Ok(()) };
                tier.prepare(&Policy::default()).await
            });
        }
        while let Some(built) = builds.join_next().await {
            built.map_err(Error::failed)??;
        }
        Ok(())
    }

    /// Builds the numpy pack, which schedulers on this cache use from their first job on.
    pub async fn add_numpy(&self) -> Result<()> {
        WasmTier::add_numpy(self.vm.context()).await
    }

    /// Makes the snapshot that VMs with the default limits start from, so that no job has to.
    pub async fn make_snapshot(&self) -> Result<()> {
        self.vm.make_snapshot(&Policy::default(), None).await
    }

    /// Begins to start a wasm worker, for a first job that is still being put together.
    pub fn expect_a_job(&self) {
        self.children.expect_a_worker();
    }

    /// Sets how many Linux sandboxes wait for each of the last few kinds of job. It starts at one.
    pub fn keep_warm(&self, count: usize) {
        self.vm.keep_warm(count);
        [&self.gvisor, &self.process].iter().for_each(|tier| tier.keep_warm(count));
    }

    /// Has VMs waiting for jobs with this policy and no packages, unless that needs any set-up.
    pub async fn warm_up(&self, policy: &Policy) -> Result<()> {
        self.vm.warm_up(policy).await
    }

    /// Ends idle workers that are in excess. A process that lives long should call it now and then.
    pub async fn tidy(&self) {
        for tier in self.wasm.iter().flatten() {
            let _ = tier.tidy().await;
        }
    }

    /// Whether `tier` has been set up.
    pub fn is_set_up(&self, tier: TierName) -> Result<bool> {
        self.tier_of(tier, USUAL)?.is_prepared()
    }

    /// Why VMs on this host are emulated, if they are.
    pub fn check_kvm(&self) -> Result<()> {
        VmTier::check_kvm()
    }

    /// Why this host cannot run `tier`, if that can be told without setting it up.
    pub async fn check_host(&self, tier: TierName) -> Result<()> {
        self.tier_of(tier, USUAL)?.check_host().await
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
        self.run_until(job, input, events, std::future::pending()).await
    }

    /// Like [`run_streaming`](Self::run_streaming), but if `stop` gives an error first, the job ends
    /// with that, and with the files that it had by then. The audit log calls it cancelled.
    pub async fn run_until(
        &self,
        job: &Job,
        input: Input,
        events: &mut (dyn FnMut(Event) + Send),
        stop: impl Future<Output = Error>,
    ) -> Finished {
        let mut stdin = Stdin::new(input, &job.policy);
        let (job_context, (language, code)) = (JobContext::for_one_run(job), job.work.code());
        let streams = Streams::new(&job.policy, &mut stdin, events);
        let mut attempts = Attempts::new(job, streams, job_context.begin(language, &code, None));
        let mut workspace = None;
        let result = tokio::select! {
            result = self.climb(&mut attempts, &mut workspace) => result,
            error = stop => return Finished { outcome: error.into(), workspace, job_context },
        };
        let workspace = workspace.filter(|_| result.is_ok());
        Finished { outcome: attempts.finish(result), workspace, job_context }
    }

    /// Tries the job on each tier in turn, until one sees it to its end. `files` gets each try's.
    async fn climb(
        &self,
        attempts: &mut Attempts<'_>,
        files: &mut Option<Workspace>,
    ) -> Result<()> {
        let job = attempts.job;
        attempts.streams.job_context.admit(job)?;
        let language = languages::of(job);
        let code = language.translate(job, &self.children).await?;
        let mut seen = job.abandoned.as_ref().map(|it| attempts.take_over(it));
        let mut tier = if seen.is_some() { job.native } else { self.start(attempts).await? };
        loop {
            let (readings, calls) = seen.unzip();
            attempts.streams.job_context.owe(calls.unwrap_or_default(), true);
            let is_wasm = tier == TierName::Wasm;
            let next = (is_wasm && job.tier.is_none() && language.climbs()).then_some(job.native);
            let place = match is_wasm {
                true => Place::Wasm { may_climb: next.is_some() },
                false => Place::Native { readings: readings.as_deref() },
            };
            let program = language.program(job, &code, place)?;
            if next.is_none() {
                attempts.streams.stdin.stop_recording();
            }
            // An abandoned attempt's files go with its workspace.
            let workspace = files.insert(self.workspace(job));
            let mut sandbox = attempts.open(self.tier(tier, job)?).await?;
            let ran = attempts.run(&mut sandbox, program, workspace).await?;
            let Ending::Escalate(reason) = ran.ending else {
                attempts.judge(ran, &sandbox, workspace);
                return Ok(());
            };
            tier = next.ok_or_else(|| stuck(job, &reason))?;
            attempts.streams.stdin.return_to(0)?;
            seen = Some(attempts.climb_during(self, reason, (ran.readings, ran.calls))?);
            attempts.streams.rewind_output();
        }
    }

    /// The first tier.
    async fn start(&self, attempts: &mut Attempts<'_>) -> Result<TierName> {
        let job = attempts.job;
        let pin = job.tier.or((!languages::of(job).climbs()).then_some(TierName::Wasm));
        let plain_need = match pin {
            // What the source only seems to need is left to run time.
            Some(TierName::Wasm) => beyond_wasm(job),
            Some(tier) => return Ok(tier),
            None => {
                Some(self.route(job)).filter(|it| it.tier != TierName::Wasm).map(|it| it.reason)
            }
        };
        match self.furnish_wasm(attempts, plain_need).await? {
            None => Ok(TierName::Wasm),
            Some(reason) if pin.is_some() => Err(stuck(job, &reason)),
            Some(reason) => attempts.climb_before(self, reason).map(|()| job.native),
        }
    }

    /// Gets the job's packages ready for wasm, unless it has a `need` beyond that. Gives the need, or
    /// one that the install has shown.
    pub(crate) async fn furnish_wasm(
        &self,
        attempts: &mut Attempts<'_>,
        need: Option<String>,
    ) -> Result<Option<String>> {
        let job = attempts.job;
        if need.is_some() {
            return Ok(need);
        }
        self.check_start(job)?;
        attempts.streams.warn();
        let (wasm, installer) = (self.tier(TierName::Wasm, job)?, self.tier_of(job.native, USUAL)?);
        wasm.obstacle(job, installer, &mut attempts.streams).await
    }

    /// Ends every child process, and waits until they and any cancelled set-up are gone, which
    /// is not before its clones and sessions have been dropped.
    pub async fn shut_down(self) {
        let children = self.children.clone();
        drop(self);
        children.gone().await;
    }
}

/// The refusal of a job that needs more than wasm, and cannot have it.
fn stuck(job: &Job, reason: &str) -> Error {
    match languages::of(job).climbs() {
        true => pinned(reason),
        false => Error::unsupported(format!("{reason}, and such a job runs only in wasm")),
    }
}
