//! The VM tier: one microVM for each sandbox, on rung's monitor or else on QEMU's emulation.

mod emulator;
mod monitor;

use std::ffi::OsString;
use std::fs::File;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use rung_egress::{Gateway, Settings};
use rung_image::Image;
use rung_store::PathContext;
use tokio::sync::OnceCell;

pub(crate) use self::emulator::EMULATOR;
pub(crate) use self::monitor::MONITOR;
use crate::tier::Pending;
use crate::{Backend, Context, Error, Job, Policy, Result, Sandbox, Tier};

/// The streams of one VM: its sandbox and its connections to the gateway. The agent has the same.
const MAX_STREAMS: usize = 64;
const BOOT_LIMIT: Duration = Duration::from_secs(120);
/// The least that the guest can format.
const MIN_DISK: u64 = 16 << 20;

/// Runs anything that Linux runs.
pub struct VmTier {
    context: Context,
    image: OnceCell<Image>,
    gateway: std::sync::OnceLock<Gateway>,
}

impl VmTier {
    /// Starts nothing until the first job.
    pub fn new(context: Context) -> Self {
        Self { context, image: OnceCell::new(), gateway: std::sync::OnceLock::new() }
    }

    /// Why VMs here are emulated, if they are.
    pub fn check_kvm() -> Result<()> {
        if std::env::var_os("RUNG_EMULATE").is_some_and(|value| value == "1") {
            return Err(Error::unsupported("RUNG_EMULATE is set").hint("unset it"));
        }
        rung_vmm::probe().map_err(|why| Error::unsupported(&why).hint(why.hint()))
    }

    /// The origin of the package index that installs come from.
    pub async fn check_index(&self) -> Result<String> {
        Ok(self.gateway().index_origin().await?)
    }

    fn gateway(&self) -> &Gateway {
        self.gateway.get_or_init(|| Gateway::new(Settings::from_env()))
    }

    /// The QEMU to fall back to, or `None` for KVM.
    fn fallback(policy: &Policy) -> Result<Option<OsString>> {
        match Self::check_kvm() {
            Ok(()) => Ok(None),
            Err(why) if policy.require_kvm => {
                Err(Error { message: format!("KVM is required, and {}", why.message), ..why })
            }
            Err(why) => emulator::find(&why).map(Some),
        }
    }

    async fn image(&self) -> Result<&Image> {
        self.image.get_or_try_init(|| self.context.cached(Image::find, Image::ensure)).await
    }

    /// The root image, and an empty scratch disk that has no name.
    fn disks(&self, image: &Image, policy: &Policy) -> Result<[File; 2]> {
        let folder = self.context.store.scratch()?;
        let scratch = tempfile::tempfile_in(&folder).at("create a disk in", &folder)?;
        scratch.set_len(policy.disk.0.max(MIN_DISK)).at("size a disk in", &folder)?;
        Ok([File::open(image.root()).at("open", image.root())?, scratch])
    }

    async fn boot(&self, job: &Job) -> Result<Sandbox> {
        let policy = &job.policy;
        let fallback = Self::fallback(policy)?;
        let image = self.image().await?;
        let mut arguments = Machine::new(image, policy).into_arguments();
        let (role, backend) = match fallback {
            None => (MONITOR, Backend::Kvm),
            Some(_) => (EMULATOR, Backend::Emulated),
        };
        arguments.extend(fallback);
        let disks = self.disks(image, policy)?;
        let (child, mut incoming) = self.context.children.spawn(role, &arguments, disks).await?;

        let gateway = self.gateway().for_job();
        let serving = gateway.clone();
        tokio::spawn(async move {
            // They all end with the channel.
            let mut connections = tokio::task::JoinSet::new();
            while let Some(stream) = incoming.recv().await {
                while connections.try_join_next().is_some() {}
                let gateway = serving.clone();
                connections.spawn(async move { gateway.serve(stream).await });
            }
        });
        let mut sandbox = Sandbox::open(Arc::new(child), backend, job).await?;
        sandbox.gateway = Some(gateway);
        sandbox.ready(BOOT_LIMIT).await?;
        Ok(sandbox)
    }
}

impl Tier for VmTier {
    fn is_prepared(&self) -> Result<bool> {
        Ok(Image::find(&self.context.store)?.is_some())
    }

    fn prepare<'a>(&'a self, policy: &'a Policy) -> Pending<'a, ()> {
        Box::pin(async {
            // A host that cannot run the image should hear so before it waits for it.
            if self.image.get().is_none() {
                Self::fallback(policy)?;
            }
            self.image().await.map(drop)
        })
    }

    fn open<'a>(&'a self, job: &'a Job) -> Pending<'a, Sandbox> {
        Box::pin(self.boot(job))
    }
}

/// What a child needs to know to build the machine, beside its two disks.
struct Machine {
    kernel: OsString,
    initramfs: OsString,
    memory_mib: u64,
    cpus: u8,
}

impl Machine {
    fn new(image: &Image, policy: &Policy) -> Self {
        Self {
            kernel: image.kernel().into(),
            initramfs: image.initramfs().into(),
            memory_mib: rung_image::machine_memory(policy.memory.0) >> 20,
            cpus: policy.cpus,
        }
    }

    fn into_arguments(self) -> Vec<OsString> {
        let (memory, cpus) = (self.memory_mib.to_string(), self.cpus.to_string());
        vec![self.kernel, self.initramfs, memory.into(), cpus.into()]
    }

    fn from_arguments(arguments: &mut impl Iterator<Item = OsString>) -> Result<Self> {
        fn number<T: FromStr>(text: OsString) -> Option<T> {
            text.to_str()?.parse().ok()
        }
        let mut parse = || {
            Some(Self {
                kernel: arguments.next()?,
                initramfs: arguments.next()?,
                memory_mib: number(arguments.next()?)?,
                cpus: number(arguments.next()?)?,
            })
        };
        Ok(parse().ok_or(rung_jail::Error::NotAChild)?)
    }
}
