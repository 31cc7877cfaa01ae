//! Granted folders that have paths of their own, each the root of a tree.

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use rung_wire::file::{Errno, Kind, NodeId, Place, Request};
use rung_wire::layout::{HOME, WORKSPACE};

use crate::grants::{Folder, GrantError, Grants};
use crate::node::Node;
use crate::tree::Workspace;

/// The most mounts for a job. Each costs a VM a thread and a FUSE connection.
pub(crate) const MAX_MOUNTS: usize = 16;
/// The top-level folders whose whole contents the guest needs.
const SYSTEM: [&str; 11] =
    ["bin", "boot", "dev", "etc", "lib", "lib64", "proc", "run", "sbin", "sys", "usr"];
/// The folders that the guest needs, though a mount may be inside one.
const NEEDED: [&str; 5] = ["/", "/home", HOME, "/tmp", "/var"];

/// What a job may do to a mount.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// Writes fail with `EROFS`.
    ReadOnly,
    /// Changes reach the host's folder when they are [applied](Workspace::apply).
    ReadWrite,
}

#[derive(Debug, Clone)]
pub(crate) struct Mount {
    pub host: PathBuf,
    pub guest: String,
    pub folder: Arc<Folder>,
    pub access: Access,
    pub root: NodeId,
}

impl Grants {
    /// Shows the folder `host` at the absolute path `guest`. At `/workspace` it is the working
    /// directory, in place of [`set_dir`](Self::set_dir).
    pub fn add_mount(
        &mut self,
        host: &Path,
        guest: &str,
        access: Access,
    ) -> Result<(), GrantError> {
        if let Ok(path) = normalise(guest)
            && self.blocks(&path)
        {
            let why = "a granted file or link is in the way";
            return Err(GrantError::BadMountPoint { path: guest.into(), why });
        }
        self.restore_mount(host, guest, access)
    }

    /// Adds a mount without checking the folders above it, which a stored tree already has.
    pub(crate) fn restore_mount(
        &mut self,
        host: &Path,
        guest: &str,
        access: Access,
    ) -> Result<(), GrantError> {
        let refuse = |why| GrantError::BadMountPoint { path: guest.into(), why };
        let guest = normalise(guest).map_err(refuse)?;
        let nested = |a: &str, b: &str| a == b || (b != WORKSPACE && Path::new(a).starts_with(b));
        let clashes = |other: &Mount| nested(&guest, &other.guest) || nested(&other.guest, &guest);
        if self.mounts.iter().any(clashes) || (guest == WORKSPACE && self.folder.is_some()) {
            return Err(refuse("another granted folder is there, above it or inside it"));
        } else if self.mounts.len() == MAX_MOUNTS {
            return Err(refuse("a job can have only 16 mounts"));
        }
        let folder = Arc::new(Folder::open(host, guest == WORKSPACE)?);
        if access == Access::ReadWrite {
            let writable = rustix::fs::access(host, rustix::fs::Access::WRITE_OK);
            writable
                .map_err(|why| GrantError::Unwritable { path: host.into(), source: why.into() })?;
        }
        let mut root = NodeId(NodeId::TMP.0 + 1 + self.mounts.len() as u64);
        if guest == WORKSPACE {
            self.folder = Some(folder.clone());
            root = NodeId::WORKSPACE;
        }
        Arc::make_mut(&mut self.mounts).push(Mount {
            host: host.into(),
            guest,
            folder,
            access,
            root,
        });
        Ok(())
    }

    /// Whether the working directory has anything but a folder above `guest`.
    fn blocks(&self, guest: &str) -> bool {
        let below_root = Path::new(guest).strip_prefix(WORKSPACE).ok().and_then(Path::parent);
        let mut at = self.root_origin();
        for name in below_root.into_iter().flatten() {
            match self.child(&at, name.as_encoded_bytes()) {
                Ok(Some(next)) if next.kind == Kind::Directory => at = next,
                other => return !matches!(other, Ok(None)),
            }
        }
        false
    }

    /// Returns the granted folder that the tree of `root` shows.
    pub(crate) fn folder_of(&self, root: NodeId) -> Option<&Arc<Folder>> {
        match root {
            NodeId::WORKSPACE => self.folder.as_ref(),
            _ => self.mounts.iter().find(|mount| mount.root == root).map(|mount| &mount.folder),
        }
    }

