//! Telling an interpreter in wasm which of Python's packages have changed in the session's VM.
//!
//! Such an interpreter climbs before it imports anything more, so whatever it has loaded of those
//! packages is the old release. `guest/python/rung_cell/installs.py` reports that.

use std::collections::BTreeSet;

use rung_tiers::{Field, LinuxState, Request};

use super::vm::Neighbour;

/// The folders that Python's packages are installed in.
const PACKAGE_FOLDERS: [&str; 2] = ["dist-packages", "site-packages"];

/// Adds the top-level modules that have changed in any VM to a cell's request.
pub(super) fn name_changes(request: Request, neighbour: Option<&Neighbour>) -> Request {
    let Some(neighbour) = neighbour else { return request };
    changed_modules(&neighbour.state).into_iter().map(Field::Installed).fold(request, Request::with)
}

fn changed_modules(state: &LinuxState) -> BTreeSet<&str> {
    let paths = state.changed_paths.iter().filter_map(|path| str::from_utf8(path).ok());
    // Any Python that imports a package may leave bytecode in it.
    paths.filter(|path| !path.contains("/__pycache__")).filter_map(top_level_module).collect()
}

fn top_level_module(path: &str) -> Option<&str> {
    let entry = path.split('/').skip_while(|name| !PACKAGE_FOLDERS.contains(name)).nth(1)?;
    match entry.split_once('.') {
        None => Some(entry),
        Some((module, ending)) => (ending == "py" || ending.ends_with("so")).then_some(module),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_modules_in_package_folders_are_named() {
        let paths = [
            "/tmp",
            "/usr/local/lib/python3.13/dist-packages",
            "/usr/local/lib/python3.13/dist-packages/six.py",
            "/usr/local/lib/python3.13/dist-packages/six-1.16.0.dist-info",
            "/usr/local/lib/python3.13/dist-packages/yaml/nodes.py",
            "/usr/local/lib/python3.13/dist-packages/tqdm/__pycache__",
            "/usr/lib/python3/dist-packages/ujson.cpython-313-x86_64-linux-gnu.so",
            "/usr/lib/python3/dist-packages/mine.pth",
        ];
        let state = LinuxState { changed_paths: paths.map(Vec::from).into(), has_processes: false };
        assert_eq!(Vec::from_iter(changed_modules(&state)), ["six", "ujson", "yaml"]);
    }
}
