//! The packages that a job declares.

mod complaint;
mod direct;
mod inline;
mod lines;
mod project;
mod requirements;

use std::fmt;

use rung_egress::Ecosystem;
use serde::{Deserialize, Serialize};

pub(crate) use self::project::known_packages;
use crate::{Error, Hint, Result};

/// The options that a line for pip may be, since they only narrow what the index offers.
const PIP_OPTIONS: [&str; 5] =
    ["--no-binary", "--only-binary", "--pre", "--prefer-binary", "--require-hashes"];

/// What is installed before a job starts.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Packages {
    /// Debian packages, as `NAME` or `NAME=VERSION`. They are installed first.
    pub apt: Vec<String>,
    /// Lines of a requirements file.
    pub pip: Vec<String>,
    /// Lines of a constraints file.
    pub constraints: Vec<String>,
    /// npm packages, as `NAME` or `NAME@RANGE`.
    pub npm: Vec<String>,
    /// Lines of a requirements file that name a path, a URL or a repository. These are installed in
    /// the job's own sandbox, and never in a layer.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub direct: Vec<String>,
    /// Options of a requirements file that say where packages come from, one a line.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub indexes: Vec<String>,
    /// Whether pip installs only what is named, since the job's own sandbox resolves the rest.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub omits_dependencies: bool,
    /// Whether to ask the index again, even if the packages have been installed lately.
    #[serde(skip)]
    pub refresh: bool,
}

impl Packages {
    /// Whether there is nothing to install.
    pub fn is_empty(&self) -> bool {
        self.specs().next().is_none() && self.direct.is_empty()
    }

    /// Whether the packages are all from pip's index, so that they may turn out to be pure Python.
    pub fn are_pips(&self) -> bool {
        self.apt.is_empty() && self.npm.is_empty() && self.direct.is_empty()
    }

    /// Returns the installers that the packages need, in order, as people call them.
    pub fn installers(&self) -> Vec<&'static str> {
        self.ecosystems().into_iter().map(Ecosystem::as_str).collect()
    }

    /// Returns the ecosystems that the packages come from, in the order of their installs.
    pub fn ecosystems(&self) -> Vec<Ecosystem> {
        let mut all: Vec<_> = self.specs().map(|(ecosystem, _)| ecosystem).collect();
        all.extend(self.direct.first().map(|_| Ecosystem::Pip));
        all.sort_by_key(|ecosystem| (*ecosystem != Ecosystem::Apt, *ecosystem));
        all.dedup();
        all
    }

    fn specs(&self) -> impl Iterator<Item = (Ecosystem, &str)> {
        [(Ecosystem::Apt, &self.apt), (Ecosystem::Pip, &self.pip), (Ecosystem::Npm, &self.npm)]
            .into_iter()
            .flat_map(|(ecosystem, specs)| specs.iter().map(move |spec| (ecosystem, spec.as_str())))
            .filter(|(ecosystem, spec)| *ecosystem != Ecosystem::Pip || !is_pip_option(spec))
    }

    /// Returns each package's name, without its version.
    pub fn names(&self) -> impl Iterator<Item = (Ecosystem, &str)> {
        self.specs().map(|(ecosystem, spec)| {
            let is_end = |&(at, c): &(usize, char)| match ecosystem {
                Ecosystem::Apt => "=:".contains(c),
                Ecosystem::Pip => !c.is_ascii_alphanumeric() && !"._-".contains(c),
                Ecosystem::Npm => c == '@' && at > 0,
            };
            (ecosystem, &spec[..spec.char_indices().find(is_end).map_or(spec.len(), |(at, _)| at)])
        })
    }

    /// Refuses whatever is not a package on an index, or a valid line of a requirements file.
    pub fn check(&self) -> Result<()> {
        for line in self.direct.iter().chain(&self.indexes) {
            lines::check(line)?;
        }
        let constraints = self.constraints.iter().map(|line| (Ecosystem::Pip, line.as_str()));
        self.specs().chain(constraints).try_for_each(|(ecosystem, spec)| check(ecosystem, spec))
    }

    /// Returns the refusal of a job that may not leave wasm, and whose packages are not cached.
    pub fn not_installed(&self) -> Error {
        Error::unsupported(format!(
            "installing {self} needs pip, and the job may not leave its tier"
        ))
        .hint(Hint::UnpinTierToInstall)
    }

    /// Whether each package names one version, so that asking again tomorrow would gain nothing.
    pub fn are_pinned(&self) -> bool {
        self.specs().all(|(ecosystem, spec)| match ecosystem {
            Ecosystem::Apt => spec.contains('='),
            Ecosystem::Pip => spec
                .split(';')
                .next()
                .is_some_and(|name| name.contains("==") && !name.contains('*')),
            Ecosystem::Npm => spec.rsplit_once('@').is_some_and(|(_, version)| {
                let numbers = version.split('-').next().unwrap_or_default().split('.');
                numbers.map(str::parse::<u64>).map(|number| number.is_ok()).eq([true; 3])
            }),
        })
    }

    /// Returns the packages in an order that does not depend on how they were declared.
    pub fn normalised(&self) -> Self {
        let mut same = Self { refresh: false, ..self.clone() };
        // Options are left in their order, since a later one can undo an earlier.
        for specs in [&mut same.apt, &mut same.pip, &mut same.constraints, &mut same.npm] {
            specs.sort_by_key(|spec| (!spec.starts_with('-')).then(|| spec.clone()));
            specs.dedup();
        }
        same
    }
}

