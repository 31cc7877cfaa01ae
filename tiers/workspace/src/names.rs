//! Making, moving and removing names. Each operation checks everything, in the order in which
//! Linux does, before it changes anything.

use rung_wire::file::{Errno, Kind, NodeId, Place};

use crate::content::Content;
use crate::node::{Body, Node, now};
use crate::tree::Workspace;

const MAX_NAME: usize = 255;
/// The longest link target, and the longest path that a job can make below a root. This bounds the
/// tree's depth, and means that every change has a path by which it can be saved.
const MAX_PATH: usize = 4095;

pub(crate) fn check_name(name: &[u8]) -> Result<(), Errno> {
    if name.len() > MAX_NAME {
        Err(Errno::NameTooLong)
    } else if matches!(name, b"" | b"." | b"..") || name.contains(&b'/') || name.contains(&0) {
        Err(Errno::Invalid)
    } else {
        Ok(())
    }
}

impl Workspace {
    fn occupant(&mut self, place: &Place) -> Result<Option<NodeId>, Errno> {
        self.directory(place.parent)?;
        if self.node(place.parent)?.names == 0 {
            return Err(Errno::NotFound);
        }
        check_name(&place.name)?;
        self.find(place.parent, &place.name)
    }

    pub(crate) fn lookup(&mut self, place: &Place) -> Result<NodeId, Errno> {
        self.occupant(place)?.ok_or(Errno::NotFound)
    }

    fn check_vacant(&mut self, place: &Place) -> Result<(), Errno> {
        if self.occupant(place)?.is_some() {
            return Err(Errno::Exists);
        }
        self.check_length(place, 0)
    }

    /// Checks that a path which goes on for `reach` bytes below `place` is not too long.
    fn check_length(&self, place: &Place, reach: usize) -> Result<(), Errno> {
        let above: usize = self.ancestors(place.parent).map(|(_, length)| length + 1).sum();
        if above + place.name.len() + reach > MAX_PATH {
            return Err(Errno::NameTooLong);
        }
        Ok(())
    }

    fn check_empty(&mut self, id: NodeId) -> Result<(), Errno> {
        if self.directory(id)?.entries.is_empty() && self.list(id, 0, 1)?.is_empty() {
            Ok(())
        } else {
            Err(Errno::NotEmpty)
        }
    }

    pub(crate) fn create(&mut self, place: &Place, mode: u16) -> Result<NodeId, Errno> {
        self.check_vacant(place)?;
        self.disk.usage.nodes.check(1)?;
        self.disk.usage.opens.check(1)?;
        let id = self.make(place, Body::File(Content::default()), mode & 0o7777)?;
        self.open(id)?;
        self.note_created(id, place);
        Ok(id)
    }

    pub(crate) fn make_directory(&mut self, place: &Place, mode: u16) -> Result<NodeId, Errno> {
        self.check_vacant(place)?;
        self.disk.usage.nodes.check(1)?;
        let inherited_setgid = self.node(place.parent)?.mode & 0o2000;
        self.make(place, Body::Directory(Box::default()), mode & 0o1777 | inherited_setgid)
    }

    pub(crate) fn symlink(&mut self, place: &Place, target: &[u8]) -> Result<NodeId, Errno> {
        match target.len() {
            0 => return Err(Errno::NotFound),
            length if length > MAX_PATH => return Err(Errno::NameTooLong),
            _ if target.contains(&0) => return Err(Errno::Invalid),
            _ => self.check_vacant(place)?,
        }
        self.disk.usage.nodes.check(1)?;
        let mut content = Content::default();
        content.write(&mut self.disk, 0, target)?;
        self.make(place, Body::Symlink(content), 0o777)
    }

    pub(crate) fn make_special(
        &mut self,
        place: &Place,
        kind: Kind,
        mode: u16,
    ) -> Result<NodeId, Errno> {
        let body = match kind {
            Kind::Fifo => Body::Fifo,
            Kind::Socket => Body::Socket,
            Kind::File | Kind::Directory | Kind::Symlink => return Err(Errno::Invalid),
        };
        self.check_vacant(place)?;
        self.disk.usage.nodes.check(1)?;
        self.make(place, body, mode & 0o7777)
    }

    fn make(&mut self, place: &Place, body: Body, mode: u16) -> Result<NodeId, Errno> {
        let id = self
            .add(Node { is_counted: true, ..Node::new(body, mode, self.node(place.parent)?.root) });
        self.disk.usage.nodes.take(1);
        self.attach(place, id)?;
        Ok(id)
    }

