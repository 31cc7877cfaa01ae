//! Which programs are sure to write the same bytes when they are run again on the same files and input.
//!
//! Linux's programs cannot be given an attempt's clock readings, entropy or process ids. So all that is
//! not known to do without those, and without a race, is taken to vary.

use crate::{command_names, shell_script};

/// The programs whose output depends only on their arguments, their input and what files contain.
const REPEATABLE: &str = "[ b2sum base32 base64 basename cat chmod cksum cmp comm cp csplit cut dirname \
    echo egrep env expand expr factor false fgrep fmt fold grep head id join ln md5sum mkdir mv nl \
    numfmt od paste printenv printf pwd readlink realpath rm rmdir sed seq sha1sum sha256sum sha512sum \
    sleep split tac tail tee test touch tr true truncate tsort unexpand uniq wc whoami yes";
/// What a shell's script names a varying value with, or starts a race with.
const VARYING_TEXTS: [&str; 15] = [
    "BASH_ENV", "RANDOM", "/urandom", "/random", "$$", "${$", "$!", "${!", "BASHPID", "PPID",
    "SECONDS", "EPOCH", "%(", "<(", ">(",
];
/// The shell's own commands that read a clock, or run text that is not in the script.
const VARYING_COMMANDS: [&str; 11] = [
    ".", "alias", "builtin", "command", "coproc", "eval", "jobs", "source", "time", "times", "trap",
];
/// The most arguments that a guest tells of, and the most bytes of each.
const MAX_TOLD_ARGUMENTS: usize = 32;
const MAX_TOLD_BYTES: usize = 256;

/// Returns the name of a program that a guest has executed, if a rerun of it may write other bytes.
/// `words` are its path and its arguments.
pub fn varying_program(words: &[Vec<u8>]) -> Option<String> {
    let texts: Vec<_> = words.iter().map(|word| String::from_utf8_lossy(word)).collect();
    let (path, arguments) = texts.split_first()?;
    let Some(name) = path.strip_prefix("/usr/bin/").or_else(|| path.strip_prefix("/bin/")) else {
        return Some(path.to_string());
    };
    let is_whole = arguments.len() < MAX_TOLD_ARGUMENTS
        && arguments.iter().all(|word| word.len() < MAX_TOLD_BYTES);
    let mentions = |texts: &[&str]| {
        !is_whole || arguments.iter().any(|word| texts.iter().any(|text| word.contains(text)))
    };
    let has_option = |is_it: fn(char) -> bool| {
        arguments.iter().any(|word| word.starts_with('-') && word.contains(is_it))
    };
    let varies = match name {
        "bash" | "dash" | "sh" => match shell_script(words) {
            Some(script) if is_whole && !reads_profile(words) => {
                return varying_script(script).map(String::from);
            }
            _ => true,
        },
        "awk" | "mawk" => mentions(&["rand", "time", "-f"]),
        "find" => mentions(&["printf", "-ls", "-fls", "newer", "time", "min", "-used", "-inum"]),
        "jq" => mentions(&["now", "-f"]),
        "ls" => has_option(|letter| !"-1aAdFpQrR".contains(letter)),
        "sort" => has_option(|letter| letter == 'R') || mentions(&["--random"]),
        "xargs" => has_option(|letter| letter == 'P') || mentions(&["--max-p"]),
        _ => !REPEATABLE.split_whitespace().any(|known| known == name),
    };
    let reads_entropy = arguments.iter().any(|word| word.ends_with("random"));
    (varies || reads_entropy).then(|| name.into())
}

/// Returns what in a shell's script may give another value or order in a rerun, apart from the
/// programs that it runs.
pub fn varying_script(script: &[u8]) -> Option<&'static str> {
    let script = String::from_utf8_lossy(script);
    if let Some(text) = VARYING_TEXTS.into_iter().find(|text| script.contains(text)) {
        return Some(text);
    }
    // Any other `&` puts a command in the background.
    let joined = ["&&", ">&", "<&", "&>", "|&"];
    if joined.iter().fold(script.to_string(), |rest, pair| rest.replace(pair, "")).contains('&') {
        return Some("&");
    }
    // Two members of a pipeline may then write to the caller at once.
    if script.contains('|') && [">&2", "/dev/stderr"].iter().any(|text| script.contains(text)) {
        return Some(">&2");
    }
    command_names(&script).find_map(|name| VARYING_COMMANDS.into_iter().find(|it| *it == name))
}

/// Whether a shell that has been executed with these words first reads a profile.
pub fn reads_profile(words: &[Vec<u8>]) -> bool {
    let script = shell_script(words);
    let mut options = words.iter().take_while(|word| script.is_some_and(|it| it != *word));
    options.any(|option| match &option[..] {
        [b'-', b'-', name @ ..] => name == b"login",
        [b'-', letters @ ..] => letters.contains(&b'l') || letters.contains(&b'i'),
        _ => false,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_known_programs_with_known_options_are_repeatable() {
        for (line, expected) in [
            ("/usr/bin/cat,a.txt", None),
            ("/bin/ls,-a,folder", None),
            ("/usr/bin/find,.,-name,*.py", None),
            ("/bin/sh,-c,echo a && echo b", None),
            ("/bin/sh,-c,echo $$", Some("$$")),
            ("/usr/bin/bash,-lc,echo a", Some("bash")),
            ("/usr/bin/bash,-c,echo a,bash,-l", None),
            ("/usr/bin/bash,job.sh", Some("bash")),
            ("/usr/bin/cat,/dev/urandom", Some("cat")),
            ("/usr/bin/date", Some("date")),
            ("/usr/bin/ls,-la", Some("ls")),
            ("/usr/bin/sort,-uR", Some("sort")),
            ("/usr/bin/xargs,-P4,echo", Some("xargs")),
            ("/usr/bin/awk,BEGIN { srand() }", Some("awk")),
            ("./cat", Some("./cat")),
        ] {
            let words: Vec<_> = line.split(',').map(Vec::from).collect();
            assert_eq!(varying_program(&words).as_deref(), expected, "{line}");
        }
    }

    #[test]
    fn a_script_that_may_have_been_cut_short_varies() {
        let words = ["/bin/sh", "-c", &"#".repeat(MAX_TOLD_BYTES)].map(Vec::from);
        assert_eq!(varying_program(&words).as_deref(), Some("sh"));
    }

    #[test]
    fn a_script_varies_by_its_variables_its_races_and_what_it_does_not_show() {
        for (script, expected) in [
            ("for i in 1 2; do echo $i time; sleep 1; done", None),
            ("grep -r x . 2>&1 | head && echo done", None),
            ("echo $((RANDOM % 6))", Some("RANDOM")),
            ("echo a & echo b", Some("&")),
            ("tee >(wc -l)", Some(">(")),
            ("echo a >&2 | echo b >&2", Some(">&2")),
            ("if true; then time sleep 1; fi", Some("time")),
            ("if false; then :; elif . ./settings; then :; fi", Some(".")),
        ] {
            assert_eq!(varying_script(script.as_bytes()), expected, "{script}");
        }
    }
}
