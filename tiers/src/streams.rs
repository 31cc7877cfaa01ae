//! The standard streams of one job or cell. What a rerun writes again is not sent twice.

use std::sync::Arc;

use rung_wire::Window;
use tokio::sync::{Notify, watch};

use crate::{ByteSize, Event, Outcome, Policy, Stdin};

/// Does to a session's running cell what Ctrl-C would. Clones reach the same session.
#[derive(Debug, Clone, Default)]
pub struct Interrupter(pub(crate) Arc<Notify>);

impl Interrupter {
    /// Does nothing if no cell's own code is running.
    pub fn interrupt(&self) {
        self.0.notify_waiters();
    }
}

/// The standard streams of one job or cell.
pub struct Streams<'a> {
    /// Its input.
    pub stdin: &'a mut Stdin,
    /// What can interrupt it.
    pub interrupter: Interrupter,
    /// The size of its terminal.
    pub window: Option<watch::Receiver<Window>>,
    stdout: Output,
    stderr: Output,
    diverged: bool,
    events: &'a mut (dyn FnMut(Event) + Send),
}

impl<'a> Streams<'a> {
    /// Streams that read `stdin` and tell `events` of all output.
    pub fn new(
        policy: &Policy,
        stdin: &'a mut Stdin,
        events: &'a mut (dyn FnMut(Event) + Send),
    ) -> Self {
        Self {
            stdin,
            interrupter: Interrupter::default(),
            window: None,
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

    /// The standard output so far.
    pub fn stdout(&self) -> &[u8] {
        &self.stdout.sent
    }

    /// Takes the output back to its start, for the next attempt.
    pub fn rewind_output(&mut self) {
        for output in [&mut self.stdout, &mut self.stderr] {
            (output.position, output.truncated) = (0, false);
        }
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
        outcome.truncated |= self.stdout.truncated || self.stderr.truncated;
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
        let mut stdin = Stdin::empty();
        let mut streams = Streams::new(&policy, &mut stdin, &mut events);
        first.iter().for_each(|piece| streams.write_stdout(piece.as_bytes().into()));
        streams.rewind_output();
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
}
