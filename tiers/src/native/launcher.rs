//! Starting one sandbox, from rung's side.

use std::fs::File;
use std::time::Duration;

use rung_egress::Gateway;
use rung_image::Tree;
use rung_jail::Budget;
use rung_store::PathContext;
use rung_wire::Setup;
use tokio::time::timeout;

use super::inside::{LAUNCHER, Order};
use super::runsc::Runsc;
use crate::child::{Child, Pipe};
use crate::error::Doing;
use crate::vm::{Base, Guest};
use crate::{Backend, ByteSize, Context, Error, Policy, Result, Sandbox, Status};

/// It covers unpacking a layer.
const START_LIMIT: Duration = Duration::from_secs(120);
/// As in a VM.
const LEAST_DISK: ByteSize = ByteSize::mib(16);

/// What every sandbox of a tier is made of.
#[derive(Clone)]
pub struct Launcher {
    pub tree: Tree,
    /// `None` for the `process` tier.
    pub runsc: Option<Runsc>,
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
        context: &Context,
        policy: &Policy,
        archive: Archive,
        gateway: Gateway,
        setup: Setup,
    ) -> Result<Sandbox> {
        let (base, pipe) = self.launch(context, policy, archive, setup.mounts.len()).await?;
        Guest::open(base, pipe, gateway, Some(setup)).await
    }

    /// An agent that has answered, with room for so many `mounts` beside the working directory.
    pub(super) async fn launch(
        &self,
        context: &Context,
        policy: &Policy,
        archive: Archive,
        mounts: usize,
    ) -> Result<(Base, Pipe)> {
        let (disk, memory, cpus) = (policy.disk.max(LEAST_DISK).0, policy.memory.0, policy.cpus);
        // Twice the limit, so that filling `/dev/shm` runs out of memory and not of room.
        let mut settings =
            vec![format!("disk={disk}"), format!("shared={}", 2 * memory), format!("cpus={cpus}")];
        let mut layer = 0;
        let file = match archive {
            Archive::None => nothing()?,
            Archive::Write(file) => file,
            Archive::Read(file) => {
                settings.push("layer".into());
                layer = file.metadata().doing("measure the layer")?.len();
                file
            }
        };
        // The agent stops a job at its own limits. This is for what the agent misses, and has room
        // for files, which are in memory, in whole pages, and for gVisor's own threads.
        let budget = Budget {
            memory: memory + disk + 2 * layer + (512 << 20),
            threads: 4 * policy.pids + 256,
            cpus: cpus + 1,
        };
        let order = Order {
            folders: Some([self.tree.root(), self.tree.agent()].map(|it| it.as_os_str().into())),
            runsc: self.runsc.clone(),
            mounts: mounts + 1,
            settings,
        };
        let (child, mut pipe) = spawn(context, &order, file, budget).await?;
        match timeout(START_LIMIT, rung_wire::greet(&mut pipe)).await {
            Ok(Ok(())) => {}
            Ok(Err(_)) => return Err(child.lost().await),
            Err(_) => return Err(child.stop(&format!("did not start in {START_LIMIT:?}")).await),
        }
        Ok((Base::Native(self.backend(), child.into()), pipe))
    }
}

/// Enters the tier's jail, only to show that it can.
pub async fn probe(context: &Context, runsc: Option<Runsc>) -> Result<()> {
    let order = Order { folders: None, runsc, mounts: 1, settings: Vec::new() };
    let budget = Budget { memory: 256 << 20, threads: 16, cpus: 1 };
    spawn(context, &order, nothing()?, budget).await.map(drop)
}

async fn spawn(
    context: &Context,
    order: &Order,
    file: File,
    budget: Budget,
) -> Result<(Child, Pipe)> {
    let arguments = [serde_json::to_string(order).doing("describe the sandbox")?.into()];
    let spawned = context.children.spawn(LAUNCHER, &arguments, vec![file.into()], budget).await;
    let tier = backend(order.runsc.is_some()).tier().as_str();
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

fn nothing() -> Result<File> {
    Ok(File::open("/dev/null").at("open", "/dev/null")?)
}
