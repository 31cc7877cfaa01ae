//! Reading one version of a file.

use std::fs::{File, Metadata};
use std::hash::{DefaultHasher, Hasher};
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use rung_wire::agent::{MAX_PIECE, Report, STALE};
use rustix::fs::{Advice, AtFlags, StatxFlags, fadvise, statx};

use super::paths::{is_generated, open};

/// The most bytes of a file of `/proc` or `/sys`, which is held in memory to learn its size.
const MAX_GENERATED: usize = 32 << 20;

/// Passes `tell` the size, and then the bytes. The open file outlasts a rename. A write in place shows
/// in a second reading, which unlike the file's times misses no write through a mapping, and lets a
/// log that only grows pass.
pub fn send(path: &Path, mut tell: impl FnMut(Report) -> io::Result<()>) -> io::Result<()> {
    let file = open(path, File::options().read(true))?;
    if is_generated(&file)? {
        let mut bytes = Vec::new();
        if file.take(MAX_GENERATED as u64 + 1).read_to_end(&mut bytes)? > MAX_GENERATED {
            return Err(io::Error::from_raw_os_error(libc::EFBIG));
        }
        tell(Report::Size(bytes.len() as u64))?;
        return bytes.chunks(MAX_PIECE).try_for_each(|piece| tell(Report::Piece(piece.into())));
    }
    let before = file.metadata()?;
    let size = before.len();
    tell(Report::Size(size))?;
    let sent = digest(&file, size, |piece| tell(Report::Piece(piece)))?;
    drop_pages_if_changed(&file, &before)?;
    if digest(&file, size, |_| Ok(()))? != sent {
        return Err(io::Error::from_raw_os_error(STALE));
    }
    Ok(())
}

/// Has the next reading go to the host if the file has changed. The kernel does not know of a write
/// that a cell in wasm has made meanwhile.
fn drop_pages_if_changed(file: &File, before: &Metadata) -> io::Result<()> {
    let now = statx(file, c"", AtFlags::EMPTY_PATH | AtFlags::STATX_FORCE_SYNC, StatxFlags::CTIME);
    let changed = now.map(|now| (now.stx_ctime.tv_sec, i64::from(now.stx_ctime.tv_nsec)));
    if changed != Ok((before.ctime(), before.ctime_nsec())) {
        fadvise(file, 0, None, Advice::DontNeed)?;
    }
    Ok(())
}

/// Hashes the first `size` bytes, and passes each piece of them to `take`.
fn digest(
    file: &File,
    size: u64,
    mut take: impl FnMut(Vec<u8>) -> io::Result<()>,
) -> io::Result<u64> {
    let mut hasher = DefaultHasher::new();
    for offset in (0..size).step_by(MAX_PIECE) {
        let length = usize::try_from(size - offset).map_or(MAX_PIECE, |left| left.min(MAX_PIECE));
        let mut piece = vec![0; length];
        file.read_exact_at(&mut piece, offset).map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => io::Error::from_raw_os_error(STALE),
            _ => error,
        })?;
        hasher.write(&piece);
        take(piece)?;
    }
    Ok(hasher.finish())
}
