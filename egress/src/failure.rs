//! Why the index could not be used, and what to do about it.

use std::error::Error;

use hyper::StatusCode;
use url::Url;

/// A failure on the host's side of the gateway. The guest is shown its message too, so that names
/// an address only by its [`origin`], and holds none of pip's output.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{cause}")]
pub struct Failure {
    /// What went wrong.
    pub cause: String,
    /// What the operator can do about it.
    pub hint: String,
}

pub(crate) const SET_INDEX: &str = "set RUNG_PIP_INDEX to the URL of a package index";
const TRY_AGAIN: &str = "try again, or set RUNG_PIP_INDEX to another index";

/// A URL without the parts that can hold a password or a token.
pub(crate) fn origin(url: &Url) -> String {
    url.origin().ascii_serialization()
}

impl Failure {
    pub(crate) fn new(cause: impl Into<String>, hint: &str) -> Self {
        Self { cause: cause.into(), hint: hint.into() }
    }

    /// The index sent something that cannot be used.
    pub(crate) fn bad_answer(url: &Url, problem: impl std::fmt::Display) -> Self {
        Self::new(format!("{} {problem}", origin(url)), TRY_AGAIN)
    }

    pub(crate) fn status(url: &Url, status: StatusCode, withheld_credentials: bool) -> Self {
        let hint = match status {
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN if withheld_credentials => {
                "set RUNG_PIP_CREDENTIALS=1 to let rung use the credentials in pip's index URL"
            }
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
                "give RUNG_PIP_INDEX a user and password that the index accepts"
            }
            StatusCode::PROXY_AUTHENTICATION_REQUIRED => "check the password in the proxy's URL",
            _ => TRY_AGAIN,
        };
        Self::new(format!("{} answered {status}", origin(url)), hint)
    }

    pub(crate) fn network(url: &Url, error: reqwest::Error) -> Self {
        let mut cause = format!("cannot fetch from {}", origin(url));
        let error = error.without_url();
        // The outermost message only says that a request failed.
        let causes = std::iter::successors(error.source(), |&error| error.source());
        causes.for_each(|error| cause += &format!(": {error}"));
        let hint = if cause.contains("certificate") {
            "set PIP_CERT or SSL_CERT_FILE to a PEM file with the index's certificate authority"
        } else {
            "check the network and HTTPS_PROXY, or set RUNG_PIP_INDEX to an index that you can reach"
        };
        Self::new(cause, hint)
    }
}
