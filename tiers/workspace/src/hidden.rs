//! The paths of granted folders that a job does not get.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use glob::MatchOptions;
use rung_wire::file::NodeId;

use crate::git::FilterCache;
use crate::grants::{GrantError, Grants};
use crate::tree::Workspace;

const MAX_PATTERN: usize = 1024;
/// The most hidden paths that one workspace names.
const MAX_HIDDEN_PATHS: usize = 256;
/// Some file systems ignore case, and there `.ENV` would open `.env`.
const ANY_CASE: MatchOptions = MatchOptions {
    case_sensitive: false,
    require_literal_separator: true,
    require_literal_leading_dot: false,
};

/// Each default pattern, and whether it hides or makes an exception.
static DEFAULTS: LazyLock<Vec<(Pattern, bool)>> = LazyLock::new(|| {
    let lines = include_str!("hidden.txt")
        .lines()
        .filter(|line| !line.is_empty() && !line.starts_with('#'));
    let rule = |line: &str| {
        Some((Pattern::new(line.trim_start_matches('!')).ok()?, !line.starts_with('!')))
    };
    lines.filter_map(rule).collect()
});

#[derive(Debug)]
enum Segment {
    /// Any number of names, as `**` means.
    AnyNames,
    /// A pattern for one name, and lower-case text that the name must contain, which rules out most
    /// names cheaply.
    Name(glob::Pattern, String),
}

impl Segment {
    fn name(text: &str) -> Result<Self, glob::PatternError> {
        let plain = text.split('[').next().unwrap_or_default().split(['*', '?']);
        let longest = plain.max_by_key(|run| run.len()).unwrap_or_default();
        Ok(Self::Name(glob::Pattern::new(text)?, longest.to_ascii_lowercase()))
    }
}

#[derive(Debug)]
struct Pattern {
    text: String,
    segments: Vec<Segment>,
    folders_only: bool,
}

impl Pattern {
    fn new(text: &str) -> Result<Self, GrantError> {
        let refuse = |why| GrantError::BadPattern { pattern: text.into(), why };
        if text.len() > MAX_PATTERN {
            return Err(refuse("it is longer than 1024 bytes"));
        } else if text.starts_with('!') {
            return Err(refuse("`!` makes no exception here, but --show does"));
        } else if text.contains('\\') {
            return Err(refuse("a special character is escaped as `[*]`, not by a backslash"));
        }
        let body = text.strip_suffix('/').unwrap_or(text);
        let mut segments = if body.contains('/') { Vec::new() } else { vec![Segment::AnyNames] };
        for name in body.strip_prefix("./").or(body.strip_prefix('/')).unwrap_or(body).split('/') {
            segments.push(match name {
                "" | "." | ".." => return Err(refuse("it has an empty name, `.` or `..`")),
                "**" => Segment::AnyNames,
                _ => Segment::name(name).map_err(|error| refuse(error.msg))?,
            });
        }
        segments.dedup_by(|a, b| matches!((a, b), (Segment::AnyNames, Segment::AnyNames)));
        Ok(Self { text: text.into(), segments, folders_only: text.ends_with('/') })
    }

    fn matches(&self, names: &[String], is_folder: bool) -> bool {
        (is_folder || !self.folders_only) && matches_segments(&self.segments, names)
    }
}

/// Whether `segments` match `names`, which are in lower case. Matching starts at the end, where
/// nearly every path fails at once.
fn matches_segments(segments: &[Segment], names: &[String]) -> bool {
    match segments {
        [] => names.is_empty(),
        [Segment::AnyNames] => true,
        [rest @ .., Segment::AnyNames] => {
            (0..=names.len()).any(|end| matches_segments(rest, &names[..end]))
        }
        [rest @ .., Segment::Name(pattern, text)] => {
            names.split_last().is_some_and(|(last, above)| {
                last.contains(text)
                    && pattern.matches_with(last, ANY_CASE)
                    && matches_segments(rest, above)
            })
        }
    }
}

fn lower_case_names(path: &Path) -> Vec<String> {
    path.iter().map(|name| name.to_string_lossy().to_ascii_lowercase()).collect()
}

/// The operator's patterns, which come on top of the defaults.
#[derive(Debug, Default)]
pub(crate) struct Patterns {
    hide: Vec<Pattern>,
    show: Vec<Pattern>,
    /// Git's files, filtered under these patterns.
    pub git_files: FilterCache,
}

impl Patterns {
    /// Whether a path from the root of a granted folder is hidden. A pattern that matches a folder
    /// holds for all that is in it.
    pub fn hides(&self, path: &Path, is_folder: bool) -> bool {
        let names = lower_case_names(path);
        let steps = || (1..=names.len()).map(|end| (&names[..end], is_folder || end < names.len()));
        let any = |patterns: &[Pattern]| {
            steps().any(|(names, is_folder)| {
                patterns.iter().any(|pattern| pattern.matches(names, is_folder))
            })
        };
        let by_default = |(names, is_folder)| {
            let last = DEFAULTS.iter().rfind(|(pattern, _)| pattern.matches(names, is_folder));
            last.is_some_and(|(_, hides)| *hides)
        };
        any(&self.hide) || (!any(&self.show) && steps().any(by_default))
    }

    /// Whether the operator has asked to show a file, or a folder above it, as it is.
    pub fn shows(&self, path: &Path) -> bool {
        let names = lower_case_names(path);
        let is_shown =
            |end| self.show.iter().any(|pattern| pattern.matches(&names[..end], end < names.len()));
        (1..=names.len()).any(is_shown)
    }

    /// Returns the texts of the patterns to hide, and of the patterns to show.
    pub fn as_given(&self) -> [Vec<&str>; 2] {
        [&self.hide, &self.show]
            .map(|patterns| patterns.iter().map(|pattern| &*pattern.text).collect())
    }
}

impl Grants {
    /// Sets further patterns to hide in every granted folder, and patterns to show in spite of the
    /// defaults, in place of any set before. They are written as in `.gitignore`, and ignore case.
    /// What both match is hidden. Granted files are never hidden.
    pub fn set_hidden(&mut self, hide: &[String], show: &[String]) -> Result<(), GrantError> {
        let parse = |texts: &[String]| {
            texts.iter().map(|text| Pattern::new(text)).collect::<Result<_, _>>()
        };
        let git_files = FilterCache::default();
        self.patterns = Arc::new(Patterns { hide: parse(hide)?, show: parse(show)?, git_files });
        Ok(())
    }
}

/// The hidden paths that the job has come across.
#[derive(Clone, Default)]
pub(crate) struct HiddenPaths {
    all: BTreeSet<PathBuf>,
    unreported: Vec<PathBuf>,
}

impl Workspace {
    /// Returns the absolute host paths that were hidden from the job, in folders that it listed or
    /// under names that it asked for. Each is returned once, and at most 256 in all, until the next
    /// pause.
    pub fn take_hidden(&mut self) -> Vec<PathBuf> {
        std::mem::take(&mut self.hidden_paths.unreported)
    }

    pub(crate) fn note_hidden(&mut self, root: NodeId, path: &Path) {
        let Some(path) = self.grants().folder_of(root).map(|folder| folder.path.join(path)) else {
            return;
        };
        if self.hidden_paths.all.len() < MAX_HIDDEN_PATHS
            && self.hidden_paths.all.insert(path.clone())
        {
            self.hidden_paths.unreported.push(path);
        }
    }
}
