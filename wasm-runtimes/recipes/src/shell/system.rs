//! The system tree: the image's files, as the shell's programs see them.
//!
//! It is read from the root image, once that has been built. Until then, and in a rung that has no
//! Linux tier, a small tree has the shell's own programs and what they read.

mod ext4;
mod image;
mod imageless;

use std::path::{Path, PathBuf};

use rung_store::{Build, Debian, Part, PathContext, Progress, Recipe, Result, SUITE, Store};
use rung_wasm_runtimes::pack::{Attributes, Kind, SystemTreeWriter, system_fingerprint};
use rung_wasm_runtimes::without_comments;
use rung_wire::layout::WORKSPACE;

use super::ShellPrograms;

const FILE: &str = "system.pack";
const SOURCES: [&str; 4] = [
    include_str!("system.rs"),
    include_str!("system/ext4.rs"),
    include_str!("system/image.rs"),
    include_str!("system/imageless.rs"),
];
/// What the VM has in place of the image's own: each path, its kind and mode, and a link's target.
const MOUNTED: [(&str, Kind, u16, &str); 18] = [
    (WORKSPACE, Kind::Workspace, 0o755, ""),
    ("/tmp", Kind::Tmp, 0o1777, ""),
    ("/dev", Kind::PartialFolder, 0o755, ""),
    ("/dev/fd", Kind::Symlink, 0o777, "/proc/self/fd"),
    ("/dev/full", Kind::Device, 0o666, ""),
    ("/dev/null", Kind::Device, 0o666, ""),
    ("/dev/random", Kind::Device, 0o666, ""),
    ("/dev/stderr", Kind::Symlink, 0o777, "/proc/self/fd/2"),
    ("/dev/stdin", Kind::Symlink, 0o777, "/proc/self/fd/0"),
    ("/dev/stdout", Kind::Symlink, 0o777, "/proc/self/fd/1"),
    ("/dev/tty", Kind::Device, 0o666, ""),
    ("/dev/urandom", Kind::Device, 0o666, ""),
    ("/dev/zero", Kind::Device, 0o666, ""),
    ("/proc", Kind::PartialFolder, 0o555, ""),
    ("/proc/self", Kind::Device, 0o555, ""),
    ("/run", Kind::PartialFolder, 0o755, ""),
    ("/sys", Kind::PartialFolder, 0o555, ""),
    ("/usr/lib/rung", Kind::VmOnly, 0o755, ""),
];
/// Above the inode numbers of the image.
const FIRST_MOUNTED_INODE: u32 = 1 << 23;
/// The largest file whose contents the tree has, apart from [`LARGE_FILES`].
const MAX_CONTENTS: u64 = 96 << 10;
const LARGE_FILES: [&str; 2] = ["/usr/lib/file/magic.mgc", "/usr/share/zoneinfo/tzdata.zi"];
/// The files, and the folders, whose contents shells and tools read.
const READ: [&str; 5] =
    ["/etc", "/home", "/usr/lib/os-release", "/usr/share/misc", "/usr/share/zoneinfo"];
/// The folders whose scripts are kept.
const PROGRAM_FOLDERS: [&str; 3] = ["/usr/bin", "/usr/local/bin", "/usr/sbin"];

/// The system tree's cache entries.
pub struct SystemTree;

impl SystemTree {
    /// Returns the file of the tree for the root image at `image`, which takes a moment to make.
    /// Without an image it is the one that [`prepare`](Self::prepare) has made, or else one that has
    /// only the programs' names. It downloads nothing.
    pub fn ensure(store: &Store, progress: &dyn Progress, image: Option<&Path>) -> Result<PathBuf> {
        let entry = match image {
            Some(image) => store.ensure(&image_recipe(image)?, progress, |build| {
                write(build, image::read(image).at("read", image)?)
            })?,
            None => match store.find_or_unpack(&imageless_recipe(), progress)? {
                Some(entry) => entry,
                None => store
                    .ensure(&bare_recipe(), progress, |build| write(build, imageless::bare()))?,
            },
        };
        Ok(entry.join(FILE))
    }

