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

/// How the name of the folder ends that setuptools leaves in a project which it installs.
const BUILD_METADATA: &[u8] = b".egg-info";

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
        || path.iter().any(|name| name.as_encoded_bytes().ends_with(BUILD_METADATA))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_an_editable_install_leaves_is_a_cache() {
        assert!(is_cache(Path::new("src/shop.egg-info/PKG-INFO")));
        assert!(!is_cache(Path::new("src/shop/egg-info.txt")));
    }
}
