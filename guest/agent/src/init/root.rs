//! Leaving the initramfs for the root image and its layers, under an overlay on the scratch disk.

use std::ffi::{CStr, CString};
use std::fs::{self, File};
use std::os::unix::fs::{FileExt, PermissionsExt, symlink};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use rung_wire::layout::NEW_ROOT;
use rustix::mount::{MountFlags, mount_bind, mount_move};
use rustix::process::{chdir, chroot};

use super::overlay::Overlay;
use crate::error::{Doing, Error, Result};

const ROOT_DISK: &str = "/dev/vda";
const SCRATCH_DISK: &str = "/dev/vdb";
/// Where the scratch disk ends up: in a file system that is part of no layer.
const SCRATCH: &str = "/dev/.scratch";
/// The cell runner's folder, in the initramfs and in the root alike.
const RUNNER: &str = "/usr/lib/rung";

pub const PLAIN: MountFlags = MountFlags::NOSUID.union(MountFlags::NODEV);
const DEVICES: MountFlags = MountFlags::NOSUID.union(MountFlags::NOEXEC);
pub const KERNEL: MountFlags = PLAIN.union(MountFlags::NOEXEC);

/// Makes the overlay this process's root, with the kernel's file systems in their places.
pub fn switch() -> Result<()> {
    mount("devtmpfs", "/dev", "devtmpfs", DEVICES, c"")?;
    // A disk is probed while its driver loads, so one that is not here now will never come.
    if let Some(disk) = [ROOT_DISK, SCRATCH_DISK].iter().find(|disk| !Path::new(disk).exists()) {
        return Err(Error::new(format!("find {disk}"), "the machine needs two virtio disks"));
    }
    mount(ROOT_DISK, "/lower", "ext4", MountFlags::RDONLY, c"")?;
    mount_scratch()?;
    let lower = mount_layers()?;
    Overlay::open("/scratch/upper", &lower)?.install_as_root();
    let options = format!(
        "lowerdir={},upperdir=/scratch/upper,workdir=/scratch/work,redirect_dir=on,volatile",
        lower.join(":")
    );
    let options = CString::new(options).doing("word the overlay's options")?;
    // Set-user-id bits count here alone, for `sudo`.
    mount("overlay", "/overlay", "overlay", MountFlags::NODEV | MountFlags::NOATIME, &options)?;
    fs::create_dir(SCRATCH).doing(format_args!("create {SCRATCH}"))?;
    mount_move("/scratch", SCRATCH).doing("move the scratch disk")?;
    mount_bind(RUNNER, format!("/overlay{RUNNER}")).doing(format_args!("mount {RUNNER}"))?;
    mount_move("/dev", "/overlay/dev").doing("move /dev")?;

    // The initramfs cannot be unmounted, so the new root is moved over it.
    chdir("/overlay")
        .and_then(|()| mount_move(".", "/"))
        .and_then(|()| chroot("."))
        .and_then(|()| chdir("/"))
        .doing("switch to the new root")?;
    mount_kernel_file_systems()
}

/// Makes the scratch disk hold all that has been written, as a file system that can be mounted.
pub fn sync_scratch() -> Result<()> {
    let sync = |top| Ok(rustix::fs::syncfs(top)?);
    File::open(SCRATCH).and_then(sync).doing("write out the scratch disk")
}

/// The disk is empty, unless it is that of a session whose memory could not be restored.
fn mount_scratch() -> Result<()> {
    const EXT4_MAGIC: (u64, [u8; 2]) = (1080, [0x53, 0xef]);
    let mut magic = [0; 2];
    let read =
        File::open(SCRATCH_DISK).and_then(|disk| disk.read_exact_at(&mut magic, EXT4_MAGIC.0));
    read.doing("read the scratch disk")?;
    if magic != EXT4_MAGIC.1 {
        format_scratch()?;
    }
    // The host saves this disk only after `sync_scratch`, so nothing else needs to be durable.
    mount(SCRATCH_DISK, "/scratch", "ext4", MountFlags::NOATIME, c"nobarrier,noinit_itable")?;
    // A volatile overlay leaves a mark there, which would stop the next.
    let _ = fs::remove_dir_all("/scratch/work");
    for folder in ["/scratch/upper", "/scratch/work"] {
        fs::create_dir_all(folder).doing(format_args!("create {folder}"))?;
    }
    fs::set_permissions("/scratch", PermissionsExt::from_mode(0o700)).doing("hide /scratch")
}

