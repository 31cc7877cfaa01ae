//! Bringing a job's files home: to `--out`, and to its `rw` mounts.

use std::path::{Path, PathBuf};

use cap_std::fs::Dir;
use rung_scheduler::{Error, Result, Workspace};

use crate::printer::Printer;

/// The folder that `--out` names.
pub struct Out(PathBuf, Dir);

impl Out {
    /// Call it before the job runs, so that no work is lost to a folder that cannot be written.
    pub fn open(path: &Path) -> Result<Self> {
        let open = || {
            std::fs::create_dir_all(path)?;
            rustix::fs::access(path, rustix::fs::Access::WRITE_OK)?;
            Dir::open_ambient_dir(path, cap_std::ambient_authority())
        };
        open().map(|folder| Self(path.into(), folder)).map_err(|error| {
            Error::denied(format!("cannot save to {}: {error}", path.display()))
                .hint("give --out a folder that you can write to")
        })
    }
}

/// Saves all that it can, and fails with the first thing that it could not.
pub fn deliver(workspace: &mut Workspace, out: Option<Out>, printer: &Printer) -> Result<()> {
    let mut failures = Vec::new();
    let saved = out.and_then(|Out(path, folder)| match workspace.save(&folder) {
        Ok(saved) => Some((path, saved)),
        Err(error) => {
            failures.push(format!("in {}: {error}", path.display()));
            None
        }
    });
    for (path, saved) in saved.into_iter().chain(workspace.apply()) {
        for link in saved.skipped {
            printer.say(format_args!("did not save the link {link:?}, which may lead outside"));
        }
        failures.extend(saved.failures.iter().map(|why| format!("in {}: {why}", path.display())));
    }
    let message = match &failures[..] {
        [] => return Ok(()),
        [only] => only.clone(),
        [first, more @ ..] => format!("{first}, and {} more files", more.len()),
    };
    Err(Error::failed(message).hint("check the folder's free space and what it already holds"))
}
