//! The kinds of ending that a job can have.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, IntoStaticStr};
use utoipa::ToSchema;

/// How a job or a cell ended.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    ToSchema,
    Display,
    EnumIter,
    IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Status {
    /// The job exited with 0.
    Ok,
    /// The job failed by itself.
    Error,
    /// The job's time ran out.
    Timeout,
    /// The job was killed at the memory limit, or did not catch a `MemoryError`.
    OutOfMemory,
    /// The job failed after hitting another limit, or its piped output was cut.
    Quota,
    /// The request itself was refused.
    Denied,
    /// The job needs a tier that is not allowed.
    Unsupported,
    /// rung or its host broke.
    Failed,
    /// The job goes on on another cluster worker. No client gets this status, so it is not in the
    /// schema. The audit log has it.
    #[serde(skip_deserializing)]
    HandedOver,
}

impl Status {
    /// Returns the name in results.
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}
