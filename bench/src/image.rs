//! The image's own programs, with the image's own loader and libraries, and no sandbox.

use std::path::PathBuf;
use std::process::Command;

use rung_image::Tree;
use rung_scheduler::{Error, Result, Scheduler, TierName};

#[derive(Clone)]
pub struct Image(PathBuf);

impl Image {
    pub async fn unpack(scheduler: &Scheduler) -> Result<Self> {
        let unpacked = scheduler.set_up(TierName::Process).await;
        let why = unpacked.err().map_or("it is gone".into(), |error| error.message);
        let tree = Tree::find(scheduler.store())?;
        tree.map(|tree| Self(tree.root().into()))
            .ok_or_else(|| Error::unsupported(format!("the image is not unpacked: {why}")))
    }

    pub fn command(&self, program: &str, arguments: &[&str]) -> Command {
        let libraries = self.0.join("usr/lib/x86_64-linux-gnu");
        let mut command = Command::new(libraries.join("ld-linux-x86-64.so.2"));
        command.arg("--library-path").arg(libraries).arg(self.0.join("usr/bin").join(program));
        command.args(arguments).env_clear().env("PYTHONHOME", self.0.join("usr"));
        command.env("PYTHONDONTWRITEBYTECODE", "1").env("PYTHONHASHSEED", "1");
        command
    }

    pub fn python(&self, arguments: &[&str]) -> Command {
        self.command("python3.13", arguments)
    }
}
