//! Python's manifests that are not TOML.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{Collector, Coverage};
use crate::ecosystem::Ecosystem::Pip;

/// The arguments of `setup()`, and the keys of `setup.cfg` and `tox.ini`, that hold requirements.
const REQUIREMENT_KEYS: [&str; 6] =
    ["install_requires", "setup_requires", "tests_require", "extras_require", "requires", "deps"];

/// Takes the name in a requirement such as `name[extra]>=1; marker`. A path or a URL has none, and
/// `name @ URL` is not asked of an index.
pub(super) fn requirement(collector: &mut Collector<'_>, text: &str) {
    let text = text.trim();
    let end = text.find(|c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c));
    let (name, rest) = text.split_at(end.unwrap_or(text.len()));
    let rest = rest.split([';', '#']).next().unwrap_or_default().trim();
    let is_plain =
        rest.is_empty() || rest.starts_with(['[', '(', '<', '>', '=', '!', '~', '\\', '-']);
    if is_plain && !rest.contains('@') {
        collector.package(Pip, name);
    }
}

/// Returns the value in `--long=value`, `--long value`, `-s value` or `-svalue`.
fn option<'a>(word: &'a str, next: Option<&'a str>, spellings: &[&str]) -> Option<&'a str> {
    let rest = spellings.iter().find_map(|spelling| word.strip_prefix(spelling))?;
    let value = if rest.is_empty() { next? } else { rest.trim_start_matches('=') };
    Some(value.trim_matches(['"', '\'']))
}

/// Records a `find-links` place if it is a page on the web. A folder is the job's own to read.
pub(super) fn find_links(collector: &mut Collector<'_>, place: &str) {
    if place.starts_with("http://") || place.starts_with("https://") {
        collector.index(Pip, place, Coverage::Some);
    }
}

/// Reads one line of a requirements file.
fn line(collector: &mut Collector<'_>, text: &str) {
    if !text.trim_start().starts_with('-') {
        return requirement(collector, text);
    }
    let words: Vec<_> = text.split_whitespace().take_while(|word| !word.starts_with('#')).collect();
    for (at, word) in words.iter().enumerate() {
        let value = |spellings: &[&str]| option(word, words.get(at + 1).copied(), spellings);
        if let Some(path) = value(&["--requirement", "--constraint", "-r", "-c"]) {
            collector.include(path);
        } else if let Some(url) = value(&["--extra-index-url", "--index-url", "-i"]) {
            collector.index(Pip, url, Coverage::Some);
        } else if let Some(place) = value(&["--find-links", "-f"]) {
            find_links(collector, place);
        }
    }
}

pub(super) fn requirements(collector: &mut Collector<'_>, text: &str) {
    let joined = text.replace("\\\r\n", " ").replace("\\\n", " ");
    for text in joined.split(['\n', '\r']) {
        line(collector, text);
    }
}

/// Reads `METADATA` or `PKG-INFO`. What follows the headers is a description.
pub(super) fn core_metadata(collector: &mut Collector<'_>, text: &str) {
    for header in text.lines().take_while(|header| !header.is_empty()) {
        if let Some((key, value)) = header.split_once(':')
            && key.eq_ignore_ascii_case("Requires-Dist")
        {
            requirement(collector, value);
        }
    }
}

/// Reads `setup.cfg` or `tox.ini`, where a value goes on in indented lines.
pub(super) fn ini(collector: &mut Collector<'_>, text: &str) {
    let mut in_extras = false;
    let mut in_requirements = false;
    for text in text.lines() {
        let mut value = text.trim();
        if value.is_empty() || value.starts_with(['#', ';']) {
            continue;
        }
        if text.starts_with('[') {
            in_extras = value == "[options.extras_require]";
            in_requirements = false;
        } else if !text.starts_with([' ', '\t']) {
            let (key, rest) = value.split_once(['=', ':']).unwrap_or_default();
            in_requirements = in_extras || REQUIREMENT_KEYS.contains(&key.trim());
            value = rest.trim();
        }
        if !in_requirements {
            continue;
        }
        match value.split_once(": ") {
            Some(("file", paths)) => {
                for path in paths.split(',') {
                    collector.include(path.trim());
                }
            }
            // tox puts a condition before a requirement.
            Some((_, conditional)) => line(collector, conditional),
            None => line(collector, value),
        }
    }
}

/// Reads the list under `pip:` in conda's `environment.yml`.
pub(super) fn conda_environment(collector: &mut Collector<'_>, text: &str) {
    let mut pip_indent = None;
    for text in text.lines() {
        let Some((before, item)) =
            text.split_once("- ").filter(|(before, _)| before.trim().is_empty())
        else {
            continue;
        };
        if pip_indent.is_some_and(|indent| before.len() > indent) {
            line(collector, item.trim().trim_matches(['"', '\'']));
        } else {
            pip_indent = item.starts_with("pip:").then_some(before.len());
        }
    }
}

