//! What one job or cell did, kept within bounds however much that was.

use std::collections::{BTreeMap, BTreeSet};

use rung_egress::{Cap, Ecosystem, Notice};
use serde::Serialize;

use crate::{Hint, Limit, Question};

/// The most entries in each list.
const MAX_ENTRIES: usize = 1000;
/// The most bytes that are kept of a program's path and arguments.
const MAX_COMMAND: usize = 2048;

/// What one job or cell did outside its sandbox. Its fields are those of the audit log.
#[derive(Debug, Default, PartialEq, Eq, Serialize)]
pub struct ActivityRecord {
    hosts_allowed: BTreeSet<String>,
    /// How often each `HOST:PORT` was refused.
    pub hosts_denied: BTreeMap<String, u64>,
    secrets_used: BTreeSet<String>,
    installs: Vec<Install>,
    packages_denied: BTreeSet<String>,
    programs: Vec<Vec<String>>,
    approvals: Vec<Answer>,
    /// The limits that were hit.
    pub limits_hit: BTreeSet<Limit>,
    /// What the operator should know, though it stopped nothing.
    pub warnings: Vec<String>,
    /// Whether a list was full.
    cut: bool,
    /// Why the proxy last refused a host.
    #[serde(skip)]
    pub last_denial: Option<Hint>,
    /// Why the gateway last refused a package.
    #[serde(skip)]
    pub last_package_denial: Option<Hint>,
    #[serde(skip)]
    warnings_told: usize,
}

#[derive(Debug, PartialEq, Eq, Serialize)]
struct Install {
    installer: &'static str,
    name: String,
    file: String,
    sha256: String,
    cached: bool,
}

#[derive(Debug, PartialEq, Eq, Serialize)]
struct Answer {
    question: String,
    granted: bool,
}

impl ActivityRecord {
    /// Whether a list of this length can take another entry.
    fn has_room(&mut self, length: usize) -> bool {
        self.cut |= length >= MAX_ENTRIES;
        length < MAX_ENTRIES
    }

    pub(crate) fn note(&mut self, notice: Notice) {
        match notice {
            Notice::Allowed { host, port } if self.has_room(self.hosts_allowed.len()) => {
                self.hosts_allowed.insert(address(&host, port));
            }
            Notice::Denied { host, port, why } => {
                self.last_denial =
                    Some(Hint::HostDenied { address: address(&host, port), why: why.into() });
                self.count_denials(address(&host, port), 1);
            }
            Notice::SecretUsed { name, host } if self.has_room(self.secrets_used.len()) => {
                self.secrets_used.insert(format!("{name}@{host}"));
            }
            Notice::CapHit(Cap::Requests) => {
                self.limits_hit.insert(Limit::MaxRequests);
            }
            Notice::CapHit(Cap::Bytes) => {
                self.limits_hit.insert(Limit::MaxTraffic);
            }
            Notice::Package { ecosystem, name, file, sha256 } => {
                self.note_install(ecosystem, name, file, sha256, false);
            }
            Notice::PackageDenied { ecosystem, name, why } => {
                if self.has_room(self.packages_denied.len()) {
                    self.packages_denied.insert(format!("{}:{name}", ecosystem.as_str()));
                }
                self.last_package_denial = Some(why);
            }
            Notice::IndexNotUsed { what } => {
                self.warn(format!("{what}; well-known packages came from the host's"));
            }
            Notice::NearMiss { ecosystem, name, like } => {
                let installer = ecosystem.as_str();
                self.warn(format!("{installer}'s {name} is not the well-known package {like}"));
            }
            Notice::ReleasesHidden { name, files, .. } => {
                self.warn(format!("--min-release-age left out {files} of {name}'s files"));
            }
            _ => {}
        }
    }

    fn warn(&mut self, warning: String) {
        if !self.warnings.contains(&warning) && self.has_room(self.warnings.len()) {
            self.warnings.push(warning);
        }
    }

    fn count_denials(&mut self, name: String, count: u64) {
        if self.hosts_denied.contains_key(&name) || self.has_room(self.hosts_denied.len()) {
            *self.hosts_denied.entry(name).or_default() += count;
        }
    }

