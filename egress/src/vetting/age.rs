//! The minimum age of a release.

use std::time::Duration;

use time::OffsetDateTime;
use time::format_description::well_known::{Rfc2822, Rfc3339};

/// The latest moment at which a file may have been released, if there is one.
#[derive(Clone, Copy)]
pub(crate) struct Cutoff(Option<OffsetDateTime>);

impl Cutoff {
    pub fn before_now(min_age: Option<Duration>) -> Self {
        Self(min_age.filter(|age| !age.is_zero()).map(|age| {
            let age = age.try_into().unwrap_or(time::Duration::MAX);
            OffsetDateTime::now_utc().saturating_sub(age)
        }))
    }

    pub fn is_set(self) -> bool {
        self.0.is_some()
    }

    /// Whether a file is too new. A file without a date may be of any age, so it is excluded too.
    pub fn excludes(self, released: Option<OffsetDateTime>) -> bool {
        self.0.is_some_and(|cutoff| released.is_none_or(|released| released > cutoff))
    }
}

/// Reads a date as an HTTP header has it.
pub(crate) fn http_date(text: &str) -> Option<OffsetDateTime> {
    OffsetDateTime::parse(text, &Rfc2822).ok()
}

/// Reads a date as a server writes it. Some leave out the zone, and mean UTC.
pub(crate) fn date(text: &str) -> Option<OffsetDateTime> {
    let parse = |text: &str| OffsetDateTime::parse(text, &Rfc3339).ok();
    parse(text).or_else(|| parse(&format!("{text}Z")))
}
