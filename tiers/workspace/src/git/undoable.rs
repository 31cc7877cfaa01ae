//! Tells whether an undo may replace an index that the host's git has written since.
//!
//! An undo record has only a digest of the job's index, which a refresh changes. So the index is
//! judged by what it stages.

use std::path::Path;

use cap_std::fs::Dir;

use super::index::Index;
use super::layout::is_git_folder;
use super::{is_index_name, read_host_file};

/// Whether `path` in `folder` is an index that stages no later work: only a tree whose object file
/// `is_from_job`, or what the `old` index staged. `old` is a folder and a path in it.
pub(crate) fn stages_no_later_work(
    folder: &Dir,
    path: &Path,
    old: Option<(&Dir, &Path)>,
    is_from_job: impl Fn(&Path) -> bool,
) -> bool {
    let Some(git) = path.parent().filter(|git| is_index_name(path) && is_git_folder(folder, git))
    else {
        return false;
    };
    let parse = |within: &Dir, path: &Path| {
        Index::parse(&read_host_file(within, path)?, |name| read_host_file(folder, &git.join(name)))
    };
    let Some(index) = parse(folder, path) else { return false };
    let is_jobs_tree = index.tree().map(hex::encode).is_some_and(|name| {
        let (first, rest) = name.split_at(2);
        is_from_job(&git.join("objects").join(first).join(rest))
    });
    is_jobs_tree
        || old
            .and_then(|(within, path)| parse(within, path))
            .is_some_and(|old| old.stages_the_same(&index))
}
