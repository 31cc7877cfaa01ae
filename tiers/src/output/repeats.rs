//! Leaving out of a rerun's output what the attempt before it has already sent.
//!
//! The two may differ as tiers may: in an object's address, and in the last digits of a float.

use sha2::{Digest, Sha256};

/// What comes before an address, in Python's default `repr`.
const BEFORE_ADDRESS: &[u8] = b" at 0x";
/// A longer run of digits is no address and no float.
const LONGEST_NUMBER: usize = 400;
/// Two floats are the same if they are this close, as a share of their size, or this close to zero.
const RELATIVE_ROUNDING: f64 = 1e-12;
const ABSOLUTE_ROUNDING: f64 = 1e-14;

/// The length and hash of output that is too long to keep.
#[derive(Clone, Default)]
pub struct Fingerprint {
    length: u64,
    hash: Sha256,
}

impl Fingerprint {
    pub fn add(&mut self, bytes: &[u8]) {
        self.length += bytes.len() as u64;
        self.hash.update(bytes);
    }
}

/// One stream of an abandoned attempt, while its rerun catches up with it.
pub struct Repeats {
    /// The start of what the attempt sent, and the rest of it.
    sent: Vec<u8>,
    sent_rest: Fingerprint,
    /// Whether the rerun may write lines of its own between the old ones, as Linux's warnings are.
    allows_new_lines: bool,
    /// How much of `sent` the rerun has repeated, and where in `sent` that line began.
    position: usize,
    line_start: usize,
    /// The rerun's present line and all after it, and how much of that has been compared.
    held: Vec<u8>,
    compared: usize,
    /// Whether the rerun is in a line of its own.
    is_in_new_line: bool,
    /// What the rerun has written in the place of `sent_rest`.
    rest: Fingerprint,
    has_diverged: bool,
}

impl Repeats {
    pub fn new(sent: Vec<u8>, sent_rest: Fingerprint, allows_new_lines: bool) -> Self {
        Self {
            sent,
            sent_rest,
            allows_new_lines,
            position: 0,
            line_start: 0,
            held: Vec::new(),
            compared: 0,
            is_in_new_line: false,
            rest: Fingerprint::default(),
            has_diverged: false,
        }
    }

    /// Starts the comparison again, for another rerun.
    pub fn restarted(self) -> Self {
        Self::new(self.sent, self.sent_rest, self.allows_new_lines)
    }

    /// Returns the start of what the abandoned attempt sent.
    pub fn into_sent(self) -> Vec<u8> {
        self.sent
    }

    /// Whether the rerun has contradicted what was sent.
    pub fn has_diverged(&self) -> bool {
        self.has_diverged
    }

    /// Whether there is nothing left to compare.
    pub fn is_done(&self) -> bool {
        self.has_diverged
            || (self.position == self.sent.len() && self.rest.length == self.sent_rest.length)
    }

    /// Takes the rerun's next bytes, which may be its last, and returns what is to be sent now.
    pub fn filter(&mut self, bytes: &[u8], is_last: bool) -> Vec<u8> {
        self.held.extend(bytes);
        let mut news = self.compare(is_last);
        if !self.has_diverged && self.position == self.sent.len() {
            self.skip_rest();
        }
        if is_last && !self.is_done() {
            self.has_diverged = true;
            self.held.clear();
        }
        if self.is_done() {
            news.append(&mut self.held);
        }
        news
    }

    /// Drops the repeated lines from `held`, and takes out and returns the rerun's own.
    fn compare(&mut self, is_last: bool) -> Vec<u8> {
        let mut new_lines = Vec::new();
        // Where in `held` the present line begins.
        let mut start = 0;
        while let Some(&old) = self.sent.get(self.position)
            && let Some(&new) = self.held.get(self.compared)
        {
            if self.is_in_new_line {
                new_lines.push(new);
                self.compared += 1;
                start = self.compared;
                self.is_in_new_line = new != b'\n';
            } else if old == new {
                self.position += 1;
                self.compared += 1;
                if new == b'\n' {
                    self.line_start = self.position;
                    start = self.compared;
                }
            } else if !is_last && may_grow(&self.held[self.compared..]) {
                break;
            } else if !self.skip_allowed_difference(start) {
                self.position = self.line_start;
                self.compared = start;
                self.is_in_new_line = self.allows_new_lines;
                if !self.allows_new_lines {
                    self.has_diverged = true;
                    break;
                }
            }
        }
        if self.position == self.sent.len() {
            start = self.compared;
        }
        self.held.drain(..start);
        self.compared -= start;
        new_lines
    }

    /// Steps over the address or the float in which the two lines differ, if that is all it is.
    fn skip_allowed_difference(&mut self, start: usize) -> bool {
        let before = &self.sent[self.line_start..self.position];
        let step_back = |is_part: fn(&u8) -> bool| {
            let most = (self.compared - start).min(LONGEST_NUMBER);
            let back = before.iter().rev().take(most).take_while(|byte| is_part(byte)).count();
            (self.position - back, self.compared - back)
        };
        let (old, new) = step_back(u8::is_ascii_hexdigit);
        let ends = if self.sent[..old].ends_with(BEFORE_ADDRESS) {
            let length = |text| count_while(text, u8::is_ascii_hexdigit);
            Some((old + length(&self.sent[old..]), new + length(&self.held[new..])))
        } else {
            let (old, new) = step_back(|byte| byte.is_ascii_digit() || *byte == b'.');
            let lengths = same_float(&self.sent[old..], &self.held[new..]);
            lengths.map(|(old_length, new_length)| (old + old_length, new + new_length))
        };
        let Some((position, compared)) = ends else { return false };
        let covers_difference = position >= self.position
            && compared >= self.compared
            && position + compared > self.position + self.compared;
        if covers_difference {
            self.position = position;
            self.compared = compared;
        }
        covers_difference
    }

