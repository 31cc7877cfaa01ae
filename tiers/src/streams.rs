//! A job's standard streams, which outlast any one attempt: a rerun reads the same input, and what
//! it writes again is not sent twice.

use std::io::{self, Read, Seek, Write};
use std::pin::Pin;

use rung_wire::MAX_CHUNK;
use tempfile::SpooledTempFile;
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::error::Doing;
use crate::{ByteSize, Error, Event, Outcome, Policy, Result};

/// Recorded input beyond this goes to an unnamed file.
const RECORDED_IN_MEMORY: usize = 8 << 20;

/// A job's standard input. It is read only when the job asks.
pub type Input = Pin<Box<dyn AsyncRead + Send>>;

/// A job's standard streams.
pub struct Streams<'a> {
    pub(crate) stdin: Stdin,
    stdout: Output,
    stderr: Output,
    diverged: bool,
    events: &'a mut (dyn FnMut(Event) + Send),
}

impl<'a> Streams<'a> {
    /// Streams that read `input` and tell `events` of all output.
    pub fn new(policy: &Policy, input: Input, events: &'a mut (dyn FnMut(Event) + Send)) -> Self {
        Self {
            stdin: Stdin { input, record: Record::Off, limit: policy.disk },
            stdout: Output::new(policy.max_output, Event::Stdout),
            stderr: Output::new(policy.max_output, Event::Stderr),
            diverged: false,
            events,
        }
    }

    /// Passes on an event that is not output.
    pub fn tell(&mut self, event: Event) {
        (self.events)(event);
    }

    /// Starts an attempt that may be abandoned.
    pub fn record(&mut self) {
        self.stdin.record = Record::Writing(SpooledTempFile::new(RECORDED_IN_MEMORY), 0);
    }

    /// Goes back to the start, for the next attempt.
    pub fn rewind(&mut self) -> Result<()> {
        for output in [&mut self.stdout, &mut self.stderr] {
            (output.position, output.truncated) = (0, false);
        }
        self.stdin.rewind()
    }

    pub(crate) fn write_stdout(&mut self, bytes: Vec<u8>) {
        let written = self.stdout.write(bytes);
        self.send(written);
    }

    /// Adds to the job's standard error.
    pub fn write_stderr(&mut self, bytes: Vec<u8>) {
        let written = self.stderr.write(bytes);
        self.send(written);
    }

    fn send(&mut self, (diverged, news): (bool, Option<Event>)) {
        if diverged && !std::mem::replace(&mut self.diverged, true) {
            self.tell(Event::Diverged);
        }
        if let Some(event) = news {
            self.tell(event);
        }
    }

    /// Puts the output of the last attempt that ran into `outcome`.
    pub fn finish(mut self, outcome: &mut Outcome, last_attempt_ran: bool) {
        if last_attempt_ran {
            let fell_short = [self.stdout.stop_here(), self.stderr.stop_here()].contains(&true);
            self.send((fell_short, None));
        }
        outcome.truncated = self.stdout.truncated || self.stderr.truncated;
        (outcome.stdout, outcome.stderr) = (self.stdout.sent, self.stderr.sent);
    }
}

struct Output {
    /// What the caller has been given.
    sent: Vec<u8>,
    /// How much of that the present attempt has written.
    position: usize,
    limit: usize,
    truncated: bool,
    event: fn(Vec<u8>) -> Event,
}

impl Output {
    fn new(limit: ByteSize, event: fn(Vec<u8>) -> Event) -> Self {
        let limit = limit.0.try_into().unwrap_or(usize::MAX);
        Self { sent: Vec::new(), position: 0, limit, truncated: false, event }
    }

    /// Gives whether `bytes` differ from what was sent in their place, and what to send now.
    fn write(&mut self, mut bytes: Vec<u8>) -> (bool, Option<Event>) {
        let room = self.limit - self.position;
        self.truncated |= bytes.len() > room;
        bytes.truncate(room);
        let earlier = &self.sent[self.position..];
        let same = earlier.iter().zip(&bytes).take_while(|(old, new)| old == new).count();
        let diverged = same < earlier.len().min(bytes.len());
        self.position += same;
        if same == bytes.len() {
            return (false, None);
        }
        self.stop_here();
        let from = match diverged {
            true => self.sent.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1),
            false => self.position,
        };
        self.sent.extend(&bytes[same..]);
        self.position = self.sent.len();
        (diverged, Some((self.event)(self.sent[from..].into())))
    }

    /// Forgets what only an earlier attempt wrote, and gives whether there was any.
    fn stop_here(&mut self) -> bool {
        let had_more = self.sent.len() > self.position;
        self.sent.truncate(self.position);
        had_more
    }
}

