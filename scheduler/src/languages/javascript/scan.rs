//! A scan of JavaScript's brackets and quotes, which is safe outside a jail as a parse is not.

use std::ops::Range;

/// After these, a slash begins a regular expression, and a line cannot be a cell's last.
const OPERATORS: &[u8] = b"=,.?:&|^%*<+-~";

#[derive(Default)]
pub struct Scan {
    /// The templates' text and the block comments, which can hold whole lines.
    pub texts: Vec<Range<usize>>,
    /// Whether more must follow.
    pub is_open: bool,
}

pub fn scan(source: &[u8]) -> Scan {
    // A backquote stands for a template's `${`.
    let mut texts = Vec::new();
    let mut brackets = Vec::new();
    let mut at = 0;
    let mut code_end = 0;
    while let Some(&byte) = source.get(at) {
        let start = at;
        let rest = &source[at + 1..];
        let before = &source[..code_end];
        let is_comment = byte == b'/' && matches!(rest.first(), Some(b'/' | b'*'));
        let is_template = byte == b'`' || (byte == b'}' && brackets.pop() == Some(b'`'));
        at += 1;
        match byte {
            b'/' if rest.starts_with(b"/") => at += length_to(rest, &[b"\n"]).unwrap_or(rest.len()),
            _ if is_template || is_comment => {
                let length = if is_template {
                    length_to(rest, &[b"`", b"${"])
                } else {
                    rest.windows(2).skip(1).position(|pair| pair == b"*/").map(|index| index + 3)
                };
                let Some(length) = length else { return Scan { texts, is_open: true } };
                at += length;
                texts.push(start..at);
                brackets.extend(source[..at].ends_with(b"{").then_some(b'`'));
            }
            b'/' if expects_value(before) => at += pattern_length(rest),
            b'"' | b'\'' => at += length_to(rest, &[&[byte], b"\n"]).unwrap_or(rest.len()),
            b'(' | b'[' | b'{' => brackets.push(byte),
            b')' | b']' => drop(brackets.pop()),
            _ => {}
        }
        if !is_comment && !byte.is_ascii_whitespace() {
            code_end = at;
        }
    }
    Scan { texts, is_open: !brackets.is_empty() || ends_in_operator(&source[..code_end]) }
}

/// Returns the bytes up to the end of the first of `ends` that is not escaped.
fn length_to(text: &[u8], ends: &[&[u8]]) -> Option<usize> {
    let mut at = 0;
    while let Some(rest @ [first, ..]) = text.get(at..) {
        if let Some(end) = ends.iter().find(|end| rest.starts_with(end)) {
            return Some(at + end.len());
        }
        at += if *first == b'\\' { 2 } else { 1 };
    }
    None
}

/// Returns the length of the rest of a regular expression, in whose classes a slash ends nothing.
fn pattern_length(text: &[u8]) -> usize {
    let mut at = 0;
    let mut in_class = false;
    while let Some(length) = length_to(&text[at..], &[b"/", b"[", b"]", b"\n"]) {
        at += length;
        match text[at - 1] {
            b'/' if in_class => {}
            mark @ (b'[' | b']') => in_class = mark == b'[',
            _ => return at,
        }
    }
    text.len()
}

fn ends_in_operator(code: &[u8]) -> bool {
    let is_step = code.ends_with(b"++") || code.ends_with(b"--");
    code.ends_with(b"=>") || (!is_step && code.last().is_some_and(|last| OPERATORS.contains(last)))
}

fn expects_value(code: &[u8]) -> bool {
    code.last().is_none_or(|last| b"([{;!".contains(last))
        || code.ends_with(b"return")
        || ends_in_operator(code)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_still_open_is_waited_for() {
        for open in ["f(1,\n", "`a\n", "`${ {a: `}`}\n", "/* a\n", "a = // b\n", "x =>\n", "/*/"] {
            assert!(scan(open.as_bytes()).is_open, "{open:?}");
        }
        for done in
            ["", "a++\n", "'(' // (\n", "/[/(]\\(/\n", "`${a}{`", "(a / b) / c", ")", "'a\n"]
        {
            assert!(!scan(done.as_bytes()).is_open, "{done:?}");
        }
    }
}
