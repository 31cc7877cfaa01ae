//! Walks a tar within bounds: the `tar` crate itself reads a long name of any size into memory.

use std::cell::Cell;
use std::io::{self, Read, Seek, SeekFrom};

use tar::{Archive, Entries, Entry};

use crate::error::{Reading, Result};
use crate::limits::{self, Limit};

/// A reader that fails once `total` passes `limit`.
pub(crate) struct Metered<'a, R> {
    pub reader: R,
    pub total: &'a Cell<u64>,
    pub limit: Limit,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.reader.read(buffer)?;
        self.total.set(self.total.get() + count as u64);
        self.limit.check(self.total.get()).map_err(io::Error::other)?;
        Ok(count)
    }
}

/// A reader that may be held to an allowance.
pub(crate) struct Guarded<'a, R> {
    reader: R,
    allowance: &'a Cell<Option<u64>>,
}

impl<R: Read> Read for Guarded<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.reader.read(buffer)?;
        if let Some(allowance) = self.allowance.get() {
            let left = allowance.checked_sub(count as u64);
            self.allowance
                .set(Some(left.ok_or_else(|| io::Error::other(limits::HEADERS.error()))?));
        }
        Ok(count)
    }
}

impl<R: Seek> Seek for Guarded<'_, R> {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        self.reader.seek(position)
    }
}

/// Visits each entry of the tar `part`. `visit` must bound the sizes of sparse files.
pub(crate) fn stream<R: Read>(
    part: &str,
    reader: R,
    mut visit: impl FnMut(&mut Entry<Guarded<R>>) -> Result<()>,
) -> Result<()> {
    let allowance = Cell::new(None);
    let mut archive = Archive::new(Guarded { reader, allowance: &allowance });
    walk(part, archive.entries().reading(part)?, &allowance, |entry| {
        visit(entry)?;
        io::copy(entry, &mut io::sink()).map(drop).reading(part)
    })
}

/// As [`stream`], but content that `visit` leaves is never read.
pub(crate) fn seek<R: Read + Seek>(
    part: &str,
    reader: R,
    visit: impl FnMut(&mut Entry<Guarded<R>>) -> Result<()>,
) -> Result<()> {
    let allowance = Cell::new(None);
    let mut archive = Archive::new(Guarded { reader, allowance: &allowance });
    walk(part, archive.entries_with_seek().reading(part)?, &allowance, visit)
}

fn walk<R: Read>(
    part: &str,
    mut entries: Entries<R>,
    allowance: &Cell<Option<u64>>,
    mut visit: impl FnMut(&mut Entry<R>) -> Result<()>,
) -> Result<()> {
    loop {
        allowance.set(Some(limits::HEADERS.most));
        let Some(entry) = entries.next() else { return Ok(()) };
        allowance.set(None);
        visit(&mut entry.reading(part)?)?;
    }
}
