//! Why the proxy did not do what a guest asked.

use std::error::Error;
use std::fmt::Display;

use hyper::StatusCode;

use super::target::Target;
use crate::failure::tame;
use crate::job::Job;
use crate::notice::{Cap, Notice};
use crate::response::{self, Response};

pub(super) enum Refusal {
    Malformed(&'static str),
    /// The job's grants do not allow it, for this reason.
    Denied(Target, String),
    Cap(Cap),
    /// It was allowed, but did not work.
    Failed(String),
}

impl Target {
    pub(super) fn denied(&self, why: impl Into<String>) -> Refusal {
        Refusal::Denied(self.clone(), why.into())
    }

    pub(super) fn failed(&self, problem: impl Display) -> Refusal {
        Refusal::Failed(format!("{self} {}", tame(&problem.to_string())))
    }

    pub(super) fn broke(&self, error: &(dyn Error + 'static)) -> Refusal {
        let causes = std::iter::successors(Some(error), |&error| error.source());
        if causes.clone().any(super::meter::is_cap) {
            return Refusal::Cap(Cap::Bytes);
        }
        let causes: Vec<_> = causes.map(ToString::to_string).collect();
        self.failed(format!("cannot be reached: {}", causes.join(": ")))
    }
}

impl Refusal {
    /// Tells the overseer, and gives the answer for the guest.
    pub fn report(self, job: &Job) -> Response {
        let (status, text) = match self {
            Self::Malformed(problem) => (StatusCode::BAD_REQUEST, problem.into()),
            Self::Denied(target, why) => {
                let text = format!("{target} is denied: {why}");
                job.tell(Notice::Denied { host: target.host.to_string(), port: target.port, why });
                (StatusCode::FORBIDDEN, text)
            }
            Self::Cap(cap) => {
                job.tell(Notice::CapHit(cap));
                let (most, unit, option) = match cap {
                    Cap::Requests => (job.access.max_requests, "requests", "--max-requests"),
                    Cap::Bytes => (job.access.max_bytes, "bytes", "--max-traffic"),
                };
                // Not 429, which asks a client to try again.
                let text =
                    format!("the job has used its {most} {unit}; raise the cap with {option}");
                (StatusCode::FORBIDDEN, text)
            }
            Self::Failed(problem) => (StatusCode::BAD_GATEWAY, problem),
        };
        response::say(status, format!("rung's proxy: {text}"))
    }
}
