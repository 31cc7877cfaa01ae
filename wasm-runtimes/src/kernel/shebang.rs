//! A script's `#!` line, as Linux's `binfmt_script.c` reads it.

/// The bytes of a file that Linux looks at.
const BUFFER: usize = 256;

/// Returns the interpreter and its one argument, or `None` if `head` is not the start of a script.
pub fn parse(head: &[u8]) -> Option<(Vec<u8>, Option<Vec<u8>>)> {
    let mut buffer = head.to_vec();
    buffer.resize(BUFFER, 0);
    let text = buffer.strip_prefix(b"#!")?;
    let ends_word = |byte: &u8| is_blank(byte) || *byte == 0;
    let mut line = match text.iter().take_while(|byte| **byte != 0).position(|it| *it == b'\n') {
        Some(end) => &text[..end],
        // An argument may be cut short, but not the interpreter's path.
        None if without_blanks(text).iter().any(ends_word) => &text[..text.len() - 1],
        None => return None,
    };
    while let Some((_, rest)) = line.split_last().filter(|(last, _)| is_blank(last)) {
        line = rest;
    }
    let line = Some(without_blanks(line)).filter(|line| !line.is_empty())?;
    let (name, rest) = line.split_at(line.iter().position(ends_word).unwrap_or(line.len()));
    let argument = rest
        .first()
        .is_some_and(is_blank)
        .then(|| without_blanks(rest).iter().copied().take_while(|byte| *byte != 0).collect());
    Some((name.into(), argument))
}

fn is_blank(byte: &u8) -> bool {
    matches!(byte, b' ' | b'\t')
}

fn without_blanks(text: &[u8]) -> &[u8] {
    &text[text.iter().take_while(|byte| is_blank(byte)).count()..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_split_as_linux_does() {
        let long = "x".repeat(300);
        for (head, expected) in [
            ("#!/bin/sh\necho", Some(("/bin/sh", None))),
            ("#!/bin/sh", Some(("/bin/sh", None))),
            ("#! \t/bin/env  a  b \t\n", Some(("/bin/env", Some("a  b")))),
            ("#!/bin/sh\r\n", Some(("/bin/sh\r", None))),
            ("#!/bin/sh ", Some(("/bin/sh", Some("")))),
            (&format!("#!/a {long}\n"), Some(("/a", Some(&long[..250])))),
            (&format!("#!/{long}\n"), None),
            ("#!  \n/bin/sh", None),
            ("echo\n", None),
            ("", None),
        ] {
            let expected = expected.map(|(name, argument)| (name.into(), argument.map(Vec::from)));
            assert_eq!(parse(head.as_bytes()), expected, "{head:?}");
        }
    }
}
