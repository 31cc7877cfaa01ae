//! One machine and its process, on either back end: booting, saving and restoring it.

use std::fs::File;
use std::io;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use rung_egress::Gateway;
use rung_store::{PathContext, copy_sparse};
use rung_tiers::{Child, Doing, Pipe, Result, Sandbox, TierServices, block_in_place, blocking};
use rung_wire::Setup;
use tokio::io::BufReader;
use tokio::time::timeout;

use super::control::Control;
use super::qmp::Qmp;
use super::spec::{Spec, Start};
use super::{EMULATOR, MONITOR, monitor};
use crate::guest::{Guest, Platform, START_TIMEOUT};

const SAVE_TIMEOUT: Duration = Duration::from_secs(600);
/// The files of a saved machine.
const MEMORY: &str = "memory";
const STATE: &str = "state";
const SCRATCH: &str = "scratch";

/// A running machine. Dropping it kills it.
pub struct Machine {
    pub spec: Spec,
    pub child: Arc<Child>,
    services: TierServices,
    /// Carries the agent's channel. Each new channel gets a copy.
    socket: UnixStream,
    controller: Controller,
    scratch: File,
}

/// A machine whose agent has answered a greeting, and has been told nothing yet.
pub struct ReadyMachine {
    machine: Machine,
    pipe: Pipe,
}

/// The connection on which a machine's process is told to stop, save and go on.
enum Controller {
    Monitor(Control),
    Qemu(Qmp),
}

impl ReadyMachine {
    /// Waits until the machine's agent is ready for a new channel.
    pub async fn greet(machine: Machine) -> Result<Self> {
        let socket = machine.socket.try_clone().and_then(tokio::net::UnixStream::from_std);
        let mut pipe = BufReader::new(socket.doing("reach the VM")?);
        with_timeout(&machine.child, "start", rung_wire::greet(&mut pipe)).await?;
        Ok(Self { machine, pipe })
    }

    /// Starts a copy of the machine that was saved in `folder`, which stays as it is.
    pub async fn restore(services: &TierServices, spec: &Spec, folder: &Path) -> Result<Self> {
        let saved = vec![open(&folder.join(MEMORY))?, open(&folder.join(STATE))?];
        let state = open(&folder.join(STATE))?;
        let scratch = Machine::saved_disk(services, folder).await?;
        let mut machine = Machine::spawn(services, spec, Start::Restore, saved, scratch).await?;
        if let Controller::Qemu(qmp) = &mut machine.controller {
            with_timeout(&machine.child, "be restored", qmp.restore(&state)).await?;
        }
        Self::greet(machine).await
    }

    pub fn spec(&self) -> &Spec {
        &self.machine.spec
    }

    /// Lets the guest's programs run. Without a `setup`, the job that it had goes on.
    pub async fn open(self, gateway: Gateway, setup: Option<Setup>) -> Result<Sandbox> {
        Guest::open(Platform::Machine(self.machine.into()), self.pipe, gateway, setup).await
    }
}

impl Machine {
    /// Starts the kernel. The guest formats `scratch` if it is empty.
    pub async fn boot(services: &TierServices, spec: &Spec, scratch: File) -> Result<Self> {
        Self::spawn(services, spec, Start::Boot, Vec::new(), scratch).await
    }

    /// Returns a copy of a saved machine's scratch disk.
    pub async fn saved_disk(services: &TierServices, folder: &Path) -> Result<File> {
        let services = services.clone();
        let path = folder.join(SCRATCH);
        blocking(move || {
            let saved = open(&path)?;
            let copy = Self::empty_disk(&services, 0)?;
            copy_sparse(&saved, &copy).at("copy a disk to", services.store.scratch_path())?;
            Ok(copy)
        })
        .await
    }

    /// Returns a scratch disk that has no name. This blocks.
    pub fn empty_disk(services: &TierServices, bytes: u64) -> Result<File> {
        let folder = services.store.scratch()?;
        let disk = tempfile::tempfile_in(&folder).at("create a disk in", &folder)?;
        disk.set_len(bytes).at("size a disk in", &folder)?;
        Ok(disk)
    }

