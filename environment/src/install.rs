//! Installing locked wheels in a folder, with Debian's Python and pip, so that the host needs neither.

use std::path::{Path, PathBuf};
use std::process::Command;

use rung_api::Hint;
use rung_store::{Build, Debian, Error, Recipe, Result};

use crate::Package;

/// When every installed file was last modified, in seconds since 1970. The bytecode records it, so
/// a copy must keep it.
pub const MODIFIED_AT: u64 = 1_767_225_600;

const DOWNLOAD: &str = include_str!("download.py");
const INSTALL: &str = include_str!("install.py");
const LIBRARIES: &str = "usr/lib/x86_64-linux-gnu";

/// Adds to `recipe` all that decides what [`install`] makes of `packages`.
pub fn with_inputs(recipe: Recipe, packages: &[&Package]) -> Recipe {
    recipe.input(INSTALL).input(MODIFIED_AT.to_string()).input(requirements(packages))
}

/// Downloads `packages`, without what they require, and installs and byte-compiles them in
/// `usr/local` of the folder `root`, as the image's pip would in `/`.
pub fn install(build: &Build<'_>, packages: &[&Package], root: &Path) -> Result<()> {
    let folder = build.work().join("wheels");
    build.write(folder.join("requirements.txt"), requirements(packages))?;
    build.write(folder.join("download.py"), DOWNLOAD)?;
    build.write(folder.join("install.py"), INSTALL)?;
    let python = DebianPython::unpack(build, folder)?;
    let count = packages.len();

    // The download keeps the user's environment, which may name an index, a proxy or certificates.
    let mut download = python.command("download.py");
    download.args(packages.iter().map(|package| package.wheel));
    if let Some(index) = build.pip_index() {
        download.env("RUNG_PIP_INDEX", index);
    }
    build.run(&format!("downloading {count} Python packages"), &mut download).map_err(explain)?;

    let mut install = python.command("install.py");
    install.arg(root).arg(MODIFIED_AT.to_string());
    build.run(&format!("installing and byte-compiling {count} Python packages"), &mut install)
}

fn requirements(packages: &[&Package]) -> String {
    let line = |Package { name, version, sha256, .. }: &Package| {
        format!("{name}=={version} --hash=sha256:{sha256}\n")
    };
    packages.iter().copied().map(line).collect()
}

/// Gives a failed download the hint that fits it.
fn explain(error: Error) -> Error {
    match error {
        Error::Step { tail, .. } if !tail.contains("No space left on device") => Error::Recipe {
            message: format!("cannot download the Python environment's wheels:\n{tail}"),
            hint: Hint::operator(
                "check the network, or set RUNG_PIP_INDEX to a Python index that you can reach",
            ),
        },
        other => other,
    }
}

/// Debian's Python and pip, unpacked in `debian` of a folder.
struct DebianPython {
    folder: PathBuf,
}

impl DebianPython {
    fn unpack(build: &Build<'_>, folder: PathBuf) -> Result<Self> {
        let debian = Debian::open(build, false)?;
        debian.unpack(
            "downloading Debian's pip",
            &["python3-pip"],
            true,
            &folder.join("debian"),
        )?;
        Ok(Self { folder })
    }

    /// Returns a command that runs `script` on Debian's own loader and libraries.
    fn command(&self, script: &str) -> Command {
        let tree = self.folder.join("debian");
        let mut command = Command::new(tree.join(LIBRARIES).join("ld-linux-x86-64.so.2"));
        command.args(["--inhibit-cache", "--library-path"]).arg(tree.join(LIBRARIES));
        command.arg(tree.join("usr/bin/python3.13")).args(["-s", script]);
        command.current_dir(&self.folder).env("TMPDIR", &self.folder);
        command.env("PYTHONHOME", tree.join("usr"));
        for name in ["PYTHONPATH", "PYTHONPYCACHEPREFIX", "PYTHONWARNINGS", "SOURCE_DATE_EPOCH"] {
            command.env_remove(name);
        }
        command
    }
}
