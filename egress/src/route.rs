//! What a guest may ask for. All that is kept of a request is a [`Route`].

use hyper::{Method, StatusCode, Uri};
use percent_encoding::percent_decode_str;

use crate::ecosystem::Ecosystem;
use crate::listing::is_file_name;
use crate::package::Package;
use crate::{apt, npm, pip};

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Route {
    Page(Package),
    File(Package, String),
    /// A Python project's releases, or the one with this version, as the public index's JSON API
    /// has them. The version is never sent upstream.
    Releases(pip::Project, Option<String>),
    Debian(apt::Archive, apt::Item),
}

impl Route {
    /// Returns the package that the request is about. Debian's indexes are about none.
    pub fn package(&self) -> Option<(Ecosystem, String)> {
        match self {
            Self::Page(package) | Self::File(package, _) => {
                Some((package.ecosystem(), package.to_string()))
            }
            Self::Releases(project, _) => Some((Ecosystem::Pip, project.to_string())),
            Self::Debian(_, item) => Some((Ecosystem::Apt, item.package()?.into())),
        }
    }
}

/// A status, and the words that explain it.
pub(crate) type RouteError = (StatusCode, &'static str);

pub(crate) const READ_ONLY: RouteError =
    (StatusCode::METHOD_NOT_ALLOWED, "packages are read-only; only GET is allowed");
pub(crate) const NO_LIST: RouteError =
    (StatusCode::FORBIDDEN, "packages are not listed; ask for one by name");
pub(crate) const BAD_PACKAGE: RouteError =
    (StatusCode::NOT_FOUND, "that is not a valid package name");
pub(crate) const BAD_FILE: RouteError = (StatusCode::NOT_FOUND, "that is not a valid file name");

pub(crate) fn route(method: &Method, uri: &Uri) -> Result<Route, RouteError> {
    if method != Method::GET {
        return Err(READ_ONLY);
    }
    let path = uri.path();
    // npm's tarballs come first, since their paths can start with anything.
    (npm::route(path).or_else(|| pip::route(path)).or_else(|| apt::route(path)))
        .unwrap_or(Err((StatusCode::NOT_FOUND, "only pip, npm and apt packages are served here")))
}

/// Reads the part of a path that names a file.
pub(crate) fn file_name(part: &str) -> Result<String, RouteError> {
    let name = percent_decode_str(part).decode_utf8_lossy();
    if is_file_name(&name) { Ok(name.into_owned()) } else { Err(BAD_FILE) }
}
