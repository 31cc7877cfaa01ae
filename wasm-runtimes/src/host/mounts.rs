//! Where the job's mounts hang in the pack's tree. The workspace itself shows those below it.

use rung_wire::Mount;
use rung_wire::file::{Kind, NodeId};
use rung_wire::layout::{FORMER_HOME, HOME};

use super::tree::{Node, Tree};
use crate::pack::{self, Pack, Record};

/// Entries that are added to folders, or that hide theirs.
#[derive(Clone, Default)]
pub struct Mounts {
    entries: Vec<(Node, Vec<u8>, Node)>,
    read_only: Vec<NodeId>,
    /// The folders of the system tree that entries on the way to a mount stand for.
    records_under: Vec<(usize, Record)>,
    /// The entries that the image has no folder for, so that the VM makes one.
    made: Vec<usize>,
}

impl Mounts {
    pub fn new(mounts: &[Mount], pack: &Pack) -> Self {
        let mut all = Self::default();
        for mount in mounts {
            all.read_only.extend((!mount.writable).then_some(mount.root));
            all.attach(&mount.path, Node::Work(mount.root, Kind::Directory), pack);
        }
        // As in Linux, the image's settings and caches stay within reach of a job that works in its home.
        if mounts.iter().any(|mount| mount.path == HOME)
            && let Some(home) = pack.at(Record::ROOT, HOME)
        {
            all.attach(FORMER_HOME, Node::System(home), pack);
        }
        all
    }

    fn attach(&mut self, path: &str, top: Node, pack: &Pack) {
        let mut names = path.split('/').skip(1).map(str::as_bytes).peekable();
        let mut folder = Tree::ROOT;
        let mut under = pack.system_root();
        while let Some(name) = names.next() {
            under = (under.and_then(|record| pack.find(record, name)))
                .filter(|record| pack.kind(*record).is_folder());
            let packed = match folder {
                Node::System(record) => pack.find(record, name),
                _ => None,
            };
            let made =
                match (self.find(folder, name), packed.map(|record| (record, pack.kind(record)))) {
                    (_, Some((_, pack::Kind::Workspace | pack::Kind::Tmp))) => return,
                    _ if names.peek().is_none() => top,
                    (Some(way), _) => {
                        folder = way;
                        continue;
                    }
                    (None, _) => Node::MountParent(self.entries.len()),
                };
            match under {
                Some(record) => self.records_under.push((self.entries.len(), record)),
                None => self.made.push(self.entries.len()),
            }
            self.entries.push((folder, name.into(), made));
            folder = made;
        }
    }

    pub fn find(&self, folder: Node, name: &[u8]) -> Option<Node> {
        self.entries.iter().find(|entry| entry.0 == folder && entry.1 == name).map(|entry| entry.2)
    }

    /// Returns the entries that are added to `folder`, each with its place among all entries.
    pub fn in_folder(&self, folder: Node) -> impl Iterator<Item = (usize, &[u8], Node)> {
        let own = self.entries.iter().enumerate().filter(move |(_, entry)| entry.0 == folder);
        own.map(|(place, entry)| (place, &entry.1[..], entry.2))
    }

    pub fn adds_to(&self, folder: Node) -> bool {
        self.entries.iter().any(|entry| entry.0 == folder)
    }

    /// Returns the system tree's folder that a [`Node::MountParent`] stands for.
    pub fn record_under(&self, index: usize) -> Option<Record> {
        self.records_under.iter().find(|under| under.0 == index).map(|under| under.1)
    }

    /// Whether the VM makes a folder right in `folder`, to mount something there.
    pub fn makes_name_in(&self, folder: Node) -> bool {
        self.in_folder(folder).any(|(place, ..)| self.made.contains(&place))
    }

    /// Whether the VM makes a folder anywhere below `folder`, to mount something there.
    pub fn makes_folders_in(&self, folder: Node) -> bool {
        self.in_folder(folder)
            .any(|(place, _, node)| self.made.contains(&place) || self.makes_folders_in(node))
    }

    pub fn is_read_only(&self, root: NodeId) -> bool {
        self.read_only.contains(&root)
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn the_home_that_a_mount_hides_shows_at_its_former_place() {
        let mut tree = pack::Tree::empty();
        tree.set(HOME, pack::Kind::PartialFolder, b"");
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(&tree.to_bytes().unwrap()).unwrap();
        let pack = Pack::map(&file, &[]).unwrap();
        let former_home = |path: &str| {
            let mount = Mount { path: path.into(), root: NodeId::WORKSPACE, writable: true };
            let mounts = Mounts::new(&[mount], &pack);
            let mut names = FORMER_HOME.split('/').skip(1);
            names.try_fold(Tree::ROOT, |folder, name| mounts.find(folder, name.as_bytes()))
        };
        assert_eq!(former_home(HOME), pack.at(Record::ROOT, HOME).map(Node::System));
        assert_eq!(former_home("/data"), None);
    }
}
