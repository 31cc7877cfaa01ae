//! A Python project's name, and the paths that hold one.

use rung_wire::layout::PYTHON_INDEX_PATH;

use super::file_name::FileName;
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

/// Parses a path below the simple API of an index that the gateway stands in for.
pub(crate) fn index_route(path: &str) -> Option<Route> {
    let project = Project::parse(path.strip_suffix('/').unwrap_or(path))?;
    Some(Route::Page(Package::Pip(project)))
}

/// Parses any path that ends with the name of a wheel, a source archive or its metadata. Servers lay
/// their files out in different ways, so only that name counts.
pub(crate) fn file_route(path: &str) -> Option<Route> {
    let file = file_name(path.rsplit('/').next()?).ok()?;
    let parts = FileName::parse(file.strip_suffix(".metadata").unwrap_or(&file))?;
    let project = Project::parse(parts.project)?;
    Some(Route::File(Package::Pip(project), file))
}

/// Parses `/pypi/NAME/json` or `/pypi/NAME/VERSION/json`.
pub(crate) fn releases_route(path: &str) -> Option<Route> {
    let inside = path.strip_prefix("/pypi/")?.strip_suffix("/json")?;
    let Some((name, version)) = inside.split_once('/') else {
        return Some(Route::Releases(Project::parse(inside)?, None));
    };
    let version = file_name(version).ok()?;
    Some(Route::Releases(Project::parse(name)?, Some(version)))
}