pub(crate) struct Stdin {
    input: Input,
    record: Record,
    limit: ByteSize,
}

enum Record {
    Off,
    Writing(SpooledTempFile, u64),
    Lost(String),
    Reading(SpooledTempFile),
}

impl Stdin {
    /// The next bytes, or none at the end. Cancelling it loses nothing.
    pub async fn next(&mut self) -> Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(MAX_CHUNK);
        if let Record::Reading(file) = &mut self.record {
            file.take(MAX_CHUNK as u64).read_to_end(&mut bytes).doing("read the recorded input")?;
            if !bytes.is_empty() {
                return Ok(bytes);
            }
        }
        self.input.read_buf(&mut bytes).await.doing("read standard input")?;
        if let Record::Writing(file, length) = &mut self.record {
            *length += bytes.len() as u64;
            let kept = match ByteSize(*length) > self.limit {
                true => {
                    Err(io::Error::other(format!("it is over the disk limit of {}", self.limit)))
                }
                false => file.write_all(&bytes),
            };
            if let Err(error) = kept {
                self.record = Record::Lost(error.to_string());
            }
        }
        Ok(bytes)
    }

    fn rewind(&mut self) -> Result<()> {
        match std::mem::replace(&mut self.record, Record::Off) {
            Record::Off => {}
            Record::Writing(mut file, _) | Record::Reading(mut file) => {
                file.rewind().doing("read the recorded input")?;
                self.record = Record::Reading(file);
            }
            Record::Lost(cause) => {
                let message =
                    format!("the job must climb, and the input that it read was not kept: {cause}");
                return Err(Error::unsupported(message).hint("start it with --tier vm"));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Status;

    /// What the caller sees of two attempts, with `!` for a divergence, and the outcome's stdout.
    fn rerun(first: &[&str], second: &[&str]) -> (String, String) {
        let mut seen = String::new();
        let mut events = |event| match event {
            Event::Stdout(bytes) => seen += str::from_utf8(&bytes).unwrap(),
            _ => seen += "!",
        };
        let policy = Policy { max_output: ByteSize(8), ..Policy::default() };
        let mut streams = Streams::new(&policy, Box::pin(tokio::io::empty()), &mut events);
        first.iter().for_each(|piece| streams.write_stdout(piece.as_bytes().into()));
        streams.rewind().unwrap();
        second.iter().for_each(|piece| streams.write_stdout(piece.as_bytes().into()));
        let mut outcome = Outcome::new(Status::Ok);
        streams.finish(&mut outcome, true);
        (seen, String::from_utf8(outcome.stdout).unwrap())
    }

    #[test]
    fn a_rerun_sends_only_what_is_new() {
        for (first, second, seen, kept) in [
            (&["ab", "c"][..], &["a", "bcd", "e"][..], "abcde", "abcde"),
            (&["a\nb1\n"], &["a\nb", "2\nc"], "a\nb1\n!b2\nc", "a\nb2\nc"),
            (&["abc"], &["ab"], "abc!", "ab"),
            (&["123456789"], &["1234", "56789", "0"], "12345678", "12345678"),
            (&[], &["a"], "a", "a"),
        ] {
            assert_eq!(rerun(first, second), (seen.into(), kept.into()), "{first:?} {second:?}");
        }
    }

    #[tokio::test]
    async fn a_rerun_reads_the_same_input_and_then_the_rest() {
        let input = AsyncReadExt::chain(&b"one"[..], &b"two"[..]);
        let mut events = drop;
        let mut streams = Streams::new(&Policy::default(), Box::pin(input), &mut events);
        streams.record();
        assert_eq!(streams.stdin.next().await.unwrap(), b"one");
        streams.rewind().unwrap();
        for expected in [&b"one"[..], b"two", b""] {
            assert_eq!(streams.stdin.next().await.unwrap(), expected);
        }
    }

    #[tokio::test]
    async fn input_too_large_to_keep_stops_a_climb() {
        let policy = Policy { disk: ByteSize(2), ..Policy::default() };
        let mut events = drop;
        let mut streams = Streams::new(&policy, Box::pin(&b"one"[..]), &mut events);
        streams.record();
        streams.stdin.next().await.unwrap();
        assert_eq!(streams.rewind().unwrap_err().status, Status::Unsupported);
    }
}
