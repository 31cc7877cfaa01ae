//! What a project's manifests and lock files name: packages, and servers to get them from.
//!
//! Nothing in them is run or fetched. A file that does not parse names nothing.

mod javascript;
mod python;
mod python_toml;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use url::Url;

pub(crate) use self::javascript::Dependencies;
use crate::ecosystem::Ecosystem;
use crate::failure::sanitize;
use crate::location::address;
use crate::{npm, pip};

const MAX_NAMES: usize = 50_000;
const MAX_INDEXES: usize = 1000;

/// The packages and the servers that a project names.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Manifests {
    /// The packages' names, in their normal form.
    names: BTreeSet<(Ecosystem, String)>,
    pub(crate) indexes: BTreeSet<ProjectIndex>,
    /// Whether a limit kept some of the project's files from being read.
    pub is_incomplete: bool,
}

/// A package index or an npm registry that a project names.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct ProjectIndex {
    pub ecosystem: Ecosystem,
    /// The file or environment variable that names the index, escaped so that it is safe to show.
    pub named_in: String,
    /// The index's [`address`], unless the text is no URL, as when it holds a variable.
    pub address: Option<Url>,
    pub packages: Coverage,
}

/// Which packages a project expects of a [`ProjectIndex`].
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Coverage {
    /// Every package.
    All,
    /// Some packages, and nothing says which.
    Some,
    /// One Python project, or one npm scope with its `@`.
    Only(String),
}

/// A kind of file, which its name shows.
#[derive(Clone, Copy)]
enum Format {
    Requirements,
    CoreMetadata,
    Ini,
    SetupScript,
    CondaEnvironment,
    PyProject,
    Pipfile,
    PipfileLock,
    PythonLock,
    PackageJson,
    PackageLock,
    YarnLock,
    PnpmLock,
    BunLock,
    Npmrc,
}

const FORMATS: [(&str, Format); 21] = [
    ("requirements.txt", Format::Requirements),
    ("requires.txt", Format::Requirements),
    ("PKG-INFO", Format::CoreMetadata),
    ("setup.cfg", Format::Ini),
    ("tox.ini", Format::Ini),
    ("setup.py", Format::SetupScript),
    ("environment.yml", Format::CondaEnvironment),
    ("environment.yaml", Format::CondaEnvironment),
    ("pyproject.toml", Format::PyProject),
    ("Pipfile", Format::Pipfile),
    ("Pipfile.lock", Format::PipfileLock),
    ("uv.lock", Format::PythonLock),
    ("poetry.lock", Format::PythonLock),
    ("pdm.lock", Format::PythonLock),
    ("package.json", Format::PackageJson),
    ("package-lock.json", Format::PackageLock),
    ("npm-shrinkwrap.json", Format::PackageLock),
    ("yarn.lock", Format::YarnLock),
    ("pnpm-lock.yaml", Format::PnpmLock),
    ("bun.lock", Format::BunLock),
    (".npmrc", Format::Npmrc),
];

impl Format {
    fn of(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_str()?;
        if let Some((_, format)) = FORMATS.iter().find(|(known, _)| *known == name) {
            return Some(*format);
        }
        if name.starts_with("pylock.") && name.ends_with(".toml") {
            return Some(Self::PythonLock);
        }
        let says_so = name.contains("requirements")
            || name.contains("constraints")
            || path.parent().is_some_and(|folder| folder.ends_with("requirements"));
        (says_so && is_list(path)).then_some(Self::Requirements)
    }
}

fn is_list(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "txt" || extension == "in")
}

