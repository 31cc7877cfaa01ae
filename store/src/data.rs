//! The data folder: what users store, with every file that it depends on.
//!
//! | Path | Holds |
//! |---|---|
//! | `sessions/NAME`, `templates/NAME` | a sealed folder, whose file `parts` has the id of each part that it needs |
//! | `parts/ID` | a sealed folder with one file: a hard link to the cache's, or else a copy |
//! | `authority`, `undo`, `keys` | the proxy's key, the journal of applied changes and the server's keys, each in its owner's format |
//! | `resumed/NAME` | an empty file, while a session has been live since it was stored |
//! | `drafts` | what is being written, and locks |

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use rustix::fs::{AtFlags, CWD, linkat};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::draft::{check_private, create_parent, disk_use, files_in, names_in, private_folder};
use crate::store::folder_from_env;
use crate::{Check, Draft, Error, Format, Part, PathContext, Result, SEAL, copy_sparse};

pub(crate) const PARTS: &str = "parts";
pub(crate) const PART: Format = Format { kind: "part", version: 1 };
pub(crate) const FILE: &str = "file";
const RESUMED: &str = "resumed";
/// The formats that are stored under names of the user's choice.
const NAMED_FORMATS: [Format; 2] = [Data::SESSION, Data::TEMPLATE];

/// rung's data folder. Nothing is created on disk until something is stored.
#[derive(Debug, Clone)]
pub struct Data {
    root: PathBuf,
}

/// A stored session or template.
#[derive(Debug, Clone)]
pub struct Stored {
    /// The name that the user chose.
    pub name: String,
    /// The bytes of disk that the folder takes, without its parts.
    pub bytes: u64,
    /// When the folder was stored.
    pub written: SystemTime,
}

/// The exclusive right to change the session or template of one name. It lasts until all clones are
/// dropped.
#[derive(Debug, Clone)]
pub struct Slot {
    data: Data,
    pub(crate) format: Format,
    name: String,
    _held: Arc<Draft>,
}

impl Data {
    /// The format of a paused session.
    pub const SESSION: Format = Format { kind: "session", version: 5 };
    /// The format of a named template.
    pub const TEMPLATE: Format = Format { kind: "template", version: 1 };

    /// Returns the data folder that the environment variable `RUNG_DATA` names, or else the one in
    /// the XDG data folder.
    pub fn from_env() -> Result<Self> {
        let root = folder_from_env("RUNG_DATA", "XDG_DATA_HOME", ".local/share");
        Self::at(root.ok_or(Error::NoData)?)
    }

    /// Returns the data folder at `root`.
    pub fn at(root: impl AsRef<Path>) -> Result<Self> {
        Ok(Self { root: std::path::absolute(&root).at("resolve", &root)? })
    }

    /// Returns the data folder's path.
    pub fn root(&self) -> &Path {
        &self.root
    }

    pub(crate) fn kind_folder(&self, format: Format) -> PathBuf {
        self.root.join(format!("{}s", format.kind))
    }

    fn place(&self, format: Format, name: &str) -> Result<PathBuf> {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
        if name.len() > 64
            || !name.starts_with(char::is_alphanumeric)
            || !name.chars().all(is_plain)
        {
            return Err(Error::BadName { kind: format.kind, name: name.into() });
        }
        Ok(self.kind_folder(format).join(name))
    }

    /// Returns the folder of the stored session or template `name`.
    pub fn folder(&self, format: Format, name: &str) -> Result<PathBuf> {
        let folder = self.place(format, name)?;
        if !folder.try_exists().at("read", &folder)? {
            return Err(Error::NotStored { kind: format.kind, name: name.into() });
        }
        check_private(&self.kind_folder(format)).map(|()| folder)
    }

    /// Whether a session has been [resumed](Slot::set_resumed) since it was stored.
    pub fn was_resumed(&self, name: &str) -> bool {
        self.place(Self::SESSION, name).is_ok() && self.root.join(RESUMED).join(name).exists()
    }

    /// Returns everything that is stored in one format, sorted by name.
    pub fn list(&self, format: Format) -> Result<Vec<Stored>> {
        let describe = |name: String| {
            let folder = self.kind_folder(format).join(&name);
            let written = fs::metadata(&folder).and_then(|metadata| metadata.modified()).ok()?;
            Some(Stored { name, bytes: disk_use(&folder), written })
        };
        Ok(names_in(&self.kind_folder(format))?.into_iter().filter_map(describe).collect())
    }

