//! A copy of a granted file's bytes, for when the host's file may change. Copies are outside the
//! quota.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use crate::content::{block_start, part, runs};
use crate::pool::Pool;
use crate::store::{BLOCK, index};

pub(crate) struct BaseCopy {
    pool: Arc<Pool>,
    /// Each block's offset in the file, and its address in the pool. The rest is zeros.
    blocks: BTreeMap<u64, u64>,
}

impl BaseCopy {
    pub fn new(pool: Arc<Pool>) -> Self {
        Self { pool, blocks: BTreeMap::new() }
    }

    /// Adds a block that starts with `bytes`, at an offset that has none.
    pub fn add(&mut self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let address = self.pool.allocate();
        self.blocks.insert(offset, address);
        self.pool.write(address, &padded(bytes))
    }

    pub fn read(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        buffer.fill(0);
        let wanted = offset..offset + buffer.len() as u64;
        for run in runs(self.blocks.range(block_start(offset)..wanted.end), &wanted) {
            self.pool.read(run.address, &mut buffer[part(&run.range, offset)])?;
        }
        Ok(())
    }

    pub fn extents(&self) -> Vec<Range<u64>> {
        self.blocks.keys().map(|offset| *offset..offset + BLOCK).collect()
    }
}

impl Drop for BaseCopy {
    fn drop(&mut self) {
        self.pool.release(self.blocks.values().copied());
    }
}

/// Returns a whole block that starts with `bytes`.
pub(crate) fn padded(bytes: &[u8]) -> Vec<u8> {
    let mut block = vec![0; index(BLOCK)];
    block[..bytes.len()].copy_from_slice(bytes);
    block
}

/// Returns a block without the zeros at its end.
pub(crate) fn trimmed(block: &[u8]) -> &[u8] {
    &block[..block.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1)]
}