impl Manifests {
    /// Returns the usual names of manifests, to try in a folder that is too large to list.
    pub fn usual_names() -> impl Iterator<Item = &'static str> {
        FORMATS.iter().map(|(name, _)| *name)
    }

    /// Whether a file at this path is a manifest, a lock file or an `.npmrc`.
    pub fn reads(path: &Path) -> bool {
        Format::of(path).is_some()
    }

    /// Adds what a file names. `path` is from the project's top. A file of no known name is taken
    /// for a requirements file. Returns the files that it includes, as paths from its own folder.
    pub fn add_file(&mut self, path: &Path, text: &str) -> Vec<PathBuf> {
        let mut collector = Collector::new(self, &path.to_string_lossy());
        match Format::of(path).unwrap_or(Format::Requirements) {
            Format::Requirements => python::requirements(&mut collector, text),
            Format::CoreMetadata => python::core_metadata(&mut collector, text),
            Format::Ini => python::ini(&mut collector, text),
            Format::SetupScript => python::setup_script(&mut collector, text),
            Format::CondaEnvironment => python::conda_environment(&mut collector, text),
            Format::PyProject => python_toml::pyproject(&mut collector, text),
            Format::Pipfile => python_toml::pipfile(&mut collector, text),
            Format::PipfileLock => python::pipfile_lock(&mut collector, text),
            Format::PythonLock => python_toml::lock(&mut collector, text),
            Format::PackageJson => javascript::package_json(&mut collector, text),
            Format::PackageLock => javascript::package_lock(&mut collector, text),
            Format::YarnLock => javascript::yarn_lock(&mut collector, text),
            Format::PnpmLock => javascript::pnpm_lock(&mut collector, text),
            Format::BunLock => javascript::bun_lock(&mut collector, text),
            Format::Npmrc => javascript::npmrc(&mut collector, text, path == Path::new(".npmrc")),
        }
        collector.included
    }

    /// Adds the indexes that one of the job's environment variables tells its pip to use beside the
    /// gateway.
    pub fn add_variable(&mut self, name: &str, value: &str) {
        let mut collector = Collector::new(self, name);
        for word in value.split_whitespace() {
            match name {
                "PIP_EXTRA_INDEX_URL" => collector.index(Ecosystem::Pip, word, Coverage::Some),
                "PIP_FIND_LINKS" => python::find_links(&mut collector, word),
                _ => {}
            }
        }
    }

    /// Adds a package, unless its name is invalid.
    pub fn add_name(&mut self, ecosystem: Ecosystem, name: &str) {
        let normalized = match ecosystem {
            Ecosystem::Pip => pip::Project::parse(name).map(|project| project.to_string()),
            Ecosystem::Npm => npm::Name::parse(name).map(|name| name.to_string()),
            Ecosystem::Apt => None,
        };
        if self.names.len() >= MAX_NAMES {
            self.is_incomplete = true;
        } else if let Some(normalized) = normalized {
            self.names.insert((ecosystem, normalized));
        }
    }

    /// Returns the packages of one ecosystem, sorted and in their normal form.
    pub fn names(&self, ecosystem: Ecosystem) -> impl Iterator<Item = &str> {
        self.names.iter().filter(move |(own, _)| *own == ecosystem).map(|(_, name)| name.as_str())
    }

    pub(crate) fn has(&self, ecosystem: Ecosystem, name: &str) -> bool {
        self.names.contains(&(ecosystem, name.into()))
    }
}

/// Collects the packages, indexes and included files that one manifest names.
struct Collector<'a> {
    manifests: &'a mut Manifests,
    named_in: String,
    included: Vec<PathBuf>,
}

impl<'a> Collector<'a> {
    fn new(manifests: &'a mut Manifests, named_in: &str) -> Self {
        Self { manifests, named_in: sanitize(named_in), included: Vec::new() }
    }

    fn package(&mut self, ecosystem: Ecosystem, name: &str) {
        self.manifests.add_name(ecosystem, name);
    }

    fn index(&mut self, ecosystem: Ecosystem, url: &str, packages: Coverage) {
        if self.manifests.indexes.len() >= MAX_INDEXES {
            self.manifests.is_incomplete = true;
            return;
        }
        let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let named_in = self.named_in.clone();
        let address = url.as_ref().map(address);
        self.manifests.indexes.insert(ProjectIndex { ecosystem, named_in, address, packages });
    }

    /// Records an included file. Only `.txt` and `.in` files count, so that no other file's words
    /// become names.
    fn include(&mut self, path: &str) {
        if is_list(Path::new(path)) {
            self.included.push(path.into());
        }
    }
}
