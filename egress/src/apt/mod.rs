//! Debian packages, from a mirror.
//!
//! The gateway reads none of the archive's files. The guest's apt checks the suite's signature,
//! and through it the hash of every index and package.

mod host;
mod item;

pub(crate) use host::locate;
pub(crate) use item::{Item, route};
