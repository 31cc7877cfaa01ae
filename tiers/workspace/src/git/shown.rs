//! Git's files as a job sees them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cap_std::fs::Dir;
use parking_lot::Mutex;
use rung_wire::file::Kind;

use super::index::{Index, IndexEntry};
use super::layout::{
    is_config_name, is_git_folder, is_included, is_user_config, name_of, working_tree,
};
use super::{credentials, is_index_name, read_host_file};
use crate::beneath::{self, as_path};
use crate::grants::Grants;
use crate::lower::{Identity, Origin, Source};
use crate::stamp::Fingerprint;

const MAX_CACHED: usize = 256;

/// The bytes that a job sees in place of a file's, or `None` if it sees the file as it is.
type Filtered = Option<Arc<Vec<u8>>>;

/// What a filtered file depends on: the host's version, and the names that copies cover.
type Inputs = (Identity, Fingerprint, Vec<Vec<u8>>);

/// The last filtered version of each git file in a granted folder. Filtering a large index is slow.
#[derive(Default)]
pub(crate) struct FilterCache(Mutex<BTreeMap<PathBuf, (Inputs, Filtered)>>);

impl std::fmt::Debug for FilterCache {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("FilterCache")
    }
}

impl Grants {
    /// Returns a file of a granted folder as the job should see it.
    pub(crate) fn filter_git(&self, origin: Arc<Origin>) -> Arc<Origin> {
        let (Kind::File, Source::Folder(folder)) = (origin.kind, &origin.source) else {
            return origin;
        };
        let path = &origin.path;
        let is_in_git_folder = || path.parent().is_some_and(|parent| is_git_folder(folder, parent));
        let is_index = is_index_name(path) && is_in_git_folder();
        let has_config_name =
            is_config_name(&name_of(path)) && (is_user_config(path) || is_in_git_folder());
        let is_config =
            (has_config_name || is_included(folder, path)) && !self.patterns.shows(path);
        if !is_index && !is_config && !self.takes_rules(folder, path) {
            return origin;
        }
        let mut shown = Origin::clone(&origin);
        match self.filtered(folder, &origin, is_index) {
            Some(None) => return origin,
            Some(Some(bytes)) => {
                shown.size = bytes.len() as u64;
                shown.filtered = Some(bytes);
            }
            // Reads of the file fail, and the next lookup tries again.
            None => {
                shown.filtered = Some(Arc::default());
                shown.is_racy = true;
            }
        }
        Arc::new(shown)
    }

    /// Filters one version of a git file. Returns `None` if that version cannot be read.
    fn filtered(&self, folder: &Dir, origin: &Origin, is_index: bool) -> Option<Filtered> {
        let cache = || self.patterns.git_files.0.lock();
        let inputs = (origin.identity, origin.fingerprint(), self.copied_names(folder));
        if let Some((cached, filtered)) = cache().get(&origin.path)
            && *cached == inputs
        {
            return Some(filtered.clone());
        }
        let bytes = read_host_file(folder, &origin.path)?;
        let after = beneath::entry_at(folder, &origin.path).ok()??;
        if Fingerprint::of(&after.metadata) != origin.fingerprint() {
            return None;
        }
        if self.takes_rules(folder, &origin.path) {
            return Some(self.add_rules(folder, &bytes).map(Arc::new));
        }
        let filtered = if is_index {
            self.mark_hidden(folder, &origin.path, &bytes)
        } else {
            credentials::mask(&bytes)
        };
        let filtered = filtered.map(Arc::new);
        if !origin.is_racy {
            let mut cache = cache();
            if cache.len() >= MAX_CACHED {
                cache.clear();
            }
            cache.insert(origin.path.clone(), (inputs, filtered.clone()));
        }
        Some(filtered)
    }

    /// Whether the working file of `entry` is hidden from the job, masked, or covered by a copy.
    fn withholds(&self, folder: &Dir, tree: &Path, entry: &IndexEntry) -> bool {
        let path = tree.join(as_path(&entry.path));
        let is_masked = || {
            (is_user_config(&path) || is_included(folder, &path))
                && !self.patterns.shows(&path)
                && read_host_file(folder, &path)
                    .is_some_and(|text| credentials::mask(&text).is_some())
        };
        let is_covered = || {
            tree.as_os_str().is_empty()
                && self.files.contains_key(&entry.path)
                && self.copied_names(folder).contains(&entry.path)
        };
        self.patterns.hides(&path, entry.is_folder())
            || is_covered()
            || ((entry.path.ends_with(b"config") || !entry.path.contains(&b'/')) && is_masked())
    }

    /// Returns the host's index with `skip-worktree` set for each hidden file, or `None` if it
    /// lists none. Git then neither sees those files as deleted, nor writes them out again.
    fn mark_hidden(&self, folder: &Dir, path: &Path, bytes: &[u8]) -> Option<Vec<u8>> {
        let git = path.parent()?;
        let mut index = Index::parse(bytes, |name| read_host_file(folder, &git.join(name)))?;
        let tree = working_tree(folder, git);
        let mut is_marked = false;
        for entry in &mut index.entries {
            if !entry.is_in_conflict() && self.withholds(folder, &tree, entry) {
                entry.set_skips_worktree(true);
                is_marked = true;
            }
        }
        is_marked.then(|| index.to_bytes())
    }

    /// Returns a job's `index` without the marks that `mark_hidden` added, or `None` if it has
    /// none. The marks in the host's own index, at `path` in `folder`, stay.
    pub(super) fn unmark_hidden(
        &self,
        folder: &Dir,
        path: &Path,
        mut index: Index,
    ) -> Option<Vec<u8>> {
        index.entries.iter().find(|entry| entry.skips_worktree())?;
        let git = path.parent()?;
        let hosts = read_host_file(folder, path)
            .and_then(|bytes| Index::parse(&bytes, |name| read_host_file(folder, &git.join(name))));
        let hosts = hosts.into_iter().flat_map(|index| index.entries);
        let own: BTreeSet<_> =
            hosts.filter(|entry| entry.skips_worktree()).map(|entry| entry.path).collect();
        let tree = working_tree(folder, git);
        let mut is_changed = false;
        for entry in &mut index.entries {
            if entry.skips_worktree()
                && !own.contains(&entry.path)
                && self.withholds(folder, &tree, entry)
            {
                entry.set_skips_worktree(false);
                is_changed = true;
            }
        }
        is_changed.then(|| index.to_bytes())
    }
}
