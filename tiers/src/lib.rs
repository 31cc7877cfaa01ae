//! Jobs, policies, the traits that a tier implements, and the driver of every sandbox.
//!
//! A [`Tier`] opens a [`Sandbox`] for a job's [settings](JobSettings). Every sandbox speaks one
//! protocol, so what happens after that (output, input, files, the deadline, the [`EffectLog`]) is
//! the same code for every tier. The tiers themselves are in other crates, and this one names none.
//!
//! The caller and the cache are trusted. The child processes and all that they send are not.

#![forbid(unsafe_code)]

mod blocking;
mod bundle;
mod cache;
mod child;
mod config;
mod continuation;
mod effects;
mod interrupter;
mod javascript;
mod job;
mod job_context;
mod outcome;
mod output;
mod packages;
mod policy;
mod runner;
mod sandbox;
mod saved_sandbox;
mod services;
mod shell_syntax;
mod stdin;
mod streams;
mod template;
mod text_file;
mod tier;
mod tools;
mod work;

pub use blocking::{block_in_place, blocking};
pub use bundle::{Bundle, Installed, Purity};
pub use cache::{Cache, CacheKind, Cached};
pub use child::{Child, Children, Pipe, Role, enter_jail, limit_memory, run_child};
pub use config::Config;
pub use continuation::Continuation;
pub use effects::{EffectLog, NewCalls, ToolCalls};
pub use interrupter::{Interrupter, Interrupts};
pub use javascript::{plan_cell, strip_types};
pub use job::{Job, JobSettings};
pub use job_context::{
    ActivityRecord, Audit, AuditEntry, JobContext, JobNetwork, JobUsage, journal,
};
pub use outcome::{Outcome, Usage};
pub use output::{Backlog, Clipped, OutputUse, Rerun};
pub use packages::Packages;
pub use policy::{Approval, Approver, Network, Policy, PolicyFile, Question, Secrets};
pub use rung_api::{
    ApprovalMode, Backend, ByteSize, CommandHint, Doing, Errno, Error, ErrorCode, Escalation,
    Event, Hint, Id, JobError, Language, Limit, Means, Moved, Need, PackageAccess, PolicyPatch,
    Result, Status, TierName, When, parse_duration,
};
pub use rung_egress::{Ecosystem, PackageRules, Rule, SecretGrant};
pub use rung_jail::{Cgroup, CgroupRoot, Layer};
pub use rung_wire::file::Timestamp;
pub use rung_wire::layout::{GATEWAY_PORT, HOME, SHELL_RUNNER, WORKSPACE, is_read_at_start};
pub use rung_wire::{
    Ending, Exit, FromGuest, LinuxState, Mount, Program, Setup, ToGuest, Window, agent, file,
};
pub use rung_workspace::{
    Access, Applied, Change, ChangeKind, DetachedFile, GrantError, Grants, Journal, OutFolder,
    PathError, Quota, Saved, SavedOut, UndoRecord, Workspace,
};
pub use runner::{Action, ExportStep, Field, Report, Request};
pub use sandbox::{
    AgentClient, AgentStream, Connection, ContextHost, ContextSpec, Limits, Link, MemoryGuest, Ran,
    Sandbox, SandboxBackend, Tunnel, index_failure, os_error, printable, serve_file_request,
    unanswered,
};
pub use saved_sandbox::{Foundations, NamedParts, SavedDescription, SavedSandbox};
pub use services::TierServices;
pub use shell_syntax::{command_names, shell_script};
pub use stdin::{Input, Stdin};
pub use streams::{FileCheck, Streams, Visit};
pub use template::{Blueprint, Template, TemplateInfo};
pub use tier::{Installer, RestoreScope, Tier, UnmetNeed, tier_cannot};
pub use tools::{ToolCall, ToolHandler, ToolResult, Tools};
pub use work::{Origin, Script, Work, command_line};

/// Returns random bytes from the host's kernel.
pub fn entropy<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes)
        .map_err(|why| Error::failed(format!("cannot get entropy: {why}")))?;
    Ok(bytes)
}
