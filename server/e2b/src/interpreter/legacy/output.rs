//! Finds the end of a cell in a legacy kernel's two streams.
//!
//! Each stream ends with a mark, which is NUL and the kernel's name, and the rest of that line. On
//! standard output the rest is the cell's result, as JSON.

use std::mem::take;

use crate::interpreter::results::{CellError, CellResult};

/// What a report may take beyond its outputs.
const REPORT_SLACK: usize = 4 << 20;

pub struct KernelOutput {
    mark: Vec<u8>,
    /// Standard output, and standard error.
    streams: [Stream; 2],
    /// The most that is kept of each stream, and of the outputs.
    limit: usize,
}

#[derive(Default)]
struct Stream {
    /// What may be the start of the mark, or once that is found, the line after it.
    held: Vec<u8>,
    has_mark: bool,
    has_ended: bool,
    written: usize,
}

impl KernelOutput {
    pub fn new(name: &str, limit: u64) -> Self {
        let limit = usize::try_from(limit).unwrap_or(usize::MAX);
        Self { mark: format!("\0{name}").into(), streams: Default::default(), limit }
    }

    /// Reads the next bytes of a stream, and returns those that are the cell's own output.
    pub fn take(&mut self, is_stderr: bool, bytes: &[u8]) -> Vec<u8> {
        let stream = &mut self.streams[usize::from(is_stderr)];
        let mark = self.mark.as_slice();
        let most = self.limit.saturating_add(REPORT_SLACK);
        if stream.has_mark {
            stream.add_to_line(bytes, most);
            return Vec::new();
        }
        let mut output = [&take(&mut stream.held), bytes].concat();
        let may_start = |at: &usize| output[*at..].iter().zip(mark).all(|(a, b)| a == b);
        let rest = output.split_off((0..output.len()).find(may_start).unwrap_or(output.len()));
        match rest.strip_prefix(mark) {
            Some(line) => {
                stream.has_mark = true;
                stream.add_to_line(line, most);
            }
            None => stream.held = rest,
        }
        let room = self.limit.saturating_sub(stream.written);
        stream.written = stream.written.saturating_add(output.len());
        output.truncate(room);
        output
    }

    /// Returns how the cell ended, once both streams have.
    pub fn result(&self) -> Option<CellResult> {
        self.streams.iter().all(|stream| stream.has_ended).then(|| {
            let message = "the cell's results are past the output limit, or are not valid";
            serde_json::from_slice(&self.streams[0].held)
                .unwrap_or_else(|_| CellError::new("Quota", message).into())
        })
    }

    pub fn is_cut(&self) -> bool {
        self.streams.iter().any(|stream| stream.written > self.limit)
    }
}

impl Stream {
    fn add_to_line(&mut self, bytes: &[u8], most: usize) {
        if !self.has_ended {
            let end = bytes.iter().position(|byte| *byte == b'\n');
            let length = end.unwrap_or(bytes.len()).min(most.saturating_sub(self.held.len()));
            self.held.extend_from_slice(&bytes[..length]);
            self.has_ended = end.is_some();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_end_is_found_wherever_the_stream_is_split() {
        let stdout = b"a\0n\0\0no{\"value\": \"1\"}\nlater";
        for size in 1..=stdout.len() {
            let mut kernel = KernelOutput::new("no", 100);
            let output: Vec<u8> =
                stdout.chunks(size).flat_map(|chunk| kernel.take(false, chunk)).collect();
            assert_eq!(output, b"a\0n\0");
            assert!(kernel.result().is_none());
            assert_eq!(kernel.take(true, b"b\0no\n"), b"b");
            assert_eq!(kernel.result().unwrap().value.as_deref(), Some("1"));
        }
    }
}
