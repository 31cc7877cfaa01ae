//! A file's bytes: written blocks over a granted file or over zeros.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use rung_wire::file::Errno;

use crate::base_copy::BaseCopy;
use crate::extents::{chunks, joined};
use crate::grants::Grants;
use crate::lower::{Lower, Origin, Source, errno};
use crate::pool::Pool;
use crate::quota::{Quota, Usage};
use crate::store::{BLOCK, BlockStore, index};

/// The longest that a job can make a file, holes included: ext4's limit, so that it can be saved.
pub(crate) const MAX_FILE: u64 = (1 << 44) - BLOCK;

/// The largest granted file that is copied when the job first edits it.
const MAX_COPY: u64 = 16 << 20;
/// The most bytes that [`Content::copy_up`] copies for one workspace. The copies are outside the
/// quota.
const MAX_COPIED: u64 = 256 << 20;

/// The storage and the quota that all files of a workspace share.
pub(crate) struct Disk {
    pub lower: Lower,
    pub store: BlockStore,
    pub usage: Usage,
    /// The bytes that [`Content::copy_up`] has copied.
    pub copied: u64,
}

impl Disk {
    pub fn new(grants: Grants, pool: Arc<Pool>, quota: Quota) -> Self {
        Self {
            lower: Lower::new(grants),
            store: BlockStore::new(pool),
            usage: Usage::new(quota),
            copied: 0,
        }
    }

    /// Returns a disk that can only read the host's files.
    pub fn bare() -> Self {
        let pool = Arc::new(Pool::new(Default::default()));
        Self::new(Grants::default(), pool, Quota { bytes: 0, nodes: 0 })
    }
}

#[derive(Clone, Default)]
pub(crate) struct Content {
    pub size: u64,
    /// Whether the file has been written or resized since it was granted or applied.
    pub is_edited: bool,
    pub base: Option<Arc<Origin>>,
    /// How many bytes of `base` still show. Truncating the file lowers this permanently.
    pub base_size: u64,
    /// Each written block's offset in the file, and its address in the store. The bytes of a block
    /// past `size` are zero. Forks and checkpoints share the map until it changes.
    pub blocks: Arc<BTreeMap<u64, u64>>,
}

/// Bytes that are adjacent both in a file and in the store.
pub(crate) struct Run {
    pub range: Range<u64>,
    pub address: u64,
}

/// Cuts sorted blocks down to `within`, and joins neighbours to save system calls.
pub(crate) fn runs<'a>(
    blocks: impl Iterator<Item = (&'a u64, &'a u64)>,
    within: &Range<u64>,
) -> Vec<Run> {
    let mut runs: Vec<Run> = Vec::new();
    for (&offset, &address) in blocks {
        let range = offset.max(within.start)..(offset + BLOCK).min(within.end);
        let address = address + (range.start - offset);
        match runs.last_mut() {
            Some(last)
                if last.range.end == range.start
                    && last.address + (last.range.end - last.range.start) == address =>
            {
                last.range.end = range.end;
            }
            _ => runs.push(Run { range, address }),
        }
    }
    runs
}

/// Returns where `range` of a file lies in a buffer that begins at `start`.
pub(crate) fn part(range: &Range<u64>, start: u64) -> Range<usize> {
    index(range.start - start)..index(range.end - start)
}

pub(crate) fn block_start(offset: u64) -> u64 {
    offset - offset % BLOCK
}

impl Content {
    pub fn granted(origin: Arc<Origin>) -> Self {
        let size = origin.size;
        Self { size, base: Some(origin), base_size: size, ..Self::default() }
    }

    pub fn rests_on(&self, origin: &Arc<Origin>) -> bool {
        self.base.as_ref().is_some_and(|base| Arc::ptr_eq(base, origin))
    }

