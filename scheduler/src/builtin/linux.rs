//! rung's Linux tiers, and what only its VM tier does: snapshots and templates.

use std::path::PathBuf;
use std::sync::Arc;

use rung_store::{Slot, Store};
pub(crate) use rung_tier_linux::ROLES;
pub use rung_tier_linux::{APT_SCRIPT, NPM_SCRIPT};
use rung_tier_linux::{HostedTier, VmTier};
use rung_tiers::{
    Blueprint, CommandHint, Ecosystem, Error, Event, JobContext, JobSettings, JobUsage, Language,
    Packages, Policy, Result, Stdin, Streams, Tier, TierServices, blocking,
};

use crate::Scheduler;

/// The built-in VM tier, unless the scheduler was given tiers of its own.
#[derive(Clone, Default)]
pub(crate) struct LinuxTiers {
    vm: Option<Arc<VmTier>>,
}

impl LinuxTiers {
    pub fn add_to(tiers: &mut Vec<Arc<dyn Tier>>, services: &TierServices) -> Self {
        let vm = Arc::new(VmTier::new(services.clone()));
        tiers.push(vm.clone());
        tiers.push(Arc::new(HostedTier::gvisor(services.clone())));
        tiers.push(Arc::new(HostedTier::process(services.clone())));
        Self { vm: Some(vm) }
    }

    pub fn root_disk(store: &Store) -> Option<PathBuf> {
        rung_image::find_root(store).ok()?
    }

    pub fn kernel_names(store: &Store) -> Option<[String; 2]> {
        rung_image::find_kernel_names(store).ok()?
    }

    fn vm(&self) -> Result<&VmTier> {
        self.vm.as_deref().ok_or_else(|| Error::unsupported("this scheduler has no VM tier"))
    }
}

impl Scheduler {
    /// Fails with the reason why VMs on this host are emulated, if they are.
    pub fn check_kvm(&self) -> Result<()> {
        VmTier::check_kvm(self.config())
    }

    /// Makes the snapshot that VMs with the default limits start from, so that no job has to.
    pub async fn make_snapshot(&self) -> Result<()> {
        self.builtin_linux.vm()?.make_snapshot(&Policy::default(), None).await
    }

    /// Returns the origin of the index that an installer's packages come from.
    pub async fn check_index(&self, ecosystem: Ecosystem) -> Result<String> {
        self.builtin_linux.vm()?.check_index(ecosystem).await
    }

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
        let vm = self.builtin_linux.vm()?;
        let mut settings = JobSettings::default();
        settings.policy = policy.clone();
        settings.packages = blueprint.packages.clone();
        let job_context = JobContext::new(&settings, self.config(), JobUsage::default());
        job_context.admit(&settings)?;
        check_module_names(&blueprint.preload)?;

        let draft = slot.draft()?;
        let mut stdin = Stdin::empty();
        let mut streams = Streams::new(policy, &mut stdin, events);
        streams.job_context = job_context;
        streams.warn();
        let template = vm.build_template(blueprint, policy, draft.path(), &mut streams).await?;
        vm.make_snapshot(policy, Some(&template)).await?;

        if template.linux_only_reason().is_none()
            && let Some(lower) = self.tiers.lower(Language::Python)
        {
            settings.packages = Packages::default();
            settings.template = Some(template.clone());
            // With the data pack, a session and a script preload the modules into different snapshots.
            let of_session = streams.job_context.clone();
            let mut unmet = None;
            for job_context in [of_session, JobContext::for_one_run(&settings, self.config())] {
                streams.job_context = job_context;
                unmet = lower.prepare_packages(&settings, vm.installer(), &mut streams).await?;
            }
            if let Some(unmet) = unmet {
                let note = format!("its jobs will start in the VM: {}", unmet.reason);
                streams.tell(Event::Note(note));
            }
        }
        let slot = slot.clone();
        blocking(move || template.store(&slot, draft)).await
    }
}

fn check_module_names(modules: &[String]) -> Result<()> {
    let is_name =
        |name: &str| !name.is_empty() && name.chars().all(|c| c == '_' || c.is_alphanumeric());
    match modules.iter().find(|module| !module.split('.').all(is_name)) {
        Some(module) => Err(Error::denied(format!("{module:?} is not a module's name"))
            .hint(CommandHint::NamePreloadModule)),
        None => Ok(()),
    }
}
