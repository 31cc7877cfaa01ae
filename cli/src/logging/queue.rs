//! Log lines on their way to stderr. A thread writes them, so that a slow reader holds up no request.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;
use std::{mem, thread};

use parking_lot::{Condvar, Mutex};

/// The bytes that may wait. Further lines are dropped, and counted.
const MAX_QUEUED: usize = 4 << 20;

/// A bounded queue of whole lines. Its clones share it.
#[derive(Clone, Default)]
pub struct LogQueue(Arc<Shared>);

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    lines: String,
    dropped: u64,
    is_writing: bool,
}

impl State {
    fn is_empty(&self) -> bool {
        self.lines.is_empty() && self.dropped == 0
    }
}

impl LogQueue {
    /// Starts the thread that writes to `output`. `describe_drops` returns the line that says how
    /// many were dropped.
    pub fn start(
        mut output: impl Write + Send + 'static,
        describe_drops: impl Fn(u64) -> String + Send + 'static,
    ) -> io::Result<Self> {
        let queue = Self::default();
        let shared = queue.0.clone();
        thread::Builder::new().name("log".into()).spawn(move || {
            loop {
                let (mut lines, dropped) = shared.next_batch();
                if dropped > 0 {
                    lines += &describe_drops(dropped);
                }
                // One write each, which a pipe keeps whole among those of other processes.
                for line in lines.split_inclusive('\n') {
                    // There is nowhere to report a log that cannot be written.
                    let _ = output.write_all(line.as_bytes());
                }
            }
        })?;
        Ok(queue)
    }

    /// Queues a line, or drops it if the queue is full. This never waits for the reader.
    pub fn push(&self, line: &str) {
        let mut state = self.0.state.lock();
        if state.lines.len() + line.len() > MAX_QUEUED {
            state.dropped += 1;
        } else {
            state.lines += line;
        }
        self.0.changed.notify_all();
    }

    /// Waits until the queued lines have been written, for at most `timeout`.
    pub fn flush(&self, timeout: Duration) {
        let mut state = self.0.state.lock();
        let is_busy = |state: &mut State| state.is_writing || !state.is_empty();
        self.0.changed.wait_while_for(&mut state, is_busy, timeout);
    }
}

impl Shared {
    /// Waits for lines, and returns them with the count of those that were dropped.
    fn next_batch(&self) -> (String, u64) {
        let mut state = self.state.lock();
        state.is_writing = false;
        self.changed.notify_all();
        self.changed.wait_while(&mut state, |state| state.is_empty());
        state.is_writing = true;
        (mem::take(&mut state.lines), mem::take(&mut state.dropped))
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};

    use super::*;

    #[test]
    fn a_full_pipe_costs_lines_and_never_blocks() {
        let (reader, writer) = io::pipe().unwrap();
        let queue = LogQueue::start(writer, |count| format!("{count}\n")).unwrap();
        let line = "x".repeat(1023) + "\n";
        let sent = 3 * MAX_QUEUED / line.len();
        for _ in 0..sent {
            queue.push(&line);
        }
        queue.flush(Duration::from_millis(10));

        let mut lines = BufReader::new(reader).lines();
        let mut written = 0;
        let mut dropped = 0;
        while written + dropped < sent {
            match lines.next().unwrap().unwrap().parse::<usize>() {
                Ok(count) => dropped += count,
                Err(_) => written += 1,
            }
        }
        assert_eq!(written + dropped, sent);
        assert!(written > 0 && dropped > 0);
    }
}
