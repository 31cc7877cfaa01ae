//! PEP 508's environment markers, as they come out in rung's image.
//!
//! A job's script can hold markers. `pep508_rs` keeps each that it parses for the life of the process,
//! and can take exponential time over one, so they are evaluated here as they are read.

use super::version;

/// Brackets that nest deeper are not read.
const MAX_DEPTH: usize = 20;
/// The variables that are compared as text. The kernel's release and version depend on the tier.
const TEXTS: [(&str, &str); 6] = [
    ("implementation_name", "cpython"),
    ("os_name", "posix"),
    ("platform_machine", "x86_64"),
    ("platform_python_implementation", "CPython"),
    ("platform_system", "Linux"),
    ("sys_platform", "linux"),
];
/// The variables that are compared as versions. Debian's updates keep a release's number.
const VERSIONS: [(&str, &str); 3] = [
    ("implementation_version", "3.13.5"),
    ("python_full_version", "3.13.5"),
    ("python_version", "3.13"),
];

/// What is left to read of a marker.
struct Reader<'a>(&'a str);

/// One side of a comparison.
#[derive(Clone, Copy)]
enum Operand<'a> {
    Literal(&'a str),
    Text(&'static str),
    Version(&'static str),
}

/// Returns whether `marker` holds, or `None` if it is not understood.
pub fn evaluate(marker: &str) -> Option<bool> {
    let mut reader = Reader(marker);
    let holds = reader.any(0)?;
    reader.0.trim().is_empty().then_some(holds)
}

impl<'a> Reader<'a> {
    fn any(&mut self, depth: usize) -> Option<bool> {
        let mut holds = self.all(depth)?;
        while self.take_word("or") {
            holds |= self.all(depth)?;
        }
        Some(holds)
    }

    fn all(&mut self, depth: usize) -> Option<bool> {
        let mut holds = self.term(depth)?;
        while self.take_word("and") {
            holds &= self.term(depth)?;
        }
        Some(holds)
    }

    fn term(&mut self, depth: usize) -> Option<bool> {
        let Some(inside) = self.0.trim_start().strip_prefix('(') else {
            return compare(self.operand()?, self.operator()?, self.operand()?);
        };
        self.0 = (depth < MAX_DEPTH).then_some(inside)?;
        let holds = self.any(depth + 1)?;
        self.0 = self.0.trim_start().strip_prefix(')')?;
        Some(holds)
    }

    fn operand(&mut self) -> Option<Operand<'a>> {
        let rest = self.0.trim_start();
        if let Some(quote) = rest.chars().next().filter(|c| ['\'', '"'].contains(c)) {
            let literal;
            (literal, self.0) = rest[1..].split_once(quote)?;
            return (!literal.contains('\\')).then_some(Operand::Literal(literal));
        }
        let name = self.take_while(is_in_word);
        let value_in = |table: &[(&str, &'static str)]| {
            table.iter().find(|(known, _)| *known == name).map(|(_, value)| *value)
        };
        value_in(&TEXTS).map(Operand::Text).or_else(|| value_in(&VERSIONS).map(Operand::Version))
    }

    fn operator(&mut self) -> Option<&'a str> {
        if self.take_word("not") {
            self.take_word("in").then_some("not in")
        } else if self.take_word("in") {
            Some("in")
        } else {
            Some(self.take_while(|c| "<>=!~".contains(c)))
        }
    }

    fn take_word(&mut self, word: &str) -> bool {
        let mut ahead = Self(self.0);
        let is_next = ahead.take_while(is_in_word) == word;
        if is_next {
            *self = ahead;
        }
        is_next
    }

    fn take_while(&mut self, belongs: impl Fn(char) -> bool) -> &'a str {
        let rest = self.0.trim_start();
        let taken;
        (taken, self.0) = rest.split_at(rest.find(|c| !belongs(c)).unwrap_or(rest.len()));
        taken
    }
}

fn is_in_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

fn compare(left: Operand<'_>, operator: &str, right: Operand<'_>) -> Option<bool> {
    use Operand::{Literal, Text, Version};
    match (left, operator, right) {
        (Text(a), "==" | "!=", Literal(b)) | (Literal(a), "==" | "!=", Text(b)) => {
            Some((a == b) == (operator == "=="))
        }
        (Text(part) | Version(part), "in" | "not in", Literal(whole))
        | (Literal(part), "in" | "not in", Text(whole) | Version(whole)) => {
            Some(whole.contains(part) == (operator == "in"))
        }
        (Version(own), _, Literal(wanted))
            if wanted.starts_with(|c: char| c.is_ascii_digit()) && !wanted.contains(',') =>
        {
            version::matches(own, &format!("{operator}{wanted}"))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_marker_holds_or_fails_or_is_not_understood() {
        for (marker, expected) in [
            ("python_version >= '3.9'", Some(true)),
            ("python_version<\"3.13\"", Some(false)),
            ("python_full_version == '3.13.*'", Some(true)),
            ("'win' in sys_platform or python_version not in '2.7 3.13'", Some(false)),
            ("os_name == 'posix' or os_name == 'nt' and os_name == 'java'", Some(true)),
            ("(os_name == 'posix' or os_name == 'nt') and 'Linux' != platform_system", Some(false)),
            ("extra == 'test'", None),
            ("os_name > 'a'", None),
            ("os_name == 'posix' or", None),
            ("os_name == 'posix' orange", None),
            ("(os_name == 'posix'", None),
            ("python_version '3'", None),
            ("", None),
            (&"(".repeat(100_000), None),
        ] {
            assert_eq!(evaluate(marker), expected, "{marker:.80}");
        }
    }
}
