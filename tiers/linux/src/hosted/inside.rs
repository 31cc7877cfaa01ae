//! The child process that makes the jail, and there becomes the agent or `runsc`.

use std::ffi::OsString;
use std::io::Read;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;

use rung_jail::{Enclosed, Enclosure, Init, LayerKind};
use rung_tiers::{Doing, Result, Role};
use rung_wire::layout::USER_ID;
use serde::{Deserialize, Serialize};

use super::runsc::Runsc;

pub const LAUNCHER: Role = Role::new(c"rung-sandbox", "the sandbox", main).forking();

/// Where the agent expects its own folder.
pub const AGENT_FOLDER: &str = "/opt";

/// What the child is told, as its one argument. Its descriptors are the channel and a layer.
#[derive(Serialize, Deserialize)]
pub struct LaunchSpec {
    /// The root, and the agent's folder. Without them it only tries the jail out.
    pub folders: Option<[OsString; 2]>,
    pub runsc: Option<Runsc>,
    pub mounts: usize,
    /// The agent's arguments.
    pub settings: Vec<String>,
}

impl LaunchSpec {
    fn enclosure(&self) -> Enclosure {
        let init = match self.runsc {
            Some(_) => Init::Runsc,
            None => Init::Agent { user: USER_ID, mounts: self.mounts },
        };
        let Some([root, agent]) = &self.folders else {
            return Enclosure { root: "/".into(), shown: Vec::new(), init };
        };
        let mut shown = vec![(agent.into(), AGENT_FOLDER)];
        shown.extend(self.runsc.iter().flat_map(|runsc| runsc.needs(root.as_ref())));
        Enclosure { root: root.into(), shown, init }
    }
}

fn main(arguments: Vec<OsString>) -> Result<()> {
    let [parent, archive] = rung_jail::inherit()?;
    let spec =
        arguments.first().and_then(|json| serde_json::from_slice(json.as_encoded_bytes()).ok());
    let spec: LaunchSpec = spec.ok_or(rung_jail::Error::NotAChild)?;
    let mut parent = UnixStream::from(parent);
    parent.read_exact(&mut [0]).doing("wait to be moved to a cgroup")?;

    let Enclosed { missing, fuse } = match rung_jail::enclose(&spec.enclosure()) {
        Ok(enclosed) => enclosed,
        Err(error) => return Ok(rung_jail::write_report(&parent, &Err(error))?),
    };
    let has_landlock = missing.iter().all(|layer| layer.kind != LayerKind::Landlock);
    rung_jail::write_report(&parent, &Ok(missing))?;
    if spec.folders.is_none() {
        return Ok(());
    }

    let mut words = vec![format!("{AGENT_FOLDER}/init"), "hosted".into()];
    words.extend(spec.settings);
    let mut command = match &spec.runsc {
        Some(runsc) => runsc.command(words)?,
        None => {
            let mut agent = Command::new(&words[0]);
            agent.args(&words[1..]).args(has_landlock.then_some("landlock"));
            agent.args(fuse.iter().map(|device| format!("fuse={}", device.as_raw_fd())));
            agent
        }
    };
    let cause = command.stdin(std::os::fd::OwnedFd::from(parent)).stdout(archive).exec();
    Err(cause).doing(&format!("start {}", command.get_program().display()))
}
