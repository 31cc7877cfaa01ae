//! The public registries, as Debian's own pip, npm and yarn name them.
//!
//! rung has no registry's address of its own. These are read from the clients' source, so the host
//! needs none of the three, and nothing of theirs runs.

use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::{Build, Debian, Error, PathContext, Progress, Recipe, Result, SUITE, Store};

const FILE: &str = "registries.json";
const PACKAGES: [&str; 3] = ["python3-pip", "npm", "yarnpkg"];

/// Where a client's source has an address: in the first quotes after each of `marks` in turn.
#[derive(Debug)]
struct Setting {
    file: &'static str,
    marks: &'static [&'static str],
}

const PIP_SOURCE: &str = "usr/lib/python3/dist-packages/pip/_internal/models/index.py";
const PYTHON: Setting = Setting { file: PIP_SOURCE, marks: &["\nPyPI ="] };
const PYTHON_FILES: Setting =
    Setting { file: PIP_SOURCE, marks: &["\nPyPI =", "file_storage_domain="] };
const NPM: Setting = Setting {
    file: "usr/share/nodejs/npm/lib/utils/config/definitions.js",
    marks: &["define('registry'", "default:"],
};
const YARN: Setting = Setting {
    file: "usr/share/nodejs/@yarnpkg/plugin-npm/lib/index.js",
    marks: &["npmRegistryServer: {", "default:"],
};

/// The URLs that installers use when they have no settings.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Registries {
    /// The public Python index's simple API.
    pub python_index: String,
    /// The server that has the public Python index's files.
    pub python_files: String,
    /// npm's registry.
    pub npm: String,
    /// yarn's name for npm's registry.
    pub yarn: String,
}

impl Registries {
    /// Returns the recipe of the cache entry that holds the addresses.
    pub fn recipe() -> Recipe {
        Recipe::new("registries", "the installers' default addresses", 256)
            .input(SUITE)
            .input(format!("{:?}", [PYTHON, PYTHON_FILES, NPM, YARN]))
    }

    /// Returns the addresses, which are first read from Debian's packages if the cache lacks them.
    pub fn ensure(store: &Store, progress: &dyn Progress) -> Result<Self> {
        Self::read(&store.ensure(&Self::recipe(), progress, make)?)
    }

    /// Returns the addresses, if the cache has them.
    pub fn find(store: &Store) -> Result<Option<Self>> {
        store.find(&Self::recipe())?.map(|entry| Self::read(&entry)).transpose()
    }

    fn read(entry: &Path) -> Result<Self> {
        let path = entry.join(FILE);
        let bytes = fs::read(&path).at("read", &path)?;
        serde_json::from_slice(&bytes).map_err(std::io::Error::from).at("read", &path)
    }
}

fn make(build: &Build<'_>) -> Result<()> {
    let root = build.work().join("root");
    let step = "fetching Debian's pip, npm and yarn";
    Debian::open(build, false)?.unpack(step, &PACKAGES, false, &root)?;
    let registries = Registries {
        python_index: format!("{}/simple/", PYTHON.read(&root)?.trim_end_matches('/')),
        python_files: format!("https://{}/", PYTHON_FILES.read(&root)?),
        npm: NPM.read(&root)?,
        yarn: YARN.read(&root)?,
    };
    let path = build.out().join(FILE);
    let json = serde_json::to_vec(&registries).map_err(std::io::Error::from).at("write", &path)?;
    build.write(path, json)
}

impl Setting {
    fn read(&self, root: &Path) -> Result<String> {
        let path = root.join(self.file);
        let source = fs::read_to_string(&path).at("read", &path)?;
        let address = self.find_in(&source).map(str::to_owned);
        address.ok_or_else(|| missing_address(&path))
    }

    fn find_in<'a>(&self, source: &'a str) -> Option<&'a str> {
        let mut rest = source;
        for mark in self.marks {
            rest = rest.split_once(mark)?.1;
        }
        let is_plain = |c: char| c.is_ascii_alphanumeric() || ":/.-".contains(c);
        let address = rest.split(['"', '\'', '`']).nth(1)?;
        (address.contains('.') && address.chars().all(is_plain)).then_some(address)
    }
}

fn missing_address(path: &Path) -> Error {
    let cause = std::io::Error::other("it names no default registry");
    Error::Io { action: "read", path: path.to_owned(), source: cause }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_the_quoted_text_after_its_marks() {
        let source = "Test = Index('https://test.example/')\n\
                      PyPI = Index(\"https://a.example/\", file_storage_domain=\"b.example\")";
        assert_eq!(PYTHON.find_in(source), Some("https://a.example/"));
        assert_eq!(PYTHON_FILES.find_in(source), Some("b.example"));
        assert_eq!(NPM.find_in(source), None);
        assert_eq!(YARN.find_in("npmRegistryServer: { default: `${other}`"), None);
    }
}
