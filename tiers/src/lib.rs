//! Jobs, their outcomes, and the tiers that run them.
//!
//! A [`Tier`] opens a [`Sandbox`] for a [`Policy`]. Every sandbox speaks one protocol, so what
//! happens after that (output, input, files, the deadline) is the same code for every tier.
//!
//! The caller and the cache are trusted. The child processes and all that they send are not.

#![forbid(unsafe_code)]

mod child;
mod error;
mod event;
mod job;
mod outcome;
mod policy;
mod runner;
mod sandbox;
mod size;
mod streams;
mod tier;
mod vm;
mod wasm;

pub use child::{Children, child_main};
pub use error::{Error, Result};
pub use event::Event;
pub use job::{Job, Origin, Script, Work};
pub use outcome::{Escalation, JobError, Outcome, Status, Usage, When};
pub use policy::Policy;
pub use rung_jail::Layer;
pub use rung_wire::{Ending, Program};
pub use rung_workspace::{Change, ChangeKind, GrantError, Grants, Quota, Workspace};
pub use sandbox::{Ran, Sandbox};
pub use size::ByteSize;
pub use streams::{Input, Streams};
pub use tier::{Backend, Context, Tier, TierName};
pub use vm::VmTier;
pub use wasm::WasmTier;
