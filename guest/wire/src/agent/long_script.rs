//! Scripts that are longer than Linux lets one argument be.
//!
//! An agent passes such a script to its interpreter in a file, and has the loader put it back among
//! the arguments before the interpreter looks at them.

/// Linux's limit on one argument or variable, less its NUL.
pub const MAX_WORD: usize = (128 << 10) - 1;

/// The bytes of a long script that a list of commands shows.
const SHOWN: usize = 4096;

const SHELLS: [&[u8]; 3] = [b"bash", b"dash", b"sh"];

/// Returns the index in a command line of a script that is over [`MAX_WORD`], as in `bash -c SCRIPT`,
/// `python3 -c SCRIPT` or `node -e SCRIPT`.
pub fn position(words: &[impl AsRef<[u8]>]) -> Option<usize> {
    let index = words.iter().position(|word| word.as_ref().len() > MAX_WORD)?;
    let (program, options) = words[..index].split_first()?;
    let name = program.as_ref().rsplit(|byte| *byte == b'/').next()?;
    let mut options = options.iter().map(AsRef::as_ref);
    let has_letter = |option: &[u8], letter| match option {
        [b'-', letters @ ..] => {
            letters.iter().all(u8::is_ascii_alphabetic) && letters.contains(&letter)
        }
        _ => false,
    };
    let is_script = if SHELLS.contains(&name) {
        options.any(|option| has_letter(option, b'c'))
    } else if name.starts_with(b"python") {
        has_letter(options.next_back()?, b'c')
    } else {
        name == b"node" && matches!(options.next_back()?, b"-e" | b"--eval" | b"-p" | b"--print")
    };
    is_script.then_some(index)
}

/// Returns a command line as a list of commands shows it: with a long script cut short.
pub fn shown(words: &[String]) -> Vec<String> {
    let position = position(words);
    let show = |(index, word): (usize, &String)| {
        if Some(index) != position {
            return word.clone();
        }
        let end = (0..=SHOWN).rfind(|end| word.is_char_boundary(*end)).unwrap_or(0);
        format!("{}...", &word[..end])
    };
    words.iter().enumerate().map(show).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_interpreters_script_may_be_long() {
        let long = "x".repeat(MAX_WORD + 1);
        for (line, expected) in [
            ("bash -c -- LONG bash", Some(3)),
            ("/bin/bash -l -c LONG", Some(3)),
            ("sh -ec LONG", Some(2)),
            ("python3.13 -I -c LONG", Some(3)),
            ("node --require x --eval LONG --", Some(4)),
            ("bash -c short", None),
            ("bash --norc LONG", None),
            ("python3 -c short LONG", None),
            ("grep -c LONG", None),
            ("LONG", None),
        ] {
            let words: Vec<_> = line.split(' ').map(|word| word.replace("LONG", &long)).collect();
            assert_eq!(position(&words), expected, "{line}");
        }
    }
}