    pub(crate) fn access(&self, root: NodeId) -> Option<Access> {
        self.mounts.iter().find(|mount| mount.root == root).map(|mount| mount.access)
    }

    pub(crate) fn writable_mounts(&self) -> Vec<Mount> {
        self.mounts.iter().filter(|mount| mount.access == Access::ReadWrite).cloned().collect()
    }

    /// Returns the mounts, as a guest is told of them.
    pub fn mounts(&self) -> Vec<rung_wire::Mount> {
        let describe = |mount: &Mount| rung_wire::Mount {
            path: mount.guest.clone(),
            root: mount.root,
            writable: mount.access == Access::ReadWrite,
        };
        self.mounts.iter().map(describe).collect()
    }
}

fn normalise(path: &str) -> Result<String, &'static str> {
    let mut components = Path::new(path).components();
    if components.next() != Some(Component::RootDir) {
        return Err("it must start with /");
    }
    let names = components.map(|component| match component {
        Component::Normal(name) if name.len() <= 255 => name.to_str(),
        _ => None,
    });
    let names: Option<Vec<_>> = names.collect();
    let names = names.filter(|_| !path.contains('\0') && path.len() < 1024);
    let names = names.ok_or("it must be under 1024 bytes, with names under 256 and no `..`")?;
    let path = format!("/{}", names.join("/"));
    if NEEDED.contains(&&*path) || names.first().is_some_and(|first| SYSTEM.contains(first)) {
        return Err("the guest's own files are there");
    }
    Ok(path)
}

impl Workspace {
    /// Adds each mount's tree. A mount below the working directory or `/tmp` also gets an entry
    /// there.
    pub(crate) fn mount_all(&mut self, mounts: &[Mount]) {
        for mount in mounts.iter().filter(|mount| mount.root != NodeId::WORKSPACE) {
            self.nodes.insert(mount.root, Node::granted(mount.folder.origin.clone(), mount.root));
            for (prefix, start) in [(WORKSPACE, NodeId::WORKSPACE), ("/tmp", NodeId::TMP)] {
                if let Ok(below_root) = Path::new(&mount.guest).strip_prefix(prefix) {
                    // Only something that was granted after the mount can be in the way, and then
                    // that stays.
                    if let Err(error) = self.attach_mount(start, below_root, mount.root) {
                        tracing::warn!(mount = ?mount.guest, ?error, "a granted file is in the way of a mount");
                    }
                }
            }
        }
        self.written.clear();
    }

    fn attach_mount(
        &mut self,
        mut parent: NodeId,
        below_root: &Path,
        root: NodeId,
    ) -> Result<(), Errno> {
        let mut names = below_root.iter().map(|name| name.as_encoded_bytes());
        let last = names.next_back().ok_or(Errno::Invalid)?;
        for name in names {
            parent = match self.find(parent, name)? {
                Some(folder) => folder,
                None => self.make_directory(&Place { parent, name: name.into() }, 0o755)?,
            };
        }
        // A granted name keeps its place in listings.
        self.find(parent, last)?;
        self.directory_mut(parent)?.insert(last, root);
        Ok(())
    }

    /// Whether `id` is the root of a tree.
    pub(crate) fn is_root(&self, id: NodeId) -> bool {
        self.nodes.get(&id).is_some_and(|node| node.root == id)
    }

    /// Refuses a request that would change a read-only mount.
    pub(crate) fn check_access(&mut self, request: &Request) -> Result<(), Errno> {
        let (target, new_name) = match request {
            Request::SetAttr(node, _) | Request::Write { node, .. } => (*node, None),
            Request::Create { place, .. }
            | Request::MakeDirectory { place, .. }
            | Request::MakeSpecial { place, .. }
            | Request::Symlink { place, .. }
            | Request::Link { place, .. } => (place.parent, Some(place)),
            Request::Unlink(place)
            | Request::RemoveDirectory(place)
            | Request::Rename { from: place, .. } => (place.parent, None),
            _ => return Ok(()),
        };
        if self.grants().access(self.node(target)?.root) != Some(Access::ReadOnly) {
            return Ok(());
        }
        let exists = new_name.is_some_and(|place| self.lookup(place).is_ok());
        Err(if exists { Errno::Exists } else { Errno::ReadOnly })
    }
}
