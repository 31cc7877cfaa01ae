//! Where blocks live: one address space that starts in memory and goes on in a file. A workspace
//! shares it with its forks.

use std::collections::BTreeSet;
use std::fs::{DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt};
use std::path::PathBuf;
use std::sync::OnceLock;

use parking_lot::Mutex;

use crate::store::{BLOCK, index};

/// The size of the part of the pool that is in memory, at the lowest addresses.
const MEMORY: u64 = 4 << 20;

pub(crate) struct Pool {
    folder: PathBuf,
    /// The scratch file. It has no name, so that even a killed process leaves nothing behind.
    file: OnceLock<File>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    memory: Vec<u8>,
    /// The reference count of each block. Only a sole holder may write to a block.
    holders: Vec<u32>,
    /// The free blocks. The lowest is reused first, which keeps data in memory and runs of blocks
    /// together.
    free: BTreeSet<u64>,
}

impl Pool {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, file: OnceLock::new(), state: Mutex::default() }
    }

    /// Returns the address of an unused block. It may hold old data, so all of it must be written.
    pub fn allocate(&self) -> u64 {
        let mut state = self.state.lock();
        let address = state.free.pop_first().unwrap_or_else(|| {
            state.holders.push(0);
            (state.holders.len() as u64 - 1) * BLOCK
        });
        state.holders[index(address / BLOCK)] = 1;
        address
    }

    pub fn share(&self, addresses: impl IntoIterator<Item = u64>) {
        let mut state = self.state.lock();
        for address in addresses {
            state.holders[index(address / BLOCK)] += 1;
        }
    }

    pub fn release(&self, addresses: impl IntoIterator<Item = u64>) {
        let mut state = self.state.lock();
        for address in addresses {
            let holders = &mut state.holders[index(address / BLOCK)];
            *holders -= 1;
            if *holders == 0 {
                state.free.insert(address);
            }
        }
    }

    pub fn is_shared(&self, address: u64) -> bool {
        self.state.lock().holders[index(address / BLOCK)] > 1
    }

    pub fn read(&self, address: u64, buffer: &mut [u8]) -> io::Result<()> {
        let (in_ram, on_disk) = buffer.split_at_mut(in_memory(address, buffer.len()));
        if !in_ram.is_empty() {
            in_ram.copy_from_slice(&self.state.lock().memory[index(address)..][..in_ram.len()]);
        }
        if !on_disk.is_empty() {
            let file = self.file.get().ok_or(io::ErrorKind::UnexpectedEof)?;
            file.read_exact_at(on_disk, address.saturating_sub(MEMORY))?;
        }
        Ok(())
    }

    /// Writes `data` at `address`. An error names the scratch folder.
    pub fn write(&self, address: u64, data: &[u8]) -> io::Result<()> {
        let (in_ram, on_disk) = data.split_at(in_memory(address, data.len()));
        if !in_ram.is_empty() {
            let range = index(address)..index(address) + in_ram.len();
            let memory = &mut self.state.lock().memory;
            if memory.len() < range.end {
                memory.resize(range.end, 0);
            }
            memory[range].copy_from_slice(in_ram);
        }
        if on_disk.is_empty() {
            return Ok(());
        }
        self.spill(address.saturating_sub(MEMORY), on_disk).map_err(|error| {
            let folder = self.folder.display();
            let message = format!("cannot keep the job's files in {folder}: {error}");
            io::Error::new(error.kind(), message)
        })
    }

    fn spill(&self, offset: u64, data: &[u8]) -> io::Result<()> {
        let file = match self.file.get() {
            Some(file) => file,
            None => {
                DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
                let file = tempfile::tempfile_in(&self.folder)?;
                self.file.get_or_init(|| file)
            }
        };
        file.write_all_at(data, offset)
    }
}

/// Returns how many of `length` bytes at `address` are in memory.
fn in_memory(address: u64, length: usize) -> usize {
    index(MEMORY.saturating_sub(address)).min(length)
}
