//! Python's manifests and lock files that are TOML.

use toml::{Table, Value};

use super::python::{find_links, requirement};
use super::{Collector, Coverage};
use crate::ecosystem::Ecosystem::Pip;
use crate::vetting::normalize;

/// Where `pyproject.toml` has lists of requirements. A `*` is any key, or any item of a list.
const REQUIREMENTS: [&str; 12] = [
    "build-system.requires.*",
    "project.dependencies.*",
    "project.optional-dependencies.*.*",
    "dependency-groups.*.*",
    "tool.uv.dev-dependencies.*",
    "tool.uv.constraint-dependencies.*",
    "tool.uv.override-dependencies.*",
    "tool.pdm.dev-dependencies.*.*",
    "tool.hatch.envs.*.dependencies.*",
    "tool.hatch.envs.*.extra-dependencies.*",
    "tool.hatch.build.hooks.*.dependencies.*",
    "tool.hatch.build.targets.*.hooks.*.dependencies.*",
];
/// Where `pyproject.toml` has tables whose keys are package names.
const POETRY_TABLES: [&str; 3] = [
    "tool.poetry.dependencies",
    "tool.poetry.dev-dependencies",
    "tool.poetry.group.*.dependencies",
];
/// The keys that take a package from somewhere other than an index.
const ELSEWHERE: [&str; 9] =
    ["path", "git", "url", "file", "directory", "editable", "virtual", "workspace", "vcs"];

fn parse(text: &str) -> Value {
    Value::Table(toml::from_str::<Table>(text).unwrap_or_default())
}

/// Returns the values at a dotted path.
fn select<'a>(top: &'a Value, path: &str) -> Vec<&'a Value> {
    let mut found = vec![top];
    for key in path.split('.') {
        let below = |value: &'a Value| -> Vec<&'a Value> {
            match (key, value) {
                ("*", Value::Array(items)) => items.iter().collect(),
                ("*", Value::Table(table)) => table.values().collect(),
                _ => value.get(key).into_iter().collect(),
            }
        };
        found = found.into_iter().flat_map(below).collect();
    }
    found
}

/// Returns the strings at a dotted path, each by itself or in a list.
fn strings<'a>(top: &'a Value, path: &str) -> Vec<&'a str> {
    let values = select(top, path).into_iter().chain(select(top, &format!("{path}.*")));
    values.filter_map(Value::as_str).collect()
}

/// Returns the keys and values of the tables at a dotted path.
fn entries<'a>(top: &'a Value, path: &str) -> Vec<(&'a String, &'a Value)> {
    select(top, path).into_iter().filter_map(Value::as_table).flatten().collect()
}

fn text<'a>(table: &'a Value, key: &str) -> Option<&'a str> {
    table.get(key)?.as_str()
}

fn is_from_an_index(about: &Value) -> bool {
    !ELSEWHERE.iter().any(|key| about.get(key).is_some())
}

/// Records the indexes in `sources`. An explicit index covers only the `packages` that name it
/// under `key`.
fn indexes(
    collector: &mut Collector<'_>,
    sources: &[&Value],
    packages: &[(&String, &Value)],
    key: &str,
) {
    const MAX_SOURCES: usize = 64;
    collector.manifests.is_incomplete |= sources.len() > MAX_SOURCES;
    for source in sources.iter().take(MAX_SOURCES) {
        let Some(url) = text(source, "url") else { continue };
        let is_explicit = source.get("explicit").and_then(Value::as_bool) == Some(true)
            || text(source, "priority") == Some("explicit");
        if !is_explicit {
            collector.index(Pip, url, Coverage::Some);
            continue;
        }
        for (name, about) in packages {
            let mut named = strings(about, key);
            named.extend(strings(about, &format!("*.{key}")));
            if text(source, "name").is_some_and(|own| named.contains(&own)) {
                collector.index(Pip, url, Coverage::Only(normalize(Pip, name)));
            }
        }
    }
}

pub(super) fn pyproject(collector: &mut Collector<'_>, text: &str) {
    let top = parse(text);
    for value in REQUIREMENTS.iter().flat_map(|path| select(&top, path)) {
        if let Some(text) = value.as_str() {
            requirement(collector, text);
        }
    }
    for table in ["dependencies", "optional-dependencies.*"] {
        for path in strings(&top, &format!("tool.setuptools.dynamic.{table}.file")) {
            collector.include(path);
        }
    }
    let poetry: Vec<_> = POETRY_TABLES.iter().flat_map(|path| entries(&top, path)).collect();
    for (name, about) in &poetry {
        if *name != "python" && is_from_an_index(about) {
            collector.package(Pip, name);
        }
    }

    indexes(collector, &select(&top, "tool.poetry.source.*"), &poetry, "source");
    indexes(
        collector,
        &select(&top, "tool.uv.index.*"),
        &entries(&top, "tool.uv.sources"),
        "index",
    );
    indexes(collector, &select(&top, "tool.pdm.source.*"), &[], "");
    for path in ["tool.uv.index-url", "tool.uv.extra-index-url"] {
        for url in strings(&top, path) {
            collector.index(Pip, url, Coverage::Some);
        }
    }
    for place in strings(&top, "tool.uv.find-links") {
        find_links(collector, place);
    }
}

pub(super) fn pipfile(collector: &mut Collector<'_>, source: &str) {
    const SETTINGS: [&str; 4] = ["source", "requires", "scripts", "pipenv"];
    let top = parse(source);
    let groups = top.as_table().into_iter().flatten();
    let groups = groups.filter(|(group, _)| !SETTINGS.contains(&group.as_str()));
    for (name, about) in groups.filter_map(|(_, packages)| packages.as_table()).flatten() {
        if is_from_an_index(about) {
            collector.package(Pip, name);
        }
    }
    indexes(collector, &select(&top, "source.*"), &[], "");
}

/// Reads `uv.lock`, `poetry.lock`, `pdm.lock` or `pylock.toml`.
pub(super) fn lock(collector: &mut Collector<'_>, source: &str) {
    let top = parse(source);
    for package in select(&top, "package.*").into_iter().chain(select(&top, "packages.*")) {
        // Poetry gives every source a URL, and calls an index `legacy`.
        let is_index =
            |source: &Value| text(source, "type") == Some("legacy") || is_from_an_index(source);
        if let Some(name) = text(package, "name")
            && is_from_an_index(package)
            && package.get("source").is_none_or(is_index)
        {
            collector.package(Pip, name);
        }
    }
}
