//! What one job or cell did, kept within bounds however much that was.

use std::collections::{BTreeMap, BTreeSet};

use rung_egress::{Cap, Ecosystem, Notice};
use serde::Serialize;

use crate::Question;

/// The entries of each list.
const MAX_ENTRIES: usize = 1000;
/// The bytes of a program's path and arguments.
const MAX_COMMAND: usize = 2048;

/// Its fields are those of the audit log.
#[derive(Debug, Default, PartialEq, Eq, Serialize)]
pub struct Record {
    hosts_allowed: BTreeSet<String>,
    /// How often each `HOST:PORT` was refused.
    pub hosts_denied: BTreeMap<String, u64>,
    secrets_used: BTreeSet<String>,
    installs: Vec<Install>,
    packages_denied: BTreeSet<String>,
    programs: Vec<Vec<String>>,
    approvals: Vec<Answer>,
    /// The options of the limits that were hit.
    pub limits_hit: BTreeSet<&'static str>,
    /// What the operator should know, though it stopped nothing.
    pub warnings: Vec<String>,
    /// Whether a list was full.
    cut: bool,
    /// Why the proxy last refused a host.
    #[serde(skip)]
    pub last_denial: Option<String>,
    /// Why the gateway last refused a package.
    #[serde(skip)]
    pub last_package_denial: Option<String>,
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

impl Record {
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
                self.last_denial = Some(format!("{} was denied: {why}", address(&host, port)));
                self.count_denial(address(&host, port));
            }
            Notice::SecretUsed { name, host } if self.has_room(self.secrets_used.len()) => {
                self.secrets_used.insert(format!("{name}@{host}"));
            }
            Notice::CapHit(Cap::Requests) => drop(self.limits_hit.insert("max-requests")),
            Notice::CapHit(Cap::Bytes) => drop(self.limits_hit.insert("max-traffic")),
            Notice::Package { ecosystem, name, file, sha256 } => {
                self.note_install(ecosystem, [name, file, sha256], false);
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

    fn count_denial(&mut self, name: String) {
        if self.hosts_denied.contains_key(&name) || self.has_room(self.hosts_denied.len()) {
            *self.hosts_denied.entry(name).or_default() += 1;
        }
    }

    pub(crate) fn note_install(&mut self, ecosystem: Ecosystem, about: [String; 3], cached: bool) {
        let ([name, file, sha256], installer) = (about, ecosystem.as_str());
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

    /// The warnings that have not been given out yet.
    pub(crate) fn new_warnings(&mut self) -> Vec<String> {
        self.warnings[std::mem::replace(&mut self.warnings_told, self.warnings.len())..].into()
    }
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
        let mut record = Record::default();
        for number in 0..2 * MAX_ENTRIES {
            record.note(Notice::Denied { host: format!("h{number}"), port: 1, why: String::new() });
            record.note_program(&vec![vec![b'x'; 1000]; 1000]);
        }
        assert_eq!((record.hosts_denied.len(), record.programs.len()), (MAX_ENTRIES, MAX_ENTRIES));
        assert!(record.cut && record.programs[0].concat().len() <= MAX_COMMAND);
    }
}
