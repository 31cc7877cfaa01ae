//! When to ask a busy server again.

use std::time::Duration;

use hyper::StatusCode;
use hyper::header::{HeaderMap, RETRY_AFTER};
use time::OffsetDateTime;

use crate::vetting::http_date;

const MAX_RETRIES: u32 = 3;
/// The wait before the first retry, where the server names none. It doubles each time.
const FIRST_WAIT: Duration = Duration::from_millis(200);
/// The most that one request waits in all. uv and yarn give up after 30 seconds of silence.
const MAX_WAIT: Duration = Duration::from_secs(20);

/// Whether a status says that the same request may work later.
pub(crate) fn is_passing(status: StatusCode) -> bool {
    matches!(status.as_u16(), 429 | 502..=504)
}

/// Returns the wait that a `Retry-After` header asks for, in seconds or as a date.
pub(crate) fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    if let Ok(seconds) = text.parse() {
        return Some(Duration::from_secs(seconds));
    }
    Some((http_date(text)? - OffsetDateTime::now_utc()).try_into().unwrap_or_default())
}

/// The retries that one request has had.
#[derive(Default)]
pub(crate) struct Retries {
    count: u32,
    waited: Duration,
}

impl Retries {
    /// Waits as long as the server `asked`, and returns true. Returns false at once if the request
    /// is not to be sent again.
    pub async fn wait(&mut self, asked: Option<Duration>) -> bool {
        let wait = asked.unwrap_or(FIRST_WAIT * (1 << self.count));
        if self.count == MAX_RETRIES || self.waited.saturating_add(wait) > MAX_WAIT {
            return false;
        }
        self.count += 1;
        self.waited += wait;
        tokio::time::sleep(wait).await;
        true
    }
}
