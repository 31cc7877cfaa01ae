//! An enclosure's files: a read-only root, a few devices, and a `/proc` of its own.

use std::ffi::CStr;
use std::fs::{self, File};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::symlink;
use std::path::Path;

use rustix::fs::{CWD, FileType};
use rustix::mount::{
    MountFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags, UnmountFlags, mount_bind,
    mount_change, mount_remount, move_mount, open_tree, unmount,
};
use rustix::process::{chdir, fchdir, pivot_root};

use super::{Enclosure, Init};
use crate::error::{Result, Step};
use crate::namespaces::make_read_only;

const DEVICES: [&str; 6] =
    ["/dev/full", "/dev/null", "/dev/random", "/dev/tty", "/dev/urandom", "/dev/zero"];
const LINKS: [(&str, &str); 5] = [
    ("dev/fd", "/proc/self/fd"),
    ("dev/ptmx", "pts/ptmx"),
    ("dev/stderr", "/proc/self/fd/2"),
    ("dev/stdin", "/proc/self/fd/0"),
    ("dev/stdout", "/proc/self/fd/1"),
];
/// The files in `/proc` that anyone may read, and that reveal the host's settings, keys or other
/// processes.
const MASKED: [&str; 7] =
    ["cmdline", "config.gz", "kallsyms", "key-users", "keys", "sched_debug", "timer_list"];

const NO_SUID_OR_EXEC: MountFlags = MountFlags::NOSUID.union(MountFlags::NOEXEC);

/// Copies of the host's mounts, which are attached nowhere yet.
pub(super) struct Root {
    top: OwnedFd,
    parts: Vec<(OwnedFd, &'static str)>,
}

impl Root {
    pub fn gather(enclosure: &Enclosure) -> Result<Self> {
        mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)
            .step("make the mounts private")?;
        let devices = DEVICES.iter().map(|path| (Path::new(path), *path));
        let shown = enclosure.shown.iter().map(|(source, target)| (&**source, *target));
        let parts = devices.chain(shown).map(|(source, target)| Ok((copy(source)?, target)));
        Ok(Self { top: copy(&enclosure.root)?, parts: parts.collect::<Result<_>>()? })
    }

    /// Makes these mounts the root, leaving nothing of the host's in the mount namespace. `/proc`
    /// shows the caller's PID namespace.
    pub fn enter(self, init: Init) -> Result<()> {
        // Any folder would do but `/proc`: the kernel mounts a new one only while that is in sight.
        attach(&self.top, "/dev").and_then(|()| Ok(fchdir(&self.top)?)).step("mount the root")?;
        mount("proc", "proc", NO_SUID_OR_EXEC | MountFlags::NODEV, c"")?;
        mount("tmpfs", "tmp", MountFlags::NOSUID | MountFlags::NODEV, c"size=16m")?;
        mount("tmpfs", "dev", NO_SUID_OR_EXEC, c"size=64k,mode=755")?;
        for (part, target) in &self.parts {
            let place = target.trim_start_matches('/');
            make_place(part, place).and_then(|()| attach(part, place)).step_on("mount", target)?;
        }
        for folder in ["dev/pts", "dev/shm"] {
            fs::create_dir(folder).step_on("create", folder)?;
        }
        for (link, target) in LINKS {
            symlink(target, link).step_on("create", link)?;
        }
        mount("devpts", "dev/pts", NO_SUID_OR_EXEC, c"mode=620,ptmxmode=666,max=64")?;
        mount_remount("dev", NO_SUID_OR_EXEC | MountFlags::RDONLY, c"")
            .step("make /dev read-only")?;
        // runsc mounts `/proc` again, which the kernel allows only if none of it is hidden.
        if init != Init::Runsc {
            let paths = MASKED.iter().map(|name| Path::new("proc").join(name));
            for path in paths.filter(|path| path.exists()) {
                mount_bind("dev/null", &path).step_on("hide", &path)?;
            }
        }
        pivot_root(".", ".")
            .and_then(|()| unmount(".", UnmountFlags::DETACH))
            .and_then(|()| chdir("/"))
            .step("change the root")
    }
}

fn copy(path: &Path) -> Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_RECURSIVE;
    let tree = open_tree(CWD, path, flags).step_on("mount", path)?;
    make_read_only(&tree).step_on("mount", path).map(|()| tree)
}

fn make_place(part: &OwnedFd, place: &str) -> io::Result<()> {
    match FileType::from_raw_mode(rustix::fs::fstat(part)?.st_mode) {
        FileType::Directory => fs::create_dir_all(place),
        _ => File::create(place).map(drop),
    }
}

fn attach(tree: &OwnedFd, place: &str) -> io::Result<()> {
    Ok(move_mount(tree, "", CWD, place, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?)
}

fn mount(kind: &str, place: &str, flags: MountFlags, options: &CStr) -> Result<()> {
    rustix::mount::mount(kind, place, kind, flags, options)
        .step_on("mount a new", Path::new("/").join(place))
}