    /// Makes the tree that serves while no image is built, from a few of Debian's packages.
    pub fn prepare(store: &Store, progress: &dyn Progress) -> Result<()> {
        if store.find_or_unpack(&imageless_recipe(), progress)?.is_some() {
            return Ok(());
        }
        let make = |build: &Build<'_>| {
            let root = build.work().join("root");
            let step = "downloading the accounts, the profile and the time zones";
            Debian::open(build, false)?.unpack(step, &imageless::PACKAGES, false, &root)?;
            for package in imageless::PACKAGES {
                let terms = root.join(format!("usr/share/doc/{package}/copyright"));
                if let Ok(text) = std::fs::read(terms) {
                    build.write(build.out().join("licenses").join(package), text)?;
                }
            }
            write(build, imageless::from_packages(&root).at("read", &root)?)
        };
        store.ensure(&imageless_recipe(), progress, make).map(drop)
    }

    /// Returns the names of the cache entries that this rung makes the tree in.
    pub fn cache_entries(image: Option<&Path>) -> Result<Vec<String>> {
        let recipes = [imageless_recipe(), bare_recipe()].into_iter();
        Ok(recipes.chain(image.map(image_recipe).transpose()?).map(|it| it.key()).collect())
    }
}

fn recipe(name: &'static str) -> Recipe {
    let recipe =
        Recipe::new(name, "the shell's view of the system", 40).input(system_fingerprint());
    SOURCES.map(without_comments).iter().fold(recipe, Recipe::input)
}

fn image_recipe(image: &Path) -> Result<Recipe> {
    Ok(recipe("system").input(Part::open(image)?.id()))
}

fn imageless_recipe() -> Recipe {
    ShellPrograms::paths().fold(recipe("system_base").input(SUITE), Recipe::input)
}

fn bare_recipe() -> Recipe {
    ShellPrograms::paths().fold(recipe("system_bare"), Recipe::input)
}

fn write(build: &Build<'_>, mut tree: SystemTreeWriter) -> Result<()> {
    let started = tree.get("/").map(|(_, root)| root.times).unwrap_or_default();
    for ((path, kind, mode, target), inode) in MOUNTED.into_iter().zip(FIRST_MOUNTED_INODE..) {
        let under = tree.get(path).map(|(_, attributes)| attributes).unwrap_or_default();
        // The VM makes these as it starts. Its folders' sizes and counts of links vary.
        let attributes = Attributes {
            mode,
            links: 1,
            inode,
            size: target.len() as u64,
            times: started,
            position: under.position,
            is_exact: kind == Kind::Symlink,
            ..Attributes::default()
        };
        tree.set(path, kind, attributes, target.into());
    }
    let path = build.out().join(FILE);
    build.write(&path, tree.to_bytes().at("write", &path)?)
}

/// Whether the VM has something else at `path` than the image has.
fn is_mounted_over(path: &str) -> bool {
    MOUNTED.iter().any(|(mounted, ..)| *mounted == path)
}

/// Returns the contents of the file at `path`, if the tree keeps them. `read` is called only if it may.
fn contents_to_keep<E>(
    path: &str,
    size: u64,
    read: impl FnOnce() -> std::result::Result<Vec<u8>, E>,
) -> std::result::Result<Option<Vec<u8>>, E> {
    let is_in = |folders: &[&str]| folders.iter().any(|folder| Path::new(path).starts_with(folder));
    if size == 0 || LARGE_FILES.contains(&path) || (size <= MAX_CONTENTS && is_in(&READ)) {
        read().map(Some)
    } else if size <= MAX_CONTENTS && is_in(&PROGRAM_FOLDERS) {
        Ok(Some(read()?).filter(|bytes| bytes.starts_with(b"#!")))
    } else {
        Ok(None)
    }
}
