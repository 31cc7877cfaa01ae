//! Parsing Python that nobody has read.

use ruff_python_ast::Mod;
use ruff_python_parser::{Mode, Parsed};

/// Longer sources are not parsed.
pub const MAX_SOURCE: usize = 256 << 10;
/// Nor are those whose length times their count of `{` is more: the parser goes over each part of an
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
