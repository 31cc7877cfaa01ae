//! Keeps the job's git from adding its script and the other files that were granted by themselves.
//!
//! Those files are in the working directory but not in the host's folder, so a commit of them would
//! show there as a deletion. The job sees `.git/info/exclude` with a rule for each.

use std::path::Path;

use cap_std::fs::Dir;
use rung_wire::file::NodeId;

use super::layout::host_has;
use crate::beneath::as_path;
use crate::grants::Grants;
use crate::mounts::Access;

/// The line before each rule that is added.
const MARKER: &[u8] = b"# rung added the next line for this job only\n";

impl Grants {
    /// Whether `folder` is the working directory, is written back, and has files granted over it.
    fn has_files_over(&self, folder: &Dir) -> bool {
        !self.files.is_empty()
            && self.access(NodeId::WORKSPACE) == Some(Access::ReadWrite)
            && self.folder.as_ref().is_some_and(|own| std::ptr::eq(&*own.dir, folder))
    }

    /// Returns the names in `folder` at which the job sees bytes that are in no granted file of the
    /// host's, such as its script.
    pub(super) fn copied_names(&self, folder: &Dir) -> Vec<Vec<u8>> {
        if !self.has_files_over(folder) {
            return Vec::new();
        }
        self.files.keys().filter(|name| !self.file_paths.contains_key(*name)).cloned().collect()
    }

    /// Whether `path` in `folder` is the file that gets the rules.
    pub(super) fn takes_rules(&self, folder: &Dir, path: &Path) -> bool {
        path == Path::new(".git/info/exclude") && self.has_files_over(folder)
    }

    /// Returns the host's `text` with the rules added, or `None` if none is needed.
    pub(super) fn add_rules(&self, folder: &Dir, text: &[u8]) -> Option<Vec<u8>> {
        let mut rules = Vec::new();
        for name in self.files.keys() {
            // A granted file may be the folder's own.
            if self.file_paths.contains_key(name) && host_has(folder, as_path(name)).is_some() {
                continue;
            }
            rules.extend(MARKER);
            rules.push(b'/');
            for &byte in name {
                match byte {
                    b'\n' | b'\r' => rules.push(b'?'),
                    b'*' | b'?' | b'[' | b'\\' | b' ' => rules.extend([b'\\', byte]),
                    _ => rules.push(byte),
                }
            }
            rules.push(b'\n');
        }
        let line_end: &[u8] = if text.is_empty() || text.ends_with(b"\n") { b"" } else { b"\n" };
        (!rules.is_empty()).then(|| [text, line_end, &rules].concat())
    }
}

pub(super) fn is_exclude_file(path: &Path) -> bool {
    path.ends_with("info/exclude")
}

/// Returns a job's `text` without the added rules, or `None` if it has none.
pub(super) fn remove_rules(text: &[u8]) -> Option<Vec<u8>> {
    let mut kept = Vec::new();
    let mut lines = text.split_inclusive(|byte| *byte == b'\n').peekable();
    while let Some(line) = lines.next() {
        if line == MARKER {
            lines.next_if(|rule| rule.starts_with(b"/"));
        } else {
            kept.extend(line);
        }
    }
    (kept.len() < text.len()).then_some(kept)
}
