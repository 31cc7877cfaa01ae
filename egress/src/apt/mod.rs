//! Debian packages, from a mirror.
//!
//! The gateway reads no more of the archive than the paths in its index. The guest's apt checks
//! the suite's signature, and through it the hash of every index and package.

mod archive;
mod host;
mod item;
mod pool;

pub(crate) use archive::Archive;
pub(crate) use host::{locate, with_security};
pub(crate) use item::{Item, route};
pub(crate) use pool::PoolIndex;
