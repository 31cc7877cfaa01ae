//! What can be told of a shell's command line and script without running it.

/// The words after which a command's name is still to come.
const KEYWORDS: [&str; 8] = ["!", "do", "elif", "else", "if", "then", "until", "while"];

/// Returns the script in a command line such as `bash -lc SCRIPT`.
pub fn shell_script<W: AsRef<[u8]>>(words: &[W]) -> Option<&[u8]> {
    let mut words = words.iter().map(AsRef::as_ref);
    let program = words.next()?;
    let name = [&b"/usr/bin/"[..], b"/bin/"].iter().find_map(|it| program.strip_prefix(*it));
    if !matches!(name.unwrap_or(program), b"bash" | b"dash" | b"sh") {
        return None;
    }
    let mut has_script = false;
    while let Some(word) = words.next() {
        match word {
            b"--" => return words.next().filter(|_| has_script),
            b"--login" | b"--noprofile" | b"--norc" => {}
            [b'-', b'-', ..] | [b'+', ..] => return None,
            [b'-', letters @ ..] => {
                has_script |= letters.contains(&b'c');
                if letters.ends_with(b"o") || letters.ends_with(b"O") {
                    words.next();
                }
            }
            script => return has_script.then_some(script),
        }
    }
    None
}

/// Returns every word of `script` that may be a command's name. Quotes are not followed, so it errs
/// towards too many. After `time` comes the command that it times, and `command -v` runs none.
pub fn command_names(script: &str) -> impl Iterator<Item = &str> {
    script.split([';', '|', '&', '(', ')', '{', '`', '\n']).flat_map(|command| {
        let mut names = Vec::new();
        let mut is_target = false;
        let mut words = command.split_whitespace();
        while let Some(word) = words.next() {
            // What follows `>&` is cut off from it.
            let is_redirection =
                word.contains(['<', '>']) || word.parse::<u8>().is_ok() || word == "-";
            let was_target = std::mem::replace(&mut is_target, word.ends_with(['<', '>']));
            if was_target || is_redirection || KEYWORDS.contains(&word) || word.contains('=') {
                continue;
            }
            let name = word.trim_matches(['\\', '\'', '"']);
            if name != "command" || words.next() != Some("-v") {
                names.push(name);
            }
            if name != "time" {
                break;
            }
        }
        names
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shells_script_is_found_among_its_options() {
        for (line, has_script) in [
            ("bash -c -- SCRIPT bash", true),
            ("/bin/bash -l -c SCRIPT", true),
            ("sh -ec SCRIPT argument", true),
            ("bash --norc -euo pipefail -c SCRIPT", true),
            ("bash -- SCRIPT", false),
            ("bash job.sh -c SCRIPT", false),
            ("./bash -c SCRIPT", false),
            ("grep -c SCRIPT", false),
        ] {
            let words: Vec<_> = line.split(' ').collect();
            assert_eq!(shell_script(&words), has_script.then_some(&b"SCRIPT"[..]), "{line}");
        }
    }

    #[test]
    fn a_name_is_found_behind_keywords_assignments_and_redirections() {
        for (script, expected) in [
            ("cd a && find . -exec grep exit {} +; command -v git", "cd find }"),
            ("if a; then A=b exec >log; elif . ./f; then :; fi", "a exec . : fi"),
            ("> log 2>&1 ulimit -n 50", "ulimit"),
            ("until \\eval a; do time source b; done", "eval time source done"),
        ] {
            assert_eq!(command_names(script).collect::<Vec<_>>().join(" "), expected, "{script}");
        }
    }
}
