//! A Python project's name, and the paths that hold one.

use rung_wire::layout::PYTHON_INDEX_PATH;

use crate::package::Package;
use crate::route::{BAD_PACKAGE, NO_LIST, Route, RouteError, file_name};

/// Where the gateway serves files, as `PROJECT/FILE`.
pub(super) const FILES_PATH: &str = "/pypi/files/";
const MAX_PROJECT: usize = 128;

/// A valid package name in its normal form: lower-case letters and digits, and single hyphens.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Project(String);

impl Project {
    pub fn parse(name: &str) -> Option<Self> {
        let plain = |c: char| c.is_ascii_alphanumeric();
        let words = name.split(['-', '_', '.']).filter(|word| !word.is_empty());
        let words: Vec<_> = words.map(str::to_ascii_lowercase).collect();
        let valid = name.len() <= MAX_PROJECT
            && name.starts_with(plain)
            && name.ends_with(plain)
            && words.iter().all(|word| word.chars().all(plain));
        valid.then(|| Self(words.join("-")))
    }
}

impl std::fmt::Display for Project {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.0)
    }
}

/// Parses a request's path, or returns `None` if the path is not pip's.
pub(crate) fn route(path: &str) -> Option<Result<Route, RouteError>> {
    let project = |name: &str| Project::parse(name).map(Package::Pip).ok_or(BAD_PACKAGE);
    Some(match path.strip_prefix(PYTHON_INDEX_PATH) {
        Some("") => Err(NO_LIST),
        Some(name) => project(name.strip_suffix('/').unwrap_or(name)).map(Route::Page),
        None => {
            let (name, file) = path.strip_prefix(FILES_PATH)?.split_once('/')?;
            file_name(file).and_then(|file| Ok(Route::File(project(name)?, file)))
        }
    })
}
