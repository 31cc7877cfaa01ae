//! The files that a package's page lists: all that may be fetched for that package.

use std::collections::{BTreeMap, BTreeSet};

use time::OffsetDateTime;
use url::Url;

use crate::hash::Hash;

/// The most memory for one page's files. Short relative links can stand for very long URLs.
const MAX_WEIGHT: usize = 128 << 20;

#[derive(Clone)]
pub(crate) struct Listed {
    /// The file's upstream address, which the guest never sees.
    pub url: Url,
    pub hash: Option<Hash>,
    /// Whether the file only holds another file's metadata.
    pub is_metadata: bool,
    pub released: Option<OffsetDateTime>,
    pub listed_by: ListedBy,
}

/// Who lists a file, which decides the credentials that it is fetched with.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ListedBy {
    /// The package's own server.
    Server,
    /// The source at this index in the location's [`sources`](crate::location::Location::sources).
    Source(usize),
    /// A folder on the host. Only its files may have `file:` URLs.
    Folder,
}

#[derive(Default)]
pub(crate) struct Listing {
    files: BTreeMap<String, Listed>,
    /// For npm, the packages that any of its versions depends on.
    dependencies: BTreeSet<String>,
    weight: usize,
    /// Whether the server may have dates that it was not asked for.
    pub omits_dates: bool,
}

/// Whether a file's name is one that needs no escaping in a link, a message or a folder.
pub(crate) fn is_file_name(name: &str) -> bool {
    (1..=255).contains(&name.len())
        && !name.starts_with('.')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-+!~".contains(c))
}

impl Listing {
    /// Adds a file and returns true, unless its name is taken or invalid, or a server links to it
    /// by something other than HTTP. An error completes the phrase "a page that".
    pub fn add(&mut self, name: &str, mut file: Listed) -> Result<bool, String> {
        const HASH_AND_NODE: usize = 256;
        let on_the_web = matches!(file.url.scheme(), "http" | "https");
        let is_in_reach = on_the_web || file.listed_by == ListedBy::Folder;
        if !is_in_reach || !is_file_name(name) || self.files.contains_key(name) {
            return Ok(false);
        }
        file.url.set_fragment(None);
        self.weight += size_of::<Listed>() + HASH_AND_NODE + name.len() + file.url.as_str().len();
        if self.weight > MAX_WEIGHT {
            return Err("lists too many files".into());
        }
        self.files.insert(name.into(), file);
        Ok(true)
    }

    pub fn add_dependency(&mut self, name: &str) {
        if self.dependencies.insert(name.into()) {
            self.weight += 2 * size_of::<String>() + name.len();
        }
    }

    pub fn dependencies(&self) -> impl Iterator<Item = &str> {
        self.dependencies.iter().map(String::as_str)
    }

    pub fn find(&self, name: &str) -> Option<&Listed> {
        self.files.get(name)
    }

    /// Returns about how many bytes of memory the listing takes.
    pub fn weight(&self) -> usize {
        self.weight
    }
}
