//! Secrets, which a job uses without seeing them.

mod grant;
mod headers;
mod scrub;

use std::sync::Arc;

pub use grant::SecretGrant;
pub(crate) use headers::{insert_secrets, scrub_headers};
pub(crate) use scrub::Scrubber;

use crate::failure::Failure;

/// The shortest value of a secret. A shorter one would turn up in responses by chance, and be
/// replaced there.
const MIN_BYTES: usize = 8;
const MAX_BYTES: usize = 8 << 10;

/// A secret's value, with its grant.
#[derive(Clone)]
pub struct Secret {
    grant: SecretGrant,
    value: Arc<[u8]>,
}

impl Secret {
    /// Returns the secret, unless its value cannot go in a header or is too short to scrub from
    /// responses.
    pub fn new(grant: SecretGrant, value: &[u8]) -> Result<Self, Failure> {
        let problem = if value.iter().any(u8::is_ascii_control) {
            "has a line break or a control character, so it cannot go in a header".into()
        } else if value.trim_ascii() != value {
            // The server would trim it, and could send back a form that is not scrubbed.
            "starts or ends with a space, so it cannot go in a header".into()
        } else if value.len() < MIN_BYTES {
            format!("is under {MIN_BYTES} bytes long, too short to scrub from responses")
        } else if value.len() > MAX_BYTES {
            format!("is over {MAX_BYTES} bytes long, too long for a header")
        } else {
            return Ok(Self { grant, value: value.into() });
        };
        let name = grant.name();
        Err(Failure::with_hint(
            format!("the secret {name} {problem}"),
            format!("check the value of {name}"),
        ))
    }

    /// Returns the secret's name, and where it may go.
    pub fn grant(&self) -> &SecretGrant {
        &self.grant
    }
}

impl std::fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Secret").field("grant", &self.grant).finish_non_exhaustive()
    }
}
