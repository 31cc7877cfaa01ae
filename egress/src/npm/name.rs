//! An npm package's name, and the paths that hold one.

use hyper::StatusCode;
use percent_encoding::percent_decode_str;

use crate::package::Package;
use crate::route::{BAD_PACKAGE, NO_LIST, Route, RouteError, file_name};

/// Where the gateway serves the registry.
pub(super) const REGISTRY_PATH: &str = "/npm/";
const MAX_NAME: usize = 214;

/// `name` or `@scope/name`. Case counts, since some old packages have capitals.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Name(String);

impl Name {
    /// Reads a name as a path has it, where its `@` and its slash may be escaped.
    pub fn parse(escaped: &str) -> Option<Self> {
        let name = percent_decode_str(escaped).decode_utf8().ok()?;
        let plain = |part: &str| {
            part.starts_with(|first| first != '.')
                && part.chars().all(|c| c.is_ascii_alphanumeric() || "._-~".contains(c))
        };
        let valid = match name.strip_prefix('@') {
            Some(scoped) => scoped.split_once('/').is_some_and(|(a, b)| plain(a) && plain(b)),
            // A registry's own services are at `-` and at names that start with `_`.
            None => plain(&name) && name != "-" && !name.starts_with('_'),
        };
        (valid && name.len() <= MAX_NAME).then(|| Self(name.into_owned()))
    }

    /// Returns the package's scope, with its `@`.
    pub fn scope(&self) -> Option<&str> {
        self.0.split_once('/').map(|(scope, _)| scope)
    }

    pub(super) fn without_scope(&self) -> &str {
        self.0.split_once('/').map_or(&self.0, |(_, name)| name)
    }
}

impl std::fmt::Display for Name {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.0)
    }
}

/// Parses a request's path, or returns `None` if the path is not npm's.
pub(crate) fn route(path: &str) -> Option<Result<Route, RouteError>> {
    if let Some(route) = tarball_route(path) {
        return Some(route);
    }
    Some(match path.strip_prefix(REGISTRY_PATH)? {
        "" => Err(NO_LIST),
        service if service.starts_with("-/") => {
            Err((StatusCode::FORBIDDEN, "only packages are served; there is no search or account"))
        }
        name => package(name).map(Route::Page),
    })
}

/// Parses any path that ends as a registry's tarballs do.
pub(crate) fn tarball_route(path: &str) -> Option<Result<Route, RouteError>> {
    let (before, after) = path.rsplit_once("/-/")?;
    after.ends_with(".tgz").then(|| tarball(before, after))
}

fn package(escaped: &str) -> Result<Package, RouteError> {
    Name::parse(escaped).map(Package::Npm).ok_or(BAD_PACKAGE)
}

/// Reads `ANYTHING/NAME/-/FILE`. A lock file's link has the path of whichever registry it was
/// made with.
fn tarball(before: &str, after: &str) -> Result<Route, RouteError> {
    let is_scope = |part: &str| part.starts_with('@') || part.starts_with("%40");
    let mut parts = before.rsplit('/');
    let name = match (parts.next().unwrap_or_default(), parts.next()) {
        (name, Some(scope)) if is_scope(scope) => format!("{scope}/{name}"),
        (name, _) => name.to_owned(),
    };
    // Some registries repeat the scope before the file's name.
    let file = after.split_once('/').filter(|(scope, _)| is_scope(scope));
    Ok(Route::File(package(&name)?, file_name(file.map_or(after, |(_, file)| file))?))
}
