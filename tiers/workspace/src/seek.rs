//! Finding what is granted under a name.

use std::io;
use std::io::ErrorKind::{NotADirectory, NotFound};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rung_wire::file::Kind;

use crate::beneath::{self, as_path};
use crate::grants::Grants;
use crate::lower::{Origin, Source};

/// The result of looking a name up in a granted folder.
pub(crate) enum LookupResult {
    Absent,
    /// A granted file, which covers the folder's entry and is never hidden.
    Given(Arc<Origin>),
    Shown(Arc<Origin>),
    Hidden(Arc<Origin>),
}

impl Grants {
    /// Returns what is granted as `name` in the folder `parent`.
    pub(crate) fn child(&self, parent: &Origin, name: &[u8]) -> io::Result<Option<Arc<Origin>>> {
        Ok(match self.seek(parent, name)? {
            LookupResult::Given(origin) | LookupResult::Shown(origin) => Some(origin),
            LookupResult::Absent | LookupResult::Hidden(_) => None,
        })
    }

    /// Looks `name` up in the folder `parent`. Patterns are matched against the host's path, so
    /// nothing that a job renames uncovers a hidden file.
    pub(crate) fn seek(&self, parent: &Origin, name: &[u8]) -> io::Result<LookupResult> {
        if parent.holds_files
            && let Some(file) = self.files.get(name)
        {
            return Ok(LookupResult::Given(file.clone()));
        }
        Ok(match Self::look(parent, parent.path.join(as_path(name)))? {
            None => LookupResult::Absent,
            Some(it) if self.patterns.hides(&it.path, it.kind == Kind::Directory) => {
                LookupResult::Hidden(it)
            }
            Some(origin) => LookupResult::Shown(self.filter_git(origin)),
        })
    }

    /// Returns the host's present entry at `path` below `root_origin`, if it can be read. This
    /// finds hidden paths too, so use it only where the job already has a node.
    pub(crate) fn at(&self, root_origin: &Origin, path: &Path) -> Option<Arc<Origin>> {
        if path.as_os_str().is_empty() {
            let found = Arc::unwrap_or_clone(Self::look(root_origin, PathBuf::new()).ok()??);
            return Some(Arc::new(Origin { holds_files: root_origin.holds_files, ..found }));
        }
        match self.seek(root_origin, path.as_os_str().as_encoded_bytes()).ok()? {
            LookupResult::Given(it) | LookupResult::Shown(it) | LookupResult::Hidden(it) => {
                Some(it)
            }
            LookupResult::Absent => None,
        }
    }

    /// Returns the entry at `path` in the granted folder that `within` comes from.
    fn look(within: &Origin, path: PathBuf) -> io::Result<Option<Arc<Origin>>> {
        let Source::Folder(folder) = &within.source else { return Ok(None) };
        let found = beneath::inspect(folder, &path)?;
        Ok(found.and_then(|found| Origin::found(folder, path, &found)).map(Arc::new))
    }

    /// Returns every name for which [`child`](Self::child) may find something, in no order.
    pub(crate) fn candidates(&self, parent: &Origin) -> io::Result<Vec<Vec<u8>>> {
        let mut names = Vec::new();
        if parent.holds_files {
            names.extend(self.files.keys().cloned());
        }
        if let Source::Folder(folder) = &parent.source {
            let folder = match beneath::folder(folder, &parent.path) {
                Err(error) if matches!(error.kind(), NotFound | NotADirectory) => return Ok(names),
                opened => opened?,
            };
            for entry in folder.entries()? {
                names.push(entry?.file_name().into_vec());
            }
        }
        Ok(names)
    }
}
