//! The blocks of the pool that one workspace holds.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;

use crate::pool::Pool;

/// The unit of copy-on-write and of the quota.
pub(crate) const BLOCK: u64 = 4096;

/// Converts a length that the caller has bounded by a buffer's size.
pub(crate) fn index(length: u64) -> usize {
    usize::try_from(length).unwrap_or(usize::MAX)
}

pub(crate) struct BlockStore {
    pub pool: Arc<Pool>,
    /// For each block of the pool, whether this store holds it.
    held: Vec<bool>,
    pinned: Option<Pinned>,
    /// Why the pool last refused a write.
    pub failure: Option<String>,
}

/// The blocks allocated and released since [`BlockStore::pin`].
#[derive(Default)]
struct Pinned {
    allocated: BTreeSet<u64>,
    released: BTreeSet<u64>,
}

impl BlockStore {
    pub fn new(pool: Arc<Pool>) -> Self {
        Self { pool, held: Vec::new(), pinned: None, failure: None }
    }

    /// Returns a second store that holds the same blocks. No block may be pinned.
    pub fn fork(&self) -> Self {
        self.pool.share(self.addresses());
        let pool = self.pool.clone();
        let held = self.held.clone();
        Self { pool, held, pinned: None, failure: self.failure.clone() }
    }

    fn addresses(&self) -> impl Iterator<Item = u64> {
        (0..).zip(&self.held).filter(|(_, held)| **held).map(|(number, _)| number * BLOCK)
    }

    /// Returns the address of an unused block. It may hold old data, so all of it must be written.
    pub fn allocate(&mut self) -> u64 {
        let address = self.pool.allocate();
        self.hold(address);
        address
    }

    pub fn holds(&self, address: u64) -> bool {
        self.held.get(index(address / BLOCK)) == Some(&true)
    }

    /// Takes into use a block that another store holds, or one of this store's that was released
    /// while pinned.
    pub fn adopt(&mut self, address: u64) {
        if !self.holds(address) {
            self.pool.share([address]);
            self.hold(address);
        } else if let Some(pinned) = &mut self.pinned {
            pinned.released.remove(&address);
        }
    }

    fn hold(&mut self, address: u64) {
        let number = index(address / BLOCK);
        self.held.resize(self.held.len().max(number + 1), false);
        self.held[number] = true;
        if let Some(pinned) = &mut self.pinned {
            pinned.allocated.insert(address);
        }
    }

    pub fn release(&mut self, address: u64) {
        if let Some(pinned) = &mut self.pinned
            && !pinned.allocated.remove(&address)
        {
            pinned.released.insert(address);
            return;
        }
        self.held[index(address / BLOCK)] = false;
        self.pool.release([address]);
    }

    /// Pins the blocks in use. From now on they are not reused, and must not be overwritten.
    pub fn pin(&mut self) {
        self.pinned = Some(Pinned::default());
    }

    pub fn unpin(&mut self) {
        let released = self.pinned.take().unwrap_or_default().released;
        for address in released {
            self.release(address);
        }
    }

    /// Frees every block but those that were pinned.
    pub fn return_to_pinned(&mut self) {
        let allocated = self.pinned.take().unwrap_or_default().allocated;
        for address in allocated {
            self.release(address);
        }
    }

    /// Moves a block to a new address if it is pinned, or if a fork or a checkpoint holds it too.
    pub fn make_writable(&mut self, address: &mut u64) -> io::Result<()> {
        if self.pinned.as_ref().is_none_or(|pinned| pinned.allocated.contains(address))
            && !self.pool.is_shared(*address)
        {
            return Ok(());
        }
        let mut block = vec![0; index(BLOCK)];
        self.read(*address, &mut block)?;
        let copy = self.allocate();
        self.write(copy, &block).inspect_err(|_| self.release(copy))?;
        self.release(std::mem::replace(address, copy));
        Ok(())
    }

    pub fn read(&self, address: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.pool.read(address, buffer)
    }

    pub fn write(&mut self, address: u64, data: &[u8]) -> io::Result<()> {
        self.pool.write(address, data).inspect_err(|error| {
            // A guest may retry without end, so only the first failure is logged.
            if self.failure.is_none() {
                tracing::warn!(?error, "cannot write to the scratch file");
            }
            self.failure = Some(error.to_string());
        })
    }
}

impl Drop for BlockStore {
    fn drop(&mut self) {
        // This is only a shortcut: the last holder frees the whole pool, so it need not release
        // each block.
        if Arc::strong_count(&self.pool) > 1 {
            self.pool.release(self.addresses());
        }
    }
}
