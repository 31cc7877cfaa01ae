//! Runs each job on the cheapest tier that can run it correctly, and moves it up when it must.
//!
//! This is rung's Rust API. Routing is a matter of speed only: a job that is sent to wasm and needs
//! more climbs by itself, and neither tier grants more than the job's policy.
//!
//! A [`Scheduler`] runs [`Job`]s. A [`Session`] keeps an interpreter from [`Cell`] to cell, and [`SessionHandle`]
//! shares one between tasks, with commands, files and ports. `examples/tools.rs` gives one [`Tools`].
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
mod cells;
mod handle;
mod history;
mod imports;
mod languages;
mod linux;
mod moving;
mod route;
mod scheduler;
mod session;
mod syntax;
mod templates;
mod verdict;

pub use cells::Cell;
pub use handle::{Download, Files, Follower, News, SessionHandle, Upload};
pub use linux::Linux;
pub use route::Route;
pub use rung_store::{Data, Format, Progress, Silent, Slot, Store};
pub use rung_tiers::agent::{Command, FileInfo, FileKind, Gauges, Listed, MAX_PIECE, Output};
pub use rung_tiers::{
    Access, Applied, Approval, Approver, Audit, Backend, Backlog, Blueprint, ByteSize, Cache,
    Cached, Cgroup, Change, ChangeKind, Clipped, Continuation, Ecosystem, Ending, Error,
    Escalation, Event, GATEWAY_PORT, GrantError, Grants, Input, Interrupter, Job, JobContext,
    JobError, Journal, Layer, Means, Mode, Moved, Network, NumpyPack, Origin, OutFolder, Outcome,
    OutputUse, PackageAccess, PackageRules, Packages, Policy, PolicyFile, Question, Refusal,
    Report, RestoreScope, Result, Rule, Saved, SavedOut, Script, SecretGrant, Secrets, Status,
    Template, TierName, Timestamp, ToolCall, ToolHandler, ToolResult, Tools, Tunnel, UndoRecord,
    Usage, WasiTier, When, Window, Work, Workspace, blocking, child_main, entropy, journal,
    parse_duration,
};
pub use scheduler::{Finished, Scheduler};
pub use session::{Paused, Session};
