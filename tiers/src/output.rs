//! One output stream: its head, which is sent as it comes, and its tail, which waits for the end.

mod caller;
mod hold;
mod repeatable;
mod repeats;

use std::collections::VecDeque;

pub use self::caller::{Backlog, OutputUse};
pub use self::hold::{Hold, Piece, Rerun};
use self::repeats::{Fingerprint, Repeats};
use crate::ByteSize;

/// The most of the limit that is kept for the tail.
const MAX_TAIL: usize = 1 << 20;
/// Under this limit, the line that marks a cut would take too much of the room.
const LEAST_FOR_MARK: usize = 256;

/// One output stream of a job, over all of its attempts.
pub struct Output {
    /// The present attempt's head, and at its end its tail too.
    kept: Vec<u8>,
    tail: VecDeque<u8>,
    /// The bytes between head and tail that are gone.
    cut: u64,
    limit: usize,
    /// Whether all that follows the head is sent as it comes too, and only not kept.
    pub is_uncapped: bool,
    /// What has been sent and not kept.
    unkept: Fingerprint,
    /// Whether a rerun may write lines of its own between those that it repeats.
    pub allows_new_lines: bool,
    /// What an abandoned attempt sent, until the present one has caught up with it.
    earlier: Option<Repeats>,
    has_diverged: bool,
}

impl Output {
    pub fn new(limit: ByteSize) -> Self {
        Self {
            kept: Vec::new(),
            tail: VecDeque::new(),
            cut: 0,
            limit: limit.0.try_into().unwrap_or(usize::MAX),
            is_uncapped: false,
            unkept: Fingerprint::default(),
            allows_new_lines: false,
            earlier: None,
            has_diverged: false,
        }
    }

    /// Returns the size of the head, but for the end of a character.
    pub fn head(&self) -> usize {
        self.limit - (self.limit / 2).min(MAX_TAIL)
    }

    /// Returns the present attempt's head so far.
    pub fn kept(&self) -> &[u8] {
        &self.kept
    }

    pub fn is_cut(&self) -> bool {
        self.cut > 0
    }

    /// Whether a rerun has contradicted what was sent before it.
    pub fn has_diverged(&self) -> bool {
        self.has_diverged
    }

    /// Goes back to the start, for the next attempt.
    pub fn rewind(&mut self) {
        let kept = std::mem::take(&mut self.kept);
        let unkept = std::mem::take(&mut self.unkept);
        self.earlier = Some(match self.earlier.take() {
            Some(earlier) => earlier.restarted(),
            None => Repeats::new(kept, unkept, self.allows_new_lines),
        });
        self.cut = 0;
        self.tail.clear();
    }

    /// Goes on as if an abandoned attempt had sent these bytes.
    pub fn take_over(&mut self, sent: Vec<u8>) {
        self.earlier = Some(Repeats::new(sent, Fingerprint::default(), self.allows_new_lines));
    }

    /// Takes away what an abandoned attempt sent, unless the present one has caught up with it.
    pub fn take_earlier(&mut self) -> Option<Vec<u8>> {
        self.earlier.take().map(Repeats::into_sent)
    }

    /// Takes the next bytes, and returns what to send now. Unless the attempt `may_be_rerun`, nothing is remembered for that.
    pub fn write(&mut self, mut bytes: Vec<u8>, may_be_rerun: bool) -> Vec<u8> {
        let mut end = 0;
        if self.tail.is_empty() && self.cut == 0 {
            end = self.head().saturating_sub(self.kept.len()).min(bytes.len());
            let most = self.head().saturating_add(3).min(self.limit) - self.kept.len();
            while !self.is_uncapped && end < most && bytes.get(end).is_some_and(is_inside_character)
            {
                end += 1;
            }
        }
        self.kept.extend(&bytes[..end]);
        if !self.is_uncapped {
            self.tail.extend(bytes.drain(end..));
            self.shorten_tail(self.limit - self.kept.len());
        } else if may_be_rerun {
            self.unkept.add(&bytes[end..]);
        }
        self.without_repeats(bytes, false)
    }

    fn without_repeats(&mut self, bytes: Vec<u8>, is_last: bool) -> Vec<u8> {
        let Some(earlier) = &mut self.earlier else { return bytes };
        let news = earlier.filter(&bytes, is_last);
        self.has_diverged |= earlier.has_diverged();
        if earlier.is_done() {
            self.earlier = None;
        }
        news
    }

    fn shorten_tail(&mut self, room: usize) {
        self.cut += self.tail.drain(..self.tail.len().saturating_sub(room)).len() as u64;
    }

