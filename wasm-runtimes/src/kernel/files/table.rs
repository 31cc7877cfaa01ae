//! A process's descriptors.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::open_file::OpenFile;
use super::{ProcessFiles, check_flags, pipe};
use crate::kernel::{Errno, Error, ProcessMemory, Result, int};

/// The most descriptors of one process, whatever its own limit is.
const MAX_DESCRIPTORS: usize = 4096;
const CLOSE_RANGE_CLOEXEC: i32 = 4;

#[derive(Clone)]
pub struct Descriptor {
    pub file: Arc<OpenFile>,
    pub close_on_exec: bool,
}

#[derive(Clone, Default)]
pub struct Table(BTreeMap<u32, Descriptor>);

/// Returns the descriptor that an argument names. A negative one is never open.
pub fn number(argument: u64) -> u32 {
    int(argument).cast_unsigned()
}

impl Table {
    pub fn get(&self, fd: u32) -> Result<&Descriptor> {
        Ok(self.0.get(&fd).ok_or(Errno::BADF)?)
    }

    pub fn get_mut(&mut self, fd: u32) -> Result<&mut Descriptor> {
        Ok(self.0.get_mut(&fd).ok_or(Errno::BADF)?)
    }

    pub fn numbers(&self) -> impl Iterator<Item = u32> {
        self.0.keys().copied()
    }

    /// Returns the lowest free descriptor from `first` on, and under `limit`.
    pub fn vacant(&self, first: u32, limit: u32) -> Result<u32> {
        let mut free = first;
        for (fd, _) in self.0.range(first..) {
            if *fd != free {
                break;
            }
            free = free.saturating_add(1);
        }
        if free < limit { Ok(free) } else { Err(Errno::MFILE.into()) }
    }

    /// Makes `fd` stand for `file`, and closes what it stood for.
    pub fn set(&mut self, fd: u32, file: Arc<OpenFile>, close_on_exec: bool) -> Result<u64> {
        if self.0.len() >= MAX_DESCRIPTORS {
            return Err(Error::unsupported("a process with so many open files"));
        }
        self.0.insert(fd, Descriptor { file, close_on_exec });
        Ok(fd.into())
    }

    pub fn remove(&mut self, fd: u32) -> Result<Descriptor> {
        Ok(self.0.remove(&fd).ok_or(Errno::BADF)?)
    }

    pub fn close_on_exec(&mut self) {
        self.0.retain(|_, descriptor| !descriptor.close_on_exec);
    }
}

impl ProcessFiles {
    /// Gives the file of `fd` the lowest free descriptor from `first` on.
    pub(super) fn duplicate(&mut self, fd: u64, first: u32, close_on_exec: bool) -> Result<u64> {
        let file = self.any_file(fd)?.clone();
        let copy = self.table.vacant(first, self.open_files_limit)?;
        self.table.set(copy, file, close_on_exec)
    }

    pub(super) fn dup2(&mut self, fd: u64, copy: u64) -> Result<u64> {
        if number(fd) == number(copy) {
            return self.any_file(fd).map(|_| number(fd).into());
        }
        self.dup3(fd, copy, 0)
    }

    pub(super) fn dup3(&mut self, fd: u64, copy: u64, flags: i32) -> Result<u64> {
        if flags & !libc::O_CLOEXEC != 0 || number(fd) == number(copy) {
            return Err(Errno::INVAL.into());
        } else if number(copy) >= self.open_files_limit {
            return Err(Errno::BADF.into());
        }
        let file = self.any_file(fd)?.clone();
        self.table.set(number(copy), file, flags != 0)
    }

    pub(super) fn close_range(&mut self, first: u64, last: u64, flags: i32) -> Result<u64> {
        check_flags("close_range", flags, CLOSE_RANGE_CLOEXEC)?;
        let range = number(first)..=number(last);
        if range.is_empty() {
            return Err(Errno::INVAL.into());
        }
        self.table.0.retain(|fd, descriptor| {
            descriptor.close_on_exec |= range.contains(fd);
            flags != 0 || !range.contains(fd)
        });
        Ok(0)
    }

    pub(super) fn pipe(
        &mut self,
        memory: &mut ProcessMemory<'_>,
        address: u64,
        flags: i32,
    ) -> Result<u64> {
        check_flags("a pipe", flags, libc::O_CLOEXEC | libc::O_NONBLOCK)?;
        let reader = self.table.vacant(0, self.open_files_limit)?;
        let writer = self.table.vacant(reader + 1, self.open_files_limit)?;
        memory.write(address, [reader, writer].map(u32::to_le_bytes).as_flattened())?;
        let pipe = pipe::Pipe::new(self.system.count_pipe(), &self.system.0.budget)?;
        for (fd, mode) in [(reader, libc::O_RDONLY), (writer, libc::O_WRONLY)] {
            let file = OpenFile::on_pipe(&self.system, &pipe, mode | flags & libc::O_NONBLOCK)?;
            self.table.set(fd, file, flags & libc::O_CLOEXEC != 0)?;
        }
        Ok(0)
    }
}
