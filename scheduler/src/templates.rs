//! Building a named template.

use rung_store::Slot;
use rung_tiers::{
    Blueprint, Error, Event, Job, JobContext, Policy, Result, Script, Stdin, Streams, TierName,
    Work, blocking,
};

use crate::Scheduler;

impl Scheduler {
    /// Builds a template and stores it in a slot for [`Data::TEMPLATE`](crate::Data::TEMPLATE), in
    /// place of what is there. It is tried out under `policy`, whose jobs then find it ready.
    /// `events` gets the output of a step that fails.
    pub async fn build_template(
        &self,
        slot: &Slot,
        blueprint: &Blueprint,
        policy: &Policy,
        events: &mut (dyn FnMut(Event) + Send),
    ) -> Result<()> {
        let mut job = Job::new(Work::Python(Script::inline("")));
        (job.policy, job.packages) = (policy.clone(), blueprint.packages.clone());
        let job_context = JobContext::new(&job, Default::default());
        job_context.admit(&job)?;
        let is_name =
            |name: &str| !name.is_empty() && name.chars().all(|c| c == '_' || c.is_alphanumeric());
        if let Some(module) = blueprint.preload.iter().find(|it| !it.split('.').all(is_name)) {
            return Err(Error::denied(format!("{module:?} is not a module's name"))
                .hint("give --preload what follows `import`, such as matplotlib.pyplot"));
        }
        let (draft, mut stdin) = (slot.draft()?, Stdin::empty());
        let mut streams = Streams::new(policy, &mut stdin, events);
        streams.job_context = job_context;
        streams.warn();
        let template =
            self.vm.build_template(blueprint, policy, draft.path(), &mut streams).await?;
        self.vm.make_snapshot(policy, Some(&template)).await?;
        if template.beyond_wasm().is_none() {
            (job.packages, job.template) = (Default::default(), Some(template.clone()));
            let wasm = self.tier(TierName::Wasm, &job)?;
            if let Some(reason) = wasm.obstacle(&job, &*self.vm, &mut streams).await? {
                streams.tell(Event::Note(format!("its jobs will start in the VM: {reason}")));
            }
        }
        let slot = slot.clone();
        blocking(move || template.store(&slot, draft)).await
    }
}
