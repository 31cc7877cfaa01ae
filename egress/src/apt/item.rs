//! The files of Debian's archive that a guest may have.

use hyper::StatusCode;
use percent_encoding::percent_decode_str;

use super::archive::{Archive, RELEASES};
use crate::hash::Hash;
use crate::listing::is_file_name;
use crate::route::{BAD_FILE, BAD_PACKAGE, Route, RouteError};

const ARCHITECTURES: [&str; 2] = ["amd64", "all"];
const RELEASE_FILES: [&str; 3] = ["InRelease", "Release", "Release.gpg"];
pub(super) const INDEXES: [&str; 3] = ["Packages.xz", "Packages.gz", "Packages"];
const HASHES: [&str; 2] = ["SHA256", "SHA512"];
const MAX_NAME: usize = 128;

const NOT_SERVED: RouteError =
    (StatusCode::NOT_FOUND, "only the binary packages of the guest's suite are served, from main");

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Item {
    Release { release: &'static str, name: &'static str },
    Index { release: &'static str, architecture: &'static str, name: &'static str },
    IndexByHash { release: &'static str, architecture: &'static str, hash: Hash },
    Deb { source: String, package: String, file: String },
}

/// Parses a request's path, or returns `None` if the path is not apt's.
pub(crate) fn route(path: &str) -> Option<Result<Route, RouteError>> {
    let below = |archive: Archive| Some((archive, path.strip_prefix(archive.path())?));
    let (archive, path) = Archive::ALL.into_iter().find_map(below)?;
    let in_pool = path.strip_prefix(archive.pool());
    let parts = in_pool.unwrap_or(path).split('/');
    let parts: Vec<_> = parts.map(|part| percent_decode_str(part).decode_utf8_lossy()).collect();
    let parts: Vec<&str> = parts.iter().map(|part| &**part).collect();
    let item = match parts[..] {
        [initial, source, file] if in_pool.is_some() => deb(initial, source, file),
        ["dists", suite, ref rest @ ..] if in_pool.is_none() => {
            let release = RELEASES.into_iter().find(|release| archive.suite(release) == suite);
            release.and_then(|release| suite_file(release, rest)).ok_or(NOT_SERVED)
        }
        _ => Err(NOT_SERVED),
    };
    Some(item.map(|item| Route::Debian(archive, item)))
}

fn among(known: &[&'static str], name: &str) -> Option<&'static str> {
    known.iter().copied().find(|known| *known == name)
}

fn suite_file(release: &'static str, parts: &[&str]) -> Option<Item> {
    let architecture = |folder: &str| among(&ARCHITECTURES, folder.strip_prefix("binary-")?);
    Some(match *parts {
        [name] => Item::Release { release, name: among(&RELEASE_FILES, name)? },
        ["main", folder, name] => Item::Index {
            release,
            architecture: architecture(folder)?,
            name: among(&INDEXES, name)?,
        },
        ["main", folder, "by-hash", algorithm, digest] => {
            let algorithm = among(&HASHES, algorithm)?;
            let hash = Hash::best(|name| name.eq_ignore_ascii_case(algorithm).then_some(digest));
            Item::IndexByHash { release, architecture: architecture(folder)?, hash: hash.ok()?? }
        }
        _ => return None,
    })
}

/// Reads `PACKAGE_VERSION_ARCHITECTURE.deb`, in the folder of its source package.
fn deb(folder: &str, source: &str, file: &str) -> Result<Item, RouteError> {
    let fields: Vec<_> = file.strip_suffix(".deb").ok_or(NOT_SERVED)?.split('_').collect();
    let [package, version, architecture] = fields[..] else { return Err(BAD_FILE) };
    if !is_package(source) || !is_package(package) || folder != initial(source) {
        return Err(BAD_PACKAGE);
    }
    if !is_file_name(file) || !is_version(version) {
        return Err(BAD_FILE);
    }
    among(&ARCHITECTURES, architecture).ok_or(NOT_SERVED)?;
    Ok(Item::Deb { source: source.into(), package: package.into(), file: file.into() })
}

fn is_package(name: &str) -> bool {
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    (2..=MAX_NAME).contains(&name.len())
        && name.starts_with(plain)
        && name.chars().all(|c| plain(c) || "+-.".contains(c))
}

/// Whether `version` is valid in a file's name, where it has no epoch.
fn is_version(version: &str) -> bool {
    version.starts_with(|c: char| c.is_ascii_alphanumeric())
        && version.chars().all(|c| c.is_ascii_alphanumeric() || ".+~-".contains(c))
}

/// Returns the pool's folder for a valid name: `b` for bash, `libx` for libxml2.
fn initial(source: &str) -> &str {
    let length = if source.starts_with("lib") { 4 } else { 1 };
    source.get(..length).unwrap_or(source)
}

impl Item {
    /// Returns the item's path below the mirror's URL.
    pub fn path(&self, archive: Archive) -> String {
        let indexes = |release: &str, architecture: &str| {
            format!("dists/{}/main/binary-{architecture}", archive.suite(release))
        };
        match self {
            Self::Release { release, name } => format!("dists/{}/{name}", archive.suite(release)),
            Self::Index { release, architecture, name } => {
                format!("{}/{name}", indexes(release, architecture))
            }
            Self::IndexByHash { release, architecture, hash } => {
                let algorithm = hash.algorithm.to_ascii_uppercase();
                format!("{}/by-hash/{algorithm}/{}", indexes(release, architecture), hash.digest)
            }
            // A plus is escaped as apt escapes it, since some mirrors read it as a space.
            Self::Deb { source, file, .. } => {
                format!("{}{}/{source}/{file}", archive.pool(), initial(source)).replace('+', "%2b")
            }
        }
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Release { name, .. } | Self::Index { name, .. } => name,
            Self::IndexByHash { .. } => "Packages",
            Self::Deb { file, .. } => file,
        }
    }

    /// Returns the package that the item installs, if it is a `.deb`.
    pub fn package(&self) -> Option<&str> {
        if let Self::Deb { package, .. } = self { Some(package) } else { None }
    }

    /// Returns the hash that the item's name promises, if any.
    pub fn hash(&self) -> Option<Hash> {
        if let Self::IndexByHash { hash, .. } = self { Some(hash.clone()) } else { None }
    }

    /// Returns the release that a mirror lacks if it lacks this item. apt asks for `Release` as its
    /// last resort.
    pub fn essential_to(&self) -> Option<&str> {
        if let Self::Release { release, name: "Release" } = self { Some(release) } else { None }
    }
}