    async fn spawn(
        services: &TierServices,
        spec: &Spec,
        start: Start,
        saved: Vec<File>,
        scratch: File,
    ) -> Result<Self> {
        tracing::debug!(?start, backend = spec.backend().as_str(), "starting a VM");
        let (control, theirs) = Control::pair().doing("start a VM")?;
        let disk = scratch.try_clone().doing("start a VM")?;
        let files = block_in_place(|| spec.descriptors(theirs, saved, disk))?;
        let (role, controller) = match spec.qemu {
            None => (MONITOR, Controller::Monitor(control)),
            Some(_) => (EMULATOR, Controller::Qemu(Qmp::new(control))),
        };
        let arguments = spec.arguments(start);
        let (child, pipe) = services.children.spawn(role, &arguments, files, spec.budget()).await?;
        Ok(Self {
            spec: spec.clone(),
            child: child.into(),
            services: services.clone(),
            socket: pipe.into_inner().into_std().doing("start a VM")?,
            controller,
            scratch,
        })
    }

    /// Saves a parked machine in `folder`. The machine runs on afterwards, even if that fails.
    pub async fn save(&mut self, folder: &Path) -> Result<()> {
        let memory = create(&folder.join(MEMORY))?;
        let state = create(&folder.join(STATE))?;
        let disk_copy = create(&folder.join(SCRATCH))?;
        let disk = duplicate(&self.scratch)?;
        let mut receiver = None;
        if self.spec.qemu.is_some() {
            let size = self.spec.memory_mib << 20;
            block_in_place(|| memory.set_len(size)).at("write", folder.join(MEMORY))?;
            let saved = vec![duplicate(&memory)?, duplicate(&state)?];
            let disk = duplicate(&disk)?;
            receiver =
                Some(Self::spawn(&self.services, &self.spec, Start::Receive, saved, disk).await?);
        }

        let saving = async {
            let other = receiver.as_mut().map(|receiver| &mut receiver.controller);
            match (&mut self.controller, other) {
                (Controller::Monitor(control), _) => monitor::save(control, &memory, &state).await,
                (Controller::Qemu(own), Some(Controller::Qemu(other))) => {
                    own.save(other, &state).await
                }
                (Controller::Qemu(_), _) => Err(io::ErrorKind::Unsupported.into()),
            }
        };
        let Ok(mut saved) = timeout(SAVE_TIMEOUT, saving).await else {
            return Err(self.child.stop(&format!("was not saved in {SAVE_TIMEOUT:?}")).await);
        };
        if let Some(receiver) = receiver {
            receiver.child.end().await;
        }
        if saved.is_ok() {
            saved = blocking(move || Ok(copy_sparse(&disk, &disk_copy))).await?;
        }

        let continuing = async {
            match &mut self.controller {
                Controller::Monitor(control) => monitor::continue_running(control).await,
                Controller::Qemu(qmp) => qmp.continue_running().await,
            }
        };
        with_timeout(&self.child, "go on", continuing).await?;
        Ok(saved.at("save the VM in", folder)?)
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        // The sandbox of a context may still hold the child.
        self.child.kill();
    }
}

/// Creates a new file, for reading and writing.
pub fn create(path: &Path) -> Result<File> {
    let create = || File::options().read(true).write(true).create_new(true).open(path);
    Ok(block_in_place(create).at("create", path)?)
}

fn open(path: &Path) -> Result<File> {
    Ok(block_in_place(|| File::open(path)).at("open", path)?)
}

fn duplicate(file: &File) -> Result<File> {
    file.try_clone().doing("save the VM")
}

/// Waits for `child` to do `what`, and kills it if it does not.
async fn with_timeout(
    child: &Child,
    what: &str,
    work: impl Future<Output = io::Result<()>>,
) -> Result<()> {
    match timeout(START_TIMEOUT, work).await {
        Ok(Ok(())) => Ok(()),
        Ok(Err(why)) if why.kind() == io::ErrorKind::Other => {
            Err(child.stop(&format!("could not {what}: {why}")).await)
        }
        Ok(Err(_)) => Err(child.lost().await),
        Err(_) => Err(child.stop(&format!("did not {what} in {START_TIMEOUT:?}")).await),
    }
}
