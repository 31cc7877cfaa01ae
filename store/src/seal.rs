//! Sealed folders, which record their format and their files' checksums.
//!
//! The file `seal` has one line, `rung KIND VERSION CRC`, and then JSON, which the CRC-32 covers:
//! `about`, which is the kind's own metadata, and the size and checksum of each other file, in
//! subfolders too.

use std::collections::BTreeMap;
use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

use crate::draft::files_in;
use crate::sparse::checksum;
use crate::{Error, PathContext, Result};

/// The name of the file that makes a folder sealed.
pub const SEAL: &str = "seal";
/// A file that takes no more disk than this is read in full even by a quick check.
const ALWAYS_CHECKED_BYTES: u64 = 8 << 20;

/// A kind of sealed folder, and the version of it that this rung writes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Format {
    /// The kind's name, in one word.
    pub kind: &'static str,
    /// The version to write. Earlier versions are read too.
    pub version: u32,
}

/// How thoroughly to check a sealed folder.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Check {
    /// Check only the seal.
    Seal,
    /// Check every file, but read a large one only if it has been touched since it was sealed.
    Quick,
    /// Check every byte.
    Full,
}

#[derive(Serialize, Deserialize)]
struct Body<T> {
    about: T,
    files: BTreeMap<String, FileRecord>,
}

#[derive(Serialize, Deserialize)]
struct FileRecord {
    size: u64,
    crc32: u32,
    modified_ns: i64,
}

pub(crate) fn modified_ns(metadata: &Metadata) -> i64 {
    metadata.mtime().saturating_mul(1_000_000_000).saturating_add(metadata.mtime_nsec())
}

impl Format {
    /// Seals the files in `folder`, which has no seal yet.
    pub fn seal(self, folder: &Path, about: &impl Serialize) -> Result<()> {
        let mut files = BTreeMap::new();
        for name in files_in(folder)? {
            let path = folder.join(&name);
            files.insert(name, FileRecord::of(&path).at("read", &path)?);
        }
        let path = folder.join(SEAL);
        let body = serde_json::to_string(&Body { about, files }).at("write", &path)? + "\n";
        let Self { kind, version } = self;
        let sum = crc32fast::hash(body.as_bytes());
        fs::write(&path, format!("rung {kind} {version} {sum:08x}\n{body}")).at("write", &path)
    }

    /// Checks a sealed folder, and returns the metadata that it was sealed with.
    pub fn unseal<T: DeserializeOwned>(self, folder: &Path, check: Check) -> Result<T> {
        self.read(folder, check, |_| check != Check::Seal)
    }

    /// Checks one file of a sealed folder.
    pub(crate) fn unseal_file(self, folder: &Path, name: &str) -> Result<()> {
        self.read::<IgnoredAny>(folder, Check::Full, |other| other == name).map(drop)
    }

    fn read<T: DeserializeOwned>(
        self,
        folder: &Path,
        check: Check,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<T> {
        let damaged = |why: String| Error::Damaged { kind: self.kind, path: folder.into(), why };
        let unreadable = |name: &str, error: io::Error| match error.kind() {
            io::ErrorKind::NotFound => damaged(format!("its file `{name}` is missing")),
            _ => Error::Io { action: "read", path: folder.join(name), source: error },
        };
        let bytes = fs::read(folder.join(SEAL)).map_err(|error| unreadable(SEAL, error))?;
        let text = String::from_utf8_lossy(&bytes);
        let (head, body) = text.split_once('\n').unwrap_or_default();
        let head = head.strip_prefix(&format!("rung {} ", self.kind));
        let (version, sum) = head.and_then(|rest| rest.split_once(' ')).unwrap_or_default();
        match version.parse() {
            Ok(version) if version > self.version => {
                return Err(Error::Later { kind: self.kind, path: folder.into(), version });
            }
            Ok(1..) if sum == format!("{:08x}", crc32fast::hash(body.as_bytes())) => {}
            _ => return Err(damaged(format!("its file `{SEAL}` fails its checksum"))),
        }
        let Body { about, files } = serde_json::from_str(body)
            .map_err(|error| damaged(format!("its file `{SEAL}` is malformed: {error}")))?;
        for (name, record) in files.iter().filter(|(name, _)| is_wanted(name)) {
            if !record
                .matches(&folder.join(name), check)
                .map_err(|error| unreadable(name, error))?
            {
                return Err(damaged(format!("its file `{name}` fails its checksum")));
            }
        }
        Ok(about)
    }
}

impl FileRecord {
    fn of(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        let metadata = file.metadata()?;
        Ok(Self {
            size: metadata.len(),
            crc32: checksum(&file)?,
            modified_ns: modified_ns(&metadata),
        })
    }

    fn matches(&self, path: &Path, check: Check) -> io::Result<bool> {
        let file = File::open(path)?;
        let metadata = file.metadata()?;
        let is_trusted = check == Check::Quick
            && metadata.blocks() * 512 > ALWAYS_CHECKED_BYTES
            && modified_ns(&metadata) == self.modified_ns;
        Ok(metadata.len() == self.size && (is_trusted || checksum(&file)? == self.crc32))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const THING: Format = Format { kind: "thing", version: 1 };

    fn sealed() -> tempfile::TempDir {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("a"), "bytes").unwrap();
        fs::create_dir_all(folder.path().join("b/c")).unwrap();
        fs::write(folder.path().join("b/c/d"), "nested").unwrap();
        THING.seal(folder.path(), &7).unwrap();
        folder
    }

    #[test]
    fn any_changed_byte_is_noticed() {
        let folder = sealed();
        assert_eq!(THING.unseal::<u8>(folder.path(), Check::Quick).unwrap(), 7);
        for path in ["a", "b/c/d", SEAL].map(|name| folder.path().join(name)) {
            let whole = fs::read(&path).unwrap();
            for index in 0..whole.len() {
                let mut changed = whole.clone();
                changed[index] ^= 1;
                for bytes in [&changed[..], &whole[..index]] {
                    fs::write(&path, bytes).unwrap();
                    let error = THING.unseal::<u8>(folder.path(), Check::Quick).unwrap_err();
                    assert!(matches!(error, Error::Damaged { .. }), "{error}");
                }
            }
            fs::write(&path, whole).unwrap();
        }
    }

    #[test]
    fn a_later_version_is_not_called_damaged() {
        let folder = tempfile::tempdir().unwrap();
        Format { version: 2, ..THING }.seal(folder.path(), &7).unwrap();
        let error = THING.unseal::<u8>(folder.path(), Check::Full).unwrap_err();
        assert!(matches!(error, Error::Later { version: 2, .. }), "{error}");
    }
}
