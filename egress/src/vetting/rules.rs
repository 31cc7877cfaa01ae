//! The operator's lists of packages.

use std::time::Duration;

use rung_api::CommandHint;
use serde::{Deserialize, Serialize};

use super::normalize;
use crate::ecosystem::Ecosystem;
use crate::failure::{Failure, sanitize};
use crate::glob;

/// Which packages a job may have, dependencies included.
///
/// A pattern is a name in which `*` stands for any text. After `pip:`, `npm:` or `apt:` it is for
/// that ecosystem alone.
#[derive(Default, Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct PackageRules {
    /// If any patterns are here, only packages that match one are served.
    pub allow: Vec<String>,
    /// No package that matches one of these patterns is served, even if it is allowed.
    pub deny: Vec<String>,
    /// No file is served that is newer than this, or that its server has no date for.
    pub min_age: Option<Duration>,
}

fn split(pattern: &str) -> Result<(Option<Ecosystem>, &str), Failure> {
    let invalid = |problem: &str| {
        Failure::with_hint(
            format!("the package pattern `{}` {problem}", sanitize(pattern)),
            "write a name without a version, such as requests, pip:django-* or npm:@types/*",
        )
    };
    let (only, name) = match pattern.split_once(':') {
        Some((prefix, name)) => {
            let ecosystem = prefix
                .parse()
                .map_err(|_| invalid("has a prefix other than pip:, npm: or apt:"))?;
            (Some(ecosystem), name)
        }
        None => (None, pattern),
    };
    let marks = match only {
        Some(Ecosystem::Pip) => "*-._",
        Some(Ecosystem::Npm) => "*-._~/",
        Some(Ecosystem::Apt) => "*-.+",
        None => "*-._~/+",
    };
    let bare = name.strip_prefix('@').filter(|_| marks.contains('/')).unwrap_or(name);
    if bare.is_empty() || !bare.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c)) {
        return Err(invalid("is not a package's name"));
    }
    Ok((only, name))
}

/// Returns the patterns that are for `ecosystem`, in its spelling.
fn patterns_for(patterns: &[String], ecosystem: Ecosystem) -> Result<Vec<String>, Failure> {
    let mut found = Vec::new();
    for pattern in patterns {
        let (only, name) = split(pattern)?;
        if only.is_none_or(|only| only == ecosystem) {
            found.push(normalize(ecosystem, name));
        }
    }
    Ok(found)
}

impl PackageRules {
    /// Checks that every pattern could match a package.
    pub fn validate(&self) -> Result<(), Failure> {
        self.allow.iter().chain(&self.deny).try_for_each(|pattern| split(pattern).map(drop))
    }

    /// Whether the allow list picks out a name, in its normal form, with more than a bare `*`.
    pub(crate) fn names(&self, ecosystem: Ecosystem, name: &str) -> bool {
        let allow = patterns_for(&self.allow, ecosystem).unwrap_or_default();
        allow.iter().any(|pattern| pattern.contains(|c| c != '*') && glob::matches(pattern, name))
    }

    /// Checks a name against both lists. An invalid pattern refuses every name.
    pub fn check(&self, ecosystem: Ecosystem, name: &str) -> Result<(), Failure> {
        let allow = patterns_for(&self.allow, ecosystem)?;
        let deny = patterns_for(&self.deny, ecosystem)?;
        let name = normalize(ecosystem, name);
        let shown = sanitize(&name);
        // On npm, names that differ in case are different packages. Both lists err towards a no.
        let lower = name.to_ascii_lowercase();
        if let Some(pattern) =
            deny.iter().find(|pattern| glob::matches(&pattern.to_ascii_lowercase(), &lower))
        {
            return Err(Failure::with_hint(
                format!("the {ecosystem} package {shown} is denied by the pattern {pattern}"),
                CommandHint::UndenyPackage(pattern.clone()),
            ));
        }
        if !self.allow.is_empty() && !allow.iter().any(|pattern| glob::matches(pattern, &name)) {
            return Err(Failure::with_hint(
                format!("the {ecosystem} package {shown} is not on the list of allowed packages"),
                CommandHint::AllowPackage(format!("{ecosystem}:{shown}")),
            ));
        }
        Ok(())
    }
}
