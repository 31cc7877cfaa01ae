//! Moving open files between a process's table and an interpreter's own.

use std::sync::Arc;

use rung_wire::Need;

use super::ProcessFiles;
use super::open_file::OpenFile;
use super::table::Descriptor;
use crate::host::tree::{Node, Trail};
use crate::kernel::{Error, Result};

/// An open file, with the workspace's open of its node.
pub struct Handover {
    pub node: Node,
    /// For a directory, the way to it; else empty.
    pub trail: Trail,
    pub offset: u64,
    pub readable: bool,
    pub writable: bool,
    pub append: bool,
    pub close_on_exec: bool,
}

impl ProcessFiles {
    pub fn is_open(&self, fd: u32) -> bool {
        self.table.get(fd).is_ok()
    }

    pub fn open_fds(&self) -> Vec<u32> {
        self.table.numbers().collect()
    }

    /// Makes `fd` stand for a file that an interpreter has opened.
    pub fn adopt(&mut self, fd: u32, open: Handover) -> Result<()> {
        let trail = self.system.0.view.trail_in_system(&open.trail)?;
        let node = trail.last().copied().unwrap_or(open.node);
        if trail.is_empty() && matches!(node, Node::System(record) if !record.is_system()) {
            let reason = "passing on one of the interpreter's own files needs the VM's files";
            return Err(Error::needs(Need::Files, reason));
        }
        let mode = match (open.readable, open.writable) {
            (true, true) => libc::O_RDWR,
            (false, true) => libc::O_WRONLY,
            (true, false) => libc::O_RDONLY,
            (false, false) => libc::O_PATH,
        };
        let flags = if open.append { mode | libc::O_APPEND } else { mode };
        let file = OpenFile::on_node(&self.system, node, trail, flags, open.offset)?;
        self.table.set(fd, file, open.close_on_exec).map(drop)
    }

    /// Returns what `fd` has open, unless that is one of the kernel's pipes.
    pub fn describe(&self, fd: u32) -> Option<Handover> {
        let Descriptor { file, close_on_exec } = self.table.get(fd).ok()?;
        Some(Handover {
            node: file.node()?,
            trail: file.trail(),
            offset: file.offset(),
            readable: file.is_readable(),
            writable: file.is_writable(),
            append: file.flags() & libc::O_APPEND != 0,
            close_on_exec: *close_on_exec,
        })
    }

    /// Takes `fd` out of the table, unless it is a pipe's, another descriptor shares its file, or an
    /// interpreter could not be saved with it.
    pub fn release(&mut self, fd: u32) -> Option<Handover> {
        let open = self.describe(fd)?;
        let is_shared = Arc::strong_count(&self.table.get(fd).ok()?.file) > 1;
        if is_shared || !open.trail.iter().chain([&open.node]).all(|node| node.can_be_saved()) {
            return None;
        }
        self.table.remove(fd).ok()?.file.give_up_node();
        Some(open)
    }

    pub fn set_working_folder(&mut self, trail: &Trail) -> Result<()> {
        let trail = self.system.0.view.trail_in_system(trail)?;
        self.folder = OpenFile::working_folder(&self.system, trail)?;
        Ok(())
    }
}
