//! Starting one sandbox, from rung's side.

use std::fs::File;
use std::sync::Arc;

use rung_egress::Gateway;
use rung_image::Tree;
use rung_jail::Budget;
use rung_store::PathContext;
use rung_tiers::{
    Backend, ByteSize, Child, Doing, Error, Pipe, Policy, Result, Sandbox, Status, TierServices,
};
use rung_wire::Setup;
use tokio::time::timeout;

use super::inside::{LAUNCHER, LaunchSpec};
use super::runsc::Runsc;
use crate::guest::{Guest, Platform, START_TIMEOUT};

/// The smallest disk, as in a VM.
const LEAST_DISK: ByteSize = ByteSize::mib(16);

/// What every sandbox of a tier is made of.
#[derive(Clone)]
pub struct Launcher {
    pub tree: Tree,
    /// `None` for the `process` tier.
    pub runsc: Option<Runsc>,
}

/// The process of one sandbox. Dropping it kills the sandbox.
pub struct HostedProcess {
    pub backend: Backend,
    pub child: Arc<Child>,
}

impl Drop for HostedProcess {
    fn drop(&mut self) {
        // The sandbox of a context may still hold the child.
        self.child.kill();
    }
}

/// A layer's file. Only the sandbox knows what is in it.
pub enum Archive {
    None,
    Read(File),
    Write(File),
}

impl Launcher {
    pub fn backend(&self) -> Backend {
        backend(self.runsc.is_some())
    }

    pub async fn open(
        &self,
        services: &TierServices,
        policy: &Policy,
        archive: Archive,
        gateway: Gateway,
        setup: Setup,
    ) -> Result<Sandbox> {
        let (platform, pipe) = self.launch(services, policy, archive, setup.mounts.len()).await?;
        Guest::open(platform, pipe, gateway, Some(setup)).await
    }

    /// Starts an agent and greets it. It has room for so many `mounts` beside the working directory.
    pub(super) async fn launch(
        &self,
        services: &TierServices,
        policy: &Policy,
        archive: Archive,
        mounts: usize,
    ) -> Result<(Platform, Pipe)> {
        let disk = policy.disk.max(LEAST_DISK).0;
        let memory = policy.memory.0;
        let cpus = policy.cpus;
        // Twice the limit, so that filling `/dev/shm` runs out of memory and not of room.
        let mut settings =
            vec![format!("disk={disk}"), format!("shared={}", 2 * memory), format!("cpus={cpus}")];
        let mut layer_bytes = 0;
        let file = match archive {
            Archive::None => open_null()?,
            Archive::Write(file) => file,
            Archive::Read(file) => {
                settings.push("layer".into());
                layer_bytes = file.metadata().doing("measure the layer")?.len();
                file
            }
        };
        // The agent stops a job at its own limits. This is for what the agent misses, and has room
        // for files, which are in memory, in whole pages, and for gVisor's own threads.
        let budget = Budget {
            memory: memory + disk + 2 * layer_bytes + (512 << 20),
            threads: 4 * policy.pids + 256,
            cpus: cpus + 1,
        };
        let spec = LaunchSpec {
            folders: Some(
                [self.tree.root(), self.tree.agent()].map(|path| path.as_os_str().into()),
            ),
            runsc: self.runsc.clone(),
            mounts: mounts + 1,
            settings,
        };
        let (child, mut pipe) = spawn(services, &spec, file, budget).await?;
        match timeout(START_TIMEOUT, rung_wire::greet(&mut pipe)).await {
            Ok(Ok(())) => {}
            Ok(Err(_)) => return Err(child.lost().await),
            Err(_) => return Err(child.stop(&format!("did not start in {START_TIMEOUT:?}")).await),
        }
        Ok((Platform::Hosted(HostedProcess { backend: self.backend(), child: child.into() }), pipe))
    }
}

/// Enters the tier's jail, only to show that it can.
pub async fn probe(services: &TierServices, runsc: Option<Runsc>) -> Result<()> {
    let spec = LaunchSpec { folders: None, runsc, mounts: 1, settings: Vec::new() };
    let budget = Budget { memory: 256 << 20, threads: 16, cpus: 1 };
    spawn(services, &spec, open_null()?, budget).await.map(drop)
}

async fn spawn(
    services: &TierServices,
    spec: &LaunchSpec,
    file: File,
    budget: Budget,
) -> Result<(Child, Pipe)> {
    let arguments = [serde_json::to_string(spec).doing("describe the sandbox")?.into()];
    let spawned = services.children.spawn(LAUNCHER, &arguments, vec![file.into()], budget).await;
    let tier = backend(spec.runsc.is_some()).tier().as_str();
    spawned.map_err(|why| match why.status {
        Status::Unsupported => {
            Error { message: format!("this host cannot run the {tier} tier: {why}"), ..why }
        }
        _ => why,
    })
}

fn backend(has_runsc: bool) -> Backend {
    if has_runsc { Backend::Runsc } else { Backend::Namespaces }
}

fn open_null() -> Result<File> {
    Ok(File::open("/dev/null").at("open", "/dev/null")?)
}
