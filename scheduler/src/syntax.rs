//! Parsing Python that nobody has read.

use std::ops::Range;

use ruff_python_ast::token::TokenKind;
use ruff_python_ast::{IpyEscapeKind, Mod, Stmt};
use ruff_python_parser::{
    InterpolatedStringErrorType, LexicalErrorType, Mode, ParseErrorType, Parsed,
};
use rung_tiers::{Need, UnmetNeed};

use crate::escalation::Supports;
use crate::languages::shell::command_need;

/// Longer sources are not parsed.
pub const MAX_SOURCE: usize = 256 << 10;
/// A source is not parsed either if its length times its count of `{` is more: the parser goes over each part of an
/// f-string again for every part that it is nested in.
const MAX_WORK: usize = 64 << 20;
/// A tree can be as deep as its source is long, and dropping it recurses.
const STACK_PER_BYTE: usize = 512;
/// IPython's common line magics that run a program of the shell.
const PROCESS_MAGICS: [&str; 8] = ["cat", "cp", "ls", "mkdir", "mv", "rm", "sx", "system"];
/// The line magics and the cell magics that run one in a way that only Linux can.
const LINUX_MAGICS: [&str; 2] = ["pip", "uv"];
const LINUX_CELL_MAGICS: [&str; 5] = ["%%bash", "%%python", "%%python3", "%%script", "%%sh"];

/// Shows `look` the tree of `source`, errors and all. A notebook's `!` and `%` lines are no error.
pub fn inspect<T>(source: &str, look: impl FnOnce(&Parsed<Mod>) -> T) -> Option<T> {
    let stack = (256 << 10) + source.len() * STACK_PER_BYTE;
    let parse = || look(&ruff_python_parser::parse_unchecked(source, Mode::Ipython.into()));
    let work = || source.len() * source.bytes().filter(|byte| *byte == b'{').count();
    (source.len() <= MAX_SOURCE && work() <= MAX_WORK)
        .then(|| stacker::maybe_grow(stack, stack, parse))
}

/// Returns the need of a cell whose notebook syntax plainly starts a process that a tier does not
/// support. In wasm it would load IPython only to climb.
pub fn process_need(source: &[u8], supports: Supports<'_>) -> Option<UnmetNeed> {
    if !source.contains(&b'!') && !source.contains(&b'%') {
        return None;
    }
    let source = str::from_utf8(source).ok()?;
    let needs = |need, what: &str| {
        (!supports(&need)).then(|| UnmetNeed::new(need, format!("{what} needs a process")))
    };
    if source.trim_start().starts_with("%%") {
        let name = source.split_whitespace().next()?;
        return needs(Need::Linux, name).filter(|_| LINUX_CELL_MAGICS.contains(&name));
    }
    if !source.lines().any(|line| line.starts_with(['!', '%'])) {
        return None;
    }
    let find = |parsed: &Parsed<Mod>| {
        // What is in a block may never run.
        let body = &parsed.syntax().as_module()?.body;
        let mut commands = body.iter().filter_map(Stmt::as_ipy_escape_command_stmt);
        commands.find_map(|command| match command.kind {
            IpyEscapeKind::Shell | IpyEscapeKind::ShCap => needs(Need::Process, "a line with !")
                .or_else(|| command_need(&["bash", "-c", &command.value], supports)),
            IpyEscapeKind::Magic => {
                let name = command.value.split_whitespace().next()?;
                if LINUX_MAGICS.contains(&name) {
                    return needs(Need::Linux, &format!("%{name}"));
                }
                needs(Need::Process, &format!("%{name}")).filter(|_| PROCESS_MAGICS.contains(&name))
            }
            _ => None,
        })
    };
    inspect(source, find)?
}

/// Whether a prompt that has been given these lines should wait for another.
pub fn is_unfinished(lines: &str) -> bool {
    use {
        InterpolatedStringErrorType::UnterminatedTripleQuotedString, LexicalErrorType as Lexical,
    };
    let ends_blank = lines.lines().next_back().is_none_or(|line| line.trim().is_empty());
    if lines.starts_with("%%") {
        return !ends_blank;
    }
    let judge = |parsed: &Parsed<_>| {
        let is_open = parsed.errors().iter().any(|error| match &error.error {
            ParseErrorType::Lexical(
                Lexical::Eof | Lexical::FStringError(UnterminatedTripleQuotedString),
            ) => true,
            ParseErrorType::Lexical(Lexical::UnclosedStringError) => {
                let quoted = lines[error.location].trim_start_matches(char::is_alphabetic);
                quoted.starts_with("'''") || quoted.starts_with("\"\"\"")
            }
            _ => false,
        });
        let kinds = parsed.tokens().iter().map(|token| token.kind());
        let mut kinds = kinds.filter(|kind| !kind.is_trivia() && *kind != TokenKind::Newline);
        let is_block = kinds.clone().next() == Some(TokenKind::At)
            || kinds.clone().any(|kind| kind == TokenKind::Indent)
            || kinds.next_back() == Some(TokenKind::Colon);
        is_open || lines.ends_with("\\\n") || (is_block && !ends_blank)
    };
    inspect(lines, judge).unwrap_or(!ends_blank)
}

/// Returns where the strings are, if the script is valid as a whole.
pub fn strings(script: &[u8]) -> Vec<Range<usize>> {
    let find = |parsed: &Parsed<_>| {
        let tokens = parsed.tokens().iter().filter(|_| parsed.has_valid_syntax());
        let is_text = |kind| matches!(kind, TokenKind::String | TokenKind::FStringMiddle);
        let strings = tokens.filter(|token| is_text(token.kind()));
        strings.map(|token| token.as_tuple().1.into()).collect()
    };
    str::from_utf8(script).ok().and_then(|script| inspect(script, find)).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_notebook_syntax_that_surely_runs_a_program_needs_a_process() {
        for (source, what) in [
            ("x = 1\n!ls", Some("a line with !")),
            ("%cd a\n%pip install six", Some("%pip")),
            ("\n%%bash -s one\necho", Some("%%bash")),
            ("%time 7 % 4 != 1", None),
            ("%%writefile a.sh\n!ls", None),
            ("print('''\n!ls''', 7\n%pip)", None),
            ("def f():\n    !ls\n%pwd", None),
        ] {
            let reason = process_need(source.as_bytes(), &|_| false).map(|unmet| unmet.reason);
            assert_eq!(reason, what.map(|what| format!("{what} needs a process")), "{source}");
        }
    }

    #[test]
    fn with_a_shell_only_what_it_lacks_is_needed() {
        let git = Need::Program("git".into());
        let supports = |need: &Need| *need != git && *need != Need::Linux;
        for (source, need) in [
            ("!ls | wc\n%cat a", None),
            ("!ls\n!git status", Some(git.clone())),
            ("%pip list", Some(Need::Linux)),
            ("%%bash\nls", Some(Need::Linux)),
        ] {
            let found = process_need(source.as_bytes(), &supports).map(|unmet| unmet.need);
            assert_eq!(found, need, "{source}");
        }
    }
}
