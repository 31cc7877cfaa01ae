//! A cell's answer, which is lines of JSON.

use std::future::pending;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use axum::body::{Body, Bytes};
use rung_server::Utf8Chunker;
use serde::Serialize;
use serde_json::json;
use tokio::time::{Instant, sleep_until};

use super::results::{CellError, CellResult};
use crate::failure::Result;
use crate::response_stream::ResponseStream;

/// Output is gathered for this long, as Jupyter does, so that one `print` is one message.
const GATHER_INTERVAL: Duration = Duration::from_millis(100);
/// A traceback is gathered for long enough that its cell ends, if it is the cell's own error.
const TRACEBACK_GATHER_INTERVAL: Duration = Duration::from_secs(1);
const TRACEBACK: &[u8] = b"Traceback (most recent call last):";
pub const CUT: &str = "the cell's output or results were cut at the limit";
const NO_DATA: &str =
    "a table has no `data`, since all of it does not fit in the output limit; save it to a file";
const MAX_GATHERED: usize = 64 << 10;

pub struct Lines {
    response: ResponseStream,
    /// What has not been sent of standard output, and of standard error.
    gathered: [Vec<u8>; 2],
    due: Option<Instant>,
}

/// What happens to an answer while its cell runs.
pub enum LinesEvent {
    /// Output has been gathered for long enough.
    FlushIsDue,
    /// The client has hung up.
    ClientLeft,
}

impl Lines {
    pub fn open() -> (Self, Body) {
        let (response, body) =
            ResponseStream::open(Bytes::from_static(b"{\"type\":\"keepalive\"}\n"));
        (Self { response, gathered: Default::default(), due: None }, body)
    }

    pub async fn send(&self, line: &(impl Serialize + Sync)) {
        let mut bytes = serde_json::to_vec(line).unwrap_or_default();
        bytes.push(b'\n');
        self.response.send(bytes).await;
    }

    pub async fn write(&mut self, is_stderr: bool, bytes: &[u8]) {
        let gathered = &mut self.gathered[usize::from(is_stderr)];
        if is_stderr && gathered.is_empty() && bytes.starts_with(TRACEBACK) {
            self.due = Some(Instant::now() + TRACEBACK_GATHER_INTERVAL);
        }
        gathered.extend_from_slice(bytes);
        self.due.get_or_insert_with(|| Instant::now() + GATHER_INTERVAL);
        if gathered.len() >= MAX_GATHERED {
            self.flush().await;
        }
    }

    /// Writes a line of rung's own on the cell's standard error.
    pub async fn warn(&mut self, warning: &str) {
        self.write(true, format!("rung: {warning}\n").as_bytes()).await;
    }

    /// Removes the traceback that the runner has printed, since E2B has it only in the error.
    pub fn remove_traceback(&mut self, traceback: &str) {
        let [_, stderr] = &mut self.gathered;
        if stderr.ends_with(traceback.as_bytes()) {
            stderr.truncate(stderr.len() - traceback.len());
        }
    }

    pub async fn next_event(&self) -> LinesEvent {
        let due = async {
            match self.due {
                Some(due) => sleep_until(due).await,
                None => pending().await,
            }
        };
        tokio::select! {
            () = self.response.closed() => LinesEvent::ClientLeft,
            () = due => LinesEvent::FlushIsDue,
        }
    }

    pub async fn flush(&mut self) {
        self.release(sendable_len).await;
        let has_more = self.gathered.iter().any(|rest| sendable_len(rest) > 0);
        self.due = has_more.then(|| Instant::now() + GATHER_INTERVAL);
    }

    async fn release(&mut self, length: fn(&[u8]) -> usize) {
        for (stream, kind) in ["stdout", "stderr"].into_iter().enumerate() {
            let gathered = &mut self.gathered[stream];
            let bytes: Vec<u8> = gathered.drain(..length(gathered)).collect();
            if !bytes.is_empty() {
                let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
                let text = String::from_utf8_lossy(&bytes);
                let now = now.as_nanos();
                self.send(&json!({ "type": kind, "text": text, "timestamp": now })).await;
            }
        }
    }

    pub async fn finish(mut self, ended: Result<CellResult>) {
        self.release(<[u8]>::len).await;
        let mut cell = match ended {
            Ok(cell) => cell,
            Err(failure) => {
                failure.log();
                if failure.is_gone() {
                    return self.response.abort().await;
                }
                CellError::new("SandboxError", failure.message).into()
            }
        };
        let error = cell.error.take();
        for result in cell.into_results() {
            if result.lacks_data {
                self.warn(NO_DATA).await;
                self.flush().await;
            }
            self.send(&result).await;
        }
        if let Some(error) = error {
            self.send(&error.into_line()).await;
        }
        self.send(&json!({ "type": "end_of_execution" })).await;
    }
}

/// Returns the length of the whole lines in `bytes`, or else of the whole characters.
fn sendable_len(bytes: &[u8]) -> usize {
    let last_line_feed = bytes.iter().rposition(|byte| *byte == b'\n');
    last_line_feed.map_or_else(|| Utf8Chunker::complete_len(bytes), |last| last + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_message_ends_inside_a_character() {
        for (bytes, length) in [(&b"a\nb"[..], 2), (b"ab", 2), (b"a\xe2\x82", 1), (b"a\xff", 2)] {
            assert_eq!(sendable_len(bytes), length, "{bytes:?}");
        }
    }
}
