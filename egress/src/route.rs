//! What a guest may ask for. All that is kept of a request is a [`Route`].

use hyper::{Method, StatusCode, Uri};
use percent_encoding::percent_decode_str;
use rung_wire::layout::PYTHON_INDEX_PATH;

/// Where the gateway serves files, as `PROJECT/FILE`.
pub(crate) const FILES_PATH: &str = "/pypi/files/";
const MAX_PROJECT: usize = 128;

/// A valid package name in its normal form: lower-case letters and digits, and single hyphens.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Project(String);

impl Project {
    fn parse(name: &str) -> Option<Self> {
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

/// Whether a file's name is one that needs no escaping in a link, a message or a folder.
pub(crate) fn is_file_name(name: &str) -> bool {
    name.len() <= 255
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-+!~".contains(c))
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Route {
    Page(Project),
    File(Project, String),
}

/// A status, and the words that explain it.
pub(crate) type Refusal = (StatusCode, &'static str);

pub(crate) fn route(method: &Method, uri: &Uri) -> Result<Route, Refusal> {
    if method == Method::CONNECT || uri.authority().is_some() {
        return Err((StatusCode::FORBIDDEN, "this is not a proxy; it serves only Python packages"));
    } else if method != Method::GET {
        return Err((
            StatusCode::METHOD_NOT_ALLOWED,
            "packages are read-only; only GET is allowed",
        ));
    }
    let project = |name: &str| {
        Project::parse(name).ok_or((StatusCode::NOT_FOUND, "that is not a valid package name"))
    };
    if let Some(name) = uri.path().strip_prefix(PYTHON_INDEX_PATH) {
        if name.is_empty() {
            return Err((StatusCode::FORBIDDEN, "packages are not listed; ask for one by name"));
        }
        return project(name.strip_suffix('/').unwrap_or(name)).map(Route::Page);
    }
    let Some((name, file)) = uri.path().strip_prefix(FILES_PATH).and_then(|p| p.split_once('/'))
    else {
        return Err((StatusCode::NOT_FOUND, "only Python packages are served here"));
    };
    match percent_decode_str(file).decode_utf8() {
        Ok(file) if is_file_name(&file) => Ok(Route::File(project(name)?, file.into_owned())),
        _ => Err((StatusCode::NOT_FOUND, "that is not a valid file name")),
    }
}
