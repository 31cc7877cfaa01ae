//! The bounds on an image. The crate's documentation lists them.

use crate::error::{Error, Result};

#[derive(Clone, Copy)]
pub(crate) struct Limit {
    pub most: u64,
    what: &'static str,
}

pub(crate) const LAYERS: Limit = Limit { most: 256, what: "layers" };
pub(crate) const BYTES: Limit = Limit { most: 32 << 30, what: "bytes when uncompressed" };
pub(crate) const ENTRIES: Limit = Limit { most: 2_000_000, what: "files" };
pub(crate) const NAMES: Limit = Limit { most: 256 << 20, what: "bytes of file names" };
pub(crate) const PATH: Limit = Limit { most: 4095, what: "bytes in one path" };
pub(crate) const SYMLINKS: Limit = Limit { most: 40, what: "symlinks in one path" };
pub(crate) const STEPS: Limit = Limit { most: 50_000_000, what: "steps through its folders" };
pub(crate) const HEADERS: Limit = Limit { most: 1 << 20, what: "bytes of headers for one file" };
pub(crate) const MEMBERS: Limit = Limit { most: 10_000, what: "members in its archive" };
pub(crate) const MANIFESTS: Limit = Limit { most: 256, what: "indexes and manifests" };
pub(crate) const DOCUMENT: Limit = Limit { most: 4 << 20, what: "bytes in one JSON document" };

impl Limit {
    pub fn check(self, amount: u64) -> Result<()> {
        if amount > self.most { Err(self.error()) } else { Ok(()) }
    }

    /// Adds `amount` to `total`, which must stay within the limit.
    pub fn add(self, total: &mut u64, amount: u64) -> Result<()> {
        *total = total.saturating_add(amount);
        self.check(*total)
    }

    pub fn error(self) -> Error {
        Error::TooLarge { most: self.most, what: self.what }
    }
}
