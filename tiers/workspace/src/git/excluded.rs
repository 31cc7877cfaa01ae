//! Keeps the job's git from adding its script and the other files that were granted by themselves.
//!
//! Those files are in the working directory but not in the host's folder, so a commit of them would
//! show there as a deletion. The job sees `.git/info/exclude` with a rule for each.

use std::path::Path;

use cap_std::fs::Dir;
use rung_wire::file::{Kind, NodeId, Place};

use super::layout::host_has;
use crate::beneath::as_path;
use crate::grants::Grants;
use crate::mounts::Access;
use crate::tree::Workspace;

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

impl Workspace {
    /// Adds the rules to a repository that the job is making in the working directory, if `id` has
    /// just been renamed to its `config`. `git init` does that after it has written the exclude file.
    pub(crate) fn add_rules_to_new_repository(&mut self, id: NodeId, place: &Place) -> Option<()> {
        let root = NodeId::WORKSPACE;
        if place.name != b"config" || self.nodes.get(&id)?.root != root {
            return None;
        }
        let folder = self.grants().folder.as_ref()?.dir.clone();
        if !self.grants().has_files_over(&folder) || host_has(&folder, Path::new(".git")).is_some()
        {
            return None;
        }
        self.resolve_in(root, Path::new(".git")).filter(|git| *git == place.parent)?;
        let parent = self.resolve_in(root, Path::new(".git/info"))?;
        let exclude = self.resolve_in(parent, Path::new("exclude"))?;
        self.nodes.get(&exclude).filter(|node| node.kind() == Kind::File && node.names == 1)?;
        let text = self.read_git_node(exclude).filter(|text| remove_rules(text).is_none())?;
        let text = self.grants().add_rules(&folder, &text)?;
        self.replace_git_file(exclude, &Place { parent, name: b"exclude".into() }, &text)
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
