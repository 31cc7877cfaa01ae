//! Leaving the read-only image for an overlay of it, whose changes are kept in memory.

use std::ffi::CString;
use std::os::unix::fs::lchown;
use std::path::Path;
use std::{fs, io};

use rung_wire::layout::USER_ID;
use rustix::fs::Mode;
use rustix::mount::mount_bind_recursive;
use rustix::process::{chdir, chroot, umask};

use super::{Kernel, Settings, layer};
use crate::error::{Doing, Result};
use crate::init::overlay::Overlay;
use crate::init::root::{PLAIN, mount};

/// Two of the image's empty folders. The overlay shows them empty again.
const ADDED: &str = "/mnt";
const SCRATCH: &str = "/media";
const TOP: &str = "/media/top";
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
    let upper = format!("{SCRATCH}/upper");
    let lower = [ADDED, "/opt/files", "/"];
    let mut overlay = Overlay::open(&upper, &lower)?;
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

    // The image's folder has one owner, who is root here. A layer holds all of these itself.
    if settings.kernel == Kernel::Gvisor && !settings.has_layer {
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

fn give_to_user(path: &Path) -> io::Result<()> {
    lchown(path, Some(USER_ID), Some(USER_ID))?;
    if path.symlink_metadata()?.is_dir() {
        fs::read_dir(path)?.try_for_each(|entry| give_to_user(&entry?.path()))?;
    }
    Ok(())
}
