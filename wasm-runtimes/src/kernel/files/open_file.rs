//! An open file description, which every copy of a descriptor shares.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use rung_wire::file::NodeId;

use super::FileSystem;
use super::pipe::Pipe;
use crate::host::tree::{Device, DirEntry, Node, Trail};
use crate::kernel::{Reservation, Result};

/// The flag that Linux adds to every `open` on a 64-bit machine. The C library's is zero.
pub const O_LARGEFILE: i32 = 0o100_000;
/// What a description counts as against the job's memory, beside its trail.
const SIZE: usize = 256;

/// What a path or a descriptor leads to.
#[derive(Clone)]
pub enum Object {
    /// A node of the tree. The job's own streams are devices there, and pipes to programs.
    Node(Node),
    Pipe(Arc<Pipe>),
}

impl Object {
    pub fn is_pipe(&self) -> bool {
        matches!(
            self,
            Self::Pipe(_)
                | Self::Node(Node::Device(Device::Stdin | Device::Stdout | Device::Stderr))
        )
    }
}

pub struct OpenFile {
    pub system: FileSystem,
    pub object: Object,
    /// For a directory, the way to it when it was opened; else empty.
    trail: Trail,
    /// As `F_GETFL` gives them.
    flags: AtomicI32,
    offset: AtomicU64,
    /// The entries after the offset that the tree has given, and the program has yet to get.
    pub unlisted: Mutex<VecDeque<DirEntry>>,
    /// Whether this holds one of the workspace's opens of its node.
    holds_node: AtomicBool,
    pub reservation: Mutex<Reservation>,
}

impl OpenFile {
    /// Returns a description that takes over one open of `node`.
    pub fn on_node(
        system: &FileSystem,
        node: Node,
        trail: Trail,
        flags: i32,
        offset: u64,
    ) -> Result<Arc<Self>> {
        let object = Object::Node(match node {
            Node::Device(Device::Stdin) if system.0.view.has_no_input => Node::Device(Device::Null),
            node => node,
        });
        let is_opened = !object.is_pipe() && flags & libc::O_PATH == 0;
        let flags = if is_opened { flags | O_LARGEFILE } else { flags };
        let file = Self::new(system, object, trail, flags)?;
        file.set_offset(offset);
        Ok(file)
    }

    /// Returns a new end of `pipe`.
    pub fn on_pipe(system: &FileSystem, pipe: &Arc<Pipe>, flags: i32) -> Result<Arc<Self>> {
        let file = Self::new(system, Object::Pipe(pipe.clone()), Vec::new(), flags)?;
        pipe.count_ends(file.is_readable(), file.is_writable(), 1);
        Ok(file)
    }

    /// Opens the folder at the end of `trail`, which is then kept even if it is removed.
    pub fn working_folder(system: &FileSystem, trail: Trail) -> Result<Arc<Self>> {
        let node = trail.last().copied().unwrap_or(crate::host::tree::Tree::ROOT);
        let file = Self::new(system, Object::Node(node), trail, libc::O_PATH)?;
        match node {
            // These cannot be removed, and an open would make the workspace copy its table of nodes.
            Node::Work(NodeId::WORKSPACE | NodeId::TMP, _) => file.give_up_node(),
            Node::Work(node, _) => system.link().open_node(node),
            _ => {}
        }
        Ok(file)
    }

    fn new(system: &FileSystem, object: Object, trail: Trail, flags: i32) -> Result<Arc<Self>> {
        let reservation = system.0.budget.reserve(Self::size(&trail))?;
        Ok(Arc::new(Self {
            system: system.clone(),
            object,
            trail,
            flags: flags.into(),
            offset: AtomicU64::new(0),
            unlisted: Mutex::default(),
            holds_node: true.into(),
            reservation: reservation.into(),
        }))
    }

    fn size(trail: &Trail) -> u64 {
        (SIZE + size_of_val(&trail[..])) as u64
    }

    /// Keeps `entries` for the next listing, and counts them against the job's memory.
    pub fn keep_unlisted(&self, entries: VecDeque<DirEntry>) -> Result<()> {
        let bytes: usize = entries.iter().map(|entry| size_of_val(entry) + entry.name.len()).sum();
        self.reservation.lock().resize(Self::size(&self.trail) + bytes as u64)?;
        *self.unlisted.lock() = entries;
        Ok(())
    }

    /// Leaves it to someone else to close the node.
    pub fn give_up_node(&self) {
        self.holds_node.store(false, Relaxed);
    }

    pub fn node(&self) -> Option<Node> {
        match self.object {
            Object::Node(node) => Some(node),
            Object::Pipe(_) => None,
        }
    }

    pub fn is_folder(&self) -> bool {
        !self.trail.is_empty()
    }

    /// Returns the present way to a folder, and nothing for any other file.
    pub fn trail(&self) -> Trail {
        self.system.link().follow_moves(self.trail.clone())
    }

    pub fn flags(&self) -> i32 {
        self.flags.load(Relaxed)
    }

    /// Turns the flags in `mask` on or off, as they are in `flags`.
    pub fn set_flags(&self, mask: i32, flags: i32) {
        self.flags.store(self.flags() & !mask | flags & mask, Relaxed);
    }

    pub fn is_readable(&self) -> bool {
        matches!(self.flags() & (libc::O_ACCMODE | libc::O_PATH), libc::O_RDONLY | libc::O_RDWR)
    }

    pub fn is_writable(&self) -> bool {
        matches!(self.flags() & (libc::O_ACCMODE | libc::O_PATH), libc::O_WRONLY | libc::O_RDWR)
    }

    pub fn may_wait(&self) -> bool {
        self.flags() & libc::O_NONBLOCK == 0
    }

    pub fn offset(&self) -> u64 {
        self.offset.load(Relaxed)
    }

    pub fn set_offset(&self, offset: u64) {
        self.offset.store(offset, Relaxed);
    }
}

impl Drop for OpenFile {
    fn drop(&mut self) {
        match &self.object {
            Object::Pipe(pipe) => pipe.count_ends(self.is_readable(), self.is_writable(), -1),
            Object::Node(Node::Work(node, _)) if self.holds_node.load(Relaxed) => {
                self.system.link().close_node(*node);
            }
            Object::Node(_) => {}
        }
    }
}
