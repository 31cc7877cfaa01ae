//! Following a path through the tree, in the steps and with the errors of Linux's `namei.c`.

use wasmtime_wasi::p1::types::{Errno, Filetype};

use super::Result;
use super::tree::{Device, Node, Trail, Tree, needs_vm};

const MAX_PATH: usize = 4095;
const MAX_LINKS: usize = 40;

/// A path, walked as far as the folder that holds its last name.
pub struct Parent {
    pub trail: Trail,
    /// The last name, which is empty for the root.
    pub name: Vec<u8>,
    /// Whether a slash follows that name.
    pub wants_directory: bool,
    /// The whole path, for the reason of a climb.
    shown: Vec<u8>,
    /// How many symbolic links have been followed.
    links: usize,
}

impl Parent {
    pub fn folder(&self) -> Node {
        self.trail.last().copied().unwrap_or(Tree::ROOT)
    }

    /// Whether the last name is one that could be made or removed.
    pub fn names_an_entry(&self) -> bool {
        !matches!(&self.name[..], b"" | b"." | b"..")
    }

    /// Returns the whole path, for the reason of a climb.
    pub fn shown(&self) -> &[u8] {
        &self.shown
    }

    fn go_up(&mut self) {
        if self.trail.len() > 1 {
            self.trail.pop();
        }
    }
}

/// Where a path leads.
pub struct Found {
    /// The walk to the last name. Unless that names an entry, the trail ends with `node` itself.
    pub parent: Parent,
    pub node: Option<Node>,
}

impl Found {
    pub fn existing(&self) -> Result<Node> {
        Ok(self.node.ok_or(Errno::Noent)?)
    }

    /// Returns the trail of the folder that was found.
    pub fn into_trail(self) -> Trail {
        let last = self.node.filter(|_| self.parent.names_an_entry());
        self.parent.trail.into_iter().chain(last).collect()
    }
}

/// Checks a path, or a link's target, as Linux does before it looks at any file.
pub fn check_path(path: &[u8]) -> Result<()> {
    match path.len() {
        0 => Err(Errno::Noent.into()),
        length if length > MAX_PATH => Err(Errno::Nametoolong.into()),
        _ => Ok(()),
    }
}

impl Tree {
    /// Walks all of `path` but its last name, from the folder at the end of `trail`.
    pub async fn parent(&mut self, trail: Trail, path: &[u8]) -> Result<Parent> {
        let trail = self.link.follow_moves(trail);
        let mut shown = if path.starts_with(b"/") { Vec::new() } else { self.system_path(&trail) };
        shown.extend(path);
        let mut parent =
            Parent { trail, name: Vec::new(), wants_directory: false, shown, links: 0 };
        self.walk(&mut parent, path).await?;
        Ok(parent)
    }

    /// Looks up the last name, if that names an entry. A link is not followed.
    pub async fn lookup_last(&mut self, parent: &Parent) -> Result<Option<Node>> {
        self.lookup(&parent.trail, &parent.name, &parent.shown).await
    }

    /// Takes the last step. A link there is followed if `follow` is set, or a slash comes after it.
    /// `may_create` is for an `open` that would make a file, whose name no slash can follow.
    pub async fn finish(
        &mut self,
        parent: Parent,
        follow: bool,
        may_create: bool,
    ) -> Result<Found> {
        let found = self.take_last_step(parent, follow, may_create).await?;
        // Of `/proc/self`, only the way through a descriptor's link to its file is known.
        match found.node {
            Some(Node::Device(Device::Descriptor(_))) if follow => Ok(found),
            Some(Node::Device(Device::Process | Device::Descriptors | Device::Descriptor(_))) => {
                Err(needs_vm(found.parent.shown()))
            }
            _ => Ok(found),
        }
    }

    async fn take_last_step(
        &mut self,
        mut parent: Parent,
        follow: bool,
        may_create: bool,
    ) -> Result<Found> {
        while parent.names_an_entry() {
            if may_create && parent.wants_directory {
                return Err(Errno::Isdir.into());
            }
            let Some(node) = self.lookup_last(&parent).await? else {
                return Ok(Found { parent, node: None });
            };
            match self.filetype(node) {
                Filetype::SymbolicLink if follow || parent.wants_directory => {
                    let target = self.follow_link(&mut parent, node).await?;
                    self.walk(&mut parent, &target).await?;
                }
                kind if kind != Filetype::Directory && parent.wants_directory => {
                    return Err(not_a_directory(node, &parent));
                }
                _ => return Ok(Found { parent, node: Some(node) }),
            }
        }
        if parent.name == b".." {
            parent.go_up();
        }
        Ok(Found { node: Some(parent.folder()), parent })
    }

    /// Moves `parent` along `path`, whose last name becomes its own.
    async fn walk(&mut self, parent: &mut Parent, path: &[u8]) -> Result<()> {
        parent.wants_directory |= path.ends_with(b"/");
        parent.name.clear();
        let mut pending = Vec::new();
        push_path(&mut pending, &mut parent.trail, path)?;
        while let Some(name) = pending.pop() {
            self.permit(parent.folder(), 0o100).await?;
            if pending.is_empty() {
                parent.name = name;
            } else if name == b".." {
                parent.go_up();
            } else if name != b"." {
                let node = self.lookup(&parent.trail, &name, &parent.shown).await?;
                let node = node.ok_or(Errno::Noent)?;
                match self.filetype(node) {
                    Filetype::Directory => parent.trail.push(node),
                    Filetype::SymbolicLink => {
                        let target = self.follow_link(parent, node).await?;
                        push_path(&mut pending, &mut parent.trail, &target)?;
                    }
                    _ => return Err(not_a_directory(node, parent)),
                }
            }
        }
        Ok(())
    }

    /// Counts a link against the walk's limit, and returns its target.
    async fn follow_link(&mut self, parent: &mut Parent, link: Node) -> Result<Vec<u8>> {
        parent.links += 1;
        if parent.links > MAX_LINKS {
            return Err(Errno::Loop.into());
        }
        self.read_link(link).await
    }
}

/// Returns the error for a path that goes on after `node`. A descriptor may be a folder's.
fn not_a_directory(node: Node, parent: &Parent) -> wasmtime_wasi::p1::types::Error {
    match node {
        Node::Device(Device::Descriptor(_)) => needs_vm(parent.shown()),
        _ => Errno::Notdir.into(),
    }
}

/// Makes the names in `path` the next to be walked.
fn push_path(pending: &mut Vec<Vec<u8>>, trail: &mut Trail, path: &[u8]) -> Result<()> {
    check_path(path)?;
    if path.starts_with(b"/") {
        trail.truncate(1);
    }
    pending
        .extend(path.rsplit(|byte| *byte == b'/').filter(|name| !name.is_empty()).map(Vec::from));
    Ok(())
}