    /// Checks a stored folder, and returns the metadata that it was stored with, and its parts in
    /// order.
    pub fn open<T: DeserializeOwned>(&self, format: Format, name: &str) -> Result<(T, Vec<Part>)> {
        let folder = self.folder(format, name)?;
        let about = format.unseal(&folder, Check::Full)?;
        let ids = fs::read_to_string(folder.join(PARTS)).at("read", folder.join(PARTS))?;
        Ok((about, ids.lines().map(|id| self.part(id)).collect::<Result<_>>()?))
    }

    pub(crate) fn part(&self, id: &str) -> Result<Part> {
        let folder = self.root.join(PARTS).join(id);
        PART.unseal::<()>(&folder, Check::Quick)?;
        Part::open(folder.join(FILE))?.pinned_as(id)
    }

    /// Returns an empty data folder inside this one. It is removed when the draft is dropped, or
    /// after this process has ended.
    pub fn temporary(&self, name: &str) -> Result<(Self, Draft)> {
        Draft::remove_leftovers(&self.root.join("drafts"));
        let draft = self.draft(name)?.ok_or(Error::InUse { kind: "folder", name: name.into() })?;
        Ok((Self { root: draft.path().into() }, draft))
    }

    /// Claims a name, whether or not anything is stored under it yet.
    pub fn claim(&self, format: Format, name: &str) -> Result<Slot> {
        self.place(format, name)?;
        let held = self.draft(&format!("claim-{}-{name}", format.kind))?;
        let held = held.ok_or_else(|| Error::InUse { kind: format.kind, name: name.into() })?;
        Ok(Slot { data: self.clone(), format, name: name.into(), _held: held.into() })
    }

    pub(crate) fn draft(&self, name: &str) -> Result<Option<Draft>> {
        Draft::try_new(&private_folder(self.root.join("drafts"))?, name)
    }

    /// Keeps other processes from adding or removing parts until the result is dropped.
    pub(crate) fn lock_parts(&self) -> Result<File> {
        let folder = private_folder(self.root.join(PARTS))?;
        File::open(&folder).and_then(|file| file.lock().map(|()| file)).at("lock", &folder)
    }

    pub(crate) fn add_part(&self, part: &Part) -> Result<()> {
        let folder = self.root.join(PARTS).join(part.id());
        if PART.unseal::<()>(&folder, Check::Quick).is_ok() {
            return Ok(());
        }
        let in_use = || Error::InUse { kind: PART.kind, name: part.id().into() };
        let draft = self.draft(PART.kind)?.ok_or_else(in_use)?;
        let path = draft.path().join(FILE);
        if linkat(CWD, part.link(), CWD, &path, AtFlags::SYMLINK_FOLLOW).is_err() {
            let from = part.reopen()?;
            File::create(&path).and_then(|to| copy_sparse(&from, &to)).at("write", &path)?;
        }
        PART.seal(draft.path(), &())?;
        draft.publish(&folder)
    }

    /// Removes the parts that nothing needs. Fails while any stored folder is damaged, since its
    /// needs are unknown.
    fn remove_unused_parts(&self) -> Result<()> {
        let mut unneeded = names_in(&self.root.join(PARTS))?;
        for format in NAMED_FORMATS {
            for name in names_in(&self.kind_folder(format))? {
                // Most sessions have the same parts, so this seldom reads many.
                if unneeded.is_empty() {
                    return Ok(());
                }
                let folder = self.kind_folder(format).join(name);
                format.unseal_file(&folder, PARTS)?;
                let needed = fs::read_to_string(folder.join(PARTS)).at("read", &folder)?;
                unneeded.retain(|id| needed.lines().all(|line| line != id));
            }
        }
        for id in unneeded {
            if !Part::is_pinned(&self.root.join(PARTS).join(&id).join(FILE))
                && let Some(draft) = self.draft(PART.kind)?
            {
                draft.discard(&self.root.join(PARTS).join(id))?;
            }
        }
        Ok(())
    }
}

impl Slot {
    /// Returns the claimed name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Returns the data folder that the slot is in.
    pub fn data(&self) -> &Data {
        &self.data
    }

    /// Whether anything is stored under the slot's name.
    pub fn is_taken(&self) -> bool {
        self.data.kind_folder(self.format).join(&self.name).exists()
    }

    /// Records whether the stored session has been live since, so that its copy may be out of date.
    /// Storing or removing the session clears that.
    pub fn set_resumed(&self, was_resumed: bool) -> Result<()> {
        if self.format != Data::SESSION || was_resumed == self.data.was_resumed(&self.name) {
            return Ok(());
        }
        let folder = private_folder(self.data.root.join(RESUMED))?;
        let path = folder.join(&self.name);
        let changed = if was_resumed { fs::write(&path, "") } else { fs::remove_file(&path) };
        changed.and_then(|()| File::open(&folder)?.sync_all()).at("write", &path)
    }

