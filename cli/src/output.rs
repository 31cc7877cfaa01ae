//! Writing a job's files to the host: as a diff, to `--out`, and to its `rw` mounts.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use cap_std::fs::Dir;
use rung_api::{Error, Event, Result};
use rung_scheduler::{JobContext, OutFolder, Outcome, Saved, SavedOut, Workspace, journal};

use crate::notebook::Notebook;
use crate::reporter::Reporter;
use crate::{console, discarded, grants};

const MAX_DIFF: usize = 64 << 20;

/// Where the options say that the job's files go.
pub struct OutputOptions {
    pub out: Option<PathBuf>,
    /// Whether a diff is wanted, and in which file.
    pub diff: Option<Option<PathBuf>>,
    pub dry_run: bool,
    pub allow_git_settings: bool,
    /// The policy file and the audit log, which the job must not replace.
    pub protected: Vec<PathBuf>,
}

/// Writes a job's files where the [`OutputOptions`] say. It holds their folder and file open.
pub struct OutputWriter {
    out: Option<OutFolder>,
    diff: Option<Option<(PathBuf, File)>>,
    dry_run: bool,
    allow_git_settings: bool,
}

/// How the work that made the files ended.
#[derive(Default)]
pub struct Ending {
    /// Whether the work failed, so that any file may be half written.
    pub has_failed: bool,
    /// The files that were last written by a cell that failed.
    pub unfinished: BTreeSet<PathBuf>,
    /// The unfinished files that an earlier command of the session left, and no cell has written since.
    pub left_earlier: BTreeSet<PathBuf>,
    /// Whether rung was stopped in the middle of the work. The mounts then stay as they were.
    pub is_cut_short: bool,
    /// Whether a paused session keeps the files.
    pub is_kept: bool,
    /// The notebook that was run, which goes to `--out` with the files.
    pub notebook: Option<Notebook>,
}

/// What has become of the files.
#[derive(Default)]
pub struct WriteReport {
    /// The ids for `rung undo`.
    pub mounts_undo: Option<String>,
    pub out_undo: Option<String>,
    /// What the user must be told.
    pub warnings: Vec<String>,
    /// The first thing that could not be done.
    pub error: Option<Error>,
}

impl WriteReport {
    pub fn print_mounts_undo(&self, reporter: &Reporter<'_>) {
        if let Some(id) = &self.mounts_undo {
            reporter
                .printer
                .say(format_args!("changed the mounts; `rung undo {id}` takes that back"));
        }
    }

    pub fn print_out_undo(&self, reporter: &Reporter<'_>) {
        if let Some(id) = &self.out_undo {
            reporter.printer.say(format_args!("saved to --out; `rung undo {id}` takes that back"));
        }
    }
}

impl OutputOptions {
    /// Opens the folder and the file. Call it before the job runs,
    /// so that no work is lost to a place that cannot be written.
    pub fn open(self) -> Result<OutputWriter> {
        let refuse = |path: &Path, error: std::io::Error, hint| {
            Error::denied(format!("cannot save to {}: {error}", path.display())).hint(hint)
        };
        let folder = |path: PathBuf| {
            let open = || {
                std::fs::create_dir_all(&path)?;
                rustix::fs::access(&path, rustix::fs::Access::WRITE_OK)?;
                let path = path.canonicalize()?;
                let dir = Dir::open_ambient_dir(&path, cap_std::ambient_authority())?.into();
                Ok(OutFolder { spared: grants::inside(&path, &self.protected), path, dir })
            };
            let hint = "give --out a folder that you can write to";
            open().map_err(|error| refuse(&path, error, hint))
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
        Ok(OutputWriter {
            out: self.out.map(folder).transpose()?,
            diff: self.diff.map(|path| path.map(file).transpose()).transpose()?,
            dry_run: self.dry_run,
            allow_git_settings: self.allow_git_settings,
        })
    }
}

impl OutputWriter {
    pub fn has_out(&self) -> bool {
        self.out.is_some()
    }

    /// Puts the changes so far in an outcome that will be printed as JSON, if they are wanted there.
    pub fn describe(
        &self,
        workspace: &mut Workspace,
        outcome: &mut Outcome,
        reporter: &Reporter<'_>,
    ) {
        if reporter.json && matches!(self.diff, Some(None)) {
            match diff(workspace) {
                Ok(diff) => outcome.diff = Some(diff),
                Err(error) => outcome.fail(error),
            }
        }
    }

    /// Writes the diff, `--out` and the mounts. A failure of one does not stop the others.
    pub async fn write_out(
        &self,
        workspace: &mut Workspace,
        job_context: &JobContext,
        ending: &Ending,
        reporter: &Reporter<'_>,
    ) -> WriteReport {
        workspace.allow_git_settings(self.allow_git_settings);
        let mut report = WriteReport::default();
        let shown = self.show_diff(workspace, reporter);
        let saved = match &self.out {
            Some(out) => save(workspace, out, ending, &mut report, reporter),
            None => Ok(()),
        };
        if !ending.is_kept && self.discards_unasked(reporter) {
            report.warnings.extend(discarded::notice(workspace));
        }
        let applied = if self.dry_run {
            Ok(())
        } else if ending.is_cut_short {
            set_mounts_aside(workspace, &mut report, reporter)
        } else {
            job_context.apply(workspace).await.and_then(|applied| {
                report.mounts_undo = applied.id;
                check(applied.mounts, reporter)
            })
        };
        report.error = applied.and(saved).and(shown).err();
        report
    }

