//! A node's attributes, as WASI gives them to an interpreter.

use rung_wire::Need;
use rung_wire::file::{Request, Timestamp};
use rung_wire::layout::USER_ID;
use wasmtime_wasi::p1::types::{Filestat, Filetype};

use super::{Device, LastRead, Node, Tree, needs_vm};
use crate::host::{Climb, Result};
use crate::pack::INSTALLED_AT;

/// `st_dev` for the pack. `python/c/files.c` tells owners apart by it.
const SYSTEM_DEVICE: u64 = 1;
/// `st_dev` for the pack's installed packages, which are thus the job's.
const PACKAGES_DEVICE: u64 = READ_ONLY_DEVICE - 1;
/// Set in the `st_dev` of a read-only mount, for `access` in `python/rung_wasm/system.py`.
const READ_ONLY_DEVICE: u64 = 1 << 16;

impl Tree {
    pub async fn stat(&mut self, node: Node) -> Result<Filestat> {
        let node = self.apparent(node);
        let filetype = self.filetype(node);
        let dev = SYSTEM_DEVICE;
        let ino = inode(node);
        let mut stat =
            Filestat { dev, ino, filetype, nlink: 1, size: 0, atim: 0, mtim: 0, ctim: 0 };
        if matches!(node, Node::System(record) if self.pack.is_installed(record)) {
            stat.dev = PACKAGES_DEVICE;
            [stat.atim, stat.mtim, stat.ctim] = [u64::from(INSTALLED_AT) * 1_000_000_000; 3];
        }
        let mut times = Default::default();
        let mode = match (node, filetype) {
            (Node::Work(node, _), _) => {
                let attr = self.link.request_attr(Request::GetAttr(node)).await?;
                let flag = if self.mounts.is_read_only(attr.root) { READ_ONLY_DEVICE } else { 0 };
                stat.dev = SYSTEM_DEVICE + attr.root.0 + flag;
                stat.nlink = attr.links.into();
                stat.size = attr.size;
                [stat.atim, stat.mtim, stat.ctim] = [attr.accessed, attr.modified, attr.changed]
                    .map(|time| u64::try_from(time.0).unwrap_or(0));
                times = [attr.accessed, attr.modified];
                attr.mode
            }
            (Node::System(record), _) if record.is_system() => {
                let known = self.attributes(node).filter(|attributes| attributes.is_exact);
                let known = known.ok_or_else(|| needs_vm(self.pack.name(record)))?;
                let [accessed, modified, changed, _] = known.times;
                stat.dev = if known.owner == USER_ID { PACKAGES_DEVICE } else { SYSTEM_DEVICE };
                stat.nlink = known.links.into();
                stat.size = known.size;
                [stat.atim, stat.mtim, stat.ctim] =
                    [accessed, modified, changed].map(i64::cast_unsigned);
                times = [accessed, modified].map(Timestamp);
                known.mode
            }
            (Node::System(record), _) if self.linux_changes.affects_import(record) => {
                let reason = "an import after an install needs the VM's packages";
                return Err(Climb::new(Need::Files, reason).into());
            }
            (Node::System(_), Filetype::Directory) | (Node::MountParent(_), _) => 0o755,
            (Node::System(record), _) => {
                stat.size = self.pack.contents(record).len() as u64;
                0o644
            }
            (Node::Device(_), _) => 0o666,
        };
        self.last_read = LastRead { node, mode, times };
        Ok(stat)
    }
}

/// Returns a node's inode number. It is never zero, which the C library takes to mean unknown.
pub fn inode(node: Node) -> u64 {
    match node {
        Node::Work(node, _) => node.0,
        Node::Device(Device::Stdin) => 1,
        Node::Device(Device::Stdout) => 2,
        Node::Device(Device::Stderr) => 3,
        Node::Device(Device::Null) => 4,
        Node::Device(Device::Zero) => 5,
        Node::Device(_) => 6,
        Node::System(record) => 16 + record.0 as u64,
        Node::MountParent(index) => (1 << 32) + index as u64,
    }
}
