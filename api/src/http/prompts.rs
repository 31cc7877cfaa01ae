//! The approvals and tool calls that jobs wait for, and their answers.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

/// A job wants more than it was granted. No answer within five minutes is a no.
#[derive(Serialize, ToSchema)]
pub struct Approval {
    /// The id by which the approval is answered.
    pub id: String,
    /// The job's session. It is null for a one-shot job.
    #[schema(required)]
    pub session: Option<String>,
    /// What the job wants to do.
    pub kind: ApprovalKind,
    /// `HOST:PORT`, or `INSTALLER:PACKAGE`.
    pub subject: String,
    /// The question, for people.
    pub question: String,
}

/// What a job can ask to do.
#[derive(Clone, Copy, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum ApprovalKind {
    /// Reach a host.
    Connect,
    /// Install a package.
    Install,
}

/// A job has called one of its tools. The arguments are the job's own, so treat them as hostile.
#[derive(Serialize, ToSchema)]
pub struct Call {
    /// The id by which the call is answered.
    pub id: String,
    /// The job's session. It is null for a one-shot job.
    #[schema(required)]
    pub session: Option<String>,
    /// The tool's name.
    pub name: String,
    /// The positional arguments.
    #[schema(value_type = Vec<Value>)]
    pub args: Box<RawValue>,
    /// The named arguments.
    #[schema(value_type = Object)]
    pub kwargs: Box<RawValue>,
}

/// A list of approvals.
#[derive(Serialize, ToSchema)]
pub struct Approvals {
    /// The approvals, oldest first.
    pub approvals: Vec<Approval>,
}

/// A list of tool calls.
#[derive(Serialize, ToSchema)]
pub struct Calls {
    /// The calls, oldest first.
    pub calls: Vec<Call>,
}

/// The answer to an approval.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Decision {
    /// Whether the job may.
    pub allow: bool,
}

/// The answer to a tool call.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Reply {
    /// What the call returns, up to 4 MiB.
    #[schema(value_type = Option<Value>)]
    pub value: Option<Box<RawValue>>,
    /// If it is there, the call raises a `ToolError` with these words instead.
    pub error: Option<String>,
}
