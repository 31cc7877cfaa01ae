//! Where written blocks live: one address space that starts in memory and goes on in a file.

use std::collections::BTreeSet;
use std::fs::{DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt};
use std::path::PathBuf;

/// The unit of copy-on-write and of the quota.
pub(crate) const BLOCK: u64 = 4096;
/// Addresses below this are in memory.
const MEMORY: u64 = 4 << 20;

/// A length that the caller has bounded by a buffer's.
pub(crate) fn index(length: u64) -> usize {
    usize::try_from(length).unwrap_or(usize::MAX)
}

pub(crate) struct Store {
    memory: Vec<u8>,
    folder: PathBuf,
    /// It has no name, so that even a killed process leaves nothing behind.
    file: Option<File>,
    /// Reused lowest first, which keeps data in memory and runs of blocks together.
    free: BTreeSet<u64>,
    end: u64,
    pinned: Option<Pinned>,
    /// Why the file last refused a write.
    pub failure: Option<String>,
}

/// What has happened to the blocks since those then in use were pinned.
#[derive(Default)]
struct Pinned {
    allocated: BTreeSet<u64>,
    released: Vec<u64>,
}

impl Store {
    pub fn new(folder: PathBuf) -> Self {
        let (memory, free) = (Vec::new(), BTreeSet::new());
        Self { memory, folder, file: None, free, end: 0, pinned: None, failure: None }
    }

    /// The address of an unused block. It may hold old data, so all of it must be written.
    pub fn allocate(&mut self) -> u64 {
        let address = self.free.pop_first().unwrap_or_else(|| {
            self.end += BLOCK;
            self.end - BLOCK
        });
        if let Some(pinned) = &mut self.pinned {
            pinned.allocated.insert(address);
        }
        address
    }

    pub fn release(&mut self, address: u64) {
        if let Some(pinned) = &mut self.pinned
            && !pinned.allocated.remove(&address)
        {
            return pinned.released.push(address);
        }
        self.free.insert(address);
    }

    /// From now on the blocks in use are not reused, and must not be overwritten.
    pub fn pin(&mut self) {
        self.pinned = Some(Pinned::default());
    }

    pub fn unpin(&mut self) {
        self.free.extend(self.pinned.take().unwrap_or_default().released);
    }

    /// Frees every block but those that were pinned.
    pub fn return_to_pinned(&mut self) {
        self.free.extend(self.pinned.take().unwrap_or_default().allocated);
    }

    /// Moves a block to a new address if it is pinned.
    pub fn make_writable(&mut self, address: &mut u64) -> io::Result<()> {
        if self.pinned.as_ref().is_none_or(|pinned| pinned.allocated.contains(address)) {
            return Ok(());
        }
        let mut block = vec![0; index(BLOCK)];
        self.read(*address, &mut block)?;
        let copy = self.allocate();
        self.write(copy, &block).inspect_err(|_| self.release(copy))?;
        self.release(std::mem::replace(address, copy));
        Ok(())
    }

    pub fn read(&self, address: u64, buffer: &mut [u8]) -> io::Result<()> {
        let (near, far) = buffer.split_at_mut(in_memory(address, buffer.len()));
        if !near.is_empty() {
            near.copy_from_slice(&self.memory[index(address)..][..near.len()]);
        }
        if !far.is_empty() {
            let file = self.file.as_ref().ok_or(io::ErrorKind::UnexpectedEof)?;
            file.read_exact_at(far, address.saturating_sub(MEMORY))?;
        }
        Ok(())
    }

    pub fn write(&mut self, address: u64, data: &[u8]) -> io::Result<()> {
        let (near, far) = data.split_at(in_memory(address, data.len()));
        if !near.is_empty() {
            let range = index(address)..index(address) + near.len();
            if self.memory.len() < range.end {
                self.memory.resize(range.end, 0);
            }
            self.memory[range].copy_from_slice(near);
        }
        if far.is_empty() {
            return Ok(());
        }
        self.spill(address.saturating_sub(MEMORY), far).inspect_err(|error| {
            let folder = self.folder.display();
            self.failure = Some(format!("cannot keep the job's files in {folder}: {error}"));
        })
    }

    fn spill(&mut self, offset: u64, data: &[u8]) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => {
                DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
                none.insert(tempfile::tempfile_in(&self.folder)?)
            }
        };
        file.write_all_at(data, offset)
    }
}

/// How many of `length` bytes at `address` are in memory.
fn in_memory(address: u64, length: usize) -> usize {
    index(MEMORY.saturating_sub(address)).min(length)
}
