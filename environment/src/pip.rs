//! Debian's Python and pip, run from an unpacked tree so that the host needs neither.

use std::path::{Path, PathBuf};
use std::process::Command;

use rung_api::Hint;
use rung_store::{Build, Error, Result};

const SCRIPTS: [(&str, &str); 3] = [
    ("download.py", include_str!("download.py")),
    ("download_sources.py", include_str!("download_sources.py")),
    ("pip_settings.py", include_str!("pip_settings.py")),
];
const LIBRARIES: &str = "usr/lib/x86_64-linux-gnu";

/// Debian's pip, at work for one build. It downloads only files whose hashes are pinned.
pub struct Pip<'a> {
    pub(crate) build: &'a Build<'a>,
    /// Where its scripts run.
    pub(crate) folder: PathBuf,
    tree: &'a Path,
}

impl<'a> Pip<'a> {
    /// The package that a tree must hold, with all that it depends on.
    pub const DEBIAN_PACKAGE: &'static str = "python3-pip";

    /// Returns the pip of the unpacked Debian `tree`.
    pub fn new(build: &'a Build<'a>, tree: &'a Path) -> Result<Self> {
        let folder = build.work().join("wheels");
        for (name, text) in SCRIPTS {
            build.write(folder.join(name), text)?;
        }
        Ok(Self { build, folder, tree })
    }

    /// Downloads the wheels of a `requirements` file into `folder`. Set-up calls them `what`.
    pub fn download_wheels(&self, what: &str, requirements: &Path, folder: &Path) -> Result<()> {
        self.download(what, self.command("download.py").args([requirements, folder]))
    }

    /// Downloads the source archives of a `requirements` file into `folder`, and runs none of their
    /// code. Set-up calls them `what`.
    pub fn download_sources(&self, what: &str, requirements: &Path, folder: &Path) -> Result<()> {
        self.download(what, self.command("download_sources.py").args([requirements, folder]))
    }

    /// Runs a download. It keeps the user's environment, which may name an index, a proxy or
    /// certificates.
    pub(crate) fn download(&self, what: &str, command: &mut Command) -> Result<()> {
        if let Some(index) = self.build.pip_index() {
            command.env("RUNG_PIP_INDEX", index);
        }
        self.build.run(&format!("downloading {what}"), command).map_err(|error| match error {
            Error::Step { tail, .. } if !tail.contains("No space left on device") => Error::Recipe {
                message: format!("cannot download {what}:\n{tail}"),
                hint: Hint::operator(
                    "check the network, or set RUNG_PIP_INDEX to a Python index that you can reach",
                ),
            },
            other => other,
        })
    }

    /// Returns a command that runs `script` on Debian's own loader and libraries.
    pub(crate) fn command(&self, script: &str) -> Command {
        let libraries = self.tree.join(LIBRARIES);
        let mut command = Command::new(libraries.join("ld-linux-x86-64.so.2"));
        command.args(["--inhibit-cache", "--library-path"]).arg(libraries);
        command.arg(self.tree.join("usr/bin/python3.13")).args(["-s", script]);
        command.current_dir(&self.folder).env("TMPDIR", &self.folder);
        command.env("PYTHONHOME", self.tree.join("usr"));
        for name in [
            "PYTHONPATH",
            "PYTHONPYCACHEPREFIX",
            "PYTHONSAFEPATH",
            "PYTHONWARNINGS",
            "SOURCE_DATE_EPOCH",
        ] {
            command.env_remove(name);
        }
        command
    }
}
