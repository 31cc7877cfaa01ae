//! Jobs, their outcomes, and the tiers that run them.
//!
//! A [`Tier`] opens a [`Sandbox`] for a [`Policy`]. Every sandbox speaks one protocol, so what
//! happens after that (output, input, files, the deadline) is the same code for every tier.
//!
//! The caller and the cache are trusted. The child processes and all that they send are not.

#![forbid(unsafe_code)]

mod bundle;
mod cache;
mod child;
mod continuation;
mod error;
mod event;
mod interrupter;
mod javascript;
mod job;
mod job_context;
mod native;
mod outcome;
mod output;
mod packages;
mod policy;
mod pool;
mod runner;
mod sandbox;
mod saved_sandbox;
mod size;
mod stdin;
mod streams;
mod template;
mod tier;
mod tools;
mod vm;
mod wasi;
mod wasm;

pub use bundle::Installed;
pub use cache::{Cache, Cached};
pub use child::{Children, child_main};
pub use continuation::Continuation;
pub use error::{Error, Result, blocking};
pub use event::Event;
pub use interrupter::{Interrupter, Interrupts};
pub use javascript::{plan_cell, strip_types};
pub use job::{Job, Origin, Script, Work, command_line};
pub use job_context::{Audit, Entry, JobContext, Past, Record, journal};
pub use native::NativeTier;
pub use outcome::{Escalation, JobError, Means, Moved, Outcome, Status, Usage, When};
pub use output::{Backlog, Clipped, OutputUse};
pub use packages::{PackageAccess, Packages};
pub use policy::{
    Approval, Approver, Mode, Network, Policy, PolicyFile, Question, Secrets, parse_duration,
};
pub use rung_egress::{Ecosystem, PackageRules, Rule, SecretGrant};
pub use rung_jail::{Cgroup, Layer};
pub use rung_wasm_runtimes::Language;
pub use rung_wire::file::Timestamp;
pub use rung_wire::layout::{GATEWAY_PORT, HOME, WORKSPACE, is_read_at_start};
pub use rung_wire::{Ending, Mount, Program, Window, agent};
pub use rung_workspace::Record as UndoRecord;
pub use rung_workspace::{
    Access, Applied, Change, ChangeKind, DetachedFile, GrantError, Grants, Journal, OpenFile,
    OutFolder, PathError, Quota, Saved, SavedOut, TemporaryEntry, TemporaryKind, Workspace,
};
pub use runner::{Report, Request};
pub use sandbox::{AgentClient, AgentStream, Limits, Ran, Refusal, Sandbox, Tunnel};
pub use saved_sandbox::{SavedSandbox, Shape};
pub use size::ByteSize;
pub use stdin::{Input, Stdin};
pub use streams::{Streams, Visit};
pub use template::{Blueprint, Template};
pub use tier::{Backend, Context, Pending, RestoreScope, Tier, TierName, entropy};
pub use tools::{Calls, ToolCall, ToolHandler, ToolResult, Tools};
pub use vm::VmTier;
pub use wasi::WasiTier;
pub use wasm::{NumpyPack, WasmTier};