/// Returns the overlay's lower folders, topmost first. Each disk after the second is a layer: the
/// scratch disk of the machine that built it.
fn mount_layers() -> Result<Vec<String>> {
    let mut folders = vec!["/lower".to_owned()];
    let disks = ('c'..='z').map(|letter| format!("/dev/vd{letter}"));
    for (index, disk) in disks.take_while(|disk| Path::new(disk).exists()).enumerate() {
        let place = format!("/layer{index}");
        mount(&disk, &place, "ext4", MountFlags::RDONLY, c"")?;
        let new_root = format!("{place}/upper{NEW_ROOT}");
        if Path::new(&new_root).is_dir() {
            folders = vec![new_root];
        } else {
            folders.insert(0, format!("{place}/upper"))
        }
    }
    Ok(folders)
}

fn format_scratch() -> Result<()> {
    const FEATURES: &str = "none,dir_index,dir_nlink,ext_attr,extent,extra_isize,filetype,flex_bg,\
                            huge_file,large_file,sparse_super,sparse_super2,uninit_bg";
    mount_bind("/dev", "/lower/dev").doing("lend /dev to the root image")?;
    let mut mke2fs = Command::new("/usr/sbin/mke2fs");
    mke2fs.args(["-q", "-F", "-b", "4096", "-I", "256", "-i", "8192", "-m", "0", "-O", FEATURES]);
    mke2fs.args(["-E", "lazy_itable_init=1,nodiscard,num_backup_sb=0", SCRATCH_DISK]);
    // SAFETY: the closure makes two system calls and allocates nothing.
    unsafe { mke2fs.pre_exec(|| Ok(chroot(c"/lower").and_then(|()| chdir(c"/"))?)) };
    let output = mke2fs.output().doing("start mke2fs")?;
    if output.status.success() {
        return Ok(());
    }
    let complaint = String::from_utf8_lossy(&output.stderr).trim().replace('\n', " ");
    Err(Error::new("format the scratch disk", format!("{complaint} ({})", output.status)))
}

fn mount_kernel_file_systems() -> Result<()> {
    mount("proc", "/proc", "proc", KERNEL, c"")?;
    mount("sysfs", "/sys", "sysfs", KERNEL, c"")?;
    // Without the option, every move into a cgroup waits for an RCU grace period.
    mount("cgroup2", "/sys/fs/cgroup", "cgroup2", KERNEL, c"favordynmods")?;
    mount("fusectl", "/sys/fs/fuse/connections", "fusectl", KERNEL, c"")?;
    mount("devpts", "/dev/pts", "devpts", DEVICES, c"gid=5,mode=620,ptmxmode=666")?;
    mount("tmpfs", "/dev/shm", "tmpfs", PLAIN, c"size=100%")?;
    for (link, target) in [
        ("/dev/fd", "/proc/self/fd"),
        ("/dev/stdin", "/proc/self/fd/0"),
        ("/dev/stdout", "/proc/self/fd/1"),
        ("/dev/stderr", "/proc/self/fd/2"),
    ] {
        symlink(target, link).doing(format_args!("create {link}"))?;
    }
    Ok(())
}

pub fn mount(
    source: &str,
    target: &str,
    kind: &str,
    flags: MountFlags,
    options: &CStr,
) -> Result<()> {
    fs::create_dir_all(target).doing(format_args!("create {target}"))?;
    rustix::mount::mount(source, target, kind, flags, options)
        .doing(format_args!("mount {source} on {target}"))
}
