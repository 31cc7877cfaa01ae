//! Whether the environment satisfies pip's requirements as it is.
//!
//! It reads the common part of PEP 508. A line that it does not fully understand counts as
//! unsatisfied, and so goes to pip, which has the last word.

mod marker;
mod version;

use crate::{Package, package};

/// The options that only choose among the files of an index, which pip does not ask about a package
/// that is satisfied.
const INDEX_OPTIONS: [&str; 5] =
    ["--no-binary", "--only-binary", "--pre", "--prefer-binary", "--require-hashes"];

/// One line: `NAME[EXTRAS] SPECIFIERS ; MARKER`.
struct Requirement<'a> {
    name: &'a str,
    extras: Vec<&'a str>,
    specifiers: &'a str,
    /// Whether its marker holds in rung's image.
    applies: bool,
}

/// Whether `pip install` would install nothing for these lines of a requirements file and of a
/// constraints file.
pub fn satisfies(requirements: &[String], constraints: &[String]) -> bool {
    let is_met = |line: &str, if_absent: bool| {
        Requirement::parse(line).is_some_and(|requirement| {
            let locked = package(requirement.name);
            !requirement.applies || locked.map_or(if_absent, |it| requirement.is_met_by(it))
        })
    };
    requirements.iter().all(|line| is_index_option(line) || is_met(line, false))
        && constraints.iter().all(|line| !line.contains('[') && is_met(line, true))
}

fn is_index_option(line: &str) -> bool {
    let name = line.split([' ', '=']).next().unwrap_or(line);
    INDEX_OPTIONS.contains(&name) && !line.contains(" -")
}

impl<'a> Requirement<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let (line, hashes) = line.split_at(line.find(" --hash=").unwrap_or(line.len()));
        if !hashes.split_whitespace().all(|word| word.starts_with("--hash=")) {
            return None;
        }
        let (line, applies) = match line.split_once(';') {
            Some((line, marker)) => (line.trim(), marker::evaluate(marker)?),
            None => (line.trim(), true),
        };
        let (name, rest) = line.split_at(line.find(|c| !is_in_name(c)).unwrap_or(line.len()));
        let (extras, specifiers) = match rest.trim_start().strip_prefix('[') {
            Some(rest) => rest.split_once(']')?,
            None => ("", rest),
        };
        let extras: Vec<_> = extras.split(',').map(str::trim).filter(|it| !it.is_empty()).collect();
        let specifiers = specifiers.trim();
        let in_brackets = specifiers.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
        let specifiers = in_brackets.unwrap_or(specifiers).trim();
        let is_valid = is_name(name)
            && extras.iter().copied().all(is_name)
            && version::matches("0", specifiers).is_some();
        is_valid.then_some(Self { name, extras, specifiers, applies })
    }

    fn is_met_by(&self, locked: &Package) -> bool {
        let has_extra = |extra: &&str| {
            locked.extras.contains(&extra.replace(['_', '.'], "-").to_ascii_lowercase().as_str())
        };
        self.extras.iter().all(has_extra)
            && version::matches(locked.version, self.specifiers) == Some(true)
    }
}

fn is_in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || "._-".contains(c)
}

fn is_name(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric();
    text.starts_with(is_plain) && text.ends_with(is_plain) && text.chars().all(is_in_name)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines(text: &str) -> Vec<String> {
        text.lines().map(String::from).collect()
    }

    #[test]
    fn what_the_lock_holds_is_satisfied() {
        let pins = crate::LOCK.lines().filter(|line| line.contains("--hash"));
        assert!(satisfies(&pins.map(String::from).collect::<Vec<_>>(), &[]));
        for text in [
            "NumPy\nScikit_Learn",
            "numpy >= 2, < 3",
            "numpy (~=2.2.0)",
            "pandas[parquet]>=2\nbeautifulsoup4[ LXML ]",
            "colorama; sys_platform == 'win32'",
            "numpy<2 ; python_version < \"3.9\"\nnumpy==2.*; python_version >= '3.9'",
            "--pre\n--only-binary=:all:\nsympy",
        ] {
            assert!(satisfies(&lines(text), &[]), "{text}");
        }
    }

    #[test]
    fn anything_else_is_left_to_pip() {
        for text in [
            "numpy\nreportlab",
            "numpy<2",
            "numpy!=2.2.4",
            "numpy 2.2.4",
            "numpy>=",
            "numpy-",
            "numpy[",
            "requests[socks]",
            "numpy[unknown]",
            "colorama; os_name == 'posix'",
            "colorama; platform_release > '1'",
            "colorama=1; os_name == 'nt'",
            "numpy @ file:///numpy.whl",
            "numpy --hash=sha256:0 --config-settings=a=b",
            "--pre -e .",
            "-e .",
            "./numpy",
        ] {
            assert!(!satisfies(&lines(text), &[]), "{text}");
        }
    }

    #[test]
    fn a_constraint_counts_only_if_it_rules_a_locked_release_out() {
        let pandas = lines("pandas");
        assert!(satisfies(&pandas, &lines("numpy>=2\nreportlab==1\nnumpy<1; os_name == 'nt'")));
        assert!(!satisfies(&pandas, &lines("numpy<2")));
    }
}