    pub(crate) fn note_install(
        &mut self,
        ecosystem: Ecosystem,
        name: String,
        file: String,
        sha256: String,
        cached: bool,
    ) {
        let installer = ecosystem.as_str();
        if self.has_room(self.installs.len()) {
            self.installs.push(Install { installer, name, file, sha256, cached });
        }
    }

    pub(crate) fn note_program(&mut self, words: &[Vec<u8>]) {
        let mut room = MAX_COMMAND;
        let word = |word: &Vec<u8>| {
            let kept = &word[..word.len().min(room.checked_sub(1)?)];
            room -= kept.len() + 1;
            Some(String::from_utf8_lossy(kept).into())
        };
        if self.has_room(self.programs.len()) {
            self.programs.push(words.iter().map_while(word).collect());
        }
    }

    pub(super) fn note_answer(&mut self, question: &Question, granted: bool) {
        if self.has_room(self.approvals.len()) {
            self.approvals.push(Answer { question: question.to_string(), granted });
        }
    }

    /// Adds all of another record.
    pub(super) fn add(&mut self, mut other: Self) {
        if other == Self::default() {
            return;
        }
        self.take_warnings_from(&mut other);
        for (name, count) in other.hosts_denied {
            self.count_denials(name, count);
        }
        self.cut |= other.cut
            | add_within_bounds(&mut self.hosts_allowed, other.hosts_allowed)
            | add_within_bounds(&mut self.secrets_used, other.secrets_used)
            | add_within_bounds(&mut self.installs, other.installs)
            | add_within_bounds(&mut self.packages_denied, other.packages_denied)
            | add_within_bounds(&mut self.programs, other.programs)
            | add_within_bounds(&mut self.approvals, other.approvals);
        self.limits_hit.extend(other.limits_hit);
        // A cell's own refusal explains its error better than a command's does.
        self.last_denial = self.last_denial.take().or(other.last_denial);
        self.last_package_denial = self.last_package_denial.take().or(other.last_package_denial);
    }

    /// Moves the warnings of another record into this one.
    pub(super) fn take_warnings_from(&mut self, other: &mut Self) {
        other.warnings_told = 0;
        for warning in std::mem::take(&mut other.warnings) {
            self.warn(warning);
        }
    }

    /// Returns the warnings that no earlier call has returned.
    pub(crate) fn new_warnings(&mut self) -> Vec<String> {
        let new = self.warnings[self.warnings_told..].to_vec();
        self.warnings_told = self.warnings.len();
        new
    }
}

/// Adds as much of `more` to `list` as there is room for, and returns whether any was left out.
fn add_within_bounds<T, L>(list: &mut L, more: L) -> bool
where
    L: Extend<T> + IntoIterator<Item = T>,
    for<'a> &'a L: IntoIterator,
{
    let room = MAX_ENTRIES.saturating_sub((&*list).into_iter().count());
    let mut more = more.into_iter();
    list.extend(more.by_ref().take(room));
    more.next().is_some()
}

fn address(host: &str, port: u16) -> String {
    let is_bare = host.contains(':') && !host.starts_with('[');
    if is_bare { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_is_cut_and_says_so() {
        let mut record = ActivityRecord::default();
        for number in 0..2 * MAX_ENTRIES {
            record.note(Notice::Denied { host: format!("h{number}"), port: 1, why: "".into() });
            record.note_program(&vec![vec![b'x'; 1000]; 1000]);
        }
        assert_eq!((record.hosts_denied.len(), record.programs.len()), (MAX_ENTRIES, MAX_ENTRIES));
        assert!(record.cut && record.programs[0].concat().len() <= MAX_COMMAND);

        let mut sum = ActivityRecord::default();
        sum.note(Notice::Denied { host: "h0".into(), port: 1, why: "".into() });
        sum.note_program(&[]);
        sum.add(record);
        assert_eq!((sum.hosts_denied["h0:1"], sum.programs.len(), sum.cut), (2, MAX_ENTRIES, true));
    }
}
