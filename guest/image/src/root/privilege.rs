//! Becoming enough of a root to install packages.

use std::collections::BTreeMap;
use std::process::Command;
use std::{env, panic, thread};

use rung_api::Hint;
use rung_store::{Build, Error, Result};
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter, TargetArch};

/// Package scripts inherit the builder's `PATH`, so it must hold in the new tree too.
pub(crate) const PATH: &str = "/usr/sbin:/usr/bin:/sbin:/bin";

/// A way to run the build. All but the last use mount and process namespaces of their own, which
/// take every mount and process with them when the build ends.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Privilege {
    /// Root.
    Root,
    /// A user namespace over the user's ranges in `/etc/subuid`. mmdebstrap makes it, since
    /// Ubuntu's AppArmor policy lets that program do so and few others.
    SubordinateIds,
    /// A user namespace in which the user is root, and no other id exists.
    OneId,
    /// Root that may not mount, as in a container.
    RootWithoutMounts,
}

impl Privilege {
    /// The first way that works on this host.
    pub(super) fn find(build: &Build<'_>) -> Result<Self> {
        let is_root = rustix::process::geteuid().is_root();
        let best = if is_root { Self::Root } else { Self::SubordinateIds };
        let mut refusals = String::new();
        for way in [best, Self::OneId] {
            let mut probe = way.command(&["mount", "-t", "tmpfs", "tmpfs", "/dev/shm"]);
            match build.output("making a namespace", &mut probe) {
                Ok(_) => return Ok(way),
                Err(Error::Step { tail, .. }) => refusals += &format!("\n{tail}"),
                Err(other) => return Err(other),
            }
        }
        if is_root {
            return Ok(Self::RootWithoutMounts);
        }
        Err(Error::Recipe {
            message: format!(
                "building the guest's root image needs a user namespace, which this host \
                 refuses:{refusals}"
            ),
            hint: Hint::operator(
                "install the package uidmap and give your user ranges in /etc/subuid and \
                   /etc/subgid; in a container, allow user namespaces or run rung as root",
            ),
        })
    }

    /// Runs `script` as one step, telling it where its tree can be kept.
    pub(super) fn run(self, build: &Build<'_>, step: &str, script: &str) -> Result<()> {
        let place = if self == Self::RootWithoutMounts { "disk" } else { "memory" };
        let mut command = self.command(&["sh", script, place]);
        if self == Self::SubordinateIds {
            // `chown` works here, and a filter would stop `newuidmap` from gaining its privilege.
            return build.run(step, &mut command);
        }
        without_chown(|| build.run(step, &mut command))?
    }

    fn command(self, words: &[&str]) -> Command {
        let (program, options): (_, &[_]) = match self {
            Self::Root => ("unshare", &["--mount", "--pid", "--kill-child"]),
            Self::SubordinateIds => ("mmdebstrap", &["--unshare-helper"]),
            Self::OneId => ("unshare", &["--map-root-user", "--mount", "--pid", "--kill-child"]),
            Self::RootWithoutMounts => ("env", &[]),
        };
        let proxies = ["http_proxy", "https_proxy", "no_proxy"]
            .into_iter()
            .filter_map(|name| Some((name, env::var_os(name)?)));
        let mut command = Command::new(program);
        command.args(options).args(words).env_clear().env("PATH", PATH).envs(proxies);
        command
    }
}

/// Calls `work` on a thread where, as in the processes that it starts, a change of owner succeeds
/// and does nothing. dpkg would otherwise fail on ids that the namespace lacks.
fn without_chown<T: Send>(work: impl FnOnce() -> T + Send) -> Result<T> {
    let filtered = || {
        let calls = [libc::SYS_chown, libc::SYS_fchown, libc::SYS_lchown, libc::SYS_fchownat];
        let rules = BTreeMap::from(calls.map(|call| (call, Vec::new())));
        let succeed = SeccompAction::Errno(0);
        let filter = SeccompFilter::new(rules, SeccompAction::Allow, succeed, TargetArch::x86_64)?;
        seccompiler::apply_filter(&BpfProgram::try_from(filter)?)?;
        Ok(work())
    };
    let joined = thread::scope(|scope| scope.spawn(filtered).join());
    joined.unwrap_or_else(|panic| panic::resume_unwind(panic)).map_err(
        |error: seccompiler::Error| Error::Recipe {
            message: format!("cannot install the image builder's seccomp filter: {error}"),
            hint: Hint::operator("use a kernel with seccomp, which rung's jail needs too"),
        },
    )
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{MetadataExt, chown};

    use super::*;

    #[test]
    fn chown_does_nothing_in_the_builder_and_still_works_outside_it() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let owner = file.path().metadata().unwrap().uid();
        let give_away =
            || Command::new("chown").arg((owner + 1).to_string()).arg(file.path()).status();
        assert!(without_chown(give_away).unwrap().unwrap().success());
        assert_eq!(file.path().metadata().unwrap().uid(), owner);
        assert!(chown(file.path().join("absent"), Some(owner), None).is_err());
    }
}