    pub(crate) fn link(&mut self, id: NodeId, place: &Place) -> Result<NodeId, Errno> {
        self.node(id)?;
        self.check_vacant(place)?;
        let node = self.node(id)?;
        if node.root != self.node(place.parent)?.root {
            return Err(Errno::CrossDevice);
        } else if node.kind() == Kind::Directory {
            return Err(Errno::NotPermitted);
        } else if node.names == 0 {
            return Err(Errno::NotFound);
        }
        self.disk.usage.nodes.check(1)?;
        self.disk.usage.nodes.take(1);
        let node = self.node_mut(id)?;
        node.names += 1;
        node.times.changed = now();
        self.attach(place, id)?;
        Ok(id)
    }

    pub(crate) fn unlink(&mut self, place: &Place) -> Result<(), Errno> {
        let id = self.lookup(place)?;
        if self.node(id)?.kind() == Kind::Directory {
            return Err(Errno::IsDirectory);
        }
        self.detach(place, id)?;
        self.drop_name(id)
    }

    pub(crate) fn remove_directory(&mut self, place: &Place) -> Result<(), Errno> {
        let id = self.lookup(place)?;
        if self.is_root(id) {
            return Err(Errno::Busy);
        }
        self.check_empty(id)?;
        self.detach(place, id)?;
        self.drop_name(id)
    }

    pub(crate) fn rename(&mut self, from: &Place, to: &Place, replace: bool) -> Result<(), Errno> {
        self.directory(from.parent)?;
        self.directory(to.parent)?;
        if self.node(from.parent)?.root != self.node(to.parent)?.root {
            return Err(Errno::CrossDevice);
        }
        let id = self.lookup(from)?;
        let replaced = self.occupant(to)?;
        if replaced.is_some() && !replace {
            return Err(Errno::Exists);
        } else if self.is_root(id) || replaced.is_some_and(|replaced| self.is_root(replaced)) {
            return Err(Errno::Busy);
        } else if self.is_within(to.parent, id) {
            return Err(Errno::Invalid);
        }
        if let Some(replaced) = replaced {
            if replaced == id {
                return Ok(());
            } else if self.is_within(from.parent, replaced) {
                return Err(Errno::NotEmpty);
            } else if self.node(id)?.kind() == Kind::Directory {
                self.check_empty(replaced)?;
            } else if self.node(replaced)?.kind() == Kind::Directory {
                return Err(Errno::IsDirectory);
            }
        }
        self.check_length(to, self.directory(id).map_or(0, |directory| directory.reach))?;

        self.detach(from, id)?;
        self.attach(to, id)?;
        self.node_mut(id)?.times.changed = now();
        if let Some(replaced) = replaced {
            self.note_entry(to.parent, replaced, -1)?;
            self.note_new_index(id, replaced);
            self.replace_name(replaced)?;
        }
        self.note_renamed(id, to);
        self.mark_rebuilt_index(id, to);
        self.add_rules_to_new_repository(id, to);
        Ok(())
    }

    fn is_within(&self, directory: NodeId, ancestor: NodeId) -> bool {
        directory == ancestor || self.ancestors(directory).any(|(id, _)| id == ancestor)
    }

    fn attach(&mut self, place: &Place, id: NodeId) -> Result<(), Errno> {
        self.directory_mut(place.parent)?.insert(&place.name, id);
        self.set_parent(id, place.parent, place.name.len());
        self.note_entry(place.parent, id, 1)
    }

    fn detach(&mut self, place: &Place, id: NodeId) -> Result<(), Errno> {
        self.directory_mut(place.parent)?.remove(&place.name);
        self.note_entry(place.parent, id, -1)
    }

    /// Updates a directory's times and link count for an entry that came (1) or went (-1).
    fn note_entry(&mut self, parent: NodeId, id: NodeId, step: i64) -> Result<(), Errno> {
        if self.node(id)?.kind() == Kind::Directory {
            self.directory_mut(parent)?.gained_folders += step;
        }
        let parent = self.node_mut(parent)?;
        parent.mark_modified();
        let root = parent.root;
        self.written.insert(root);
        self.reported.is_stale = true;
        Ok(())
    }

    pub(crate) fn drop_name(&mut self, id: NodeId) -> Result<(), Errno> {
        let node = self.node_mut(id)?;
        node.names -= 1;
        node.times.changed = now();
        // The last name's share of the quota goes back with the node itself.
        if node.names > 0 {
            self.disk.usage.nodes.give_back(1);
        }
        self.collect(id);
        Ok(())
    }
}
