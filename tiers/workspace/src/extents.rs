//! Reads a file while skipping its holes.

use std::fs::File;
use std::io;
use std::ops::Range;

use rustix::fs::SeekFrom;
use rustix::io::Errno;

use crate::base_copy::trimmed;
use crate::content::block_start;
use crate::lower::{Lower, Origin, Source, is_gone};
use crate::store::{BLOCK, index};

const CHUNK: u64 = 64 * BLOCK;

/// Cuts ranges into offsets and lengths that suit one buffer.
pub(crate) fn chunks(ranges: Vec<Range<u64>>) -> impl Iterator<Item = (u64, u64)> {
    ranges.into_iter().flat_map(|range| {
        let end = range.end;
        range.step_by(index(CHUNK)).map(move |offset| (offset, CHUNK.min(end - offset)))
    })
}

/// Sorts ranges, joins those that touch, and cuts them off at `size`.
pub(crate) fn joined(mut ranges: Vec<Range<u64>>, size: u64) -> Vec<Range<u64>> {
    ranges.sort_unstable_by_key(|range| range.start);
    let mut joined: Vec<Range<u64>> = Vec::new();
    for range in ranges.into_iter().filter(|range| range.start < size) {
        let end = range.end.min(size);
        match joined.last_mut() {
            Some(last) if last.end >= range.start => last.end = last.end.max(end),
            _ => joined.push(range.start..end),
        }
    }
    joined
}

fn of_file(file: &File, size: u64) -> io::Result<Vec<Range<u64>>> {
    if file.metadata()?.len() < size {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    let mut extents = Vec::new();
    let mut at = 0;
    while at < size {
        let start = match rustix::fs::seek(file, SeekFrom::Data(at)) {
            Err(Errno::NXIO) => break,
            found => found.unwrap_or(at).max(at),
        };
        let hole = rustix::fs::seek(file, SeekFrom::Hole(start)).ok().filter(|end| *end > start);
        at = hole.unwrap_or(size).next_multiple_of(BLOCK);
        extents.push(block_start(start)..at);
    }
    Ok(extents)
}

impl Lower {
    /// Returns sorted, disjoint, block-aligned ranges outside which the first `size` bytes of
    /// `origin` are zero.
    pub fn extents(&mut self, origin: &Origin, size: u64) -> io::Result<Vec<Range<u64>>> {
        let extents = match &origin.source {
            Source::BaseCopy(kept) => kept.extents(),
            Source::Open(_) | Source::Folder(_) if size > CHUNK && origin.filtered.is_none() => {
                self.with_file(origin, |file| {
                    let extents = of_file(file, size)?;
                    origin.check_bytes(file).map(|()| extents)
                })?
            }
            _ => std::iter::once(0..size).collect(),
        };
        Ok(joined(extents, size))
    }

    /// Calls `take` with the offset and the trimmed bytes of each non-zero block in the first
    /// `size` bytes of `origin`. Returns false if the host no longer has the file.
    pub fn each_block(
        &mut self,
        origin: &Origin,
        size: u64,
        mut take: impl FnMut(u64, &[u8]) -> io::Result<()>,
    ) -> io::Result<bool> {
        let extents = match self.extents(origin, size) {
            Err(error) if is_gone(&error) => return Ok(false),
            extents => extents?,
        };
        for (start, length) in chunks(extents) {
            let mut buffer = vec![0; index(length)];
            match self.read(origin, start, &mut buffer) {
                Err(error) if is_gone(&error) => return Ok(false),
                read => read?,
            }
            let blocks = buffer.chunks(index(BLOCK)).map(trimmed);
            for (block, offset) in blocks.zip((start..).step_by(index(BLOCK))) {
                if !block.is_empty() {
                    take(offset, block)?;
                }
            }
        }
        Ok(true)
    }
}
