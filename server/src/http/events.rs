//! Streamed answers: one line of JSON for each event.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::Body;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use rung_scheduler::{Event, When};
use serde::Serialize;
use utoipa::ToSchema;

use super::asks::{Approval, Call};
use super::result::RunResult;
use crate::{Ask, Done, Fault, Key};

/// Proxies and clients give up on a longer silence.
pub const KEEPALIVE: Duration = Duration::from_secs(15);

/// One line of a streamed answer. More types may be added.
#[derive(Serialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
#[schema(as = Event)]
pub enum Line {
    /// Whole characters. A command's has the position from which its output goes on.
    Stdout {
        text: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        position: Option<u64>,
    },
    /// Likewise.
    Stderr {
        text: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        position: Option<u64>,
    },
    /// The job is leaving wasm.
    Climbed {
        #[schema(value_type = String)]
        when: When,
        reason: String,
    },
    /// After a climb it wrote something else than before. The result has only the new output, and is no success.
    Diverged,
    /// Its packages are being installed.
    Installing,
    /// A warning.
    Note { text: String },
    /// It waits for an approval.
    Approval(Approval),
    /// It waits for a tool.
    Call(Call),
    /// Nothing has happened for a while.
    Keepalive,
    /// The last line of a job or a cell.
    Result {
        #[schema(value_type = RunResult)]
        result: Box<Done>,
    },
    /// The first line of a command.
    Started { pid: u32, position: u64 },
    /// The last line of a command. It is `truncated` if output was lost during a fork or a snapshot.
    Exited { exit_code: Option<u8>, timed_out: bool, truncated: bool },
    /// The last line, if the command could not be followed to its end.
    Error { error: Fault },
}

/// Decodes each of two streams, and keeps the start of a character until its end comes.
#[derive(Default)]
pub struct Decoder([Vec<u8>; 2]);

impl Decoder {
    pub fn line(&mut self, is_stderr: bool, bytes: &[u8], position: Option<u64>) -> Option<Line> {
        let held = &mut self.0[usize::from(is_stderr)];
        held.extend(bytes);
        let last = held.utf8_chunks().last().map(|chunk| chunk.invalid());
        let unfinished =
            last.filter(|it| str::from_utf8(it).is_err_and(|why| why.error_len().is_none()));
        let rest = held.split_off(held.len() - unfinished.map_or(0, <[u8]>::len));
        let position = position.map(|end| end.saturating_sub(rest.len() as u64));
        text_line(is_stderr, &std::mem::replace(held, rest), position)
    }

    /// What is left at the end, and then `last`.
    pub fn finish(&mut self, last: Line) -> Vec<Line> {
        let rest = [false, true]
            .map(|is_stderr| text_line(is_stderr, &self.0[usize::from(is_stderr)], None));
        rest.into_iter().flatten().chain([last]).collect()
    }
}

fn text_line(is_stderr: bool, bytes: &[u8], position: Option<u64>) -> Option<Line> {
    let text = Some(String::from_utf8_lossy(bytes).into_owned()).filter(|it| !it.is_empty())?;
    Some(if is_stderr { Line::Stderr { text, position } } else { Line::Stdout { text, position } })
}

impl Line {
    pub fn of_event(event: Event, decoder: &mut Decoder) -> Option<Self> {
        match event {
            Event::Stdout(bytes) => decoder.line(false, &bytes, None),
            Event::Stderr(bytes) => decoder.line(true, &bytes, None),
            Event::Climbed(it) => Some(Self::Climbed { when: it.when, reason: it.reason }),
            Event::Diverged => Some(Self::Diverged),
            Event::Installing => Some(Self::Installing),
            Event::Note(text) => Some(Self::Note { text }),
            _ => None,
        }
    }

    pub fn of_ask(ask: &Ask) -> Option<Self> {
        Approval::of(ask).map(Self::Approval).or_else(|| Call::of(ask).map(Self::Call))
    }

    fn is_last(&self) -> bool {
        matches!(self, Self::Result { .. } | Self::Exited { .. } | Self::Error { .. })
    }
}

/// Where a streamed answer comes from. It is dropped when the client hangs up.
pub trait Source: Send + 'static {
    /// Cancelling it must lose nothing. With no lines, the answer ends.
    fn lines(&mut self) -> impl Future<Output = Vec<Line>> + Send;
}

/// An answer that is not streamed, and may be large.
pub fn whole(key: &Key, answer: &impl Serialize) -> Result<Response, Fault> {
    let bytes = key.buffers.hold(serde_json::to_vec(answer).map_err(Fault::failed)?);
    Ok(([(header::CONTENT_TYPE, "application/json")], bytes).into_response())
}

pub fn stream(key: &Key, source: impl Source) -> Response {
    let lines = futures_util::stream::unfold(Some((source, key.buffers.clone())), async |both| {
        let ((mut source, buffers), mut bytes) = (both?, Vec::new());
        let lines =
            tokio::time::timeout(KEEPALIVE, source.lines()).await.unwrap_or(vec![Line::Keepalive]);
        for line in &lines {
            serde_json::to_writer(&mut bytes, line).ok()?;
            bytes.push(b'\n');
        }
        let goes_on = lines.last().is_some_and(|line| !line.is_last());
        Some((Ok::<_, Infallible>(buffers.hold(bytes)), goes_on.then_some((source, buffers))))
    });
    self::lines(Body::from_stream(lines))
}

/// The answer whose body is these lines.
pub fn lines(body: Body) -> Response {
    let headers =
        [(header::CONTENT_TYPE, "application/x-ndjson"), (header::CACHE_CONTROL, "no-store")];
    (headers, [("x-accel-buffering", "no")], body).into_response()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_character_that_is_split_between_writes_arrives_whole() {
        let mut decoder = Decoder::default();
        let text = |line: Option<Line>| serde_json::to_value(line).unwrap()["text"].clone();
        let first = serde_json::to_value(decoder.line(false, b"a\xe2\x82", Some(3))).unwrap();
        assert_eq!(first, serde_json::json!({"type": "stdout", "text": "a", "position": 1}));
        assert_eq!(text(decoder.line(true, b"\xff", None)), "\u{fffd}");
        assert_eq!(text(decoder.line(false, b"\xac\xe2", None)), "€");
        assert_eq!(text(decoder.finish(Line::Keepalive).into_iter().next()), "\u{fffd}");
    }
}
