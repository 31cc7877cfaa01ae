//! Finding and reading granted files as the host has them, with none of a job's changes.

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use cap_std::fs::Dir;

use crate::beneath;
use crate::grants::Grants;
use crate::hidden::Patterns;
use crate::lower::Source;

/// How many folders deep a search goes.
const MAX_DEPTH: usize = 6;
/// How many entries a search looks at in one folder, and in all.
const MAX_IN_FOLDER: usize = 5000;
const MAX_ENTRIES: usize = 50_000;

/// What to look for among the granted files.
pub struct Search<'a> {
    /// Whether to look inside a folder of a given name.
    pub enters: fn(&OsStr) -> bool,
    /// Whether the file at a path is wanted.
    pub wants: fn(&Path) -> bool,
    /// The names to try in a folder that is too large to list.
    pub usual_names: &'a [&'a str],
}

/// A file that was granted by itself, or a path in a granted folder.
pub struct GrantedFile {
    path: PathBuf,
    source: Source,
    patterns: Arc<Patterns>,
}

impl Grants {
    /// Whether any file, stream or folder of the host's is granted. Bytes that the caller
    /// [added](Self::add_bytes), such as the job's own script, do not count.
    pub fn has_host_files(&self) -> bool {
        let is_hosts = self.files.values().any(|file| file.identity != (0, 0));
        is_hosts || self.folder.is_some() || !self.mounts.is_empty()
    }

    /// Returns the wanted files, the shallowest first, and whether the search was complete. The
    /// search follows no symbolic link, and enters no hidden folder.
    pub fn find_files(&self, search: &Search<'_>) -> (Vec<GrantedFile>, bool) {
        let mut found = Vec::new();
        let mut add = |path: PathBuf, source: Source| {
            found.push(GrantedFile { path, source, patterns: self.patterns.clone() });
        };
        for (name, origin) in self.files.iter() {
            let path = beneath::as_path(name);
            if (search.wants)(path) {
                add(path.into(), origin.source.clone());
            }
        }

        let mut roots: Vec<&Arc<Dir>> = self.folder.iter().map(|folder| &folder.dir).collect();
        for mount in self.mounts.iter() {
            if !roots.iter().any(|root| Arc::ptr_eq(root, &mount.folder.dir)) {
                roots.push(&mount.folder.dir);
            }
        }
        let mut waiting: VecDeque<_> =
            roots.into_iter().map(|root| (root, PathBuf::new())).collect();
        let mut entries_left = MAX_ENTRIES;
        let mut is_complete = true;
        while let Some((root, folder)) = waiting.pop_front() {
            if entries_left == 0 {
                return (found, false);
            }
            let Ok(entries) = beneath::folder(root, &folder).and_then(|dir| dir.entries()) else {
                continue;
            };
            for (count, entry) in entries.flatten().enumerate() {
                if count == MAX_IN_FOLDER {
                    is_complete = false;
                    for name in search.usual_names {
                        add(folder.join(name), Source::Folder(root.clone()));
                    }
                    break;
                }
                entries_left = entries_left.saturating_sub(1);
                let name = entry.file_name();
                let path = folder.join(&name);
                if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    if (search.wants)(&path) {
                        add(path, Source::Folder(root.clone()));
                    }
                } else if path.iter().count() <= MAX_DEPTH
                    && (search.enters)(&name)
                    && !self.patterns.hides(&path, true)
                {
                    waiting.push_back((root, path));
                }
            }
        }
        (found, is_complete)
    }
}

impl GrantedFile {
    /// Returns the file's path from the root of its grant.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether the file is hidden from the job.
    pub fn is_hidden(&self) -> bool {
        matches!(self.source, Source::Folder(_)) && self.patterns.hides(&self.path, false)
    }

    /// Returns the file at a path relative to this file's folder, unless that path leaves the
    /// grant.
    pub fn beside(&self, relative: &Path) -> Option<Self> {
        let Source::Folder(_) = self.source else { return None };
        let mut path = self.path.parent()?.to_owned();
        for component in relative.components() {
            match component {
                Component::Normal(name) => path.push(name),
                Component::CurDir => {}
                Component::ParentDir if path.pop() => {}
                _ => return None,
            }
        }
        Some(Self { path, source: self.source.clone(), patterns: self.patterns.clone() })
    }

    /// Reads the file, which must be a regular one. Fails with `FileTooLarge` above `limit` bytes.
    pub fn read(&self, limit: usize) -> io::Result<Vec<u8>> {
        match &self.source {
            Source::Folder(root) => {
                // A device is not even opened.
                match beneath::inspect(root, &self.path)? {
                    Some(found) if found.metadata.is_file() => {
                        read_file(&beneath::file(root, &self.path)?, limit)
                    }
                    _ => Err(io::ErrorKind::NotFound.into()),
                }
            }
            Source::Open(file) => read_file(file, limit),
            Source::Bytes(bytes) if bytes.len() > limit => Err(io::ErrorKind::FileTooLarge.into()),
            Source::Bytes(bytes) => Ok(bytes.to_vec()),
            _ => Err(io::ErrorKind::NotFound.into()),
        }
    }
}

fn read_file(file: &File, limit: usize) -> io::Result<Vec<u8>> {
    let size = usize::try_from(file.metadata()?.len()).ok().filter(|size| *size <= limit);
    let mut bytes = vec![0; size.ok_or(io::ErrorKind::FileTooLarge)?];
    file.read_exact_at(&mut bytes, 0)?;
    Ok(bytes)
}
