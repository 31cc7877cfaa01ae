//! The recipes for the guest's kernel, initramfs and root image.
//!
//! It trusts Debian's archive, whose signatures apt checks, and the host's build tools. No job's
//! code or files come near a build. The three are separate cache entries, so a new agent costs
//! only a new initramfs.

#![forbid(unsafe_code)]

mod archive;
mod initramfs;
mod kernel;
mod root;

use std::path::{Path, PathBuf};

use rung_store::{Progress, Result, Store};

pub use archive::Initramfs;
pub use kernel::Kernel;

/// The kernel command line that the guest wants on every back end, which may add to it.
pub const COMMAND_LINE: &str = "console=ttyS0 quiet panic=-1 reboot=t";

/// The bytes of memory that the kernel and the agent need, on top of the job's.
pub const MEMORY_OVERHEAD: u64 = 128 << 20;

/// Everything that a guest boots from.
#[derive(Debug, Clone)]
pub struct Image {
    kernel: PathBuf,
    initramfs: PathBuf,
    root: PathBuf,
}

impl Image {
    /// The cached image, whose missing parts are built first.
    pub fn ensure(store: &Store, progress: &dyn Progress) -> Result<Self> {
        // The root comes first, since a host that cannot build it is found out at once.
        let root = root::ensure(store, progress)?;
        let kernel = Kernel::ensure(store, progress)?;
        let initramfs = initramfs::ensure(store, &kernel, progress)?;
        Ok(Self { kernel: kernel.elf(), initramfs, root })
    }

    /// The cached image, if every part of it has been built.
    pub fn find(store: &Store) -> Result<Option<Self>> {
        let (Some(kernel), Some(root)) = (Kernel::find(store)?, root::find(store)?) else {
            return Ok(None);
        };
        let initramfs = initramfs::find(store, &kernel)?;
        Ok(initramfs.map(|initramfs| Self { kernel: kernel.elf(), initramfs, root }))
    }

    /// The kernel, as an ELF file with a PVH entry point.
    pub fn kernel(&self) -> &Path {
        &self.kernel
    }

    /// The initramfs.
    pub fn initramfs(&self) -> &Path {
        &self.initramfs
    }

    /// The root image: the guest's first disk, raw and read-only.
    pub fn root(&self) -> &Path {
        &self.root
    }
}
