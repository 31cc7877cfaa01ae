//! The namespace layer: new namespaces, and a read-only root that holds only the grants.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Component, PathBuf};

use rustix::fs::CWD;
use rustix::mount::{FsMountFlags, FsOpenFlags, MountAttrFlags, MoveMountFlags};
use rustix::thread::UnshareFlags;

use crate::error::{Result, Step, checked};
use crate::profile::Grant;

/// The user and group that the process sees itself as.
const NOBODY: u32 = 65534;

const APPARMOR_SWITCH: &str = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns";

/// Enters new namespaces whose root holds only `grants`. After a failure at any step the host's
/// files are still where they were, so the other layers can be applied as if this one had not been
/// tried.
pub(crate) fn apply(grants: &[Grant], network: bool) -> Result<()> {
    let user = rustix::process::geteuid();
    let group = rustix::process::getegid();
    if !user.is_root() {
        check_apparmor()?;
    }
    // The user namespace is created on its own. A host that grants one without capabilities then
    // refuses the others, and the process stays among the mounts that its descriptors came from.
    unshare(UnshareFlags::NEWUSER).step("create a user namespace")?;
    if !grants.is_empty() {
        // Only a mapped user can create the mount points.
        for (path, text) in [
            ("/proc/self/setgroups", "deny".to_owned()),
            ("/proc/self/uid_map", format!("{NOBODY} {} 1", user.as_raw())),
            ("/proc/self/gid_map", format!("{NOBODY} {} 1", group.as_raw())),
        ] {
            fs::write(path, text).step_on("write", path)?;
        }
    }
    unshare(UnshareFlags::NEWNS | UnshareFlags::NEWIPC | UnshareFlags::NEWUTS)
        .step("create mount, IPC and UTS namespaces")?;
    if network {
        unshare(UnshareFlags::NEWNET).step("create a network namespace")?;
    }
    let changed = change_root(grants);
    rustix::process::chdir("/").step("change to the root folder")?;
    changed
}

/// Fails if AppArmor restricts user namespaces for this process. Ubuntu lets an unconfined process
/// create one, but then moves it to a profile that denies and logs every use of it.
pub(crate) fn check_apparmor() -> Result<()> {
    let holds = |path, value| fs::read_to_string(path).is_ok_and(|text| text.trim() == value);
    if holds(APPARMOR_SWITCH, "1") && holds("/proc/self/attr/current", "unconfined") {
        return Err(io::Error::other("AppArmor restricts them for programs without a profile"))
            .step("use a user namespace");
    }
    Ok(())
}

pub(crate) fn unshare(flags: UnshareFlags) -> rustix::io::Result<()> {
    // SAFETY: only `UnshareFlags::FILES` can invalidate descriptors, and no caller passes it.
    unsafe { rustix::thread::unshare_unsafe(flags) }
}

/// Stacks a new root on the old one and moves into it, as `switch_root` does. `pivot_root` takes
/// nearly three times as long, and fails on a host that runs from an initramfs.
fn change_root(grants: &[Grant]) -> Result<()> {
    let root = new_tmpfs().step("create an empty root")?;
    rustix::mount::move_mount(&root, "", CWD, "/", MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)
        .step("mount an empty root")?;
    // Until `chroot`, absolute paths lead to the host's files and relative ones to the new root.
    rustix::process::fchdir(&root).step("change to the new root")?;
    for grant in grants {
        bind(grant).step_on("mount", &grant.path)?;
    }
    make_read_only(&root).step("make the new root read-only")?;
    rustix::process::chroot(".").step("change the root")
}

fn new_tmpfs() -> rustix::io::Result<OwnedFd> {
    let context = rustix::mount::fsopen("tmpfs", FsOpenFlags::FSOPEN_CLOEXEC)?;
    rustix::mount::fsconfig_create(&context)?;
    rustix::mount::fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, MountAttrFlags::empty())
}

fn bind(grant: &Grant) -> io::Result<()> {
    // `..` is resolved here, since above the new root the kernel would not stop at it.
    let mut target = PathBuf::new();
    for component in grant.path.components() {
        fs::create_dir_all(&target)?;
        match component {
            Component::Normal(name) => target.push(name),
            Component::ParentDir => drop(target.pop()),
            Component::RootDir | Component::CurDir | Component::Prefix(_) => {}
        }
    }
    if grant.is_folder {
        fs::create_dir_all(&target)?;
    } else if !target.exists() {
        File::create_new(&target)?;
    }
    Ok(rustix::mount::mount_bind_recursive(&grant.path, &target)?)
}

/// Makes `root` and every mount below it read-only, and keeps the host's later mounts out.
pub(crate) fn make_read_only(root: &OwnedFd) -> io::Result<()> {
    let attributes = libc::mount_attr {
        attr_set: libc::MOUNT_ATTR_RDONLY | libc::MOUNT_ATTR_NOSUID,
        attr_clr: 0,
        propagation: libc::MS_PRIVATE,
        userns_fd: 0,
    };
    // SAFETY: the path and the attributes outlive the call, and the size is that of the attributes.
    checked(unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            root.as_raw_fd(),
            c"".as_ptr(),
            libc::AT_EMPTY_PATH | libc::AT_RECURSIVE,
            &raw const attributes,
            size_of_val(&attributes),
        )
    })
}
