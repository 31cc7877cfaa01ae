//! An interpreter as a process of the kernel.
//!
//! `python3` or `node` in a command is one from its start. A script's or a cell's Python becomes one
//! when it first needs a pipe or a child, and is one until that script or cell ends.
//!
//! The interpreter still opens files by itself. Before a system call that concerns descriptors, those
//! are handed over to the kernel, under the same numbers. The host's table then only mirrors them.

mod calls;
mod files;

use std::sync::Arc;

use wasmtime_wasi::p1::types::{self, Errno, Fdflags};

pub use self::calls::KernelRequest;
use super::descriptors::{OpenFile, ROOT_FD};
use super::journal::Journal;
use super::tree::{Device, Node};
use super::{Climb, Halt, Host, Result};
use crate::kernel::files::Handover;
use crate::kernel::interpreters::InterpreterProcess;
use crate::kernel::{self, Kernel};

/// What an interpreter is taken to write of its snapshot and its stack. As in a script, those of a
/// job's only one hardly count.
const WRITTEN_BYTES: u64 = 4 << 20;
const WRITTEN_BYTES_BESIDE_ANOTHER: u64 = 32 << 20;
/// How the mirror of one of the kernel's pipes appears.
const PIPE: Node = Node::Device(Device::Stdout);

impl Host {
    /// Gives the interpreter the kernel of its next script or cell, or ends its part in the last one.
    pub fn set_kernel(&mut self, kernel: Option<Arc<Kernel>>) {
        // The files that are open stay so, for the cell that a rewind goes back to.
        self.take_back();
        self.leave_process();
        self.kernel = kernel;
    }

    /// Makes this the host of `python3` or `node` in a command, with the descriptors of `process`.
    pub fn become_process(&mut self, process: InterpreterProcess) -> kernel::Result<()> {
        let bytes =
            if process.has_neighbour() { WRITTEN_BYTES_BESIDE_ANOTHER } else { WRITTEN_BYTES };
        self.memory.share(process.process.kernel.memory.reserve(bytes)?)?;
        self.descriptors.clear();
        self.process = Some(process.into());
        self.mirror();
        Ok(())
    }

    /// Closes the files that only the interpreter has open, and returns its process.
    pub fn end_process(&mut self) -> Option<InterpreterProcess> {
        let process = self.leave_process()?;
        for node in self.open_nodes() {
            self.tree.link.close_node(node);
        }
        Some(process)
    }

    fn leave_process(&mut self) -> Option<InterpreterProcess> {
        let process = *self.process.take()?;
        self.memory.stop_sharing();
        for fd in process.process.files.open_fds() {
            self.descriptors.set(fd, None);
        }
        Some(process)
    }

    /// Makes a script's or a cell's interpreter a process, with the descriptors that it has.
    fn attach(&mut self) -> Result<()> {
        let missing = || Climb::new(rung_wire::Need::Process, "another program needs a process");
        let kernel = self.kernel.as_ref().ok_or_else(missing)?;
        let process = InterpreterProcess::adopt(kernel).map_err(from_kernel)?;
        self.memory.share(kernel.memory.reserve(0).map_err(from_kernel)?).map_err(from_kernel)?;
        // What other processes do cannot be repeated.
        self.tree.link.journal = Journal::Off;
        self.process = Some(process.into());
        Ok(())
    }

    /// Climbs unless the interpreter can be saved as the cell that has just returned leaves it.
    pub fn finish_cell(&mut self) -> std::result::Result<(), Halt> {
        let Some(attached) = &self.process else { return Ok(()) };
        let what = if attached.process.kernel.has_other_processes() {
            "a process"
        } else if !self.take_back() {
            "a pipe or a copied descriptor"
        } else {
            self.leave_process();
            return Ok(());
        };
        Err(Halt::Climb(Climb::other(format!("{what} that outlasts its cell needs Linux"))))
    }

