//! JavaScript's manifests and lock files, and a project's `.npmrc`.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::{Collector, Coverage};
use crate::ecosystem::Ecosystem::Npm;
use crate::npm;

/// What a `package.json`, or a version in a packument, has npm install with it.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Dependencies {
    dependencies: Value,
    optional_dependencies: Value,
    peer_dependencies: Value,
}

impl Dependencies {
    /// Returns the names that npm would ask a registry for. They have not been validated.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let tables = [&self.dependencies, &self.optional_dependencies, &self.peer_dependencies];
        tables.into_iter().flat_map(names_in)
    }
}

/// Returns the names in a table of `"name": "range"`.
fn names_in(table: &Value) -> impl Iterator<Item = &str> {
    let entries = table.as_object().into_iter().flatten();
    entries.filter_map(|(name, range)| registry_name(name, range.as_str()?))
}

/// Splits `name@range`, where the name may start with `@` too.
fn split(spec: &str) -> (&str, &str) {
    let at = spec.match_indices('@').map(|(at, _)| at).find(|at| *at > 0);
    at.map_or((spec, ""), |at| (&spec[..at], &spec[at + 1..]))
}

/// Returns the name that a registry is asked for: an alias's target, and none for a path, a URL or
/// a workspace.
fn registry_name<'a>(name: &'a str, range: &'a str) -> Option<&'a str> {
    match range.strip_prefix("npm:").map(split) {
        // Yarn writes `npm:` before a plain range too.
        Some((target, "")) if !target.starts_with(|c: char| c.is_alphabetic() || c == '@') => {
            Some(name)
        }
        Some((target, _)) => Some(target),
        None => (range.starts_with("catalog:") || !range.contains([':', '/'])).then_some(name),
    }
}

fn spec(collector: &mut Collector<'_>, spec: &str) {
    let (name, range) = split(spec.trim().trim_matches(['"', '\'']));
    if let Some(name) = registry_name(name, range) {
        collector.package(Npm, name);
    }
}

pub(super) fn package_json(collector: &mut Collector<'_>, text: &str) {
    let top: Value = serde_json::from_str(text).unwrap_or_default();
    let dependencies = Dependencies::deserialize(&top).unwrap_or_default();
    let others = ["devDependencies", "overrides"].into_iter().flat_map(|key| names_in(&top[key]));
    for name in dependencies.names().chain(others) {
        collector.package(Npm, name);
    }
}

pub(super) fn package_lock(collector: &mut Collector<'_>, text: &str) {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Lock {
        /// The packages by path, from lock file version 2 on.
        packages: BTreeMap<String, Installed>,
        /// The packages by name, in lock file version 1.
        dependencies: BTreeMap<String, Nested>,
    }
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Installed {
        /// An alias's target.
        name: Option<String>,
        link: bool,
    }
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Nested {
        version: String,
        dependencies: BTreeMap<String, Nested>,
    }
    let lock: Lock = serde_json::from_str(text).unwrap_or_default();
    for (path, installed) in lock.packages.iter().filter(|(_, installed)| !installed.link) {
        if let Some((_, folder)) = path.rsplit_once("node_modules/") {
            collector.package(Npm, installed.name.as_deref().unwrap_or(folder));
        }
    }
    let mut waiting: Vec<_> = lock.dependencies.iter().collect();
    while let Some((name, nested)) = waiting.pop() {
        if let Some(name) = registry_name(name, &nested.version) {
            collector.package(Npm, name);
        }
        waiting.extend(&nested.dependencies);
    }
}

/// Reads `yarn.lock`, where each entry starts with a line such as `"a@^1", "a@^1.2":`.
pub(super) fn yarn_lock(collector: &mut Collector<'_>, text: &str) {
    for line in text.lines().filter(|line| !line.starts_with([' ', '#'])) {
        let specs = line.trim_end().strip_suffix(':').unwrap_or_default();
        for one in specs.split(", ").filter(|one| one.contains('@')) {
            spec(collector, one);
        }
    }
}

/// Reads `pnpm-lock.yaml`. The keys under `packages:` are `a@1.0.0`, and in older versions
/// `/a@1.0.0(b@2)` or `/a/1.0.0_b@2`.
pub(super) fn pnpm_lock(collector: &mut Collector<'_>, text: &str) {
    let section = text.lines().skip_while(|line| line.trim_end() != "packages:").skip(1);
    let section = section.take_while(|line| line.is_empty() || line.starts_with(' '));
    for key in section.filter_map(|line| line.strip_prefix("  ")?.trim_end().strip_suffix(':')) {
        let key = key.trim_matches(['"', '\'']).split('(').next().unwrap_or_default();
        if key.starts_with(' ') {
            continue;
        }
        let Some(old) = key.strip_prefix('/') else {
            spec(collector, key);
            continue;
        };
        let mut ends = old.match_indices(['@', '/']).map(|(at, _)| at).filter(|at| *at > 0);
        if let Some(end) = ends.nth(usize::from(old.starts_with('@'))) {
            collector.package(Npm, &old[..end]);
        }
    }
}

/// Reads `bun.lock`, where each package has a line such as `"a": ["a@1.0.0", ...],`.
pub(super) fn bun_lock(collector: &mut Collector<'_>, text: &str) {
    for (_, rest) in text.lines().filter_map(|line| line.split_once("\": [\"")) {
        let first = rest.split('"').next().unwrap_or_default();
        if !split(first).1.is_empty() {
            spec(collector, first);
        }
    }
}

/// Reads the registries of an `.npmrc`, and no credentials. Below the project's top folder, a file
/// may be an example's or a test's, so its `registry` is not taken to be for every package.
pub(super) fn npmrc(collector: &mut Collector<'_>, text: &str, is_at_top: bool) {
    let settings: BTreeMap<_, _> = npm::settings_in(text).collect();
    for (key, url) in settings.iter().filter(|(_, url)| !url.is_empty()) {
        if key == "registry" {
            collector.index(Npm, url, if is_at_top { Coverage::All } else { Coverage::Some });
        } else if let Some(scope) =
            key.strip_suffix(":registry").filter(|scope| scope.starts_with('@'))
        {
            collector.index(Npm, url, Coverage::Only(scope.into()));
        }
    }
}
