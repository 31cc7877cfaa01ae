//! gVisor's `runsc`: finding it, and telling it what to run.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use rung_tiers::{Doing, Error, Result, TierServices};
use rung_wire::layout::HOSTNAME;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::inside::AGENT_FOLDER;

/// Paths in the jail around `runsc`.
const PROGRAM: &str = "/tmp/runsc";
const ROOT: &str = "/tmp/root";
const BUNDLE: &str = "/tmp";

/// What the agent has as root in gVisor, where it means nothing to the host.
const CAPABILITIES: [&str; 9] = [
    "CAP_CHOWN",
    "CAP_DAC_OVERRIDE",
    "CAP_FOWNER",
    "CAP_KILL",
    "CAP_SETGID",
    "CAP_SETUID",
    "CAP_SYS_ADMIN",
    "CAP_SYS_CHROOT",
    "CAP_SYS_PTRACE",
];

/// A `runsc`. The default stands for one in a trial of the jail, which runs nothing.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Runsc {
    path: OsString,
    /// The flags that differ from one release to another.
    flags: Vec<String>,
}

impl Runsc {
    /// Returns the host's own `runsc` if that is new enough, else the cached one. This blocks.
    pub fn find(services: &TierServices) -> Result<Option<Self>> {
        match services.config.find_program("runsc", &[]).and_then(|path| Self::at(path).ok()) {
            Some(own) => Ok(Some(own)),
            None => rung_image::runsc::find(&services.store)?.map(Self::at).transpose(),
        }
    }

    pub fn at(path: PathBuf) -> Result<Self> {
        let asked = Command::new(&path).arg("flags").env_clear().stdin(Stdio::null()).output();
        let said = asked.doing(&format!("run {}", path.display()))?;
        let flags = flags(&String::from_utf8_lossy(&[said.stdout, said.stderr].concat()));
        let too_old = || Error::unsupported(format!("{} has no systrap platform", path.display()));
        Ok(Self { flags: flags.ok_or_else(too_old)?, path: path.into() })
    }

    /// Returns what the jail around `runsc` must show, besides the agent's folder.
    pub fn needs(&self, root: &Path) -> [(PathBuf, &'static str); 2] {
        [((&self.path).into(), PROGRAM), (root.into(), ROOT)]
    }

    /// In the jail: the command that runs the agent's `words` in gVisor, on its own standard streams.
    pub fn command(&self, mut words: Vec<String>) -> Result<Command> {
        words.push("gvisor".into());
        let namespaces =
            ["ipc", "mount", "network", "pid", "uts"].map(|kind| json!({ "type": kind }));
        let sets = CAPABILITIES;
        let spec = json!({
            "ociVersion": "1.0.0",
            "hostname": HOSTNAME,
            "root": { "path": ROOT, "readonly": true },
            "mounts": [{
                "type": "bind",
                "source": AGENT_FOLDER,
                "destination": AGENT_FOLDER,
                "options": ["ro"],
            }],
            "process": {
                "args": words,
                "cwd": "/",
                "user": { "uid": 0, "gid": 0 },
                "capabilities": { "bounding": sets, "effective": sets, "permitted": sets },
            },
            "linux": { "namespaces": namespaces },
        });
        fs::write(format!("{BUNDLE}/config.json"), spec.to_string()).doing("write runsc's spec")?;
        let mut command = Command::new(PROGRAM);
        command.args(&self.flags).args(["--network=none", "--rootless", "--ignore-cgroups"]);
        command.arg("--file-access-mounts=exclusive").arg(format!("--root={BUNDLE}/state"));
        command.args(["run", "--bundle", BUNDLE, "rung"]);
        Ok(command)
    }
}

/// Returns the flags for the `runsc` whose help this is, or `None` for a release without systrap,
/// such as Debian 12's, under which the image's `ls` fails.
///
/// The platform is always named, so that no release's default can be KVM.
fn flags(help: &str) -> Option<Vec<String>> {
    let has = |flag: &str| help.lines().any(|line| line.split_whitespace().next() == Some(flag));
    let optional = [
        // The agent makes its own, with a cap on its size.
        ("-overlay2", "--overlay2=none"),
        // The sentry then opens no host file itself, and keeps its strictest filter.
        ("-directfs", "--directfs=false"),
    ];
    let known = optional.into_iter().filter(|(flag, _)| has(flag)).map(|(_, set)| set);
    let all = ["--platform=systrap"].into_iter().chain(known).map(Into::into).collect();
    help.contains("systrap").then_some(all)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_release_gets_its_own_flags_and_none_gets_kvm() {
        for (help, expected) in [
            ("  -fuse\n  -platform string\n\tptrace (default), kvm", None),
            ("  -platform string\n\tkvm (default), systrap", Some("--platform=systrap")),
            (
                "  -directfs\n  -overlay2 value\n  -platform string\n\tsystrap",
                Some("--platform=systrap --overlay2=none --directfs=false"),
            ),
        ] {
            assert_eq!(flags(help).map(|all| all.join(" ")).as_deref(), expected);
        }
    }
}
