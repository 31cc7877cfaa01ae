//! The merged file system, without the content of its files.

use std::collections::BTreeMap;
use std::rc::Rc;

use crate::error::{Error, Result};
use crate::layer::{Change, Inode, Kind, Metadata};
use crate::limits;
use crate::path::{self, ImagePath};

/// For a folder that no entry describes.
const IMPLIED: Metadata = Metadata { mode: 0o755, user: 0, group: 0, modified: 0 };

pub(crate) enum Node {
    Folder(Metadata),
    Other(Rc<Inode>),
}

/// Every node's parent is the root, or a folder in the tree.
#[derive(Default)]
pub(crate) struct Tree {
    pub nodes: BTreeMap<ImagePath, Node>,
    names: u64,
    steps: u64,
}

impl Tree {
    /// Puts one layer on top.
    pub fn apply(&mut self, changes: Vec<(ImagePath, Change)>) -> Result<()> {
        // Whiteouts hide only lower layers, wherever they stand in their own. They follow no
        // symlink, since the layer may be about to replace it with a folder.
        for (path, change) in &changes {
            match change {
                Change::Opaque => self.empty(path),
                Change::Whiteout => {
                    self.empty(path);
                    self.nodes.remove(path);
                }
                _ => {}
            }
        }
        for (path, change) in changes {
            let node = match change {
                Change::Whiteout | Change::Opaque => continue,
                Change::Folder(metadata) => Node::Folder(metadata),
                Change::Create(inode) => Node::Other(inode.into()),
                Change::HardLink(target) => {
                    let target = self.resolve(target)?;
                    let Some(Node::Other(inode)) = self.nodes.get(&target) else {
                        return Err(Error::invalid(path.text(), "it is a hard link to no file"));
                    };
                    Node::Other(Rc::clone(inode))
                }
            };
            let path = self.resolve(path)?;
            self.make_parents(path.clone())?;
            self.insert(path, node)?;
        }
        Ok(())
    }

    fn empty(&mut self, folder: &ImagePath) {
        if folder.is_root() {
            self.nodes.clear();
        } else {
            self.nodes.extract_if(folder.below(), |_, _| true).for_each(drop);
        }
    }

    fn is_folder(&self, path: &ImagePath) -> bool {
        path.is_root() || matches!(self.nodes.get(path), Some(Node::Folder(_)))
    }

    /// Follows the symlinks in all but the last name, as the kernel would with the image as root.
    fn resolve(&mut self, mut path: ImagePath) -> Result<ImagePath> {
        let last = path.pop();
        if !self.is_folder(&path) {
            let mut waiting: Vec<&[u8]> = path.names().rev().collect();
            let mut real = ImagePath::default();
            let mut symlinks = 0;
            while let Some(name) = waiting.pop() {
                limits::STEPS.add(&mut self.steps, 1)?;
                if name == b".." {
                    real.pop();
                    continue;
                }
                real.push(name);
                limits::PATH.check(real.size())?;
                if let Some(Node::Other(inode)) = self.nodes.get(&real)
                    && let Kind::Symlink(target) = &inode.kind
                {
                    limits::SYMLINKS.add(&mut symlinks, 1)?;
                    real.pop();
                    if target.starts_with(b"/") {
                        real = ImagePath::default();
                    }
                    waiting.extend(path::names(target).rev());
                }
            }
            path = real;
        }
        path.push(&last);
        Ok(path)
    }

    fn make_parents(&mut self, mut path: ImagePath) -> Result<()> {
        loop {
            path.pop();
            if self.is_folder(&path) {
                return Ok(());
            }
            self.insert(path.clone(), Node::Folder(IMPLIED))?;
        }
    }

    fn insert(&mut self, path: ImagePath, node: Node) -> Result<()> {
        limits::PATH.check(path.size())?;
        limits::NAMES.add(&mut self.names, path.size())?;
        if matches!(node, Node::Other(_)) && self.is_folder(&path) {
            self.empty(&path);
        }
        self.nodes.insert(path, node);
        limits::ENTRIES.check(self.nodes.len() as u64)
    }
}
