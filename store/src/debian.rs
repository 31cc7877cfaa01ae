//! Debian's archive, through the host's apt with a private state folder.
//!
//! apt checks every index against Debian's keys and every file against its index. It keeps the
//! host's proxy and certificate settings, and none of its sources, pins or hooks.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{Build, Error, PathContext, Result};

/// The release that the guest runs and that the wasm interpreters are built from.
pub const SUITE: &str = "trixie";

const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";

/// Debian's archive, with its indexes fetched.
pub struct Debian<'a> {
    build: &'a Build<'a>,
    mirror: String,
    security_mirror: Option<String>,
    folder: PathBuf,
}

impl<'a> Debian<'a> {
    /// The arguments with which `apt-get` lists the host's own mirrors, one a line.
    pub const LIST_MIRRORS: [&'static str; 5] =
        ["indextargets", "--format", "$(REPO_URI)", "Origin: Debian", "Label: Debian"];

    /// The arguments with which `apt-get` lists the host's own mirrors of security updates.
    pub const LIST_SECURITY_MIRRORS: [&'static str; 5] =
        ["indextargets", "--format", "$(REPO_URI)", "Origin: Debian", "Label: Debian-Security"];

    /// The arguments with which `sh`, in a scratch folder, prints mmdebstrap's default mirror.
    pub const PRINT_DEFAULT_MIRROR: [&'static str; 4] =
        ["-c", include_str!("default_mirror.sh"), "sh", SUITE];

    /// Returns the mirror to use: the [store's](crate::Store::from_env), else the host's
    /// own, else mmdebstrap's default.
    pub fn mirror(build: &Build<'_>) -> Result<String> {
        build.require("apt-get", "apt")?;
        if !Path::new(KEYRING).exists() {
            let package = "debian-archive-keyring".to_owned();
            return Err(Error::MissingTool { program: package.clone(), package });
        }
        if let Some(mirror) = &build.mirrors.debian {
            return Ok(mirror.clone());
        }
        let step = "finding a Debian mirror";
        if let Some(mirror) = host_mirror(build, Self::LIST_MIRRORS)? {
            return Ok(mirror);
        }
        build.require("mmdebstrap", "mmdebstrap")?;
        let mut ask = Command::new("sh");
        ask.args(Self::PRINT_DEFAULT_MIRROR);
        Ok(build.output(step, &mut ask)?.trim().to_owned())
    }

    /// Returns the mirror of Debian's security updates that goes with `mirror`: the store's, else
    /// the host's own if `mirror` is the host's too, else the one beside `mirror`.
    fn security_mirror(build: &Build<'_>, mirror: &str) -> Result<String> {
        if let Some(named) = &build.mirrors.debian_security {
            return Ok(named.clone());
        }
        if build.mirrors.debian.is_none()
            && let Some(own) = host_mirror(build, Self::LIST_SECURITY_MIRRORS)?
        {
            return Ok(own);
        }
        Ok(format!("{}-security", mirror.trim_end_matches('/')))
    }

    /// Fetches the indexes of binary packages, and of source packages too if `with_sources`.
    ///
    /// A mirror of security updates that the operator has not named is only a guess, so the build
    /// goes on without one that cannot be reached, and says so.
    pub fn open(build: &'a Build<'a>, with_sources: bool) -> Result<Self> {
        let mirror = Self::mirror(build)?;
        let security_mirror = Some(Self::security_mirror(build, &mirror)?);
        let folder = build.work().join("apt");
        for path in ["lists/partial", "archives/partial", "empty"].map(|name| folder.join(name)) {
            fs::create_dir_all(&path).at("create", &path)?;
        }
        build.write(folder.join("status"), "")?;
        let settings = include_str!("apt.conf").replace("@FOLDER@", &folder.to_string_lossy());
        build.write(folder.join("apt.conf"), settings)?;

        let mut debian = Self { build, mirror, security_mirror, folder };
        match debian.update("reading Debian's package index", with_sources) {
            Err(Error::Download { tail, .. }) if build.mirrors.debian_security.is_none() => {
                debian.security_mirror = None;
                debian.update("reading it without Debian's security updates", with_sources)?;
                tracing::warn!(cause = tail, "cannot reach Debian's security updates");
            }
            updated => updated?,
        }
        Ok(debian)
    }

    /// Whether packages come with Debian's security updates.
    pub fn has_security_updates(&self) -> bool {
        self.security_mirror.is_some()
    }

    /// Returns the lines of a `sources.list` for its binary packages.
    pub fn sources(&self) -> String {
        let options = format!("[arch=amd64 signed-by={KEYRING}]");
        let mut lines = format!("deb {options} {} {SUITE} main\n", self.mirror);
        if let Some(mirror) = &self.security_mirror {
            lines += &format!("deb {options} {mirror} {SUITE}-security main\n");
        }
        lines
    }

    /// Returns the error for a download that ended with the output `tail`.
    pub fn failed_download(&self, tail: String) -> Error {
        Error::Download { mirror: self.mirror.clone(), tail }
    }

    fn update(&self, step: &str, with_sources: bool) -> Result<()> {
        let mut sources = self.sources();
        if with_sources {
            sources += &sources.replace("deb [", "deb-src [");
        }
        self.build.write(self.folder.join("sources.list"), sources)?;
        self.fetch(step, self.apt("apt-get").arg("update"))
    }

    /// Returns the archive's record of a package, as `apt-cache show` prints it.
    pub fn show(&self, package: &str) -> Result<String> {
        self.build
            .output("reading the package index", self.apt("apt-cache").args(["show", package]))
    }

    /// Unpacks `packages` into `root`, with all that they depend on if `with_dependencies`. None of
    /// their scripts runs.
    pub fn unpack(
        &self,
        step: &str,
        packages: &[&str],
        with_dependencies: bool,
        root: &Path,
    ) -> Result<()> {
        let archives = self.folder.join("archives");
        let mut apt = self.apt("apt-get");
        if with_dependencies {
            apt.args(["install", "--download-only", "--yes"]);
        } else {
            apt.arg("download").current_dir(&archives);
        }
        self.fetch(step, apt.args(packages))?;
        fs::create_dir_all(root).at("create", root)?;
        for entry in fs::read_dir(&archives).at("read", &archives)? {
            let package = entry.at("read", &archives)?.path();
            if package.extension().is_some_and(|extension| extension == "deb") {
                let mut extract = Command::new("dpkg-deb");
                self.build.output(step, extract.arg("--extract").arg(&package).arg(root))?;
                fs::remove_file(&package).at("remove", &package)?;
            }
        }
        Ok(())
    }

    /// Downloads the files of source `packages` into `folder`.
    pub fn download_sources(&self, step: &str, packages: &[&str], folder: &Path) -> Result<()> {
        self.download(step, packages, folder)
    }

    /// Downloads only the tarball that a source package's own makers released.
    pub fn download_upstream(&self, step: &str, package: &str, folder: &Path) -> Result<()> {
        self.download(step, &["--tar-only", package], folder)
    }

    fn download(&self, step: &str, arguments: &[&str], folder: &Path) -> Result<()> {
        fs::create_dir_all(folder).at("create", folder)?;
        let mut apt = self.apt("apt-get");
        apt.args(["source", "--download-only", "--only-source"]).current_dir(folder);
        self.fetch(step, apt.args(arguments))
    }

    fn apt(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.arg("--config-file").arg(self.folder.join("apt.conf"));
        command
    }

    fn fetch(&self, step: &str, command: &mut Command) -> Result<()> {
        self.build.run(step, command).map_err(|error| match error {
            Error::Step { tail, .. } => self.failed_download(tail),
            other => other,
        })
    }
}

/// Returns the first mirror that `apt-get` lists when given `arguments`, other than a disc.
fn host_mirror(build: &Build<'_>, arguments: [&str; 5]) -> Result<Option<String>> {
    let listed =
        build.output("finding a Debian mirror", Command::new("apt-get").args(arguments))?;
    Ok(listed.lines().find(|mirror| !mirror.starts_with("cdrom:")).map(str::to_owned))
}
