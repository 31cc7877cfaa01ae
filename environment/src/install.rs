//! Installing locked wheels in a folder.

use std::path::Path;

use rung_store::{Build, Debian, Recipe, Result};

use crate::{Package, Pip};

/// When every installed file was last modified, in seconds since 1970. The bytecode records it, so
/// a copy must keep it.
pub const MODIFIED_AT: u64 = 1_767_225_600;

const INSTALL: &str = include_str!("install.py");

/// Adds to `recipe` all that decides what [`install`] makes of `packages`.
pub fn with_inputs(recipe: Recipe, packages: &[&Package]) -> Recipe {
    recipe.input(INSTALL).input(MODIFIED_AT.to_string()).input(requirements(packages))
}

/// Downloads `packages`, without what they require, and installs and byte-compiles them in
/// `usr/local` of the folder `root`, as the image's pip would in `/`.
pub fn install(build: &Build<'_>, packages: &[&Package], root: &Path) -> Result<()> {
    let tree = build.work().join("wheels/debian");
    let debian = Debian::open(build, false)?;
    debian.unpack("downloading Debian's pip", &[Pip::DEBIAN_PACKAGE], true, &tree)?;
    Pip::new(build, &tree)?.install(packages, root)
}

impl Pip<'_> {
    /// Does what [`install`] does, with this pip.
    pub fn install(&self, packages: &[&Package], root: &Path) -> Result<()> {
        self.build.write(self.folder.join("requirements.txt"), requirements(packages))?;
        self.build.write(self.folder.join("install.py"), INSTALL)?;
        let what = match packages {
            [package] => format!("the wheel of {}", package.name),
            _ => format!("{} Python packages", packages.len()),
        };

        let mut download = self.command("download.py");
        download.args(["requirements.txt", "files"]);
        download.args(packages.iter().map(|package| package.wheel));
        self.download(&what, &mut download)?;

        let mut install = self.command("install.py");
        install.arg(root).arg(MODIFIED_AT.to_string());
        self.build.run(&format!("installing and byte-compiling {what}"), &mut install)
    }
}

fn requirements(packages: &[&Package]) -> String {
    let line = |Package { name, version, sha256, .. }: &Package| {
        format!("{name}=={version} --hash=sha256:{sha256}\n")
    };
    packages.iter().copied().map(line).collect()
}
