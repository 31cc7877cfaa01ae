//! The system tree's part of a [`Tree`]: the image's files, and the little that is known of `/dev`
//! and `/proc`.

use rung_wire::Need;
use rung_wire::file::{self, NodeId, Place, Request};
use rung_wire::layout::USER_ID;
use wasmtime_wasi::p1::types::Errno;

use super::{Device, DirEntry, MAX_NAME, Node, Trail, Tree, needs_vm};
use crate::host::{Climb, Result};
use crate::pack::{Attributes, Kind, Record};

/// The most names of the workspace's folders that are kept.
const MAX_FOLDER_NAMES: usize = 4096;

impl Tree {
    /// Returns the system tree's record for `node`, if it has one.
    pub fn system_record(&self, node: Node) -> Option<Record> {
        match node {
            Node::System(record) if record.is_system() => Some(record),
            Self::ROOT if self.is_for_commands => self.pack.system_root(),
            Node::MountParent(index) if self.is_for_commands => self.mounts.record_under(index),
            _ => None,
        }
    }

    pub fn attributes(&self, node: Node) -> Option<Attributes> {
        self.pack.attributes(self.system_record(node)?)
    }

    /// Looks `name` up in a folder of the system tree.
    pub(super) fn lookup_in_system(
        &self,
        folder: Record,
        name: &[u8],
        path: &[u8],
    ) -> Result<Option<Node>> {
        if name.len() > MAX_NAME {
            return Err(Errno::Nametoolong.into());
        }
        let record = self.pack.find(folder, name);
        let kind = record.map(|record| self.pack.kind(record));
        match (kind, record.map(|record| self.system_node(record))) {
            _ if self.linux_changes.affects_entry(folder, name, kind) => Err(needs_vm(path)),
            (None, _) if self.pack.kind(folder) == Kind::Folder => Ok(None),
            (Some(Kind::Absent), _) => Ok(None),
            (None | Some(Kind::VmOnly), _) => Err(needs_vm(path)),
            // An interpreter's host has no descriptors by name, and only the commonest devices.
            (Some(Kind::Device), _) if !self.is_for_commands => Err(needs_vm(path)),
            (_, node) => Ok(node),
        }
    }

    /// Returns the permission bits that the job has on a file of the system tree, as an owner's.
    pub fn system_permissions(attributes: &Attributes) -> u16 {
        let shift = match (attributes.owner, attributes.group) {
            (USER_ID, _) => 0,
            (_, USER_ID) => 3,
            _ => 6,
        };
        attributes.mode << shift & 0o700
    }

    /// Returns the entries of a folder of the system tree after `cursor`, in the image's order.
    pub(super) fn list_system(&self, folder: Record, cursor: u64) -> Option<Vec<DirEntry>> {
        let is_ordered = self.pack.attributes(folder)?.is_exact;
        if self.pack.kind(folder) != Kind::Folder
            || self.linux_changes.affects_listing(folder)
            || (!is_ordered && self.pack.children(folder).next().is_some())
        {
            return None;
        }
        let entry = |record| {
            let after = u64::from(self.pack.attributes(record)?.position) + 1;
            let name = self.pack.name(record);
            let node = self.system_node(record);
            (after > cursor).then(|| DirEntry { name: name.into(), node, cursor: after })
        };
        let mut entries: Vec<_> = self.pack.children(folder).filter_map(entry).collect();
        entries.sort_unstable_by_key(|entry| entry.cursor);
        Some(entries)
    }

    /// Returns a trail that an interpreter has made as the commands' tree would have it.
    pub fn trail_in_system(&self, trail: &Trail) -> Result<Trail> {
        let mut converted = Trail::new();
        for node in trail {
            let twin = match (*node, converted.last()) {
                (Node::System(record), Some(above)) if !record.is_system() => {
                    let name = self.pack.name(record);
                    let folder = self.system_record(*above).ok_or_else(|| needs_vm(name))?;
                    self.lookup_in_system(folder, name, name)?.ok_or_else(|| needs_vm(name))?
                }
                (node, _) => node,
            };
            converted.push(twin);
        }
        Ok(converted)
    }

    /// Returns the path of the folder at the end of `trail` with a slash after it, or nothing if the way
    /// leads through a mount.
    pub(in crate::host) fn system_path(&self, trail: &Trail) -> Vec<u8> {
        let mut path = Vec::new();
        for node in trail {
            let Node::System(record) = node else { return Vec::new() };
            path.extend(self.pack.name(*record));
            path.push(b'/');
        }
        path
    }

    pub(super) fn remember_name(&mut self, folder: NodeId, name: &[u8]) {
        if self.folder_names.len() >= MAX_FOLDER_NAMES {
            self.folder_names.clear();
        }
        if self.folder_names.get(&folder).is_none_or(|known| known != name) {
            self.folder_names.insert(folder, name.into());
        }
    }

    /// Returns the absolute path of the end of `trail`, or `ENOENT` if that has been removed.
    pub async fn path_of(&mut self, trail: &Trail) -> Result<Vec<u8>> {
        let mut path = Vec::new();
        for (above, node) in trail.iter().zip(trail.iter().skip(1)) {
            path.push(b'/');
            path.extend(self.name_in(*above, *node).await?);
        }
        Ok(if path.is_empty() { b"/".into() } else { path })
    }

    async fn name_in(&mut self, above: Node, node: Node) -> Result<Vec<u8>> {
        if let Some((_, name, _)) = self.mounts.in_folder(above).find(|entry| entry.2 == node) {
            return Ok(name.into());
        }
        match (above, node) {
            (Node::Work(above, _), Node::Work(node, _)) => {
                self.name_in_workspace(above, node).await
            }
            (_, Node::Work(NodeId::TMP, _)) => Ok(b"tmp".into()),
            (_, Node::Work(..)) => Ok(rung_wire::layout::WORKSPACE[1..].into()),
            (_, Node::System(record)) => Ok(self.pack.name(record).into()),
            _ => Err(needs_vm(b"/proc")),
        }
    }

    async fn name_in_workspace(&mut self, parent: NodeId, node: NodeId) -> Result<Vec<u8>> {
        if self.link.request_attr(Request::GetAttr(node)).await?.links == 0 {
            return Err(Errno::Noent.into());
        }
        if let Some(name) = self.folder_names.get(&node).cloned() {
            let lookup = Request::Lookup(Place { parent, name: name.clone() });
            if self.link.request_attr(lookup).await.is_ok_and(|attr| attr.node == node) {
                return Ok(name);
            }
        }
        let mut cursor = 0;
        loop {
            let entries = self.link.list(parent, cursor).await?;
            let is_wanted = |entry: &&file::Entry| entry.node == node;
            if let Some(entry) = entries.iter().find(is_wanted) {
                self.remember_name(node, &entry.name);
                return Ok(entry.name.clone());
            }
            let reason = "a folder that another command has moved needs a Linux kernel";
            cursor = entries.last().ok_or_else(|| Climb::new(Need::Files, reason))?.cursor;
        }
    }
}

/// Looks `name` up in `/proc/self`, or in its `fd`.
pub(super) fn lookup_in_process(folder: Device, name: &[u8], path: &[u8]) -> Result<Option<Node>> {
    let number = str::from_utf8(name)
        .ok()
        .and_then(|text| text.parse::<u32>().ok().filter(|number| number.to_string() == text));
    match (folder, number) {
        (Device::Process, _) if name == b"fd" => Ok(Some(Node::Device(Device::Descriptors))),
        (Device::Descriptors, Some(fd)) => Ok(Some(Node::Device(Device::Descriptor(fd)))),
        _ => Err(needs_vm(path)),
    }
}
