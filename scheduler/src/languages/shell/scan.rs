//! The programs that a shell script plainly runs.
//!
//! A miss costs only an abandoned attempt in wasm, and a false find only a needless climb.

use super::tokens::{Token, Tokens};

/// The bytes of a script that are looked at.
const MAX_SCANNED: usize = 64 << 10;
/// The words after which a command's name is still to come.
const PREFIXES: [&str; 14] = [
    "!", "{", "do", "env", "exec", "if", "nice", "nohup", "time", "timeout", "until", "while",
    "xargs", "}",
];
/// The words after which any name may mean something else, or never be reached.
const OPAQUE: [&str; 5] = [".", "alias", "case", "function", "source"];
/// The shell's own commands that are also programs which only the image has.
const BUILTINS: [&str; 1] = ["kill"];

/// Where the scan is in one list of commands.
#[derive(Clone, Copy, Default)]
struct Position {
    has_name: bool,
    is_redirected: bool,
    /// Whether the rest of the line runs only if something fails.
    is_fallback: bool,
    /// The `then`s whose `fi` has not come.
    branches: usize,
}

/// Returns the names of the programs that `script` runs unless it fails first, in order. What is in a
/// branch, a function or a fallback is left out.
pub fn programs(script: &[u8]) -> Vec<&str> {
    let start = &script[..script.len().min(MAX_SCANNED)];
    let text = start.utf8_chunks().next().map_or("", |chunk| chunk.valid());
    let mut names = Vec::new();
    let mut position = Position::default();
    let mut enclosing = Vec::new();
    for token in Tokens::new(text) {
        match token {
            Token::Open => {
                enclosing.push(Position { has_name: true, is_redirected: false, ..position });
                position = Position { has_name: false, is_redirected: false, ..position };
            }
            Token::Close => position = enclosing.pop().unwrap_or_default(),
            Token::Redirection => position.is_redirected = true,
            Token::Separator(separator) => {
                position.has_name = false;
                position.is_fallback |= separator == "||";
                if separator == "\n" {
                    position.is_fallback &= enclosing.last().is_some_and(|it| it.is_fallback);
                }
            }
            Token::Word(_) if position.is_redirected => position.is_redirected = false,
            Token::Word(word) if word.starts_with("PATH=") => break,
            Token::Word(_) if position.has_name => {}
            Token::Word(word) if OPAQUE.contains(&word) => break,
            Token::Word("then") => position.branches += 1,
            Token::Word("fi" | "elif") => position.branches = position.branches.saturating_sub(1),
            Token::Word(word) if comes_before_name(word) => {}
            Token::Word(word) => {
                position.has_name = true;
                if position.branches == 0 && !position.is_fallback && is_name(word) {
                    names.push(word);
                }
            }
        }
    }
    names
}

/// Whether `word` is a keyword, a program that runs another, an assignment, or a time for `timeout`.
fn comes_before_name(word: &str) -> bool {
    let is_time = word.trim_end_matches(['s', 'm']).parse::<f32>().is_ok();
    PREFIXES.contains(&word) || word.contains('=') || is_time
}

fn is_name(word: &str) -> bool {
    let is_part = |c: char| c.is_ascii_alphanumeric() || "+-._".contains(c);
    word.starts_with(|c: char| c.is_ascii_alphanumeric())
        && word.chars().all(is_part)
        && !BUILTINS.contains(&word)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_plainly_runs_is_found() {
        for (script, expected) in [
            ("sleep 20; git status", "sleep git"),
            ("cd a && A=b timeout 5s make -j2 2>&1 | tail >out", "cd make tail"),
            ("echo \"on $(git branch) git\" 'a; perl' # ; perl\ngcc", "echo git gcc"),
            ("a=$(git log); echo $((1 << 2)) ${a:-;perl}; diff <(perl) b", "git echo diff perl"),
            ("cat <<'E' >a; curl\nperl\nE\nmake", "cat curl make"),
            ("for name in git perl; do gcc $name; done", "for gcc done"),
            ("if git diff; then perl; elif a; then b; else c; fi; make", "git a make"),
            ("which git || apt-get install git\nmake", "which make"),
            ("echo a\\;perl \\\n git; kill 1; ./git; $git; >git", "echo"),
            ("ls; git() { echo; }; git", "ls"),
            ("ls; names=(git perl); gcc", "ls"),
            ("ls; case $1 in git) perl;; esac", "ls"),
            ("export PATH=/a; git", "export"),
            ("echo 'open; git", "echo"),
        ] {
            assert_eq!(programs(script.as_bytes()).join(" "), expected, "{script}");
        }
    }

    #[test]
    fn a_hostile_script_is_only_cut_short() {
        for piece in ["$(", "\"$(", "( ", ")", "<<a ", "\\", "é", "\u{0}"] {
            assert_eq!(programs(piece.repeat(MAX_SCANNED + 1).as_bytes()), [""; 0], "{piece}");
        }
    }
}