impl fmt::Display for Packages {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 5;
        let names = self.specs().map(|(_, spec)| spec.split(" --hash").next().unwrap_or(spec));
        let direct = self.direct.iter().map(|line| line.split(" --").next().unwrap_or(line));
        let names: Vec<_> = names.chain(direct).map(str::trim).collect();
        f.write_str(&names[..names.len().min(SHOWN)].join(", "))?;
        match names.len().saturating_sub(SHOWN) {
            0 => Ok(()),
            more => write!(f, " and {more} more"),
        }
    }
}

fn is_pip_option(line: &str) -> bool {
    let name = line.split([' ', '=']).next().unwrap_or(line);
    let is_plain = |c: char| c.is_ascii_alphanumeric() || " =:,._-".contains(c);
    PIP_OPTIONS.contains(&name) && line.chars().all(is_plain) && !line.contains(" -")
}

fn check(ecosystem: Ecosystem, spec: &str) -> Result<()> {
    let starts_well = |name: &str| name.starts_with(|c: char| c.is_ascii_alphanumeric());
    let (is_valid, example) = match ecosystem {
        Ecosystem::Apt => {
            let is_plain = |c: char| c.is_ascii_alphanumeric() || "+-.=:~".contains(c);
            (starts_well(spec) && spec.chars().all(is_plain) && !spec.ends_with('-'), "jq")
        }
        Ecosystem::Pip => {
            let name = spec.split(';').next().unwrap_or(spec);
            (starts_well(name) && !name.contains(['@', '/', '\\']), "numpy or 'numpy>=2'")
        }
        Ecosystem::Npm => {
            let scoped = spec.strip_prefix('@').and_then(|rest| rest.split_once('/'));
            let name = scoped.map_or(spec, |(_, name)| name);
            (starts_well(name) && !name.contains([':', '/']), "lodash or lodash@4")
        }
    };
    if is_valid && !spec.contains(char::is_control) {
        return Ok(());
    }
    let installer = ecosystem.as_str();
    Err(Error::denied(format!("{spec:?} is not a requirement that rung can give {installer}"))
        .hint(format!("name a package on the index, such as {example}; no path, URL or option")))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn one(installer: &str, spec: &str) -> Packages {
        serde_json::from_value(serde_json::json!({ installer: [spec] })).unwrap()
    }

    #[test]
    fn only_a_single_version_is_pinned() {
        for (installer, pinned, loose) in [
            ("pip", &["a==1", "a[b]===1 ; x > '1'"][..], &["a", "a==1.*", "a; x=='1'"][..]),
            ("npm", &["a@1.2.3", "@s/a@1.2.3-rc.1"], &["a", "@s/a", "a@1.2", "a@^1.2.3", "a@next"]),
            ("apt", &["a=1.2-3"], &["g++"]),
        ] {
            for spec in pinned.iter().chain(loose) {
                one(installer, spec).check().unwrap();
                assert_eq!(one(installer, spec).are_pinned(), pinned.contains(spec), "{spec}");
            }
        }
    }

    #[test]
    fn a_name_is_told_from_its_version() {
        for (installer, spec, name) in [
            ("pip", "a.b-c[d]>=1", "a.b-c"),
            ("npm", "@s/a@^1", "@s/a"),
            ("apt", "g++:amd64=1", "g++"),
        ] {
            assert_eq!(one(installer, spec).names().next().unwrap().1, name);
        }
    }

    #[test]
    fn paths_urls_and_options_are_refused() {
        for (installer, specs) in [
            ("pip", &["", ".", "-e a", "--pre -i b", "a @ http://b", "a/b.whl", "a\n-i b"][..]),
            ("npm", &["", "-g", "../a", "user/repo", "git+ssh:a", "@s/a/b"]),
            ("apt", &["", "-o", "./a.deb", "a b", "bash-"]),
        ] {
            for spec in specs.iter() {
                assert!(one(installer, spec).check().is_err(), "{spec}");
            }
        }
    }
}
