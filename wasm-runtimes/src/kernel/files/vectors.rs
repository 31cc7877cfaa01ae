//! Reading into several buffers, and writing from several.

use super::ProcessFiles;
use super::transfer::partly;
use crate::kernel::{Errno, ProcessMemory, Result, Signals};

/// Linux's limit on the buffers of one call.
const MAX_BUFFERS: u64 = 1024;
/// The most bytes of several buffers that are moved as one.
const MAX_JOINED: u64 = 1 << 20;

/// Returns the addresses and lengths of an array of `iovec`s, without the empty ones.
fn buffers(memory: &ProcessMemory<'_>, address: u64, count: u64) -> Result<Vec<[u64; 2]>> {
    if count > MAX_BUFFERS {
        return Err(Errno::INVAL.into());
    }
    let mut all = Vec::new();
    for index in 0..count {
        let [start, length] = memory.words(address.saturating_add(16 * index))?;
        memory.bytes(start, length)?;
        all.extend((length > 0).then_some([start, length]));
    }
    Ok(all)
}

fn total(buffers: &[[u64; 2]]) -> u64 {
    buffers.iter().map(|[_, length]| length).sum()
}

impl ProcessFiles {
    pub(super) async fn readv(
        &self,
        signals: &Signals,
        memory: &mut ProcessMemory<'_>,
        [fd, address, count]: [u64; 3],
    ) -> Result<usize> {
        let file = self.file(fd)?;
        let buffers = buffers(memory, address, count)?;
        if let [[start, length]] = buffers[..] {
            return file.read(signals, memory.bytes_mut(start, length)?, None).await;
        }
        let mut joined = vec![0; usize::try_from(total(&buffers).min(MAX_JOINED)).unwrap_or(0)];
        let count = file.read(signals, &mut joined, None).await?;
        let mut rest = &joined[..count];
        for [start, length] in buffers {
            let piece;
            (piece, rest) = rest.split_at(rest.len().min(length.try_into().unwrap_or(usize::MAX)));
            memory.write(start, piece)?;
        }
        Ok(count)
    }

    pub(super) async fn writev(
        &self,
        signals: &Signals,
        memory: &ProcessMemory<'_>,
        [fd, address, count]: [u64; 3],
    ) -> Result<usize> {
        let file = self.file(fd)?;
        let buffers = buffers(memory, address, count)?;
        if buffers.len() != 1 && total(&buffers) <= MAX_JOINED {
            let mut joined = Vec::new();
            for [start, length] in buffers {
                joined.extend(memory.bytes(start, length)?);
            }
            return file.write(signals, &joined, None).await;
        }
        let mut done = 0;
        for [start, length] in buffers {
            let piece = memory.bytes(start, length)?;
            match file.write(signals, piece, None).await {
                Ok(count) if count < piece.len() => return Ok(done + count),
                Ok(count) => done += count,
                Err(error) => return partly(done, error),
            }
        }
        Ok(done)
    }
}
