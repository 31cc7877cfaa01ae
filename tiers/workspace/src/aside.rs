//! Keeping a job's work when it cannot be applied.

use std::io;
use std::path::PathBuf;

use crate::journal::{ApplyError, Journal, failed};
use crate::leaf::Leaf;
use crate::lower::is_gone;
use crate::save::Saved;
use crate::tree::Workspace;

impl Workspace {
    /// Copies the new contents of all [pending](Self::pending) changes to a fresh folder in the
    /// journal, and returns that folder's path. With changes in several mounts, each gets a folder
    /// within it.
    ///
    /// Where the job changed part of a file whose rest the host has since taken away, the blocks
    /// that it wrote go to `NAME.partial`, with holes between them.
    pub fn set_aside(&mut self, journal: &Journal) -> Result<PathBuf, ApplyError> {
        let unapplied = self.unapplied();
        let aside = journal.lock()?.aside(unapplied.len())?;
        let mut first_failure = None;
        for (number, (mount, mut difference)) in unapplied.into_iter().enumerate() {
            let (path, folder) = aside.part(number, &mount.folder.path)?;
            let mut saved = Saved::default();
            let mut leaves = self.leaves_for(&mut difference, &folder, &mut saved);
            for (path, leaf) in &mut leaves {
                if !self.is_whole(leaf).map_err(failed("read", mount.folder.path.join(&path)))? {
                    leaf.content.base = None;
                    leaf.content.base_size = 0;
                    path.as_mut_os_string().push(".partial");
                }
            }
            self.write_out(&folder, &difference.folders, leaves, &mut saved);
            let failure = saved.failures.into_iter().next();
            first_failure =
                first_failure
                    .or(failure
                        .map(|failure| failed("write", path.join(failure.path))(failure.source)));
        }
        first_failure.map_or(Ok(aside.path), Err)
    }

    /// Whether the host still has all of a file that the job has not written over.
    fn is_whole(&mut self, leaf: &Leaf) -> io::Result<bool> {
        match leaf.digest(&mut self.disk) {
            Err(error) if is_gone(&error) => Ok(false),
            read => read.map(|_| true),
        }
    }
}
