//! The default Python environment: the packages of `lock.txt`, and installing their wheels.
//!
//! The image and the wasm tier both take their packages from here, and routing reads the same
//! table. It trusts the lock's hashes and Debian's pip, and not the index that serves the wheels.
//! No wheel's code runs on the host.

#![forbid(unsafe_code)]

mod install;
mod lock;
mod pip;
pub mod pure;
mod requirement;

pub use install::{MODIFIED_AT, install, with_inputs};
pub use lock::{Kind, LOCK, Package, package, packages, provider, wanted};
pub use pip::Pip;
pub use requirement::satisfies;

/// The folder that holds the packages in every tier, and in which a job's pip installs.
pub const SITE_PACKAGES: &str = "/usr/local/lib/python3.13/dist-packages";
