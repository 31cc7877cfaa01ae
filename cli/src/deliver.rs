//! Bringing a job's files home: as a diff, to `--out`, and to its `rw` mounts.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use cap_std::fs::Dir;
use rung_scheduler::{Error, Event, Outcome, Result, Saved, Warden, Workspace};

use crate::show::Show;
use crate::{grants, words};

const MAX_DIFF: usize = 64 << 20;

/// What the options ask for.
pub struct Delivery {
    pub out: Option<PathBuf>,
    /// Whether a diff is wanted, and in which file.
    pub diff: Option<Option<PathBuf>>,
    pub dry_run: bool,
    /// Files that `out` must leave alone.
    pub spared: Vec<PathBuf>,
}

/// The same, with its places open.
pub struct Courier {
    out: Option<(PathBuf, Dir)>,
    diff: Option<Option<(PathBuf, File)>>,
    dry_run: bool,
    spared: Vec<PathBuf>,
}

impl Delivery {
    /// Call it before the job runs, so that no work is lost to a place that cannot be written.
    pub fn open(self) -> Result<Courier> {
        let refuse = |path: &Path, error, hint| {
            Error::denied(format!("cannot save to {}: {error}", path.display())).hint(hint)
        };
        let folder = |path: PathBuf| {
            let opened = std::fs::create_dir_all(&path)
                .and_then(|()| Ok(rustix::fs::access(&path, rustix::fs::Access::WRITE_OK)?))
                .and_then(|()| Dir::open_ambient_dir(&path, cap_std::ambient_authority()));
            let hint = "give --out a folder that you can write to";
            opened.map_err(|error| refuse(&path, error, hint)).map(|folder| (path, folder))
        };
        let file = |path: PathBuf| {
            let hint = "give --diff a file that you can write to";
            File::options()
                .append(true)
                .create(true)
                .open(&path)
                .map_err(|error| refuse(&path, error, hint))
                .map(|file| (path, file))
        };
        Ok(Courier {
            out: self.out.map(folder).transpose()?,
            diff: self.diff.map(|path| path.map(file).transpose()).transpose()?,
            dry_run: self.dry_run,
            spared: self.spared,
        })
    }
}

impl Courier {
    /// Puts the changes so far in an outcome that will be printed as JSON, if they are wanted there.
    pub fn describe(&self, workspace: &mut Workspace, outcome: &mut Outcome, show: &Show<'_>) {
        if show.json && matches!(self.diff, Some(None)) {
            match diff(workspace) {
                Ok(diff) => outcome.diff = Some(diff),
                Err(error) => outcome.fail(error),
            }
        }
    }

    /// Does all that it can, and fails with the first thing that it could not. Gives what undoes it.
    pub async fn deliver(
        &self,
        workspace: &mut Workspace,
        warden: &Warden,
        show: &Show<'_>,
    ) -> (Option<String>, Result<()>) {
        let shown = self.show_diff(workspace, show);
        let saved = self.out.as_ref().map_or(Ok(()), |(path, folder)| {
            match workspace.save_except(folder, &grants::inside(path, &self.spared)) {
                Ok(saved) => check(vec![(path.clone(), saved)], show),
                Err(error) => Err(unwritten(format!("in {}: {error}", path.display()))),
            }
        });
        let (undo, applied) = match self.dry_run {
            true => (None, Ok(())),
            false => match warden.apply(workspace).await {
                Ok(applied) => (applied.id, check(applied.mounts, show)),
                Err(error) => (None, Err(error)),
            },
        };
        (undo, applied.and(saved).and(shown))
    }

    fn show_diff(&self, workspace: &mut Workspace, show: &Show<'_>) -> Result<()> {
        match &self.diff {
            Some(Some((path, file))) => {
                let diff = diff(workspace)?;
                // A pipe has no length.
                let _ = file.set_len(0);
                Write::write_all(&mut &*file, &diff).map_err(|error| {
                    unwritten(format!("cannot write {}: {error}", path.display()))
                })?;
            }
            Some(None) if !show.json => {
                show.printer.print(Event::Stderr(words::plain(&diff(workspace)?).into()));
            }
            _ => {}
        }
        Ok(())
    }
}

fn diff(workspace: &mut Workspace) -> Result<Vec<u8>> {
    let failed = |error| Error::failed(format!("cannot compare the job's files: {error}"));
    workspace.diff(MAX_DIFF).map_err(failed)
}

fn check(folders: Vec<(PathBuf, Saved)>, show: &Show<'_>) -> Result<()> {
    let mut failures = Vec::new();
    for (path, saved) in folders {
        for link in saved.skipped {
            show.printer
                .say(format_args!("did not save the link {link:?}, which may lead outside"));
        }
        failures.extend(saved.failures.iter().map(|why| format!("in {}: {why}", path.display())));
    }
    match &failures[..] {
        [] => Ok(()),
        [only] => Err(unwritten(only.clone())),
        [first, more @ ..] => Err(unwritten(format!("{first}, and {} more files", more.len()))),
    }
}

fn unwritten(message: String) -> Error {
    Error::failed(message).hint("check the folder's free space and what it already holds")
}
