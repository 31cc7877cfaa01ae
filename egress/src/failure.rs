//! Why a setting or an upstream server could not be used, and what to do about it.

use std::error::Error;
use std::fmt::Display;
use std::time::Duration;

use hyper::StatusCode;
use rung_api::Hint;
use url::Url;

use crate::ecosystem::{Ecosystem, Terms};

/// A failure on the host's side of the gateway. The guest is shown its cause too, so that names an
/// address only by its origin, and holds none of the output of the host's tools.
#[derive(Debug, Clone, PartialEq, Eq, Hash, thiserror::Error)]
#[error("{cause}")]
pub struct Failure {
    /// What went wrong.
    pub cause: String,
    /// What the user or the operator can do about the failure.
    pub hint: Hint,
    /// How long the server asked to be left alone.
    pub(crate) retry_after: Option<Duration>,
}

impl Failure {
    /// Returns a failure with advice that only the host's operator can follow.
    pub(crate) fn new(cause: impl Into<String>, advice: impl Into<String>) -> Self {
        Self::with_hint(cause, Hint::operator(advice))
    }

    pub(crate) fn with_hint(cause: impl Into<String>, hint: impl Into<Hint>) -> Self {
        Self { cause: cause.into(), hint: hint.into(), retry_after: None }
    }

    pub(crate) fn bug(cause: String) -> Self {
        Self::new(cause, "report this as a bug in rung")
    }
}

impl From<Failure> for rung_api::Error {
    fn from(failure: Failure) -> Self {
        Self::failed(failure.cause).hint(failure.hint)
    }
}

/// Shortens and escapes untrusted text, for a status line, a log or a terminal.
pub(crate) fn sanitize(text: &str) -> String {
    const MAX_CHARS: usize = 256;
    let mut sanitized = String::new();
    for c in text.chars().take(MAX_CHARS) {
        match c {
            ' '..='~' => sanitized.push(c),
            _ => sanitized.extend(c.escape_default()),
        }
    }
    if text.chars().nth(MAX_CHARS).is_some() { sanitized + "..." } else { sanitized }
}

/// Returns a URL without the parts that can hold a password or a token.
pub(crate) fn origin(url: &Url) -> String {
    url.origin().ascii_serialization()
}

/// An upstream server, as a failure names it.
#[derive(Clone)]
pub(crate) struct Peer {
    ecosystem: Ecosystem,
    origin: String,
}

impl Peer {
    pub fn new(ecosystem: Ecosystem, url: &Url) -> Self {
        Self { ecosystem, origin: origin(url) }
    }

    /// Returns the peer that stands for a folder of packages on the host.
    pub fn folder(ecosystem: Ecosystem) -> Self {
        Self { ecosystem, origin: "a find-links folder".into() }
    }

    /// Returns the failure for an answer from this peer that cannot be used.
    pub fn bad_answer(&self, problem: impl Display) -> Failure {
        let Terms { address, server, .. } = self.ecosystem.terms();
        let hint = format!("try again, or set {address} to another {server}");
        Failure::new(format!("{} {problem}", self.origin), hint)
    }

    pub fn status(&self, status: StatusCode, withheld_credentials: bool) -> Failure {
        let Terms { address, server, opt_in, .. } = self.ecosystem.terms();
        let failure = self.bad_answer(format!("answered {status}"));
        let hint = match status {
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN if withheld_credentials => {
                let tool = self.ecosystem;
                format!("set {opt_in}=1 to let rung use the credentials in {tool}'s settings")
            }
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
                format!("give {address} a user and password that the {server} accepts")
            }
            StatusCode::PROXY_AUTHENTICATION_REQUIRED => {
                "check the password in the proxy's URL".into()
            }
            _ => return failure,
        };
        Failure::new(failure.cause, hint)
    }

    pub fn network(&self, error: reqwest::Error) -> Failure {
        let Terms { address, server, authority, .. } = self.ecosystem.terms();
        let mut cause = format!("cannot fetch from {}", self.origin);
        let error = error.without_url();
        // The outermost message only says that a request failed.
        let causes = std::iter::successors(error.source(), |&error| error.source());
        for error in causes {
            cause += &format!(": {error}");
        }
        let hint = if cause.contains("certificate") {
            format!(
                "set {authority} or SSL_CERT_FILE to a PEM file with the {server}'s certificate \
                 authority"
            )
        } else {
            format!(
                "check the network and HTTPS_PROXY, or set {address} to a {server} that you can \
                 reach"
            )
        };
        Failure::new(cause, hint)
    }
}

/// Runs blocking work off the runtime's own threads, in the caller's span.
pub(crate) async fn run_blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Failure> + Send + 'static,
) -> Result<T, Failure> {
    let span = tracing::Span::current();
    let done = tokio::task::spawn_blocking(move || span.in_scope(work)).await;
    done.map_err(|error| Failure::bug(format!("the gateway stopped: {error}")))?
}
