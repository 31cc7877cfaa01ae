//! What a bash cell's source shows that only a bash which stays can do.

use rung_tiers::{Need, UnmetNeed, command_names};

use crate::Cell;
use crate::escalation::Supports;
use crate::languages::shell::command_need;

/// The shell's own commands that leave state which cannot be written down, end bash, or run text that
/// is not in the cell.
const COMMANDS: [&str; 18] = [
    ".", "bind", "builtin", "command", "complete", "coproc", "enable", "eval", "exec", "exit",
    "fc", "getopts", "hash", "history", "source", "times", "trap", "ulimit",
];
/// What names a value that belongs to one bash, or opens a descriptor that stays.
const TEXTS: [&str; 10] =
    ["$$", "${$", "BASH_ARGV0", "BASHPID", "PPID", "RANDOM", "SECONDS", "__rung", "}<", "}>"];

/// Returns why a cell cannot run in wasm, as far as can be told beforehand.
pub(in crate::session) fn source_need(cell: &Cell, supports: Supports<'_>) -> Option<UnmetNeed> {
    let words: [&[u8]; 3] = [b"bash", b"-c", &cell.source];
    let is_name = |name: &str| {
        let is_part = |c: char| c.is_ascii_alphanumeric() || c == '_';
        name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(is_part)
    };
    command_need(&words, supports).or_else(|| {
        let what = match str::from_utf8(&cell.source) {
            Ok(_) if !cell.env.iter().all(|(name, _)| is_name(name)) => "such a variable".into(),
            Ok(source) => format!("`{}`", lasting_use(source)?.escape_debug()),
            Err(_) => "bytes that are not UTF-8".into(),
        };
        Some(UnmetNeed::new(Need::Linux, format!("a bash cell with {what} needs Linux")))
    })
}

/// Returns the first thing in `source` that a new bash for each cell would not do in the same way.
fn lasting_use(source: &str) -> Option<&str> {
    let is_odd = |c: char| c.is_ascii_control() && !"\t\n\r".contains(c);
    let mut names = command_names(source);
    let text = TEXTS.into_iter().find(|text| source.contains(text));
    text.or_else(|| source.matches(is_odd).next())
        .or_else(|| names.find(|name| COMMANDS.contains(name)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_outlasts_a_cell_is_found() {
        for (source, expected) in [
            ("cd a && find . -exec grep exit {} +; command -v git", None),
            ("export A=b; for n in 1 2; do echo $n; done", None),
            ("if true; then A=b exec >log; fi", Some("exec")),
            ("> log 2>&1 ulimit -n 50", Some("ulimit")),
            ("cd a\n. ./settings", Some(".")),
            ("\\trap : EXIT", Some("trap")),
            ("echo a {out}>log", Some("}>")),
            ("mkdir /tmp/a.$$", Some("$$")),
            ("echo \u{1}", Some("\u{1}")),
        ] {
            assert_eq!(lasting_use(source), expected, "{source}");
        }
    }
}