    /// Returns whether no option says what is to become of the changes in the working directory.
    fn discards_unasked(&self, reporter: &Reporter<'_>) -> bool {
        let folder = reporter.job.policy.folder();
        let is_mounted =
            reporter.job.mounts().iter().any(|mount| mount.writable && mount.path == folder);
        !is_mounted && self.out.is_none() && !matches!(self.diff, Some(Some(_))) && !self.dry_run
    }

    fn show_diff(&self, workspace: &mut Workspace, reporter: &Reporter<'_>) -> Result<()> {
        match &self.diff {
            Some(Some((path, file))) => {
                let diff = diff(workspace)?;
                // A pipe has no length.
                let _ = file.set_len(0);
                Write::write_all(&mut &*file, &diff).map_err(|error| {
                    unwritten(format!("cannot write {}: {error}", path.display()))
                })?;
            }
            Some(None) if !reporter.json => {
                reporter.printer.print(Event::Stderr(console::plain(&diff(workspace)?).into()));
            }
            _ => {}
        }
        Ok(())
    }
}

fn save(
    workspace: &mut Workspace,
    out: &OutFolder,
    ending: &Ending,
    report: &mut WriteReport,
    reporter: &Reporter<'_>,
) -> Result<()> {
    let journal = reporter.scheduler.config().data().ok().map(journal);
    let is_unfinished = |path: &Path| ending.has_failed || ending.unfinished.contains(path);
    let notebook = ending.notebook.as_ref().map(|notebook| executed(notebook, workspace, out));
    let notebook = notebook.transpose()?;
    let notebook_name = notebook.as_ref().map(|(name, _)| name.clone());
    let SavedOut { saved, undo, withheld, passed_over, aside } =
        workspace.save_out(out, journal.as_ref(), &is_unfinished, &ending.left_earlier, notebook);
    if let Some(name) = notebook_name.filter(|name| saved.written.contains(name)) {
        let path = out.path.join(name);
        reporter.printer.say(format_args!("wrote the executed notebook to {}", path.display()));
    }
    match undo {
        Ok(id) => report.out_undo = id,
        Err(why) => report.warnings.push(format!("saving to --out cannot be undone: {why}")),
    }
    if let Some(names) = console::some_of(&withheld) {
        let whereabouts = match aside {
            Ok(folder) => format!("is in {}", folder.unwrap_or_default().display()),
            Err(why) => format!("could not be set aside: {why}"),
        };
        report.warnings.push(format!(
            "the job did not end well, so {} keeps the old {names}; what it wrote {whereabouts}",
            out.path.display()
        ));
    }
    if let Some(names) = console::some_of(&passed_over) {
        report.warnings.push(format!(
            "did not save {names} to {}, since an earlier cell, which failed, may have left that \
             half written; write or touch a file in a cell that succeeds to have it saved",
            out.path.display()
        ));
    }
    check(vec![(out.path.clone(), saved)], reporter)
}

/// Returns the name and the bytes of an executed notebook, which replaces no file of the job's.
fn executed(
    notebook: &Notebook,
    workspace: &mut Workspace,
    out: &OutFolder,
) -> Result<(PathBuf, Vec<u8>)> {
    let changes = workspace.changes();
    let is_taken = |name: &Path| {
        let written = changes.iter().map(|change| &change.path);
        written.chain(&out.spared).any(|path| path.starts_with(name))
    };
    Ok((notebook.name_in(&out.path, is_taken), notebook.to_json()?))
}

fn set_mounts_aside(
    workspace: &mut Workspace,
    report: &mut WriteReport,
    reporter: &Reporter<'_>,
) -> Result<()> {
    if !workspace.pending().is_empty() {
        let folder = workspace.set_aside(&journal(reporter.scheduler.config().data()?))?;
        report.warnings.push(format!(
            "the job was stopped, so its mounts are as they were; what it wrote is in {}",
            folder.display()
        ));
    }
    Ok(())
}

fn diff(workspace: &mut Workspace) -> Result<Vec<u8>> {
    let failed = |error| Error::failed(format!("cannot compare the job's files: {error}"));
    workspace.diff(MAX_DIFF).map_err(failed)
}

fn check(folders: Vec<(PathBuf, Saved)>, reporter: &Reporter<'_>) -> Result<()> {
    let mut failures = Vec::new();
    for (path, saved) in folders {
        for link in saved.skipped {
            reporter
                .printer
                .say(format_args!("did not save the link {link:?}, which may lead outside"));
        }
        if let Some(names) = console::some_of(&saved.git_settings) {
            reporter.printer.say(format_args!(
                "left out the job's changes to git's hooks and settings in {}: {names}; \
                 --allow-git-settings applies them",
                path.display()
            ));
        }
        if let Some(names) = console::some_of(&saved.virtual_environments) {
            reporter.printer.say(format_args!(
                "left out {names} in {}: a virtual environment that the job made works only in \
                 its sandbox",
                path.display()
            ));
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