pub(super) fn pipfile_lock(collector: &mut Collector<'_>, text: &str) {
    let groups: BTreeMap<String, BTreeMap<String, Value>> =
        serde_json::from_str(text).unwrap_or_default();
    for (_, packages) in groups.iter().filter(|(group, _)| *group != "_meta") {
        for (name, about) in packages {
            if about.get("version").is_some() {
                collector.package(Pip, name);
            }
        }
    }
}

/// As much of Python's syntax as it takes to find a list of strings.
#[derive(Clone, Copy, PartialEq)]
enum Token<'a> {
    Word(&'a str),
    Text(&'a str),
    Mark(char),
}

fn tokens(mut source: &str) -> Vec<Token<'_>> {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let mut tokens = Vec::new();
    while let Some(first) = source.chars().next() {
        let quote =
            ["\"\"\"", "'''", "\"", "'"].into_iter().find(|quote| source.starts_with(quote));
        let length = if let Some(quote) = quote {
            let inside = &source[quote.len()..];
            let inside = &inside[..inside.find(quote).map_or(inside.len(), |at| at + quote.len())];
            // A string in single quotes ends with its line, whatever its escapes.
            let line = if quote.len() == 1 { inside.lines().next() } else { Some(inside) };
            let line = line.unwrap_or_default();
            let end = line.find(quote);
            tokens.push(Token::Text(&line[..end.unwrap_or(line.len())]));
            quote.len() + end.map_or(line.len(), |end| end + quote.len())
        } else if first == '#' {
            source.find('\n').unwrap_or(source.len())
        } else if is_word(first) {
            let length = source.find(|c| !is_word(c)).unwrap_or(source.len());
            tokens.push(Token::Word(&source[..length]));
            length
        } else {
            if first == '\n' || !first.is_whitespace() {
                tokens.push(Token::Mark(first));
            }
            first.len_utf8()
        };
        source = &source[length..];
    }
    tokens
}

/// Returns the tokens up to the comma, line end or closing bracket that ends an expression.
fn expression<'a, 'b>(tokens: &'a [Token<'b>]) -> &'a [Token<'b>] {
    let mut depth = 0_usize;
    for (at, token) in tokens.iter().enumerate() {
        match token {
            Token::Mark('(' | '[' | '{') => depth += 1,
            Token::Mark(')' | ']' | '}' | ',' | '\n') if depth == 0 => return &tokens[..at],
            Token::Mark(')' | ']' | '}') => depth -= 1,
            _ => {}
        }
    }
    tokens
}

/// Reads the strings that `setup.py` passes as requirements, directly or through variables. The
/// script is not run.
pub(super) fn setup_script(collector: &mut Collector<'_>, text: &str) {
    const MAX_BYTES: usize = 256 << 10;
    const MAX_VALUES: usize = 256;
    let tokens = tokens(&text[..text.floor_char_boundary(MAX_BYTES)]);
    let mut values: BTreeMap<&str, Vec<&[Token<'_>]>> = BTreeMap::new();
    for at in 0..tokens.len() {
        use Token::{Mark, Text, Word};
        let (name, rest) = match &tokens[at..] {
            [Word(name), Mark('='), rest @ ..]
            | [Word(name), Mark('+'), Mark('='), rest @ ..]
            | [Word(name), Mark('.'), Word("append" | "extend"), Mark('('), rest @ ..]
            | [Text(name), Mark(':'), rest @ ..] => (*name, rest),
            _ => continue,
        };
        values.entry(name).or_default().push(rest);
    }
    let mut wanted = BTreeSet::from(REQUIREMENT_KEYS);
    let mut seen = BTreeSet::new();
    let mut values_left = MAX_VALUES;
    while let Some(name) = wanted.pop_last() {
        if !seen.insert(name) {
            continue;
        }
        for value in values.get(name).into_iter().flatten().take(values_left) {
            values_left -= 1;
            let value = expression(value);
            for (at, token) in value.iter().enumerate() {
                let is_key = value.get(at + 1) == Some(&Token::Mark(':'));
                match token {
                    Token::Word(variable) => {
                        wanted.insert(*variable);
                    }
                    Token::Text(path) if path.ends_with(".txt") => collector.include(path),
                    Token::Text(text) if !is_key => {
                        for line in text.lines() {
                            requirement(collector, line);
                        }
                    }
                    _ => {}
                }
            }
        }
    }
}