    /// Returns an empty folder to fill for [`store`](Self::store).
    pub fn draft(&self) -> Result<Draft> {
        let Self { format: Format { kind, .. }, name, .. } = self;
        let draft = self.data.draft(&format!("new-{kind}-{name}"))?;
        draft.ok_or_else(|| Error::InUse { kind, name: name.clone() })
    }

    /// Returns a draft that starts with the files stored under the name `other`.
    pub fn draft_like(&self, other: &str) -> Result<Draft> {
        let draft = self.draft()?;
        let folder = self.data.folder(self.format, other)?;
        for name in files_in(&folder)?.iter().filter(|name| ![SEAL, PARTS].contains(&name.as_str()))
        {
            let from = folder.join(name);
            let to = draft.path().join(name);
            create_parent(&to).at("create", &to)?;
            let copy = |_| copy_sparse(&File::open(&from)?, &File::create(&to)?);
            fs::hard_link(&from, &to).or_else(copy).at("write", &to)?;
        }
        Ok(draft)
    }

    /// Seals a draft and stores it, in place of what was there. If that fails, the old one stays.
    /// Any of `parts` that is in the draft is moved out of it.
    pub fn store(&self, draft: Draft, about: &impl Serialize, parts: &[Part]) -> Result<()> {
        let ids: String = parts.iter().map(|part| format!("{}\n", part.id())).collect();
        fs::write(draft.path().join(PARTS), ids).at("write", draft.path())?;
        let _parts = self.data.lock_parts()?;
        for part in parts {
            self.data.add_part(part)?;
            if part.path().starts_with(draft.path()) {
                fs::remove_file(part.path()).at("remove", part.path())?;
            }
        }
        self.format.seal(draft.path(), about)?;
        draft.publish(&private_folder(self.data.kind_folder(self.format))?.join(&self.name))?;
        self.clean_up();
        Ok(())
    }

    /// Removes what is stored under the name, whole or damaged.
    pub fn remove(&self) -> Result<()> {
        let folder = self.data.folder(self.format, &self.name)?;
        let _parts = self.data.lock_parts()?;
        self.draft()?.discard(&folder)?;
        self.clean_up();
        Ok(())
    }

    /// Clears the resumed mark, and removes leftovers and unused parts. A failure is only logged,
    /// and the next change tries again.
    fn clean_up(&self) {
        if let Err(error) = self.set_resumed(false) {
            tracing::warn!(name = ?self.name, ?error, "cannot clear a session's resumed mark");
        }
        Draft::remove_leftovers(&self.data.root.join("drafts"));
        if let Err(error) = self.data.remove_unused_parts() {
            tracing::warn!(?error, "cannot remove unused parts from the data folder");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_part_outlives_the_cache_and_goes_with_its_last_user() {
        let home = tempfile::tempdir().unwrap();
        let data = Data::at(home.path().join("data")).unwrap();
        let cached = home.path().join("root");
        fs::write(&cached, "image").unwrap();
        let part = Part::open(&cached).unwrap();
        fs::remove_file(&cached).unwrap();

        let slots = ["a", "b"].map(|name| data.claim(Data::SESSION, name).unwrap());
        assert!(matches!(data.claim(Data::SESSION, "a"), Err(Error::InUse { .. })));
        for slot in &slots {
            slot.store(slot.draft().unwrap(), &7, std::slice::from_ref(&part)).unwrap();
        }
        slots[0].remove().unwrap();
        let (about, parts) = data.open::<u8>(Data::SESSION, "b").unwrap();
        assert_eq!((about, parts[0].id()), (7, part.id()));
        assert_eq!(fs::read(parts[0].path()).unwrap(), b"image");
        slots[1].remove().unwrap();
        let path = parts[0].path().to_owned();
        assert!(path.exists());
        drop(parts);
        slots[1].clean_up();
        assert!(!path.exists());
    }

    #[test]
    fn a_name_cannot_be_a_path() {
        let data = Data::at("/nowhere").unwrap();
        for name in ["", ".", "..", "a/b", "-a", "é", "a b", &"a".repeat(65)] {
            assert!(
                matches!(data.claim(Data::SESSION, name), Err(Error::BadName { .. })),
                "{name}"
            );
        }
    }
}
