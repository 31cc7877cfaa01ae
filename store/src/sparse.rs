//! Files that are mostly holes, such as disks and memory.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use rustix::fs::{SeekFrom, seek};
use rustix::io::Errno;

const BLOCK: usize = 4096;
const PIECE: u64 = 256 << 10;

/// Returns the next range that may hold data, at or after `offset`, in whole blocks.
fn next_extent(file: &File, offset: u64) -> io::Result<Option<Range<u64>>> {
    let start = match seek(file, SeekFrom::Data(offset)) {
        Err(Errno::NXIO) => return Ok(None),
        start => start?,
    };
    Ok(Some(start - start % BLOCK as u64..seek(file, SeekFrom::Hole(start))?))
}

/// Calls `visit` with the offset and the bytes of each run of blocks that are not all zeros.
fn read_data(file: &File, mut visit: impl FnMut(u64, &[u8]) -> io::Result<()>) -> io::Result<()> {
    let size = file.metadata()?.len();
    let mut offset = 0;
    let mut buffer = Vec::new();
    while let Some(extent) = next_extent(file, offset)? {
        let end = extent.end.next_multiple_of(BLOCK as u64).min(size);
        offset = extent.start;
        while offset < end {
            buffer.resize(usize::try_from(PIECE.min(end - offset)).unwrap_or_default(), 0);
            file.read_exact_at(&mut buffer, offset)?;
            let holes: Vec<_> =
                buffer.chunks(BLOCK).map(|block| [0; BLOCK].starts_with(block)).collect();
            let mut rest = &buffer[..];
            for run in holes.chunk_by(|a, b| a == b) {
                let (bytes, after) = rest.split_at(rest.len().min(run.len() * BLOCK));
                if !run[0] {
                    visit(offset, bytes)?;
                }
                offset += bytes.len() as u64;
                rest = after;
            }
        }
        if offset >= size {
            break;
        }
    }
    Ok(())
}

/// Copies `from` into the empty file `to`: by sharing blocks where the file system can, and else
/// without its zeros.
pub fn copy_sparse(from: &File, to: &File) -> io::Result<()> {
    if rustix::fs::ioctl_ficlone(to, from).is_ok() {
        return Ok(());
    }
    to.set_len(from.metadata()?.len())?;
    read_data(from, |offset, bytes| to.write_all_at(bytes, offset))
}

/// Returns a CRC-32 of each block that is not all zeros, after its offset. Holes make no difference
/// to it.
pub(crate) fn checksum(file: &File) -> io::Result<u32> {
    let mut sum = crc32fast::Hasher::new();
    read_data(file, |start, bytes| {
        for (offset, block) in (start..).step_by(BLOCK).zip(bytes.chunks(BLOCK)) {
            sum.update(&offset.to_le_bytes());
            sum.update(block);
        }
        Ok(())
    })?;
    Ok(sum.finalize())
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::MetadataExt;

    use super::*;

    #[test]
    fn a_copy_has_the_bytes_and_the_checksum_but_not_the_zeros() {
        let mut bytes = vec![0; (3 << 20) + 5];
        bytes[4095] = 1;
        bytes[1 << 20] = 2;
        bytes[(3 << 20) + 4] = 3;
        let dense = tempfile::tempfile().unwrap();
        let copy = tempfile::tempfile().unwrap();
        dense.write_all_at(&bytes, 0).unwrap();
        copy_sparse(&dense, &copy).unwrap();

        let mut copied = vec![9; bytes.len()];
        copy.read_exact_at(&mut copied, 0).unwrap();
        assert!(copied == bytes);
        assert!(copy.metadata().unwrap().blocks() <= dense.metadata().unwrap().blocks());
        assert_eq!(checksum(&copy).unwrap(), checksum(&dense).unwrap());
        copy.write_all_at(&[1], 2 << 20).unwrap();
        assert_ne!(checksum(&copy).unwrap(), checksum(&dense).unwrap());
    }
}
