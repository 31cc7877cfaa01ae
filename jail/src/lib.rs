//! Starts and confines rung's child processes: the wasm worker, the KVM monitor and QEMU.
//!
//! The parent runs its own binary through [`command`]. The child calls [`inherit`] first, opens
//! whatever needs a path, calls [`enter`], tells the parent with [`write_report`], and then serves
//! or calls [`exec`]. The parent limits what the child uses with a [`Cgroup`].
//!
//! A child that is to hold a whole tree of processes calls [`enclose`] in place of [`enter`].
//!
//! Trusted: the host's kernel, the parent, and the child until [`enter`] returns. From then on
//! the child is taken to be hostile, and has only the descriptors that it holds.

mod cgroup;
mod enclosure;
mod error;
mod filter;
mod landlock;
mod namespaces;
mod parent_watch;
mod privileges;
mod profile;
mod report;
mod resolver;
mod spawn;
mod syscalls;

use std::ffi::OsStr;
use std::os::fd::BorrowedFd;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::OnceLock;

use rustix::io::FdFlags;

pub use cgroup::{Budget, Cgroup, CgroupRoot};
pub use enclosure::{Enclosed, Enclosure, Init, enclose, stand_in};
use error::Step;
pub use error::{Error, Requirement, Result};
pub use profile::Profile;
pub use report::{Layer, LayerKind, read_report, write_report};
pub use resolver::use_built_in_name_services;
pub use spawn::{DescriptorSender, command, command_ahead, inherit, inherit_all};

/// The program that [`exec`] runs. Set only once the emulator's jail is known to hold.
static EMULATOR: OnceLock<PathBuf> = OnceLock::new();

/// Confines this process for good, and returns the layers that the host could not provide.
///
/// The process must have one thread. After an error it may be partly confined, and should exit.
///
/// # Errors
///
/// [`Error::TooWeak`] for an emulator without seccomp, or with neither Landlock nor namespaces.
pub fn enter(profile: &Profile) -> Result<Vec<Layer>> {
    require_one_thread()?;
    let program = profile.program()?;
    let grants = profile.grants(program.as_deref())?;
    rustix::process::chdir("/").step("change to the root folder")?;

    // A user namespace hands out capabilities, so they are dropped after it. Landlock forbids
    // mounting, and seccomp forbids all the rest, so those two come last.
    let namespaces = namespaces::apply(&grants, profile.wants_network_namespace());
    privileges::drop_all()?;
    let landlock = landlock::apply(&grants);
    let seccomp = filter::apply(syscalls::allowed(profile));

    let missing: Vec<Layer> = [
        (LayerKind::Namespaces, namespaces),
        (LayerKind::Landlock, landlock),
        (LayerKind::Seccomp, seccomp),
    ]
    .into_iter()
    .filter_map(|(kind, result)| Some(Layer { kind, cause: result.err()?.to_string() }))
    .collect();

    if let Some(program) = program {
        if !can_confine_emulator(&missing) {
            return Err(Error::TooWeak { missing });
        }
        EMULATOR.get_or_init(|| program);
    }
    Ok(missing)
}

/// Replaces this process with the QEMU of the [`Profile::emulator`] that it has entered.
///
/// QEMU finds `descriptors` under their present numbers. Returns only on failure.
pub fn exec(
    arguments: impl IntoIterator<Item = impl AsRef<OsStr>>,
    descriptors: &[BorrowedFd<'_>],
) -> Error {
    let Some(program) = EMULATOR.get() else { return Error::NotEntered };
    for descriptor in descriptors {
        let kept = rustix::io::fcntl_setfd(descriptor, FdFlags::empty());
        if let Err(error) = kept.step("pass a descriptor to QEMU") {
            return error;
        }
    }
    let cause = Command::new(program).args(arguments).env_clear().exec();
    Error::Path { step: "run", path: program.clone(), cause }
}

fn can_confine_emulator(missing: &[Layer]) -> bool {
    let has = |kind| missing.iter().all(|layer| layer.kind != kind);
    has(LayerKind::Seccomp) && (has(LayerKind::Landlock) || has(LayerKind::Namespaces))
}

/// Fails if the process has several threads. Landlock and capabilities bind one thread, so an older
/// thread would stay free.
fn require_one_thread() -> Result<()> {
    let tasks = rustix::fs::stat("/proc/self/task").step("count threads in /proc/self/task")?;
    // The folder has two links of its own, and one for each thread.
    if tasks.st_nlink > 3 { Err(Error::Threads) } else { Ok(()) }
}
