//! Why the proxy did not do what a guest asked.

use std::error::Error;
use std::fmt::Display;

use hyper::StatusCode;
use rung_api::{Hint, Limit};

use super::target::Target;
use crate::failure::sanitize;
use crate::job::JobState;
use crate::notice::{Cap, Notice};
use crate::response::{self, Response};

pub(super) enum Refusal {
    Malformed(&'static str),
    /// The job's grants do not allow the request, for this reason.
    Denied(Target, Hint),
    Cap(Cap),
    /// The request was allowed, but did not work.
    Failed(String),
}

impl Target {
    pub(super) fn denied(&self, why: impl Into<Hint>) -> Refusal {
        Refusal::Denied(self.clone(), why.into())
    }

    pub(super) fn failed(&self, problem: impl Display) -> Refusal {
        Refusal::Failed(format!("{self} {}", sanitize(&problem.to_string())))
    }

    pub(super) fn connection_error(&self, error: &(dyn Error + 'static)) -> Refusal {
        let causes = std::iter::successors(Some(error), |&error| error.source());
        if causes.clone().any(super::meter::is_cap) {
            return Refusal::Cap(Cap::Bytes);
        }
        let causes: Vec<_> = causes.map(ToString::to_string).collect();
        self.failed(format!("cannot be reached: {}", causes.join(": ")))
    }
}

impl Refusal {
    /// Notifies the hooks, and returns the response for the guest.
    pub fn report(self, job: &JobState) -> Response {
        let (status, text) = match self {
            Self::Malformed(problem) => (StatusCode::BAD_REQUEST, problem.into()),
            Self::Denied(target, why) => {
                tracing::debug!(host = target.to_string(), "the proxy denied a request");
                let text = format!("{target} is denied: {why}");
                job.notify(Notice::Denied {
                    host: target.host.to_string(),
                    port: target.port,
                    why,
                });
                (StatusCode::FORBIDDEN, text)
            }
            Self::Cap(cap) => {
                job.notify(Notice::CapHit(cap));
                let (value, unit, limit) = match cap {
                    Cap::Requests => (job.access.max_requests, "requests", Limit::MaxRequests),
                    Cap::Bytes => (job.access.max_bytes, "bytes", Limit::MaxTraffic),
                };
                // Not 429, which asks a client to try again.
                let text = format!("the job has used its {value} {unit}; {}", Hint::raise(limit));
                (StatusCode::FORBIDDEN, text)
            }
            Self::Failed(problem) => {
                tracing::info!(?problem, "the proxy could not serve an allowed request");
                (StatusCode::BAD_GATEWAY, problem)
            }
        };
        response::plain_text(status, format!("rung's proxy: {text}"))
    }
}
