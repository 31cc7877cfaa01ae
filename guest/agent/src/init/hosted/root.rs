//! Leaving the read-only image for an overlay of it, whose changes are kept in memory.

use std::ffi::CString;
use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown};
use std::path::Path;
use std::{fs, io};

use rung_wire::layout::{HOME, USER_ID};
use rustix::fs::{Mode, XattrFlags, setxattr};
use rustix::mount::mount_bind_recursive;
use rustix::process::{chdir, chroot, umask};

use super::{Kernel, Settings, layer};
use crate::error::{Doing, Result};
use crate::init::overlay::Overlay;
use crate::init::root::{PLAIN, mount};

/// Two of the image's folders. The overlay shows them as the image has them.
const ADDED: &str = "/mnt";
const SCRATCH: &str = "/media";
const TOP: &str = "/media/top";
/// Where the image has the Python environment.
const SITE_PACKAGES: &str = "/usr/local/lib/python3.13/dist-packages";
/// The bytes of a disk for each file that it may hold, as in a VM.
const BYTES_PER_FILE: u64 = 8192;

pub fn switch(settings: &Settings) -> Result<()> {
    umask(Mode::WGRP | Mode::WOTH);
    mount_memory(ADDED, layer::MAX_BYTES, "755", settings.kernel)?;
    describe_machine(settings.cpus).doing("fill /sys")?;
    if settings.has_layer {
        layer::unpack(ADDED)?;
    }

    mount_memory(SCRATCH, settings.disk, "755", settings.kernel)?;
    for name in ["upper", "work"] {
        fs::create_dir(Path::new(SCRATCH).join(name)).doing("prepare the overlay")?;
    }
    if settings.kernel == Kernel::Host && !can_remove_folders() {
        close_site_packages().doing("protect the image's packages")?;
    }
    let upper = format!("{SCRATCH}/upper");
    let lower = [ADDED, "/opt/files", "/"];
    let mut overlay = Overlay::open(&upper, &lower)?;
    layer::watch(&upper)?;
    let mut options =
        format!("lowerdir={},upperdir={upper},workdir={SCRATCH}/work", lower.join(":"));
    if settings.kernel == Kernel::Host {
        options += ",userxattr";
    }
    mount("overlay", TOP, "overlay", PLAIN, &CString::new(options).doing("word the options")?)?;
    for path in ["/proc", "/dev"] {
        mount_bind_recursive(path, format!("{TOP}{path}")).doing(format_args!("mount {path}"))?;
    }
    chroot(TOP).and_then(|()| chdir("/")).doing("switch to the new root")?;
    mount_memory("/dev/shm", settings.shared, "1777", settings.kernel)?;

    // The image's folder has one owner, who is root here.
    if settings.kernel == Kernel::Gvisor {
        for folder in layer::FOLDERS {
            give_to_user(Path::new(folder)).doing(format_args!("give {folder} to the user"))?;
        }
        overlay.overlook_changes();
    }
    overlay.install_as_root();
    Ok(())
}

fn mount_memory(path: &str, bytes: u64, mode: &str, kernel: Kernel) -> Result<()> {
    let mut options = format!("size={bytes},mode={mode}");
    if kernel == Kernel::Host {
        options += &format!(",nr_inodes={}", bytes / BYTES_PER_FILE);
    }
    mount("tmpfs", path, "tmpfs", PLAIN, &CString::new(options).doing("word the options")?)
}

/// The little of `/sys` that programs size themselves by. The host's would tell of its hardware.
fn describe_machine(cpus: u8) -> io::Result<()> {
    let sys = Path::new(ADDED).join("sys");
    let processors = sys.join("devices/system/cpu");
    fs::create_dir_all(sys.join("class/net/lo"))?;
    fs::create_dir_all(&processors)?;
    let range = format!("0-{}\n", cpus.saturating_sub(1));
    ["online", "possible", "present"]
        .iter()
        .try_for_each(|name| fs::write(processors.join(name), &range))
}

/// Gives the user `folder`, the folders under it, and the files of its home. A change of owner
/// copies a file, so Python's packages are left alone: the image's tree opens their folders to all.
fn give_to_user(folder: &Path) -> io::Result<()> {
    lchown(folder, Some(USER_ID), Some(USER_ID))?;
    // Only a layer has `node_modules`, which is the user's already.
    if folder == Path::new(SITE_PACKAGES) || folder.ends_with("node_modules") {
        return Ok(());
    }
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            give_to_user(&entry.path())?;
        } else if folder.starts_with(HOME) && entry.metadata()?.uid() != USER_ID {
            lchown(entry.path(), Some(USER_ID), Some(USER_ID))?;
        }
    }
    Ok(())
}

/// Whether an overlay can remove a lower folder. It marks one with an attribute as it does so,
/// which a tmpfs takes only from Linux 6.6.
fn can_remove_folders() -> bool {
    setxattr(SCRATCH, "user.rung", b"", XattrFlags::empty()).is_ok()
}

/// Makes pip install in the user's own folder, which comes first on the path, and remove nothing.
fn close_site_packages() -> io::Result<()> {
    let folder = format!("{ADDED}{SITE_PACKAGES}");
    fs::create_dir_all(&folder)?;
    fs::set_permissions(folder, PermissionsExt::from_mode(0o555))
}
