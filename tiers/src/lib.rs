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
mod stdin;
mod streams;
mod tier;
mod vm;
mod wasm;

pub use child::{Children, child_main};
pub use error::{Error, Result};
pub use event::Event;
pub use job::{Job, Origin, Script, Work};
pub use outcome::{Escalation, JobError, Means, Moved, Outcome, Status, Usage, When};
pub use policy::Policy;
pub use rung_jail::Layer;
pub use rung_wire::{Ending, Program};
pub use rung_workspace::{Access, Change, ChangeKind, GrantError, Grants, Quota, Saved, Workspace};
pub use runner::{Report, Request};
pub use sandbox::{Limits, Ran, Sandbox};
pub use size::ByteSize;
pub use stdin::{Input, Stdin};
pub use streams::{Interrupter, Streams};
pub use tier::{Backend, Context, Tier, TierName};
pub use vm::VmTier;
pub use wasm::WasmTier;
