//! Parsing Python that nobody has read.

use std::ops::Range;

use ruff_python_ast::Mod;
use ruff_python_ast::token::TokenKind;
use ruff_python_parser::{
    InterpolatedStringErrorType, LexicalErrorType, Mode, ParseErrorType, Parsed,
};

/// Longer sources are not parsed.
pub const MAX_SOURCE: usize = 256 << 10;
/// A source is not parsed either if its length times its count of `{` is more: the parser goes over each part of an
/// f-string again for every part that it is nested in.
const MAX_WORK: usize = 64 << 20;
/// A tree can be as deep as its source is long, and dropping it recurses.
const STACK_PER_BYTE: usize = 512;

/// Shows `look` the tree of `source`, errors and all. A notebook's `!` and `%` lines are no error.
pub fn inspect<T>(source: &str, look: impl FnOnce(&Parsed<Mod>) -> T) -> Option<T> {
    let stack = (256 << 10) + source.len() * STACK_PER_BYTE;
    let parse = || look(&ruff_python_parser::parse_unchecked(source, Mode::Ipython.into()));
    let work = || source.len() * source.bytes().filter(|byte| *byte == b'{').count();
    (source.len() <= MAX_SOURCE && work() <= MAX_WORK)
        .then(|| stacker::maybe_grow(stack, stack, parse))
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
