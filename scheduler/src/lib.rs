//! Places each piece of work on the cheapest tier that can run it correctly, and moves it up when it
//! must.
//!
//! This is rung's Rust API. Placement is a matter of speed only: work that starts in wasm and needs
//! more climbs by itself, and no tier grants more than the job's policy.
//!
//! A [`Scheduler`] runs [`Job`]s. A [`Session`] keeps files and interpreters from [`Cell`] to cell, and
//! a [`SessionHandle`] shares one between tasks, with commands, files and ports. `examples/tools.rs`
//! lets a session call the host's [`Tools`].
//!
//! ```no_run
//! use rung_scheduler::{Job, Scheduler, Script, Work};
//!
//! fn main() -> Result<(), Box<dyn std::error::Error>> {
//!     // Workers and monitors are copies of this program.
//!     rung_scheduler::child_main();
//!     tokio::runtime::Runtime::new()?.block_on(async {
//!         let scheduler = Scheduler::from_env()?;
//!         let job = Job::new(Work::Python(Script::inline("print(1 + 1)")));
//!         assert_eq!(scheduler.run(&job).await.outcome.stdout, b"2\n");
//!         Ok(())
//!     })
//! }
//! ```

#![forbid(unsafe_code)]

mod attempt;
mod builtin;
mod cells;
mod escalation;
mod expected_imports;
mod handle;
mod handover;
mod history;
mod imports;
mod languages;
mod moving;
mod placement;
mod scheduler;
mod session;
mod syntax;
#[cfg(test)]
mod tests;
mod verdict;

pub use builtin::{APT_SCRIPT, NPM_SCRIPT, child_main};
pub use cells::Cell;
pub use handle::{CommandEvent, Download, Files, Follower, SessionHandle, Upload};
pub use handover::{Handover, LinuxPlacement, Placed};
pub use placement::Route;
pub use rung_store::{Data, Format, PathContext, Progress, Silent, Slot, Store};
pub use rung_tier_wasm::{DataPack, DataPackState, Shell, WasiTier};
pub use rung_tiers::agent::{Command, FileInfo, FileKind, Gauges, Listed, MAX_PIECE, Output};
pub use rung_tiers::{
    Access, Applied, Approval, ApprovalMode, Approver, Audit, Backend, Backlog, Blueprint,
    ByteSize, Cache, Cached, Cgroup, CgroupRoot, Change, ChangeKind, Clipped, CommandHint, Config,
    Continuation, Doing, Ecosystem, Ending, Errno, Error, ErrorCode, Escalation, Event,
    GATEWAY_PORT, GrantError, Grants, Hint, Id, Input, Interrupter, Interrupts, Job, JobContext,
    JobError, JobSettings, Journal, Language, Layer, Limit, Means, Moved, Need, Network, Origin,
    OutFolder, Outcome, OutputUse, PackageAccess, PackageRules, Packages, Policy, PolicyFile,
    PolicyPatch, Question, Report, RestoreScope, Result, Rule, Saved, SavedOut, Script,
    SecretGrant, Secrets, Status, Template, Tier, TierName, TierServices, Timestamp, ToolCall,
    ToolHandler, ToolResult, Tools, Tunnel, UndoRecord, Usage, When, Window, Work, Workspace,
    block_in_place, blocking, entropy, journal, parse_duration,
};
pub use scheduler::{Finished, Scheduler};
pub use session::{
    CommandOptions, ContextId, ContextStatus, Following, MAX_CONTEXTS, Paused, Session,
};
