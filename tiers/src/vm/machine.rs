//! One machine and its process, on either back end: booting, saving and restoring it.

use std::fs::File;
use std::io;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use rung_store::{PathContext, copy_sparse};
use tokio::io::BufReader;
use tokio::time::timeout;

use super::control::Control;
use super::qmp::Qmp;
use super::spec::{Spec, Start};
use super::{EMULATOR, MONITOR, monitor};
use crate::child::{Child, Pipe};
use crate::error::{Doing, blocking};
use crate::{Context, Result};

pub const START_LIMIT: Duration = Duration::from_secs(120);
const SAVE_LIMIT: Duration = Duration::from_secs(600);
/// The files of a saved machine.
const MEMORY: &str = "memory";
const STATE: &str = "state";
const SCRATCH: &str = "scratch";

/// A running machine. Dropping it kills it.
pub struct Machine {
    pub spec: Spec,
    pub child: Arc<Child>,
    context: Context,
    /// Each channel gets a copy.
    socket: UnixStream,
    orders: Orders,
    scratch: File,
}

enum Orders {
    Monitor(Control),
    Qemu(Qmp),
}

impl Machine {
    /// Starts the kernel. The guest formats `scratch` if it is empty.
    pub async fn boot(context: &Context, spec: &Spec, scratch: File) -> Result<Self> {
        Self::spawn(context, spec, Start::Boot, Vec::new(), scratch).await
    }

    /// Starts a copy of the machine that was saved in `folder`, which stays as it is.
    pub async fn restore(context: &Context, spec: &Spec, folder: &Path) -> Result<Self> {
        let open = |name| File::open(folder.join(name)).at("open", folder.join(name));
        let (saved, state) = (vec![open(MEMORY)?, open(STATE)?], open(STATE)?);
        let scratch = Self::saved_disk(context, folder).await?;
        let mut machine = Self::spawn(context, spec, Start::Restore, saved, scratch).await?;
        if let Orders::Qemu(qmp) = &mut machine.orders {
            within(START_LIMIT, &machine.child, "be restored", qmp.restore(&state)).await?;
        }
        Ok(machine)
    }

    /// A copy of a saved machine's scratch disk.
    pub async fn saved_disk(context: &Context, folder: &Path) -> Result<File> {
        let from = File::open(folder.join(SCRATCH)).at("open", folder.join(SCRATCH))?;
        let (to, place) = (Self::empty_disk(context, 0)?, context.store.scratch_path());
        blocking(move || Ok(copy_sparse(&from, &to).map(|()| to).at("copy a disk to", place)?))
            .await
    }

    /// A scratch disk that has no name.
    pub fn empty_disk(context: &Context, bytes: u64) -> Result<File> {
        let folder = context.store.scratch()?;
        let disk = tempfile::tempfile_in(&folder).at("create a disk in", &folder)?;
        disk.set_len(bytes).at("size a disk in", &folder)?;
        Ok(disk)
    }

    async fn spawn(
        context: &Context,
        spec: &Spec,
        start: Start,
        saved: Vec<File>,
        scratch: File,
    ) -> Result<Self> {
        let (control, theirs) = Control::pair().doing("start a VM")?;
        let files = spec.descriptors(theirs, saved, scratch.try_clone().doing("start a VM")?)?;
        let (role, orders) = match spec.qemu {
            None => (MONITOR, Orders::Monitor(control)),
            Some(_) => (EMULATOR, Orders::Qemu(Qmp::new(control))),
        };
        let arguments = spec.arguments(start);
        let (child, pipe) = context.children.spawn(role, &arguments, files, spec.budget()).await?;
        let socket = pipe.into_inner().into_std().doing("start a VM")?;
        let (spec, context) = (spec.clone(), context.clone());
        Ok(Self { spec, child: child.into(), context, socket, orders, scratch })
    }

    /// Waits until the agent is ready for a new channel, and gives the pipe for it.
    pub async fn greet(&self) -> Result<Pipe> {
        let socket = self.socket.try_clone().and_then(tokio::net::UnixStream::from_std);
        let mut pipe = BufReader::new(socket.doing("reach the VM")?);
        within(START_LIMIT, &self.child, "start", rung_wire::greet(&mut pipe)).await?;
        Ok(pipe)
    }

    /// Saves a parked machine in `folder`. It runs on afterwards, even if that fails.
    pub async fn save(&mut self, folder: &Path) -> Result<()> {
        let files = [create(&folder.join(MEMORY))?, create(&folder.join(STATE))?];
        let (disk, copy) =
            (self.scratch.try_clone().doing("save the VM")?, create(&folder.join(SCRATCH))?);
        let mut receiver = None;
        if self.spec.qemu.is_some() {
            files[0].set_len(self.spec.memory_mib << 20).at("write", folder.join(MEMORY))?;
            let saved = files.iter().map(File::try_clone).collect::<io::Result<_>>();
            let (saved, disk) =
                (saved.doing("save the VM")?, disk.try_clone().doing("save the VM")?);
            receiver =
                Some(Self::spawn(&self.context, &self.spec, Start::Receive, saved, disk).await?);
        }

        let saving = async {
            match (&mut self.orders, receiver.as_mut().map(|it| &mut it.orders)) {
                (Orders::Qemu(own), Some(Orders::Qemu(other))) => own.save(other, &files[1]).await,
                (Orders::Monitor(control), _) => monitor::save(control, &files).await,
                (Orders::Qemu(_), _) => Err(io::ErrorKind::Unsupported.into()),
            }
        };
        let Ok(mut saved) = timeout(SAVE_LIMIT, saving).await else {
            return Err(self.child.stop(&format!("was not saved in {SAVE_LIMIT:?}")).await);
        };
        if let Some(receiver) = receiver {
            receiver.child.end().await;
        }
        if saved.is_ok() {
            saved = blocking(move || Ok(copy_sparse(&disk, &copy))).await?;
        }

        let going_on = async {
            match &mut self.orders {
                Orders::Monitor(control) => monitor::go_on(control).await,
                Orders::Qemu(qmp) => qmp.go_on().await,
            }
        };
        within(START_LIMIT, &self.child, "go on", going_on).await?;
        Ok(saved.at("save the VM in", folder)?)
    }
}

pub fn create(path: &Path) -> Result<File> {
    Ok(File::options().read(true).write(true).create_new(true).open(path).at("create", path)?)
}

/// Waits for `child` to do `what`, and kills it if it does not.
async fn within(
    limit: Duration,
    child: &Child,
    what: &str,
    work: impl Future<Output = io::Result<()>>,
) -> Result<()> {
    match timeout(limit, work).await {
        Ok(Ok(())) => Ok(()),
        Ok(Err(why)) if why.kind() == io::ErrorKind::Other => {
            Err(child.stop(&format!("could not {what}: {why}")).await)
        }
        Ok(Err(_)) => Err(child.lost().await),
        Err(_) => Err(child.stop(&format!("did not {what} in {limit:?}")).await),
    }
}
