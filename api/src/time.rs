//! A length of time, as people write it.

use std::time::Duration;

/// Parses a time such as `30s` or `2m`. A bare number is seconds.
pub fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let time = seconds.or_else(|| humantime::parse_duration(text).ok());
    time.ok_or("expected a time such as 30s, 500ms or 2m")
}
