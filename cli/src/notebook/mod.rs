//! A Jupyter notebook that is being run, and the copy of it that has the cells' outputs.

mod format;
mod outputs;

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rung_api::{Error, Result};
use rung_scheduler::Outcome;
use serde::Serialize;
use serde_json::ser::{PrettyFormatter, Serializer};
use serde_json::{Value, json};

use self::outputs::Outputs;

/// A notebook's document, and the outputs of the code cells that have run so far.
pub struct Notebook {
    path: PathBuf,
    document: Value,
    outputs: Outputs,
    /// For each code cell that has been passed, its execution count, unless it is blank.
    counts: Vec<Option<usize>>,
    cells_run: usize,
}

impl Notebook {
    /// Takes the JSON of the notebook at `path`, which [`Cell::of_notebook`] has accepted.
    ///
    /// [`Cell::of_notebook`]: rung_scheduler::Cell::of_notebook
    pub fn new(path: &Path, json: &[u8]) -> Result<Self> {
        let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json);
        let mut document = serde_json::from_slice(json).map_err(Error::denied)?;
        format::normalise(&mut document)?;
        Ok(Self {
            path: path.into(),
            document,
            outputs: Outputs::default(),
            counts: Vec::new(),
            cells_run: 0,
        })
    }

    /// Passes over the next code cell, which is blank.
    pub fn skip_cell(&mut self) {
        self.counts.push(None);
    }

    /// Records how the next code cell ended.
    pub fn add_cell(&mut self, outcome: &Outcome) {
        self.cells_run += 1;
        self.outputs.add_cell(self.counts.len(), self.cells_run, outcome);
        self.counts.push(Some(self.cells_run));
    }

    /// Returns the notebook's own name, or else another, since in `folder` that name is the notebook
    /// itself or `is_taken`.
    pub fn name_in(&self, folder: &Path, is_taken: impl Fn(&Path) -> bool) -> PathBuf {
        let identity = |path: &Path| fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
        let own = identity(&self.path);
        let mut name = PathBuf::from(self.path.file_name().unwrap_or_default());
        while is_taken(&name) || (own.is_some() && identity(&folder.join(&name)) == own) {
            name.set_extension("executed.ipynb");
        }
        name
    }

    /// Returns the executed notebook, laid out as Jupyter writes one. Cells that have not run have no
    /// outputs.
    pub fn to_json(&self) -> Result<Vec<u8>> {
        let mut document = self.document.clone();
        let cells = document["cells"].as_array_mut().into_iter().flatten();
        for (index, cell) in cells.filter(|cell| cell["cell_type"] == "code").enumerate() {
            cell["execution_count"] = json!(self.counts.get(index));
            cell["outputs"] = self.outputs.of_cell(index);
        }
        let mut json = Vec::new();
        let mut writer = Serializer::with_formatter(&mut json, PrettyFormatter::with_indent(b" "));
        document.serialize(&mut writer).map_err(Error::failed)?;
        json.push(b'\n');
        Ok(json)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_copy_never_has_the_path_of_the_notebook_or_of_a_jobs_file() {
        let folder = tempfile::tempdir().unwrap();
        let other = tempfile::tempdir().unwrap();
        let path = folder.path().join("a.ipynb");
        fs::write(&path, "").unwrap();
        let notebook = Notebook::new(&path, br#"{"cells": []}"#).unwrap();
        let name =
            |folder: &Path, taken: &str| notebook.name_in(folder, |name| name == Path::new(taken));

        assert_eq!(name(other.path(), ""), Path::new("a.ipynb"));
        assert_eq!(name(other.path(), "a.ipynb"), Path::new("a.executed.ipynb"));
        assert_eq!(name(folder.path(), ""), Path::new("a.executed.ipynb"));
        assert_eq!(name(folder.path(), "a.executed.ipynb"), Path::new("a.executed.executed.ipynb"));
        std::os::unix::fs::symlink(&path, other.path().join("a.ipynb")).unwrap();
        assert_eq!(name(other.path(), ""), Path::new("a.executed.ipynb"));
    }
}