    /// Makes `origin`, which has the same bytes, the file's base. Written blocks stay, and still
    /// count against the quota.
    pub fn rest_on(&mut self, origin: Arc<Origin>) {
        self.base_size = self.size;
        self.base = Some(origin);
        self.is_edited = false;
    }

    /// Copies the visible part of the base into the pool, unless the host has already removed it.
    pub fn copy_base(&mut self, disk: &mut Disk) -> io::Result<()> {
        let Some(base) = &self.base else { return Ok(()) };
        let mut kept = BaseCopy::new(disk.store.pool.clone());
        let take = |offset, bytes: &[u8]| {
            if self.blocks.contains_key(&offset) { Ok(()) } else { kept.add(offset, bytes) }
        };
        if disk.lower.each_block(base, self.base_size, take)? {
            let copy = Origin::unbacked(self.base_size, Source::BaseCopy(Arc::new(kept)));
            self.base = Some(Arc::new(copy));
        }
        Ok(())
    }

    /// Makes a file independent of the host's before its first edit, which will leave `kept` bytes.
    /// A failure is only logged: without the copy, reads fail if the host later changes its file.
    pub fn copy_up(&mut self, disk: &mut Disk, kept: u64) {
        let is_hosts =
            |base: &Arc<Origin>| matches!(base.source, Source::Folder(_) | Source::Open(_));
        if !self.is_edited
            && kept > 0
            && self.base.as_ref().is_some_and(is_hosts)
            && self.base_size <= MAX_COPY.min(MAX_COPIED - disk.copied)
        {
            disk.copied += self.base_size;
            if let Err(error) = self.copy_base(disk) {
                tracing::debug!(?error, "cannot copy a granted file before its first edit");
            }
        }
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    /// Returns `length` bytes from `offset`, or fewer at the end of the file.
    pub fn read(&self, disk: &mut Disk, offset: u64, length: u64) -> io::Result<Vec<u8>> {
        let mut buffer = vec![0; index(length.min(self.size.saturating_sub(offset)))];
        self.fill(disk, offset, &mut buffer)?;
        Ok(buffer)
    }

    /// Copies the file over a buffer of zeros.
    fn fill(&self, disk: &mut Disk, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        if buffer.is_empty() {
            return Ok(());
        }
        let wanted = offset..offset + buffer.len() as u64;
        let mut done = offset;
        for run in self.written(&wanted) {
            self.fill_from_base(disk, done, &mut buffer[part(&(done..run.range.start), offset)])?;
            disk.store.read(run.address, &mut buffer[part(&run.range, offset)])?;
            done = run.range.end;
        }
        self.fill_from_base(disk, done, &mut buffer[part(&(done..wanted.end), offset)])
    }

    fn fill_from_base(&self, disk: &mut Disk, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let length = index(self.base_size.saturating_sub(offset)).min(buffer.len());
        match &self.base {
            Some(base) if length > 0 => disk.lower.read(base, offset, &mut buffer[..length]),
            _ => Ok(()),
        }
    }

    fn written(&self, within: &Range<u64>) -> Vec<Run> {
        runs(self.blocks.range(block_start(within.start)..within.end), within)
    }

    /// Writes `data`, which is not empty.
    pub fn write(&mut self, disk: &mut Disk, offset: u64, data: &[u8]) -> Result<(), Errno> {
        let end = offset.checked_add(data.len() as u64).filter(|end| *end <= MAX_FILE);
        let range = offset..end.ok_or(Errno::TooBig)?;
        let blocks = Arc::make_mut(&mut self.blocks);
        for (_, address) in blocks.range_mut(block_start(range.start)..range.end) {
            disk.store.make_writable(address).map_err(errno)?;
        }
        let overwritten = self.written(&range);
        // New blocks go first: only they can run out of room, and then nothing has changed yet.
        self.add_blocks(disk, &range, data)?;
        self.size = self.size.max(range.end);
        self.is_edited = true;
        for run in overwritten {
            disk.store.write(run.address, &data[part(&run.range, offset)]).map_err(errno)?;
        }
        Ok(())
    }

    /// Writes the part of `data` that falls in blocks not written before.
    fn add_blocks(
        &mut self,
        disk: &mut Disk,
        range: &Range<u64>,
        data: &[u8],
    ) -> Result<(), Errno> {
        let whole = block_start(range.start)..range.end.next_multiple_of(BLOCK);
        let offsets = whole.clone().step_by(index(BLOCK));
        let missing: Vec<u64> = offsets.filter(|at| !self.blocks.contains_key(at)).collect();
        if missing.is_empty() {
            return Ok(());
        }
        disk.usage.blocks.check(missing.len() as u64)?;

        let mut padded = vec![0; index(whole.end - whole.start)];
        padded[part(range, whole.start)].copy_from_slice(data);
        for edge in [whole.start..range.start, range.end..whole.end] {
            let buffer = &mut padded[part(&edge, whole.start)];
            self.fill_from_base(disk, edge.start, buffer).map_err(errno)?;
        }
        let added: BTreeMap<_, _> = missing.iter().map(|at| (*at, disk.store.allocate())).collect();
        for run in runs(added.iter(), &whole) {
            let bytes = &padded[part(&run.range, whole.start)];
            if let Err(error) = disk.store.write(run.address, bytes) {
                for address in added.values() {
                    disk.store.release(*address);
                }
                return Err(errno(error));
            }
        }
        disk.usage.blocks.take(added.len() as u64);
        Arc::make_mut(&mut self.blocks).extend(added);
        Ok(())
    }

    /// Cuts the file, or extends it with a hole.
    pub fn resize(&mut self, disk: &mut Disk, size: u64) -> Result<(), Errno> {
        if size > MAX_FILE {
            return Err(Errno::TooBig);
        }
        if size < self.size {
            let tail = size % BLOCK;
            let blocks = Arc::make_mut(&mut self.blocks);
            if let Some(address) = blocks.get_mut(&block_start(size)).filter(|_| tail > 0) {
                disk.store.make_writable(address).map_err(errno)?;
                disk.store.write(*address + tail, &vec![0; index(BLOCK - tail)]).map_err(errno)?;
            }
            self.release_from(disk, size);
            self.base_size = self.base_size.min(size);
        }
        self.is_edited |= size != self.size;
        self.size = size;
        Ok(())
    }

    /// Frees the blocks that start at or after `offset`.
    fn release_from(&mut self, disk: &mut Disk, offset: u64) {
        for address in Arc::make_mut(&mut self.blocks).split_off(&offset).into_values() {
            disk.store.release(address);
            disk.usage.blocks.give_back(1);
        }
    }

    /// Returns sorted, disjoint ranges outside which the file is a hole.
    pub fn extents(&self, disk: &mut Disk) -> io::Result<Vec<Range<u64>>> {
        let mut extents: Vec<_> = self.blocks.keys().map(|at| *at..at + BLOCK).collect();
        if let Some(base) = &self.base {
            extents.extend(disk.lower.extents(base, self.base_size)?);
        }
        Ok(joined(extents, self.size))
    }

    /// Whether the file holds the same bytes as `origin`.
    pub fn equals(&self, disk: &mut Disk, origin: &Arc<Origin>) -> io::Result<bool> {
        if self.size != origin.size {
            return Ok(false);
        }
        let suspects = if !self.rests_on(origin) || self.base_size < self.size {
            let both = [self.extents(disk)?, disk.lower.extents(origin, self.size)?];
            joined(both.concat(), self.size)
        } else if self.is_edited {
            self.written(&(0..self.size)).into_iter().map(|run| run.range).collect()
        } else {
            Vec::new()
        };
        for (offset, length) in chunks(suspects) {
            let ours = self.read(disk, offset, length)?;
            let mut theirs = vec![0; ours.len()];
            disk.lower.read(origin, offset, &mut theirs)?;
            if ours != theirs {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