    /// Ends the stream. Returns what is left to send: the tail, after a line that marks any cut.
    pub fn end(&mut self) -> Vec<u8> {
        let mark = |cut: u64| format!("\n[rung cut {cut} bytes here]\n").into_bytes();
        let mut rest = Vec::new();
        if self.is_cut() {
            let is_marked = self.limit >= LEAST_FOR_MARK;
            let longest = if is_marked { mark(self.cut + self.limit as u64).len() } else { 0 };
            self.shorten_tail(self.tail.len().saturating_sub(longest));
            let partial =
                self.tail.iter().take(3).take_while(|byte| is_inside_character(byte)).count();
            self.shorten_tail(self.tail.len() - partial);
            rest.extend(is_marked.then(|| mark(self.cut)).into_iter().flatten());
        }
        rest.extend(self.tail.drain(..));
        self.kept.extend(&rest);
        self.without_repeats(rest, true)
    }

    /// Ends the stream with what an abandoned attempt sent, if its rerun never got that far.
    pub fn fall_back(&mut self) {
        if let Some(sent) = self.take_earlier() {
            self.kept = sent;
            self.tail.clear();
        }
    }

    pub fn into_kept(self) -> Vec<u8> {
        self.kept
    }
}

/// The head and the tail of a stream, kept as a job's are.
pub struct Clipped(Output);

impl Clipped {
    /// Keeps at most `limit`.
    pub fn new(limit: ByteSize) -> Self {
        Self(Output::new(limit))
    }

    /// Adds bytes at the end.
    pub fn write(&mut self, bytes: Vec<u8>) {
        self.0.write(bytes, false);
    }

    /// Whether any bytes have been left out.
    pub fn is_cut(&self) -> bool {
        self.0.is_cut()
    }

    /// Returns what is kept, with a line that marks any cut.
    pub fn finish(mut self) -> Vec<u8> {
        self.0.end();
        self.0.into_kept()
    }
}

fn is_inside_character(byte: &u8) -> bool {
    byte & 0xc0 == 0x80
}

#[cfg(test)]
mod tests {
    use super::{Backlog, OutputUse};
    use crate::{ByteSize, Event, JobSettings, Outcome, Status, Stdin, Streams};

    /// What the caller sees of two attempts, with `!` for a divergence, and the outcome.
    fn attempts(
        output: OutputUse,
        limit: u64,
        first: &[&str],
        second: &[&str],
    ) -> (String, Outcome) {
        let mut seen = String::new();
        let mut events = |event| match event {
            Event::Stdout(bytes) => seen += str::from_utf8(&bytes).unwrap(),
            _ => seen += "!",
        };
        let mut settings = JobSettings { output, ..JobSettings::default() };
        settings.policy.max_output = ByteSize(limit);
        let mut stdin = Stdin::empty();
        let mut streams = Streams::new(&settings.policy, &mut stdin, &mut events);
        streams.follow(&settings);
        for piece in first.iter() {
            streams.write_stdout(piece.as_bytes().into());
        }
        streams.rewind_output();
        for piece in second.iter() {
            streams.write_stdout(piece.as_bytes().into());
        }
        let mut outcome = Outcome::new(Status::Ok);
        streams.finish(&mut outcome, true);
        (seen, outcome)
    }

    /// What a caller that collects the output sees, the outcome's stdout, and whether that is cut.
    fn rerun(limit: u64, first: &[&str], second: &[&str]) -> (String, String, bool) {
        let (seen, outcome) = attempts(OutputUse::Collected, limit, first, second);
        assert_eq!(outcome.status, Status::Ok);
        (seen, String::from_utf8(outcome.stdout).unwrap(), outcome.truncated)
    }

    #[test]
    fn output_that_was_passed_on_succeeds_only_if_it_is_whole() {
        let piped = |is_capped| OutputUse::Piped { backlog: Backlog::default(), is_capped };
        for (output, first, second, seen, status) in [
            (piped(false), "0123456789ab", "0123456789abcd", "0123456789abcd", Status::Ok),
            (piped(false), "0123456789ab", "0123456789aXcd", "0123456789ab!cd", Status::Failed),
            (piped(true), "", "0123456789", "01236789", Status::Quota),
            (OutputUse::Shown, "", "0123456789", "01236789", Status::Ok),
            (OutputUse::Shown, "a\n", "b\n", "a\n!b\n", Status::Failed),
            (OutputUse::Shown, "a\n", "", "a\n!", Status::Failed),
        ] {
            let (actual, outcome) = attempts(output, 8, &[first], &[second]);
            assert_eq!((&*actual, outcome.status), (seen, status));
            assert_eq!(outcome.truncated, seen == "01236789");
        }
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
