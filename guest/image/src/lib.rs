//! The recipes for the guest's kernel, initramfs and root image.
//!
//! It trusts Debian's archive, whose signatures apt checks, the locked wheels, and the host's
//! build tools. No job's code or files come near a build. The three are separate cache entries, so a
//! new agent costs only a new initramfs.

#![forbid(unsafe_code)]

mod archive;
mod initramfs;
mod kernel;
mod root;
pub mod runsc;
mod spare_ipython;
mod tree;
mod uname;

use std::path::{Path, PathBuf};

use rung_store::{Progress, Registries, Result, Store};

pub use archive::Initramfs;
pub use kernel::Kernel;
pub use root::ImageAge;
pub use tree::Tree;
pub use uname::find_kernel_names;

/// The kernel command line that the guest wants on every back end, which may add to it.
pub const COMMAND_LINE: &str = concat!(
    "console=ttyS0 quiet panic=-1 reboot=acpi",
    // Hardware that the machine lacks, or has no need to check.
    " pci=off 8250.nr_uarts=1 swiotlb=noforce no_timer_check",
    // The boundary is the machine, so guarding this kernel from its one job buys nothing.
    " mitigations=off init_on_alloc=0 audit=0 lsm=landlock",
    // Self-tests, tracing, BPF congestion control and the RTC driver: slow to start, and unused.
    " cryptomgr.notests initcall_blacklist=jent_mod_init,ftrace_check_for_weak_functions,",
    "tracer_init_tracefs,trace_eval_init,init_kprobe_trace,bpf_tcp_ca_kfunc_init,cmos_init,",
    "pci_arch_init",
);

/// The bytes of memory that the kernel and the agent need on top of the job's, in a machine of any
/// size. [`machine_memory`] adds the part that grows.
pub const MEMORY_OVERHEAD: u64 = 128 << 20;

/// The bytes of memory, in whole 2 MiB pages, for a machine whose job may use `job` bytes. The
/// kernel's page records and hash tables take a share of whatever there is.
pub fn machine_memory(job: u64) -> u64 {
    const HUGE_PAGE: u64 = 2 << 20;
    job.saturating_add(job / 32 + MEMORY_OVERHEAD + HUGE_PAGE - 1) / HUGE_PAGE * HUGE_PAGE
}

/// Returns the cached root image, if it has been built, with or without a kernel.
pub fn find_root(store: &Store) -> Result<Option<PathBuf>> {
    root::find(store)
}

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

    /// The names of the cache entries that this rung builds the image in.
    pub fn entries(store: &Store) -> Result<Vec<String>> {
        let kernel = Kernel::find(store)?;
        let initramfs = kernel.as_ref().map(initramfs::recipe).transpose()?;
        let uname = kernel.as_ref().map(uname::recipe).transpose()?;
        let recipes = [root::recipe(), Registries::recipe(), Kernel::recipe()];
        let recipes = recipes.into_iter().chain(initramfs).chain(uname);
        Ok(recipes.map(|recipe| recipe.key()).collect())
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_machines_memory_covers_the_job_in_whole_pages() {
        for (job, machine_mib) in [(1, 130), (512 << 20, 656), (8 << 30, 8576)] {
            assert_eq!(machine_memory(job), machine_mib << 20);
        }
        assert!(machine_memory(u64::MAX) > u64::MAX / 2);
    }
}
