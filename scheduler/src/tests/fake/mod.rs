//! Tiers whose guests are tasks of this process, and run a [tiny language](code) in place of Python.

mod code;
mod guest;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use rung_tiers::agent::tmp;
use rung_tiers::{
    AgentClient, Backend, Connection, ContextHost, ContextSpec, Error, Hint, JobContext,
    JobNetwork, JobSettings, Language, LinuxState, NamedParts, Need, RestoreScope, Result, Sandbox,
    SandboxBackend, SavedSandbox, Streams, Tier, TierName, TierServices, Work,
};
use serde_json::{Map, Value};
use tokio::sync::watch;

use self::guest::{Guest, Memory};

const MEMORY_FILE: &str = "memory";

/// What a test can see of its tiers, and do to them.
#[derive(Default)]
pub struct World {
    /// Every sandbox that has been opened or restored.
    guests: Mutex<Vec<Arc<Guest>>>,
    /// The signals that code or the test has raised.
    signals: watch::Sender<BTreeSet<String>>,
    pub vm_fails_to_start: AtomicBool,
    pub vm_fails_to_save: AtomicBool,
    pub vm_fails_to_unpack: AtomicBool,
    /// Whether the VM's agent is one that cannot detach a cell.
    pub agent_is_old: AtomicBool,
    /// Whether a cell that waits seems to use its processor.
    pub cells_compute: AtomicBool,
    /// Whether the lower tier runs commands.
    pub has_shell: AtomicBool,
    /// The time limit of the last command that the VM has started.
    pub last_timeout: Mutex<Option<Duration>>,
    /// The VM's own `/tmp`, which only the copies for commands use.
    pub vm_tmp: Mutex<Vec<tmp::Entry>>,
    /// Whether the lower tier has an upgrade to give, and whether it has given that.
    pub has_upgrade: AtomicBool,
    pub is_upgraded: AtomicBool,
}

pub struct FakeTier {
    name: TierName,
    world: Arc<World>,
    services: TierServices,
}

struct FakeBackend(Arc<Guest>);

impl World {
    /// Returns the tier of each sandbox that has been opened or restored.
    pub fn opened(&self) -> Vec<TierName> {
        self.guests.lock().iter().map(|guest| guest.tier).collect()
    }

    /// Kills the newest sandbox of a tier.
    pub fn kill(&self, tier: TierName) {
        self.guests.lock().iter().rfind(|guest| guest.tier == tier).unwrap().kill();
    }

    pub fn raise(&self, signal: &str) {
        self.signals.send_modify(|signals| _ = signals.insert(signal.into()));
    }

    pub fn has_raised(&self, signal: &str) -> bool {
        self.signals.borrow().contains(signal)
    }

    pub async fn wait_for(&self, signal: &str) {
        self.signals.subscribe().wait_for(|signals| signals.contains(signal)).await.unwrap();
    }
}

impl FakeTier {
    pub fn named(name: TierName, world: &Arc<World>, services: &TierServices) -> Arc<dyn Tier> {
        Arc::new(Self { name, world: world.clone(), services: services.clone() })
    }

    async fn start(&self, memory: Memory, job_context: JobContext) -> Result<Sandbox> {
        let base = self.services.gateway();
        let connect = Box::new(move |stream| {
            let gateway = job_context.network().gateway(&base);
            tokio::spawn(async move { JobNetwork::serve(&gateway, stream).await });
        });
        let guest = Guest::new(self.name, self.world.clone(), memory, connect);
        if guest.is_linux() && self.world.vm_fails_to_start.load(SeqCst) {
            return Err(Error::failed("the VM does not start"));
        }
        let (sandbox, streams) = Sandbox::in_memory(FakeBackend(guest.clone())).await?;
        self.world.guests.lock().push(guest.clone());
        tokio::spawn(guest.serve(streams));
        Ok(sandbox)
    }
}

#[async_trait]
impl Tier for FakeTier {
    fn name(&self) -> TierName {
        self.name
    }

    fn runs(&self, language: Language) -> bool {
        matches!(language, Language::Python | Language::Bash) || self.name != TierName::Wasm
    }

    fn supports(&self, need: &Need) -> bool {
        let is_shells = matches!(need, Need::Process | Need::Program(_));
        self.name != TierName::Wasm || (is_shells && self.world.has_shell.load(SeqCst))
    }

    fn remedy(&self, need: &Need) -> Option<Hint> {
        (*need == Need::Package("numpy".into())).then_some(Hint::BuildDataPack)
    }

    fn may_upgrade(&self, _: &JobContext) -> bool {
        self.world.has_upgrade.load(SeqCst)
    }

    async fn upgrade(&self, _: &Need, _: &JobSettings, _: &JobContext) -> Result<bool> {
        let world = &self.world;
        Ok(world.has_upgrade.load(SeqCst) && !world.is_upgraded.swap(true, SeqCst))
    }

    async fn open(
        &self,
        _: &JobSettings,
        _: Option<&Work>,
        streams: &mut Streams<'_>,
    ) -> Result<Sandbox> {
        self.start(Memory::default(), streams.job_context.clone()).await
    }

    async fn restore(
        &self,
        saved: &SavedSandbox,
        _: &JobSettings,
        job_context: &JobContext,
        scope: RestoreScope,
    ) -> Result<Sandbox> {
        let bytes = std::fs::read(saved.folder.join(MEMORY_FILE)).unwrap();
        let memory = match scope {
            RestoreScope::Whole => serde_json::from_slice(&bytes).unwrap(),
            RestoreScope::Files => Memory::default(),
        };
        self.start(memory, job_context.clone()).await
    }
}

#[async_trait]
impl SandboxBackend for FakeBackend {
    fn kind(&self) -> Backend {
        if self.0.is_linux() { Backend::Kvm } else { Backend::Wasmtime }
    }

    async fn save(
        self: Box<Self>,
        connection: Connection,
        folder: &Path,
    ) -> (Result<SavedSandbox>, Option<Sandbox>) {
        let guest = &self.0;
        let saved = if guest.is_linux() && guest.world.vm_fails_to_save.load(SeqCst) {
            Err(Error::failed("the disk is full"))
        } else {
            let memory = serde_json::to_vec(&*guest.memory.lock()).unwrap();
            std::fs::write(folder.join(MEMORY_FILE), memory).unwrap();
            let fields = Map::<String, Value>::new();
            SavedSandbox::new(folder, guest.tier, &fields, NamedParts::default())
        };
        (saved, Some(Sandbox::from_parts(connection, self)))
    }

    fn has_agent(&self) -> bool {
        self.0.is_linux()
    }

    fn context_host(&self) -> Option<Arc<dyn ContextHost>> {
        Some(Arc::new(Self(self.0.clone())))
    }
}

#[async_trait]
impl ContextHost for FakeBackend {
    async fn open_context(&self, _: &AgentClient, spec: &ContextSpec) -> Result<Sandbox> {
        let (sandbox, streams) = Sandbox::in_memory(Self(self.0.clone())).await?;
        tokio::spawn(self.0.clone().serve_context(streams, spec.id.clone()));
        Ok(sandbox)
    }

    async fn linux_state(&self, _: &AgentClient) -> Result<Option<LinuxState>> {
        let has_processes = self.0.commands.load(SeqCst) > 0;
        Ok(Some(LinuxState { changed_paths: vec!["/tmp".into()], has_processes }))
    }
}
