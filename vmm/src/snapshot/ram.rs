//! Writes RAM to a sparse file, at a cost that follows what the guest has used and not what it has.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::slice;

use rustix::fs::{SeekFrom, seek};
use rustix::io::Errno;
use vm_memory::{GuestMemoryBackend, GuestMemoryRegion};

use crate::error::Call;
use crate::memory::{self, Memory, to_usize};
use crate::{Error, Result};

const PAGE: usize = 4096;
/// How much RAM is surveyed at a time.
const WINDOW: usize = 32 << 20;
/// The bits of a page map's entry that mean that the page is in memory or in swap.
const BACKED: u64 = 3 << 62;

/// Finds which of this process's pages were ever touched. Reading the others would fault each in,
/// and for a restored machine fill the page cache with zeroes.
pub struct Pages {
    map: Option<File>,
}

impl Pages {
    /// Opens the page map now, since a jail hides it. Without one, every page is read.
    pub fn open() -> Self {
        Self { map: File::open("/proc/self/pagemap").ok() }
    }

    /// Writes the regions of `memory` end to end into the empty `file`.
    ///
    /// # Safety
    ///
    /// Nothing may write to `memory` meanwhile.
    pub unsafe fn save(&self, memory: &Memory, file: &File) -> Result<()> {
        if file.metadata().call("examining the memory file")?.len() != 0 {
            return Err(Error::MemoryFileNotEmpty);
        }
        file.set_len(memory::size(memory)).call("sizing the memory file")?;
        let mut offset = 0;
        for region in memory.iter() {
            // SAFETY: the region is one readable mapping, and the caller keeps it still.
            let bytes = unsafe { slice::from_raw_parts(region.as_ptr(), region.size()) };
            for window in bytes.chunks(WINDOW) {
                let mut used = self.touched(window);
                if let Some(origin) = region.file_offset() {
                    mark_data(origin.file(), offset, &mut used)?;
                }
                write_window(window, &mut used, file, offset)?;
                offset += window.len() as u64;
            }
        }
        Ok(())
    }

    fn touched(&self, window: &[u8]) -> Vec<bool> {
        let mut entries = vec![[0; 8]; window.len() / PAGE];
        let first = (window.as_ptr().addr() / PAGE * 8) as u64;
        match self.map.as_ref().map(|map| map.read_exact_at(entries.as_flattened_mut(), first)) {
            Some(Ok(())) => entries.iter().map(|e| u64::from_le_bytes(*e) & BACKED != 0).collect(),
            _ => vec![true; entries.len()],
        }
    }
}

/// Marks the pages, counted from `start`, in which `origin` has no hole.
fn mark_data(origin: &File, start: u64, used: &mut [bool]) -> Result<()> {
    let end = start + (used.len() * PAGE) as u64;
    let mut at = start;
    while at < end {
        let data = match seek(origin, SeekFrom::Data(at)) {
            Err(Errno::NXIO) => end,
            data => data.call("finding data in the memory file")?,
        };
        if data >= end {
            break;
        }
        at = seek(origin, SeekFrom::Hole(data)).call("finding a hole in the memory file")?.min(end);
        used[to_usize(data - start) / PAGE..to_usize(at - start).div_ceil(PAGE)].fill(true);
    }
    Ok(())
}

/// Writes each run of pages that are `used` and not zero.
fn write_window(window: &[u8], used: &mut [bool], file: &File, offset: u64) -> Result<()> {
    static ZEROES: [u8; PAGE] = [0; PAGE];
    for (used, page) in used.iter_mut().zip(window.chunks(PAGE)) {
        *used = *used && page != ZEROES;
    }
    let mut start = 0;
    for run in used.chunk_by(PartialEq::eq) {
        let end = start + run.len() * PAGE;
        if run[0] {
            let written = file.write_all_at(&window[start..end], offset + start as u64);
            written.call("writing the memory file")?;
        }
        start = end;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::MetadataExt;

    use vm_memory::{Bytes, GuestAddress};

    use super::*;

    fn save(pages: &Pages, memory: &Memory) -> File {
        let file = tempfile::tempfile().unwrap();
        // SAFETY: the test has the only handle.
        unsafe { pages.save(memory, &file) }.unwrap();
        file
    }

    fn poke(memory: &Memory, address: u64, byte: u8) {
        memory.write_obj(byte, GuestAddress(address)).unwrap();
    }

    #[test]
    fn what_is_saved_twice_over_is_whole_and_sparse() {
        const WINDOW: u64 = super::WINDOW as u64;
        // Reading 3 GiB without a page map would be slow, so only one case has RAM above the gap.
        for (pages, bytes, top) in [
            (Pages::open(), 3 * (1 << 30) + WINDOW, (4 << 30) + WINDOW - 1),
            (Pages { map: None }, 2 * WINDOW + (2 << 20), 2 * WINDOW + (2 << 20) - 1),
        ] {
            let booted = memory::allocate(bytes).unwrap();
            let places = [0, 1 << 20, WINDOW - 1, WINDOW, top, 40 << 20];
            for address in places[..5].iter() {
                poke(&booted, *address, 1);
            }
            let first = save(&pages, &booted);

            let restored = memory::map(first.try_clone().unwrap(), bytes).unwrap();
            for (address, byte) in [(0, 2), (1 << 20, 0), (40 << 20, 3)] {
                poke(&restored, address, byte);
            }
            let second = save(&pages, &restored);

            for (file, expected) in [(first, [1, 1, 1, 1, 1, 0]), (second, [2, 0, 1, 1, 1, 3])] {
                assert!(file.metadata().unwrap().blocks() * 512 < 1 << 20);
                let memory = memory::map(file, bytes).unwrap();
                let peek = |address| memory.read_obj::<u8>(GuestAddress(address)).unwrap();
                assert_eq!(places.map(peek), expected);
            }
        }
    }

    #[test]
    fn a_file_with_contents_is_left_alone() {
        let memory = memory::allocate(2 << 20).unwrap();
        let file = tempfile::tempfile().unwrap();
        file.write_all_at(b"old", 0).unwrap();
        // SAFETY: the test has the only handle.
        let saved = unsafe { Pages::open().save(&memory, &file) };
        assert!(matches!(saved, Err(Error::MemoryFileNotEmpty)));
        assert_eq!(file.metadata().unwrap().len(), 3);
    }

    #[test]
    fn a_memory_file_of_another_length_is_not_mapped() {
        for length in [0, (2 << 20) - 1, (2 << 20) + 1] {
            let file = tempfile::tempfile().unwrap();
            file.set_len(length).unwrap();
            assert!(matches!(memory::map(file, 2 << 20), Err(Error::MemoryFileLength { .. })));
        }
    }
}