    /// Drops from `held` what stands in the place of `sent_rest`, which it must equal.
    fn skip_rest(&mut self) {
        let due = usize::try_from(self.sent_rest.length - self.rest.length).unwrap_or(usize::MAX);
        let count = due.min(self.held.len());
        self.rest.add(&self.held[..count]);
        self.held.drain(..count);
        if count == due {
            self.has_diverged =
                self.rest.hash.clone().finalize() != self.sent_rest.hash.clone().finalize();
        }
    }
}

fn count_while(text: &[u8], is_part: fn(&u8) -> bool) -> usize {
    text.iter().take(LONGEST_NUMBER).take_while(|byte| is_part(byte)).count()
}

/// Whether all of `text` could be the start of a longer number.
fn may_grow(text: &[u8]) -> bool {
    count_while(text, |byte| byte.is_ascii_hexdigit() || b".+-".contains(byte)) == text.len()
}

/// Returns the lengths of the floats that the two texts start with, if only rounding sets them apart.
fn same_float(old: &[u8], new: &[u8]) -> Option<(usize, usize)> {
    let old = leading_number(old)?;
    let new = leading_number(new)?;
    // JavaScript prints a whole float without a point, but two integers must be equal.
    if !old.contains(['.', 'e']) && !new.contains(['.', 'e']) {
        return None;
    }
    let first: f64 = old.parse().ok()?;
    let second: f64 = new.parse().ok()?;
    let allowed = (first.abs().min(second.abs()) * RELATIVE_ROUNDING).max(ABSOLUTE_ROUNDING);
    ((first - second).abs() <= allowed).then_some((old.len(), new.len()))
}

/// Returns the decimal number that `text` starts with, such as `-1.5e-07`.
fn leading_number(text: &[u8]) -> Option<&str> {
    let digits_after = |end: usize, mark: &[u8]| {
        let digits = count_while(text[end..].strip_prefix(mark)?, u8::is_ascii_digit);
        (digits > 0).then_some(end + mark.len() + digits)
    };
    let end = digits_after(0, b"").or_else(|| digits_after(0, b"-"))?;
    let end = digits_after(end, b".").unwrap_or(end);
    let end = digits_after(end, b"e-").or_else(|| digits_after(end, b"e+")).unwrap_or(end);
    str::from_utf8(&text[..end]).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What is sent of `new`, with `!` after it if it diverged. The size of its pieces must not matter.
    fn filtered(sent: &str, rest: &str, new: &str, allows_new_lines: bool) -> String {
        let [whole, bytewise] = [usize::MAX, 1].map(|size| {
            let mut sent_rest = Fingerprint::default();
            sent_rest.add(rest.as_bytes());
            let mut repeats = Repeats::new(sent.into(), sent_rest, allows_new_lines);
            let mut seen = Vec::new();
            for piece in new.as_bytes().chunks(size) {
                let is_done = repeats.is_done();
                seen.extend(if is_done { piece.into() } else { repeats.filter(piece, false) });
            }
            if !repeats.is_done() {
                seen.extend(repeats.filter(b"", true));
            }
            seen.extend(repeats.has_diverged().then_some(b'!'));
            String::from_utf8(seen).unwrap()
        });
        assert_eq!(whole, bytewise, "{sent:?} {new:?}");
        whole
    }

    #[test]
    fn addresses_and_rounding_may_differ() {
        for (sent, new) in [
            ("<f at 0x1a2b>\n", "<f at 0x7f001a2b3c40>\n"),
            ("[<a at 0x7f10>, <b at 0x20>] ", "[<a at 0x7f1000>, <b at 0x7f2000>] "),
            ("3.0 s\n", "3.0000000000000004 s\n"),
            ("x=-2.9999999999999996.\n", "x=-3.0.\n"),
            ("1628.894626777442,3\n", "1628.8946267774422,3.0000000000000004\n"),
            ("6.02214076e+23\n", "6.022140760000001e+23\n"),
            ("0.0 1.1e-16\n", "-2.2e-16 0.0\n"),
        ] {
            assert_eq!(filtered(sent, "", &format!("{new}more"), false), "more", "{new:?}");
        }
    }

    #[test]
    fn nothing_else_may_differ() {
        for (sent, new) in [
            ("0x1a\n", "0x1b\n"),
            ("<f at 0x1a> 7\n", "<f at 0x2b> 8\n"),
            ("3.14159\n", "3.14158\n"),
            ("1767075443.123456\n", "1767075443.623456\n"),
            ("12345678901234567890\n", "12345678901234567891\n"),
            ("1e+999\n", "2e+999\n"),
            ("1.0a\n", "1.0b\n"),
            ("a\nb\n", "b\na\n"),
        ] {
            let seen = filtered(&format!("same\n{sent}"), "", &format!("same\n{new}"), false);
            assert_eq!(seen, format!("{new}!"));
        }
    }

    #[test]
    fn new_lines_can_be_allowed_between_the_old() {
        assert_eq!(filtered("ab\nc\n", "", "a warning\nab\nx\nc\nd", true), "a warning\nx\nd");
        assert_eq!(filtered("a\nb\n", "", "a\nc\n", true), "c\n!");
    }

    #[test]
    fn what_was_too_long_to_keep_must_be_equal() {
        assert_eq!(filtered("a\nb", "cd\n", "a\nbcd\ne", false), "e");
        assert_eq!(filtered("a\nb", "cd\n", "a\nbcx\ne", false), "e!");
        assert_eq!(filtered("a\nb", "cd\n", "a\nbc", false), "!");
    }
}
