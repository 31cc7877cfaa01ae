//! Telling the user of files that a job made, and that go nowhere.

use std::path::Path;

use rung_scheduler::{ChangeKind, Workspace};

use crate::console;

/// Folders that programs fill by themselves, and that nobody misses.
const CACHES: [&str; 7] = [
    "__pycache__",
    ".cache",
    ".hypothesis",
    ".ipynb_checkpoints",
    ".mypy_cache",
    ".pytest_cache",
    ".ruff_cache",
];

/// Returns a line about the working directory's new and changed files, unless all are caches.
pub fn notice(workspace: &mut Workspace) -> Option<String> {
    let changes =
        workspace.changes().into_iter().filter(|change| change.kind != ChangeKind::Deleted);
    let mut paths: Vec<_> =
        changes.map(|change| change.path).filter(|path| !is_cache(path)).collect();
    // The job's own results come before what git or a virtual environment keeps.
    paths.sort_by_key(|path| path.as_os_str().as_encoded_bytes().starts_with(b"."));
    let them = if paths.len() == 1 { "it" } else { "them" };
    let names = console::some_of(&paths)?;
    Some(format!("discarded {names}, which the job wrote; --out DIR keeps {them}"))
}

fn is_cache(path: &Path) -> bool {
    // `git status` rewrites the index.
    path.ends_with(".git/index")
        || path.iter().any(|name| CACHES.iter().any(|cache| name == *cache))
}
