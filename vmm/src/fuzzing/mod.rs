//! Turns any bytes into a guest's actions or a saved state, and panics if the monitor breaks a
//! promise. The fuzzers in `vmm/fuzz` and the seeded tests both call it. It needs no KVM.

#![allow(clippy::unwrap_used, clippy::panic, reason = "a panic is how a finding is reported")]

mod devices;
mod input;
mod state;

use std::fs::File;
use std::os::unix::fs::FileExt;

use rustix::fs::{MemfdFlags, memfd_create};

pub use devices::{Outcome, devices};
#[cfg(test)]
pub(crate) use input::random_bytes;
pub use state::state;

/// What each disk holds at first.
const IMAGE: [u8; 4096] = [7; 4096];

fn image() -> File {
    let file = File::from(memfd_create("disk", MemfdFlags::CLOEXEC).unwrap());
    file.write_all_at(&IMAGE, 0).unwrap();
    file
}
