//! Who decides when a job wants more than it was granted.

use std::fmt;
use std::path::PathBuf;

use async_trait::async_trait;
use rung_egress::{Ecosystem, PackageRules, Rule};
use serde::{Deserialize, Serialize};

use super::refusal;
use crate::{ApprovalMode, Change, Error, Hint, Result};

/// How a policy may be widened. No mode changes what isolates the job.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Approval {
    /// Who decides.
    pub mode: ApprovalMode,
    /// The most hosts that can be granted. For [`ApprovalMode::Ask`], none means any.
    pub ceiling_net: Vec<Rule>,
    /// The most packages that can be granted, as patterns of [`PackageRules`].
    pub ceiling_packages: Vec<String>,
}

/// What a job wants. Its names have been validated; a [`Change`]'s path and a diff are the job's own.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Question {
    /// To reach a host that is not on the allowlist.
    Connect(Rule),
    /// To install a package that was not declared.
    Install(Ecosystem, String),
    /// To have its changes written to its `rw` mounts.
    Apply {
        /// Each host folder, and what would change in it.
        changes: Vec<(PathBuf, Vec<Change>)>,
        /// Those changes as a unified diff, cut at 1 MiB.
        diff: Vec<u8>,
    },
}

/// Answers [`Question`]s, one at a time. No answer within five minutes is a no.
#[async_trait]
pub trait Approver: Send + Sync {
    /// Returns whether the job may do what it asks. The future is dropped if the job ends first.
    async fn approve(&self, question: &Question) -> bool;
}

impl fmt::Debug for dyn Approver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Approver")
    }
}

impl fmt::Display for Question {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Connect(rule) => write!(f, "connect to {rule}"),
            Self::Install(ecosystem, name) => {
                write!(f, "install {name} with {}", ecosystem.as_str())
            }
            Self::Apply { changes, .. } => {
                let count: usize = changes.iter().map(|(_, changes)| changes.len()).sum();
                let folders: Vec<_> =
                    changes.iter().map(|(folder, _)| folder.to_string_lossy()).collect();
                let what = match count {
                    0 => "folders".into(),
                    1 => "1 file".into(),
                    _ => format!("{count} files"),
                };
                write!(f, "change {what} in {}", folders.join(", "))
            }
        }
    }
}

impl Approval {
    pub(super) fn check(&self) -> Result<()> {
        if let Some(rule) = self.ceiling_net.iter().find(|rule| rule.needs_authority()) {
            return Err(Error::denied(format!("the ceiling {rule} has methods or a path"))
                .hint(Hint::ApproveWholeHost));
        }
        self.packages().validate().map_err(refusal)
    }

    fn packages(&self) -> PackageRules {
        PackageRules { allow: self.ceiling_packages.clone(), ..PackageRules::default() }
    }

    /// Returns the policy's answer, unless it is the approver's to give.
    pub(crate) fn answer(&self, question: &Question) -> Option<bool> {
        let (has_ceiling, is_under) = match question {
            Question::Connect(rule) => (
                !self.ceiling_net.is_empty(),
                self.ceiling_net.iter().any(|ceiling| ceiling.covers(rule)),
            ),
            Question::Install(ecosystem, name) => {
                (!self.ceiling_packages.is_empty(), self.packages().check(*ecosystem, name).is_ok())
            }
            // An `rw` mount is a grant already.
            Question::Apply { .. } => return (self.mode != ApprovalMode::Ask).then_some(true),
        };
        match self.mode {
            ApprovalMode::Strict => Some(false),
            ApprovalMode::Auto => Some(has_ceiling && is_under),
            ApprovalMode::Ask => (has_ceiling && !is_under).then_some(false),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_is_granted_above_the_ceiling_or_under_strict() {
        let questions = [
            Question::Connect("api.example.com:443".parse().unwrap()),
            Question::Connect("example.org:443".parse().unwrap()),
            Question::Install(Ecosystem::Pip, "numpy".into()),
            Question::Install(Ecosystem::Npm, "numpy".into()),
            Question::Apply { changes: Vec::new(), diff: Vec::new() },
        ];
        for (mode, has_ceiling, expected) in [
            (ApprovalMode::Strict, true, "nnnny"),
            (ApprovalMode::Auto, true, "ynyny"),
            (ApprovalMode::Auto, false, "nnnny"),
            (ApprovalMode::Ask, true, "?n?n?"),
            (ApprovalMode::Ask, false, "?????"),
        ] {
            let mut approval = Approval { mode, ..Approval::default() };
            if has_ceiling {
                approval.ceiling_net.push("*.example.com".parse().unwrap());
                approval.ceiling_packages.push("pip:num*".into());
            }
            let letter =
                |question| approval.answer(question).map_or('?', |yes| if yes { 'y' } else { 'n' });
            assert_eq!(questions.iter().map(letter).collect::<String>(), expected, "{approval:?}");
        }
    }
}
