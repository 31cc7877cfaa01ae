//! The few git settings that reach the host without permission. None names a program, a file or a
//! credential.

use std::collections::BTreeSet;

use super::config::{Config, Setting, render};
use super::credentials::{mask_setting, strip_masks};

/// The result of screening a job's version of a repository's `config`.
pub struct ScreenedConfig {
    /// The text to write on the host, or `None` if the host's file stays as it is.
    pub text: Option<Vec<u8>>,
    /// Whether the host ends up with all of the job's changes.
    pub is_whole: bool,
}

fn is_made_of(value: &[u8], others: &[u8]) -> bool {
    value.first().is_some_and(|first| *first != b'-')
        && value.iter().all(|byte| byte.is_ascii_alphanumeric() || others.contains(byte))
}

/// Whether SSH could take the host in a URL for an option.
fn has_option(url: &[u8]) -> bool {
    url.windows(2).any(|pair| pair == b"@-")
}

fn remotes(settings: &[Setting]) -> BTreeSet<&[u8]> {
    let urls = settings.iter().filter(|setting| setting.key() == ("remote", "url"));
    urls.filter_map(|setting| setting.subsection.as_deref()).collect()
}

/// Whether `setting` says which branch a branch follows, here or on one of the `remotes`.
fn is_upstream(setting: &Setting, remotes: &BTreeSet<&[u8]>) -> bool {
    let value = setting.bytes();
    match setting.key() {
        ("branch", "remote") => value == b"." || remotes.contains(value),
        ("branch", "merge") => value.starts_with(b"refs/") && !value.contains(&b':'),
        _ => false,
    }
}

/// Whether `git init` or `git clone` writes `setting`.
fn is_initial(setting: &Setting) -> bool {
    let value = setting.bytes();
    match setting.key() {
        ("core", "repositoryformatversion" | "filemode" | "bare" | "logallrefupdates")
        | ("core", "ignorecase" | "symlinks" | "precomposeunicode")
        | ("extensions", "objectformat" | "refstorage") => is_made_of(value, b""),
        ("remote", "url") => {
            let starts = ["https://", "http://", "ssh://", "git://", "git@"];
            let rest = starts.iter().find_map(|start| value.strip_prefix(start.as_bytes()));
            rest.is_some_and(|rest| is_made_of(rest, b"._-/:@~+%") && !has_option(rest))
        }
        ("remote", "fetch") => value.starts_with(b"+refs/") && is_made_of(value, b"+._-/:*"),
        _ => false,
    }
}

/// Screens the `config` of a repository that the job has made.
pub fn of_new(job: &[u8]) -> ScreenedConfig {
    let config = Config::parse(job);
    let settings: Vec<_> = config.settings.iter().filter_map(strip_masks).collect();
    let initial: Vec<_> = settings.iter().filter(|setting| is_initial(setting)).cloned().collect();
    let remotes = remotes(&initial);
    let safe: Vec<_> = settings
        .iter()
        .filter(|setting| is_initial(setting) || is_upstream(setting, &remotes))
        .collect();
    let is_whole = !config.is_malformed && safe.iter().copied().eq(&config.settings);
    ScreenedConfig { text: Some(render(safe)), is_whole }
}

/// Screens the `config` of a repository that the host has. Only the branches' upstreams can change,
/// and only if the job `has_seen` the host's present file. The rest of that file keeps its bytes.
pub fn of_existing(job: &[u8], host: &[u8], has_seen: bool) -> ScreenedConfig {
    let theirs = Config::parse(job);
    let ours = Config::parse(host);
    let remotes = remotes(&ours.settings);
    let split = |settings: &[Setting]| -> (BTreeSet<Setting>, Vec<Setting>) {
        let (upstreams, others): (Vec<_>, Vec<_>) =
            settings.iter().cloned().partition(|setting| is_upstream(setting, &remotes));
        (upstreams.into_iter().collect(), others.iter().map(mask_setting).collect())
    };
    let (wanted, their_others) = split(&theirs.settings);
    let (present, our_others) = split(&ours.settings);
    let is_sound = !theirs.is_malformed && !ours.is_malformed;
    let is_whole = is_sound && their_others == our_others;
    if wanted == present || !is_sound || !has_seen {
        return ScreenedConfig { text: None, is_whole: is_whole && wanted == present };
    }

    let mut text = Vec::new();
    let mut copied = 0;
    for (setting, span) in ours.settings.iter().zip(&ours.spans) {
        if present.contains(setting) && !wanted.contains(setting) {
            text.extend(&host[copied..span.start]);
            copied = span.end;
        }
    }
    text.extend(&host[copied..]);
    if text.last().is_some_and(|last| *last != b'\n') {
        text.push(b'\n');
    }
    let is_new = |setting: &&Setting| wanted.contains(setting) && !present.contains(setting);
    text.extend(render(theirs.settings.iter().filter(is_new)));
    ScreenedConfig { text: Some(text), is_whole }
}
