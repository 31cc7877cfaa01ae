//! Two folders to grant, which differ only in how many files they hold.

use std::fs;
use std::path::PathBuf;

use rung_scheduler::{Error, Result};
use tempfile::TempDir;

/// The large folder's files. All are at its top, where an import would have to list them.
const FILES: usize = 50_000;

pub struct Folders(TempDir);

impl Folders {
    pub fn make() -> Result<Self> {
        let make = || {
            let folders = Self(tempfile::tempdir()?);
            for folder in [folders.small(), folders.large()] {
                fs::create_dir(&folder)?;
                fs::write(folder.join("answer.json"), "2\n")?;
            }
            let mut names = (1..FILES).map(|number| folders.large().join(format!("{number}.txt")));
            names.try_for_each(|name| fs::write(name, "")).map(|()| folders)
        };
        make().map_err(|error| {
            Error::failed(format!("cannot make the benchmark's files: {error}"))
                .hint("set TMPDIR to a folder with room for 50,000 empty files")
        })
    }

    pub fn small(&self) -> PathBuf {
        self.0.path().join("small")
    }

    pub fn large(&self) -> PathBuf {
        self.0.path().join("large")
    }
}
