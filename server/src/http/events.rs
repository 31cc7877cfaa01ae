//! Answers that may be large: JSON that counts against its key, and streams of a line for each
//! event.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::Body;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use rung_api::http::StreamEvent;
use serde::Serialize;

use super::Result;
use crate::{Error, Key, Utf8Chunker};

/// The longest silence in a stream. Proxies and clients give up on a longer one.
pub const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(15);

/// Turns pieces of the two output streams into events that hold whole characters.
#[derive(Default)]
pub struct OutputDecoder {
    stdout: Utf8Chunker,
    stderr: Utf8Chunker,
}

impl OutputDecoder {
    /// `end` is the position in a command's output that follows `bytes`.
    pub fn decode(
        &mut self,
        is_stderr: bool,
        bytes: &[u8],
        end: Option<u64>,
    ) -> Option<StreamEvent> {
        let chunker = if is_stderr { &mut self.stderr } else { &mut self.stdout };
        let text = chunker.push(bytes);
        let position = end.map(|end| end.saturating_sub(chunker.held() as u64));
        output_event(is_stderr, text, position)
    }

    /// Returns what is held back at the end, and then `last`.
    pub fn finish(&mut self, last: StreamEvent) -> Vec<StreamEvent> {
        let stdout = output_event(false, self.stdout.finish(), None);
        let stderr = output_event(true, self.stderr.finish(), None);
        [stdout, stderr, Some(last)].into_iter().flatten().collect()
    }
}

fn output_event(is_stderr: bool, text: String, position: Option<u64>) -> Option<StreamEvent> {
    if text.is_empty() {
        None
    } else if is_stderr {
        Some(StreamEvent::Stderr { text, position })
    } else {
        Some(StreamEvent::Stdout { text, position })
    }
}

/// Where a streamed answer comes from. It is dropped when the client hangs up.
pub trait EventSource: Send + 'static {
    /// Waits for the next events. Cancelling it must lose nothing. With no events, the answer ends.
    fn events(&mut self) -> impl Future<Output = Vec<StreamEvent>> + Send;
}

/// Returns an answer that is not streamed, and that counts against `key` until it has been sent.
pub fn json(key: &Key, answer: &impl Serialize) -> Result<Response> {
    let bytes = key.buffers.hold(serde_json::to_vec(answer).map_err(Error::failed)?);
    Ok(([(header::CONTENT_TYPE, "application/json")], bytes).into_response())
}

/// Returns an answer with a line for each of `source`'s events.
pub fn stream(key: &Key, source: impl EventSource) -> Response {
    let lines = futures_util::stream::unfold(Some((source, key.buffers.clone())), async |state| {
        let (mut source, buffers) = state?;
        let events = tokio::time::timeout(KEEPALIVE_INTERVAL, source.events()).await;
        let events = events.unwrap_or_else(|_| vec![StreamEvent::Keepalive]);
        let bytes = buffers.hold(events.iter().map(event_line).collect::<Vec<_>>().concat());
        let goes_on = events.last().is_some_and(|event| !event.is_last());
        Some((Ok::<_, Infallible>(bytes), goes_on.then_some((source, buffers))))
    });
    ndjson(Body::from_stream(lines))
}

/// Returns an event as one line of a streamed answer.
pub fn event_line(event: &StreamEvent) -> Vec<u8> {
    // An event has nothing that JSON cannot hold.
    let mut line = serde_json::to_vec(event).unwrap_or_default();
    line.push(b'\n');
    line
}

/// Returns the answer whose body is these lines of JSON.
pub fn ndjson(lines: Body) -> Response {
    let headers =
        [(header::CONTENT_TYPE, "application/x-ndjson"), (header::CACHE_CONTROL, "no-store")];
    (headers, [("x-accel-buffering", "no")], lines).into_response()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_character_that_is_split_between_writes_arrives_whole() {
        let mut decoder = OutputDecoder::default();
        let text =
            |event: Option<StreamEvent>| serde_json::to_value(event).unwrap()["text"].clone();
        let first = serde_json::to_value(decoder.decode(false, b"a\xe2\x82", Some(3))).unwrap();
        assert_eq!(first, serde_json::json!({"type": "stdout", "text": "a", "position": 1}));
        assert_eq!(text(decoder.decode(true, b"\xff", None)), "\u{fffd}");
        assert_eq!(text(decoder.decode(false, b"\xac\xe2", None)), "€");
        assert_eq!(text(decoder.finish(StreamEvent::Keepalive).into_iter().next()), "\u{fffd}");
    }
}
