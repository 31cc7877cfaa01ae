//! The Linux tiers: a microVM ([`VmTier`]), and gVisor or jailed processes ([`HostedTier`]).
//!
//! All three run the same image and the same agent, and so share how packages are installed and how
//! one sandbox holds several contexts.
//!
//! The caller and the cache are trusted. The child processes, their guests and the disks that a guest
//! has written are not.

#![forbid(unsafe_code)]

mod contexts;
mod guest;
mod hosted;
mod install;
mod pool;
mod step_runner;
mod vm;

pub use hosted::HostedTier;
pub use install::{APT_SCRIPT, NPM_SCRIPT};
use rung_tiers::Role;
pub use vm::VmTier;

/// The kinds of child process that these tiers start.
pub const ROLES: &[Role] = &[vm::MONITOR, vm::EMULATOR, hosted::LAUNCHER];
