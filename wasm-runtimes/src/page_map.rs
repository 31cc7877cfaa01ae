//! Asks the kernel which pages of an instance's memory have been written.
//!
//! A memory maps its snapshot privately, so a page that is still the file's, or that was never
//! touched, is as the instance started. A copy of the instance then costs nothing for the size of
//! the snapshot.

use std::fs::File;
use std::os::unix::fs::FileExt;

use crate::state::PAGE;

// The bits of a page's entry, as in the kernel's Documentation/admin-guide/mm/pagemap.rst.
const PRESENT: u64 = 1 << 63;
const SWAPPED: u64 = 1 << 62;
const OF_A_FILE: u64 = 1 << 61;
const ENTRY: usize = size_of::<u64>();

/// This process's `/proc/self/pagemap`, on a host that has one.
pub struct PageMap(Option<File>);

impl PageMap {
    /// Opens the map, which a jailed process can no longer do.
    pub fn open() -> Self {
        let map = Self(File::open("/proc/self/pagemap").ok());
        // A map that misses a written page, as an imitation of Linux might, would lose state.
        let written = std::hint::black_box([1]);
        if map.may_be_written(&written) == [true] { map } else { Self(None) }
    }

    /// Returns for each page of `memory` whether it may have been written. Without a map, all may.
    pub fn may_be_written(&self, memory: &[u8]) -> Vec<bool> {
        let pages = memory.len().div_ceil(PAGE);
        let offset = memory.as_ptr().addr() / PAGE * ENTRY;
        let mut entries = vec![0; pages * ENTRY];
        match self.0.as_ref().map(|file| file.read_exact_at(&mut entries, offset as u64)) {
            Some(Ok(())) => entries.as_chunks().0.iter().map(is_private).collect(),
            _ => vec![true; pages],
        }
    }
}

fn is_private(entry: &[u8; ENTRY]) -> bool {
    let entry = u64::from_ne_bytes(*entry);
    entry & SWAPPED != 0 || entry & (PRESENT | OF_A_FILE) == PRESENT
}

#[cfg(test)]
mod tests {
    use wasmtime::{Engine, Instance, Module, Store};

    use super::*;
    use crate::split;

    #[test]
    fn only_the_written_pages_of_a_snapshot_are_listed() {
        let engine = Engine::default();
        let module = split::memory_module(&vec![7; 2 * split::PAGE]).unwrap();
        let module = Module::new(&engine, module).unwrap();
        let mut store = Store::new(&engine, ());
        let instance = Instance::new(&mut store, &module, &[]).unwrap();
        let memory = instance.get_memory(&mut store, split::MEMORY).unwrap().data_mut(&mut store);
        assert_eq!(memory[2 * PAGE], 7);
        memory[5 * PAGE] = 8;
        memory[31 * PAGE - 1] = 8;

        let listed = |map: PageMap| -> Vec<usize> {
            let pages = map.may_be_written(memory).into_iter().enumerate();
            pages.filter_map(|(number, is_written)| is_written.then_some(number)).collect()
        };
        assert_eq!(listed(PageMap::open()), [5, 30]);
        assert_eq!(listed(PageMap(None)).len(), 32);
    }
}
