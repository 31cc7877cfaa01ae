//! Flushes many files and folders to disk, before a step that relies on them.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use cap_std::fs::Dir;

use crate::beneath;
use crate::lower::is_gone;

/// Beyond this many files, one flush of their whole file system is quicker than one for each.
const MAX_SINGLE_FLUSHES: usize = 64;

#[derive(Default)]
pub(crate) struct Unflushed {
    files: Vec<File>,
    /// For each device, one of the files that came after the first few.
    systems: BTreeMap<u64, File>,
}

impl Unflushed {
    pub fn add(&mut self, file: File) -> io::Result<()> {
        if self.files.len() < MAX_SINGLE_FLUSHES {
            self.files.push(file);
        } else {
            self.systems.entry(file.metadata()?.dev()).or_insert(file);
        }
        Ok(())
    }

    /// Adds a folder whose names have changed, unless it is gone or may not be opened.
    pub fn add_folder(&mut self, root: &Dir, path: &Path) -> io::Result<()> {
        match beneath::file(root, path) {
            Err(error) if is_gone(&error) => Ok(()),
            opened => self.add(opened?),
        }
    }

    pub fn flush(&mut self) -> io::Result<()> {
        let Self { files, systems } = std::mem::take(self);
        systems.values().try_for_each(rustix::fs::syncfs)?;
        for file in files {
            if !systems.contains_key(&file.metadata()?.dev()) {
                flush(&file)?;
            }
        }
        Ok(())
    }
}

/// Flushes a file or folder. It is no error if the file system cannot flush folders.
pub(crate) fn flush(file: &File) -> io::Result<()> {
    match file.sync_all() {
        Err(error) if matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::Unsupported) => {
            Ok(())
        }
        flushed => flushed,
    }
}
