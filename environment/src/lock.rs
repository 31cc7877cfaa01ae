//! The table of packages, read from the lock file.

use std::sync::LazyLock;

/// The lock file, which pip can read as requirements. Comments hold the rest of each [`Package`].
pub const LOCK: &str = include_str!("../lock.txt");

/// The packages whose native modules only speed up Python code that they also carry.
const WITH_FALLBACK: [&str; 2] = ["markupsafe", "pyyaml"];

static PACKAGES: LazyLock<Vec<Package>> = LazyLock::new(|| parse(LOCK));

/// How much of a package is native code.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// It has only Python code. What it requires may still be native.
    Pure,
    /// It has native modules, and works without them.
    Fallback,
    /// It needs its native code.
    Native,
}

/// One locked release.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Package {
    /// The project's name, in lower case and with `-` as its only separator.
    pub name: &'static str,
    /// The release's version.
    pub version: &'static str,
    /// The wheel's file name.
    pub wheel: &'static str,
    /// The wheel's SHA-256, in hexadecimal.
    pub sha256: &'static str,
    /// The files and folders that it puts in [`SITE_PACKAGES`](crate::SITE_PACKAGES).
    pub entries: Vec<&'static str>,
    /// Its top-level modules.
    pub modules: Vec<&'static str>,
    /// The names of the packages that it requires, which are all locked.
    pub requires: Vec<&'static str>,
    /// Its extras whose requirements the environment satisfies, spelled as names are.
    pub extras: Vec<&'static str>,
    /// The lines of its `entry_points.txt`. They are left out for a pure package.
    pub entry_points: Vec<&'static str>,
}

impl Package {
    /// Returns how much of it is native code.
    pub fn kind(&self) -> Kind {
        if self.wheel.ends_with("-none-any.whl") {
            Kind::Pure
        } else if WITH_FALLBACK.contains(&self.name) {
            Kind::Fallback
        } else {
            Kind::Native
        }
    }

    /// Returns the name of its `.dist-info` folder.
    pub fn dist_info(&self) -> &'static str {
        self.entries.iter().find(|entry| entry.ends_with(".dist-info")).unwrap_or(&"")
    }

    /// Returns this package, and then all that it requires, directly or not.
    pub fn closure(&'static self) -> Vec<&'static Self> {
        let mut found = vec![self];
        let mut next = 0;
        while let Some(&current) = found.get(next) {
            for required in current.requires.iter().filter_map(|name| package(name)) {
                if found.iter().all(|known| known.name != required.name) {
                    found.push(required);
                }
            }
            next += 1;
        }
        found
    }
}

/// Returns all the locked packages, in the order of their names.
pub fn packages() -> &'static [Package] {
    &PACKAGES
}

/// Returns the packages that are locked for their own sake, and not only because others need them.
pub fn wanted() -> Vec<&'static Package> {
    wanted_names().filter_map(package).collect()
}

fn wanted_names() -> impl Iterator<Item = &'static str> {
    let lines = include_str!("../wanted.txt").lines();
    let requirements = lines.filter(|line| !line.is_empty() && !line.starts_with('#'));
    requirements.filter_map(|line| line.split(['<', '>', '=']).next())
}

/// Returns the package that pip would take `name` to mean, however that is spelled.
pub fn package(name: &str) -> Option<&'static Package> {
    let words: Vec<_> = name.split(['-', '_', '.']).filter(|word| !word.is_empty()).collect();
    let name = words.join("-").to_ascii_lowercase();
    packages().iter().find(|package| package.name == name)
}

/// Returns the package that has the top-level `module`.
pub fn provider(module: &str) -> Option<&'static Package> {
    packages().iter().find(|package| package.modules.contains(&module))
}

fn parse(lock: &'static str) -> Vec<Package> {
    let mut packages: Vec<Package> = Vec::new();
    for line in lock.lines() {
        if let Some(field) = line.strip_prefix("    # ") {
            if let Some((package, (key, value))) = packages.last_mut().zip(field.split_once(':')) {
                set_field(package, key, value.strip_prefix(' ').unwrap_or(value));
            }
        } else if let Some((pin, sha256)) = line.split_once(" --hash=sha256:")
            && let Some((name, version)) = pin.split_once("==")
        {
            packages.push(Package { name, version, sha256, ..Package::default() });
        }
    }
    packages
}

fn set_field(package: &mut Package, key: &str, value: &'static str) {
    match key {
        "wheel" => package.wheel = value,
        "entries" => package.entries.extend(value.split(' ')),
        "modules" => package.modules.extend(value.split(' ')),
        "requires" => package.requires.extend(value.split(' ')),
        "extras" => package.extras.extend(value.split(' ')),
        "entry-points" => package.entry_points.push(value),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_line_of_the_lock_is_read_into_a_whole_row() {
        assert_eq!(packages().len(), LOCK.lines().filter(|line| !line.contains('#')).count());
        assert!(!LOCK.contains("://"));
        for row in packages() {
            assert_eq!(row.sha256.len(), 64, "{row:?}");
            assert!(row.wheel.contains(row.version), "{row:?}");
            assert!(row.dist_info().contains(row.version), "{row:?}");
            assert!(row.requires.iter().all(|name| package(name).is_some()), "{row:?}");
            assert!(!row.modules.is_empty(), "{row:?}");
            assert!(row.modules.iter().all(|module| provider(module) == Some(row)), "{row:?}");
            // Python would run such a file at every start, in Linux alone.
            assert!(row.entries.iter().all(|entry| !entry.ends_with(".pth")), "{row:?}");
        }
    }

    #[test]
    fn the_lock_holds_what_is_wanted_and_nothing_else() {
        let mut needed: Vec<_> = wanted_names()
            .flat_map(|name| package(name).expect(name).closure())
            .map(|package| package.name)
            .collect();
        needed.sort_unstable();
        needed.dedup();
        assert_eq!(needed, packages().iter().map(|package| package.name).collect::<Vec<_>>());
    }

    #[test]
    fn packages_are_found_by_any_spelling_and_by_module() {
        assert_eq!(package("Scikit_.Learn").unwrap().name, "scikit-learn");
        assert_eq!(package("sklearn"), None);
        for (module, name, kind) in [
            ("bs4", "beautifulsoup4", Kind::Pure),
            ("six", "six", Kind::Pure),
            ("yaml", "pyyaml", Kind::Fallback),
            ("PIL", "pillow", Kind::Native),
        ] {
            let found = provider(module).unwrap();
            assert_eq!((found.name, found.kind()), (name, kind));
        }
    }
}
