//! Decides which subtree, if any, is this process's to manage.
//!
//! Being able to write to one proves nothing: root can write to all of systemd's, and a user to all
//! that their own systemd manages.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::Access;

use super::read;
use super::root::{CgroupRoot, VARIABLE};
use super::subtree::{Subtree, has_foreign_processes};

const MOUNT: &str = "/sys/fs/cgroup";

/// The facts about the host from which the subtree is chosen.
pub(super) struct Host {
    pub mount: PathBuf,
    /// This process's cgroup, as a folder under `mount`.
    pub own: PathBuf,
    pub root: CgroupRoot,
    pub is_delegated: fn(&Path) -> bool,
}

impl Host {
    pub fn real(root: &CgroupRoot) -> Result<Self, String> {
        let mount = PathBuf::from(MOUNT);
        if !mount.join("cgroup.controllers").exists() {
            return Err(format!("{MOUNT} is not a cgroup v2 file system"));
        }
        let own = own_cgroup(&read(Path::new("/proc/self"), "cgroup"), &mount)
            .ok_or(format!("rung's own cgroup is not under {MOUNT}"))?;
        Ok(Self { mount, own, root: root.clone(), is_delegated })
    }

    pub fn subtree(&self) -> Result<Subtree, String> {
        let folder = match &self.root {
            CgroupRoot::Discover => self.discover()?.into(),
            CgroupRoot::Off => return Err(format!("{VARIABLE} is off")),
            CgroupRoot::Folder(named) => self.validate(named)?,
        };
        let shown = folder.display();
        // Moving a process needs write access to the common ancestor of its old and new cgroups.
        let common = folder.ancestors().find(|above| self.own.starts_with(above));
        let procs = common.unwrap_or(&self.mount).join("cgroup.procs");
        for path in [&folder, &folder.join("cgroup.subtree_control"), &procs] {
            rustix::fs::access(path, Access::WRITE_OK)
                .map_err(|cause| format!("cannot write to {}: {cause}", path.display()))?;
        }
        let offered = read(&folder, "cgroup.controllers");
        let mut controllers = vec!["cpu", "memory", "pids"];
        controllers.retain(|wanted| offered.split_whitespace().any(|name| name == *wanted));
        if !controllers.contains(&"memory") {
            return Err(format!("{shown} has no memory controller"));
        }
        if has_foreign_processes(&folder) {
            return Err(format!("{shown} holds other processes, so it cannot limit its children"));
        }
        Ok(Subtree { folder, controllers })
    }

    fn validate(&self, named: &Path) -> Result<PathBuf, String> {
        let folder = fs::canonicalize(named).ok().filter(|_| named.is_absolute());
        folder.filter(|folder| folder.starts_with(&self.mount)).ok_or_else(|| {
            let mount = self.mount.display();
            let named = named.display();
            format!("{VARIABLE} must be the absolute path of a folder in {mount}, not {named}")
        })
    }

    /// Returns this process's own cgroup if that is delegated, or else its parent if the process
    /// was started in a leaf.
    fn discover(&self) -> Result<&Path, String> {
        // The top of a cgroup namespace is delegated to the container's init.
        let is_ours = |folder: &&Path| {
            folder.starts_with(&self.mount) && *folder != self.mount && (self.is_delegated)(folder)
        };
        let above = || self.own.parent().filter(is_ours).filter(|_| is_plain_leaf(&self.own));
        Some(&*self.own).filter(is_ours).or_else(above).ok_or_else(|| {
            format!(
                "{} is not delegated; start rung with systemd's `Delegate=yes`, or set {VARIABLE}",
                self.own.display()
            )
        })
    }
}

/// Returns the cgroup v2 line of `/proc/self/cgroup`, as a folder.
pub(super) fn own_cgroup(listing: &str, mount: &Path) -> Option<PathBuf> {
    let path = listing.lines().find_map(|line| line.strip_prefix("0::/"))?;
    let outside_the_namespace = Path::new(path).starts_with("..");
    (!outside_the_namespace).then(|| mount.join(path).components().collect())
}

/// Whether `folder` is a leaf that is neither a systemd unit nor limited. Above a unit is systemd's
/// own tree, and a child placed beside a limited cgroup would escape the limit.
fn is_plain_leaf(folder: &Path) -> bool {
    let is_unit = folder.extension().is_some_and(|kind| kind == "scope" || kind == "service");
    let is_limit = |name| read(folder, name).starts_with(|first: char| first.is_ascii_digit());
    !is_unit && !["memory.max", "memory.high", "pids.max", "cpu.max"].into_iter().any(is_limit)
}

fn is_delegated(folder: &Path) -> bool {
    let owner = |path: &Path| Some(fs::metadata(path).ok()?.uid());
    let marked = |name| {
        let mut value = [0];
        rustix::fs::getxattr(folder, name, &mut value) == Ok(1) && value == *b"1"
    };
    let user = rustix::process::geteuid().as_raw();
    is_delegated_by_owner(user, owner(folder), folder.parent().and_then(owner))
        || ["user.delegate", "trusted.delegate"].into_iter().any(marked)
}

/// Whether a folder is delegated in the kernel's own way: the user owns it, but not its parent.
pub(super) fn is_delegated_by_owner(
    user: u32,
    owner: Option<u32>,
    owner_above: Option<u32>,
) -> bool {
    user != 0 && owner == Some(user) && owner_above.is_some_and(|above| above != user)
}
