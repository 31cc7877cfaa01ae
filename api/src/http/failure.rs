//! The answer to a request that was not carried out.

use serde::Serialize;
use utoipa::ToSchema;

use crate::{Errno, ErrorCode, Id};

/// The body of every answer that is not a success.
#[derive(Debug, Serialize, ToSchema)]
pub struct Failure {
    /// What went wrong.
    pub error: ErrorDetails,
}

/// A refusal, or a fault of rung's. A job that ran and failed has a result instead.
#[derive(Debug, Serialize, ToSchema)]
#[schema(as = Fault)]
pub struct ErrorDetails {
    /// The kind of error, for programs.
    pub code: ErrorCode,
    /// The cause.
    pub message: String,
    /// What can be done about it.
    pub hint: Option<String>,
    /// Linux's error number, if the sandbox refused a file or process operation.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<i32>)]
    pub errno: Option<Errno>,
    /// The request's id in the server's log.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request_id: Option<Id>,
}
