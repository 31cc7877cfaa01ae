//! A cell's answer, which is lines of JSON.

use std::future::pending;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use axum::body::{Body, Bytes};
use serde::Serialize;
use serde_json::json;
use tokio::time::{Instant, sleep_until};

use super::results::{Fate, Trouble};
use crate::failure::Result;
use crate::outlet::Outlet;

/// Output is gathered for this long, as Jupyter does, so that one `print` is one message.
const GATHER: Duration = Duration::from_millis(100);
/// Long enough for the cell to end, if the traceback is the cell's own error.
const GATHER_TRACEBACK: Duration = Duration::from_secs(1);
const TRACEBACK: &[u8] = b"Traceback (most recent call last):";
pub const CUT: &str = "the cell's output or results were cut at the limit";
const NO_DATA: &[u8] =
    b"rung: a table has no `data`, since all of it does not fit in the output limit; save it to a file\n";
const MAX_GATHERED: usize = 64 << 10;

pub struct Lines {
    outlet: Outlet,
    /// Of standard output, and of standard error.
    gathered: [Vec<u8>; 2],
    due: Option<Instant>,
}

/// What a cell's driver must see to, beside the cell itself.
pub enum Need {
    Flush,
    /// The client has hung up.
    Interrupt,
}

impl Lines {
    pub fn open() -> (Self, Body) {
        let (outlet, body) = Outlet::open(Bytes::from_static(b"{\"type\":\"keepalive\"}\n"));
        (Self { outlet, gathered: Default::default(), due: None }, body)
    }

    pub async fn send(&self, line: &(impl Serialize + Sync)) {
        let mut bytes = serde_json::to_vec(line).unwrap_or_default();
        bytes.push(b'\n');
        self.outlet.send(bytes).await;
    }

    pub async fn write(&mut self, is_stderr: bool, bytes: &[u8]) {
        let gathered = &mut self.gathered[usize::from(is_stderr)];
        if is_stderr && gathered.is_empty() && bytes.starts_with(TRACEBACK) {
            self.due = Some(Instant::now() + GATHER_TRACEBACK);
        }
        gathered.extend_from_slice(bytes);
        self.due.get_or_insert_with(|| Instant::now() + GATHER);
        if gathered.len() >= MAX_GATHERED {
            self.flush().await;
        }
    }

    /// The runner also prints a cell's traceback, which E2B gives only in the error.
    pub fn take_back(&mut self, traceback: &str) {
        let [_, stderr] = &mut self.gathered;
        if stderr.ends_with(traceback.as_bytes()) {
            stderr.truncate(stderr.len() - traceback.len());
        }
    }

    pub async fn need(&self) -> Need {
        let due = async {
            match self.due {
                Some(due) => sleep_until(due).await,
                None => pending().await,
            }
        };
        tokio::select! {
            () = self.outlet.closed() => Need::Interrupt,
            () = due => Need::Flush,
        }
    }

    pub async fn flush(&mut self) {
        self.release(whole).await;
        let has_more = self.gathered.iter().any(|rest| whole(rest) > 0);
        self.due = has_more.then(|| Instant::now() + GATHER);
    }

    async fn release(&mut self, length: fn(&[u8]) -> usize) {
        for (stream, kind) in ["stdout", "stderr"].into_iter().enumerate() {
            let gathered = &mut self.gathered[stream];
            let bytes: Vec<u8> = gathered.drain(..length(gathered)).collect();
            if !bytes.is_empty() {
                let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
                let (text, now) = (String::from_utf8_lossy(&bytes), now.as_nanos());
                self.send(&json!({ "type": kind, "text": text, "timestamp": now })).await;
            }
        }
    }

    pub async fn finish(mut self, ran: Result<Fate>) {
        self.release(<[u8]>::len).await;
        let mut fate = match ran {
            Ok(fate) => fate,
            Err(failure) if failure.is_gone() => return self.outlet.cut().await,
            Err(failure) => Trouble::new("SandboxError", failure.message).into(),
        };
        let error = fate.error.take();
        for result in fate.into_results() {
            if result.lacks_data {
                self.write(true, NO_DATA).await;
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

/// The length of its whole lines, or else of its whole characters.
fn whole(bytes: &[u8]) -> usize {
    if let Some(last) = bytes.iter().rposition(|byte| *byte == b'\n') {
        return last + 1;
    }
    let tail = bytes.utf8_chunks().last().map(|chunk| chunk.invalid()).unwrap_or_default();
    let may_go_on = str::from_utf8(tail).is_err_and(|error| error.error_len().is_none());
    bytes.len() - if may_go_on { tail.len() } else { 0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_message_ends_inside_a_character() {
        for (bytes, length) in [(&b"a\nb"[..], 2), (b"ab", 2), (b"a\xe2\x82", 1), (b"a\xff", 2)] {
            assert_eq!(whole(bytes), length, "{bytes:?}");
        }
    }
}