    /// Moves the interpreter's own descriptors to the kernel.
    fn hand_over(&mut self) -> Result<()> {
        let Some(attached) = &mut self.process else { return Ok(()) };
        for (fd, open) in self.descriptors.iter() {
            if !attached.process.files.is_open(fd) {
                let OpenFile { node, offset, readable, writable, .. } = *open;
                let handover = Handover {
                    node,
                    trail: open.trail.clone(),
                    offset,
                    readable,
                    writable,
                    append: open.flags().contains(Fdflags::APPEND),
                    close_on_exec: !is_standard(fd, node),
                };
                attached.process.files.adopt(fd, handover).map_err(from_kernel)?;
                if open.flags().contains(Fdflags::NONBLOCK) {
                    attached
                        .set_flags(fd, files::linux_flags(open.flags()))
                        .map_err(from_kernel)?;
                }
            }
        }
        Ok(())
    }

    /// Makes the host's table show the kernel's, which has every descriptor.
    fn mirror(&mut self) {
        let Some(attached) = &self.process else { return };
        let files = &attached.process.files;
        self.descriptors.clear();
        for fd in files.open_fds() {
            let open = files.describe(fd).map_or(OpenFile::new(PIPE, true, true), opened);
            self.descriptors.set(fd, Some(open));
        }
    }

    /// Takes back the descriptors that the host's table can hold. Returns whether that is all of them.
    fn take_back(&mut self) -> bool {
        let Some(attached) = &mut self.process else { return true };
        let mut is_whole = true;
        for fd in attached.process.files.open_fds() {
            let is_blocking = attached.flags(fd).is_ok_and(|flags| flags & libc::O_NONBLOCK == 0);
            let Some(mut handover) = attached.process.files.release(fd) else {
                is_whole = false;
                continue;
            };
            let is_no_input = (fd, handover.node) == (0, Node::Device(Device::Null));
            if is_no_input && self.tree.has_no_input && !handover.writable {
                handover.node = Node::Device(Device::Stdin);
            }
            is_whole &= handover.close_on_exec != is_standard(fd, handover.node);
            is_whole &= is_blocking || !self.tree.is_pipe(handover.node);
            let mut open = opened(handover);
            if !is_blocking {
                open.set_flags(open.flags() | Fdflags::NONBLOCK);
            }
            self.descriptors.set(fd, Some(open));
        }
        if let Ok(folder) = self.descriptors.get(ROOT_FD.into()) {
            folder.trail = self.tree.link.follow_moves(std::mem::take(&mut folder.trail));
        }
        is_whole
    }

    /// Whether the interpreter has started a program, since its script or cell began.
    pub(super) fn has_had_child(&self) -> bool {
        self.process.as_ref().is_some_and(|attached| attached.has_had_child)
    }
}

/// Whether `fd` is one of the job's streams, at its own number. No other descriptor of Python's is
/// inherited unless the program says so.
fn is_standard(fd: u32, node: Node) -> bool {
    let streams = [Device::Stdin, Device::Stdout, Device::Stderr];
    streams.get(fd as usize).is_some_and(|device| node == Node::Device(*device))
}

fn opened(handover: Handover) -> OpenFile {
    let mut open = OpenFile::new(handover.node, handover.readable, handover.writable);
    open.trail = handover.trail;
    open.offset = handover.offset;
    open.set_flags(if handover.append { Fdflags::APPEND } else { Fdflags::empty() });
    open
}

/// Returns one of the kernel's errors as WASI has it.
fn from_kernel(error: kernel::Error) -> types::Error {
    use kernel::Errno as Linux;
    let errno = match error {
        kernel::Error::Errno(errno) => errno,
        kernel::Error::Interrupted => Linux::INTR,
        kernel::Error::Climb(climb) => return climb.into(),
        kernel::Error::Failed(why) => return types::Error::trap(wasmtime::format_err!("{why}")),
    };
    match errno {
        Linux::ACCESS => Errno::Acces,
        Linux::AGAIN => Errno::Again,
        Linux::BADF => Errno::Badf,
        Linux::FBIG => Errno::Fbig,
        Linux::INTR => Errno::Intr,
        Linux::INVAL => Errno::Inval,
        Linux::ISDIR => Errno::Isdir,
        Linux::MFILE => Errno::Mfile,
        Linux::NOENT => Errno::Noent,
        Linux::NOSPC => Errno::Nospc,
        Linux::PIPE => Errno::Pipe,
        Linux::SPIPE => Errno::Spipe,
        other => {
            return Climb::other(format!("this failure needs a Linux kernel ({other})")).into();
        }
    }
    .into()
}
