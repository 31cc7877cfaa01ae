//! Listing a folder of the tree.

use rung_wire::Need;
use wasmtime_wasi::p1::types::Errno;

use super::{DirEntry, Node, Tree};
use crate::host::{Climb, Result};
use crate::pack::Kind;

/// In a listing, mounts come after every record of the pack.
const FIRST_MOUNT: u64 = 1 << 32;

impl Tree {
    /// Returns the next few entries after `cursor`, and none at the end.
    pub async fn list(&mut self, node: Node, cursor: u64) -> Result<Vec<DirEntry>> {
        let in_the_vm =
            || Err(Climb::new(Need::Files, "listing a system folder needs the VM's files").into());
        let mounted = (self.mounts.in_folder(node))
            .map(|(place, name, node)| (FIRST_MOUNT + place as u64, name, node))
            .filter(|entry| entry.0 > cursor)
            .map(|(cursor, name, node)| DirEntry { name: name.into(), node, cursor })
            .collect::<Vec<_>>();
        if let Some(folder) = self.system_record(node).filter(|_| !self.mounts.makes_name_in(node))
        {
            return self.list_system(folder, cursor).map_or_else(in_the_vm, Ok);
        }
        match node {
            _ if self.mounts.adds_to(node) && !self.has_no_vm => in_the_vm(),
            Node::MountParent(_) => Ok(mounted),
            Node::Work(node, _) => Ok((self.link.list(node, cursor).await?.into_iter())
                .map(|entry| DirEntry {
                    name: entry.name,
                    node: Node::Work(entry.node, entry.kind),
                    cursor: entry.cursor,
                })
                .collect()),
            Node::System(_) if self.is_for_commands => in_the_vm(),
            Node::System(folder) if self.linux_changes.affects_listing(folder) => in_the_vm(),
            Node::System(folder) => match self.pack.kind(folder) {
                Kind::Folder => Ok((self.pack.children(folder))
                    .filter(|record| record.0 as u64 > cursor)
                    .filter(|record| self.pack.kind(*record) != Kind::Absent)
                    .filter(|record| self.mounts.find(node, self.pack.name(*record)).is_none())
                    .map(|record| DirEntry {
                        name: self.pack.name(record).into(),
                        node: self.system_node(record),
                        cursor: record.0 as u64,
                    })
                    .chain(mounted)
                    .take(256)
                    .collect()),
                Kind::PartialFolder => in_the_vm(),
                _ => Err(Errno::Notdir.into()),
            },
            Node::Device(_) => Err(Errno::Notdir.into()),
        }
    }
}
