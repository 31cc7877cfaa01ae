//! One output stream: its head, which is sent as it comes, and its tail, which waits for the end.

use std::collections::VecDeque;

use crate::{ByteSize, Event};

/// The most of the limit that is kept for the tail.
const MAX_TAIL: usize = 1 << 20;
/// Under this limit, the line that marks a cut would take too much of the room.
const LEAST_FOR_MARK: usize = 256;

pub struct Output {
    /// What the caller has been given.
    pub sent: Vec<u8>,
    /// How much of that the present attempt has written.
    position: usize,
    tail: VecDeque<u8>,
    /// The bytes between head and tail that are gone.
    cut: u64,
    limit: usize,
    event: fn(Vec<u8>) -> Event,
}

impl Output {
    pub fn new(limit: ByteSize, event: fn(Vec<u8>) -> Event) -> Self {
        let limit = limit.0.try_into().unwrap_or(usize::MAX);
        Self { sent: Vec::new(), position: 0, tail: VecDeque::new(), cut: 0, limit, event }
    }

    /// The bytes of the head, but for the end of a character.
    pub fn head(&self) -> usize {
        self.limit - (self.limit / 2).min(MAX_TAIL)
    }

    pub fn is_cut(&self) -> bool {
        self.cut > 0
    }

    /// Goes back to the start, for the next attempt.
    pub fn rewind(&mut self) {
        (self.position, self.cut, self.tail) = (0, 0, VecDeque::new());
    }

    /// Gives whether `bytes` differ from what was sent in their place, and what to send now.
    pub fn write(&mut self, mut bytes: Vec<u8>) -> (bool, Option<Event>) {
        let mut end = 0;
        if self.tail.is_empty() && self.cut == 0 {
            end = self.head().saturating_sub(self.position).min(bytes.len());
            let most = self.head().saturating_add(3).min(self.limit) - self.position;
            while end < most && bytes.get(end).is_some_and(is_inside_character) {
                end += 1;
            }
        }
        self.tail.extend(bytes.drain(end..));
        self.shorten_tail(self.limit - self.position - end);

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

    fn shorten_tail(&mut self, room: usize) {
        self.cut += self.tail.drain(..self.tail.len().saturating_sub(room)).len() as u64;
    }

    /// Forgets what only an earlier attempt wrote, and gives whether there was any.
    pub fn stop_here(&mut self) -> bool {
        let had_more = self.sent.len() > self.position;
        self.sent.truncate(self.position);
        had_more
    }

    /// Adds the tail to what has been sent, after a line that marks any cut.
    pub fn send_tail(&mut self) -> Option<Event> {
        let mark = |cut: u64| format!("\n[rung cut {cut} bytes here]\n").into_bytes();
        let mut rest = Vec::new();
        if self.is_cut() {
            let is_marked = self.limit >= LEAST_FOR_MARK;
            let longest = if is_marked { mark(self.cut + self.limit as u64).len() } else { 0 };
            self.shorten_tail(self.tail.len().saturating_sub(longest));
            let partial = self.tail.iter().take(3).take_while(|it| is_inside_character(it)).count();
            self.shorten_tail(self.tail.len() - partial);
            rest.extend(is_marked.then(|| mark(self.cut)).into_iter().flatten());
        }
        rest.extend(self.tail.drain(..));
        self.sent.extend(&rest);
        (!rest.is_empty()).then(|| (self.event)(rest))
    }
}

/// The head and the tail of a stream, kept as a job's are.
pub struct Clipped(Output);

impl Clipped {
    /// Keeps at most `limit`.
    pub fn new(limit: ByteSize) -> Self {
        Self(Output::new(limit, Event::Stdout))
    }

    /// Adds to it.
    pub fn write(&mut self, bytes: Vec<u8>) {
        self.0.write(bytes);
    }

    /// Whether any has been left out.
    pub fn is_cut(&self) -> bool {
        self.0.is_cut()
    }

    /// What is kept, with a line that marks any cut.
    pub fn finish(mut self) -> Vec<u8> {
        self.0.send_tail();
        self.0.sent
    }
}

fn is_inside_character(byte: &u8) -> bool {
    byte & 0xc0 == 0x80
}

#[cfg(test)]
mod tests {
    use crate::{ByteSize, Event, Outcome, Policy, Status, Stdin, Streams};

    /// What the caller sees of two attempts, with `!` for a divergence, and the outcome's stdout.
    fn rerun(limit: u64, first: &[&str], second: &[&str]) -> (String, String, bool) {
        let mut seen = String::new();
        let mut events = |event| match event {
            Event::Stdout(bytes) => seen += str::from_utf8(&bytes).unwrap(),
            _ => seen += "!",
        };
        let policy = Policy { max_output: ByteSize(limit), ..Policy::default() };
        let mut stdin = Stdin::empty();
        let mut streams = Streams::new(&policy, &mut stdin, &mut events);
        first.iter().for_each(|piece| streams.write_stdout(piece.as_bytes().into()));
        streams.rewind_output();
        second.iter().for_each(|piece| streams.write_stdout(piece.as_bytes().into()));
        let mut outcome = Outcome::new(Status::Ok);
        streams.finish(&mut outcome, true);
        (seen, String::from_utf8(outcome.stdout).unwrap(), outcome.truncated)
    }

    #[test]
    fn a_rerun_sends_only_what_is_new() {
        for (first, second, seen, kept) in [
            (&["ab", "c"][..], &["a", "bcd", "e"][..], "abcde", "abcde"),
            (&["a\nb1\n"], &["a\nb", "2\nc"], "a\nb1\n!b2\nc", "a\nb2\nc"),
            (&["abc"], &["ab"], "abc!", "ab"),
            (&["123456789"], &["1234", "56789", "0ab"], "1234567890ab", "1234567890ab"),
            (&[], &["a"], "a", "a"),
        ] {
            let expected = (seen.into(), kept.into(), false);
            assert_eq!(rerun(12, first, second), expected, "{first:?} {second:?}");
        }
    }

    #[test]
    fn a_cut_keeps_the_head_and_the_tail_and_whole_characters() {
        assert_eq!(rerun(8, &["12345678x"], &["123", "456789", "0"]).0, "12347890");
        assert_eq!(rerun(8, &[], &["abcé--é", "yz"]).1, "abcéyz");
        assert_eq!(rerun(0, &[], &["é"]), (String::new(), String::new(), true));

        let (seen, kept, is_cut) = rerun(300, &[], &[&"a".repeat(500), &"z".repeat(500)]);
        let expected =
            format!("{}\n[rung cut 728 bytes here]\n{}", "a".repeat(150), "z".repeat(122));
        assert_eq!((&seen, &kept, is_cut), (&expected, &expected, true));
    }
}
