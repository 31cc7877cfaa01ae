//! The data folder's `keys`, which has one file for each key.

use std::fs::{self, DirBuilder, File};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rung_scheduler::Data;
use rung_scheduler::PathContext;

use super::stored::check_name;
use super::{StoredKey, token};
use crate::{Error, Quotas, Result};

const FIRST: &str = "default";

/// The keys of one machine.
pub struct KeyFolder(PathBuf);

impl KeyFolder {
    /// Returns the keys' folder in `data`, which is made with its first key.
    pub fn of(data: &Data) -> Self {
        Self(data.root().join("keys"))
    }

    /// Stores a key whose name is free.
    pub fn add(&self, name: &str, key: &StoredKey) -> Result<()> {
        let _lock = self.lock()?;
        if self.path(name, "json")?.exists() {
            return Err(StoredKey::taken(name));
        }
        self.write(name, key)
    }

    /// Makes the first key if there is none. Returns the file that has its secret, if that is still
    /// there.
    pub fn add_first(&self) -> Result<Option<PathBuf>> {
        let path = self.path(FIRST, "secret")?;
        if self.names()?.is_empty() {
            let (key, secret) = StoredKey::new(FIRST, None, Quotas::default())?;
            self.add(FIRST, &key)?;
            publish(&path, format!("{secret}\n").as_bytes())?;
        }
        Ok(Some(path).filter(|path| path.exists()))
    }

    /// Changes a key in one step.
    pub fn edit<T>(
        &self,
        name: &str,
        change: impl FnOnce(&mut StoredKey) -> Result<T>,
    ) -> Result<T> {
        let _lock = self.lock()?;
        self.check_present(name)?;
        let mut key = self.read(name)?;
        let result = change(&mut key)?;
        self.write(name, &key)?;
        Ok(result)
    }

    /// Replaces a key's secret, also where that was written out, and returns the new one.
    pub fn rotate(&self, name: &str) -> Result<String> {
        let secret = self.edit(name, |key| Ok(key.rotate()))?;
        let path = self.path(name, "secret")?;
        if path.exists() {
            publish(&path, format!("{secret}\n").as_bytes())?;
        }
        Ok(secret)
    }

    /// Removes a key. Its paused sessions stay, and no later key gets them.
    pub fn remove(&self, name: &str) -> Result<()> {
        let _lock = self.lock()?;
        let _ = fs::remove_file(self.path(name, "secret")?);
        let path = self.check_present(name)?;
        Ok(fs::remove_file(&path).at("remove", &path)?)
    }

    /// Returns the keys' names, in order.
    pub fn names(&self) -> Result<Vec<String>> {
        if !self.0.exists() {
            return Ok(Vec::new());
        }
        let entries = fs::read_dir(&self.0).at("list", &self.0)?.flatten();
        let name =
            |entry: fs::DirEntry| Some(entry.file_name().to_str()?.strip_suffix(".json")?.into());
        let mut names: Vec<_> = entries.filter_map(name).collect();
        names.sort();
        Ok(names)
    }

    /// Reads what is stored of one key.
    pub fn read(&self, name: &str) -> Result<StoredKey> {
        let path = self.path(name, "json")?;
        let json = serde_json::from_slice(&fs::read(&path).at("read", &path)?);
        let key = json.map_err(|why| why.to_string()).and_then(|json| StoredKey::parse(name, json));
        key.map_err(|why| Error::failed(format!("cannot read {}: {why}", path.display())))
    }

    /// Returns when a key was last added, replaced or removed.
    pub(super) fn modified(&self) -> Option<SystemTime> {
        fs::metadata(&self.0).and_then(|metadata| metadata.modified()).ok()
    }

    fn path(&self, name: &str, extension: &str) -> Result<PathBuf> {
        check_name(name).map(|()| self.0.join(format!("{name}.{extension}")))
    }

    fn check_present(&self, name: &str) -> Result<PathBuf> {
        let path = self.path(name, "json")?;
        if path.try_exists().at("read", &path)? { Ok(path) } else { Err(StoredKey::missing(name)) }
    }

    /// Keeps all others from changing a key, so that no update undoes a rotation or a removal.
    fn lock(&self) -> Result<File> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.0).at("create", &self.0)?;
        Ok(File::open(&self.0).and_then(|file| file.lock().map(|()| file)).at("lock", &self.0)?)
    }

    fn write(&self, name: &str, key: &StoredKey) -> Result<()> {
        let json = serde_json::to_vec_pretty(key).map_err(Error::failed)?;
        publish(&self.path(name, "json")?, &json)
    }
}

/// Writes a private file whole, in place of any that is there.
fn publish(path: &Path, bytes: &[u8]) -> Result<()> {
    let draft = path.with_extension(token());
    let write = || {
        let mut file = File::options().write(true).create_new(true).mode(0o600).open(&draft)?;
        file.write_all(bytes)?;
        file.sync_all()?;
        fs::rename(&draft, path)?;
        File::open(path.parent().unwrap_or(path))?.sync_all()
    };
    let written = write();
    let _ = fs::remove_file(&draft);
    Ok(written.at("write", path)?)
}
