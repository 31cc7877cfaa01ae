//! What rung keeps on disk: the cache, with the Debian archive that feeds it, and the [`Data`]
//! folder.
//!
//! An entry is a folder named by the hash of its [`Recipe`]. It is built aside, under a lock, and
//! renamed into place, so it is whole or absent whatever interrupts the build. Entries hold native
//! code, so the cache is trusted as far as the user who owns it, and must be theirs alone.

#![forbid(unsafe_code)]

mod archive;
mod build;
mod data;
mod debian;
mod draft;
mod error;
mod parcel;
mod part;
mod registries;
mod seal;
mod sparse;
mod store;
mod usage;

pub use build::{Build, Progress, Silent};
pub use data::{Data, Slot, Stored};
pub use debian::{Debian, SUITE};
pub use draft::Draft;
pub use error::{Error, PathContext, Result};
pub use parcel::Parcel;
pub use part::Part;
pub use registries::Registries;
pub use seal::{Check, Format, SEAL};
pub use sparse::copy_sparse;
pub use store::{Recipe, Store};
pub use usage::CacheEntry;
