//! The cache of built runtimes and images, and the Debian archive that feeds it.
//!
//! An entry is a folder named by the hash of its [`Recipe`]. It is built aside, under a lock, and
//! renamed into place, so it is whole or absent whatever interrupts the build. Entries hold native
//! code, so the cache is trusted as far as the user who owns it, and must be theirs alone.

#![forbid(unsafe_code)]

mod build;
mod debian;
mod error;
mod store;

pub use build::{Build, Progress, Silent};
pub use debian::{Debian, SUITE};
pub use error::{Error, PathContext, Result};
pub use store::{Recipe, Store};
