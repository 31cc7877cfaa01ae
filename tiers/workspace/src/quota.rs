//! How much a job may make, and how much it has.

use rung_wire::file::{Errno, Space};

use crate::store::BLOCK;

/// The number of open files that a job may always hold, however few nodes it may make.
const MIN_OPENS: u64 = 1024;

/// The limits on what a job adds to its workspace, `/tmp` included. Grants are free.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Quota {
    /// Written data and link targets, counted in blocks of 4 KiB. Holes are free.
    pub bytes: u64,
    /// Files, folders and links. Each further hard link counts, and so does a file that is open
    /// but has lost its name. This also caps the opens not yet closed, though never below 1,024.
    pub nodes: u64,
}

/// How much of one limit is used.
#[derive(Clone)]
pub(crate) struct Meter {
    limit: u64,
    used: u64,
    pub hit: bool,
}

impl Meter {
    fn new(limit: u64) -> Self {
        Self { limit, used: 0, hit: false }
    }

    /// Fails, and records that the limit was hit, unless `amount` is left.
    pub fn check(&mut self, amount: u64) -> Result<(), Errno> {
        if amount > self.left() {
            self.hit = true;
            return Err(Errno::NoSpace);
        }
        Ok(())
    }

    /// Uses an amount that has been checked.
    pub fn take(&mut self, amount: u64) {
        self.used += amount;
    }

    /// Uses `amount` if that much is left, and returns whether it was.
    pub fn claim(&mut self, amount: u64) -> bool {
        if self.check(amount).is_err() {
            return false;
        }
        self.take(amount);
        true
    }

    pub fn give_back(&mut self, amount: u64) {
        self.used -= amount;
    }

    fn left(&self) -> u64 {
        self.limit - self.used
    }
}

/// How much of a whole [`Quota`] is used.
#[derive(Clone)]
pub(crate) struct Usage {
    pub blocks: Meter,
    pub nodes: Meter,
    pub opens: Meter,
}

impl Usage {
    pub fn new(quota: Quota) -> Self {
        Self {
            blocks: Meter::new(quota.bytes / BLOCK),
            nodes: Meter::new(quota.nodes),
            opens: Meter::new(quota.nodes.max(MIN_OPENS)),
        }
    }

    pub fn quota(&self) -> Quota {
        Quota { bytes: self.blocks.limit * BLOCK, nodes: self.nodes.limit }
    }

    pub fn hit(&self) -> bool {
        self.blocks.hit || self.nodes.hit || self.opens.hit
    }

    pub fn forget_hits(&mut self) {
        self.blocks.hit = false;
        self.nodes.hit = false;
        self.opens.hit = false;
    }

    pub fn space(&self) -> Space {
        Space {
            bytes: self.blocks.limit * BLOCK,
            free_bytes: self.blocks.left() * BLOCK,
            nodes: self.nodes.limit,
            free_nodes: self.nodes.left(),
        }
    }
}
