//! The keys: one file each in the data folder's `keys`, which holds only a hash of the key.

use std::collections::HashMap;
use std::fs::{self, DirBuilder, File};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use axum::http::{HeaderMap, StatusCode, header};
use rung_scheduler::{Data, Error, PolicyFile, Result, entropy};
use rung_store::PathContext;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{Fault, Key, Quotas, lock, warn};

const VERSION: u32 = 2;
const FIRST: &str = "default";
/// The second is what some of E2B's SDKs insist on.
pub const PREFIXES: [&str; 2] = ["rung_", "e2b_"];

/// What `keys/NAME.json` holds. A new field needs a default.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoredKey {
    version: u32,
    /// See [`Key::id`].
    id: String,
    /// Of the key's hex digits.
    sha256: String,
    /// The text of its policy file, if it has one of its own.
    pub policy: Option<String>,
    /// Where that file was.
    folder: PathBuf,
    /// See [`Quotas`].
    pub quotas: Quotas,
}

/// The keys that a server knows.
pub struct Keys {
    /// `None` if they are only in memory.
    folder: Option<PathBuf>,
    /// The policy of each stored key that has none, and its folder.
    usual: (String, PathBuf),
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    by_hash: HashMap<String, Arc<Key>>,
    changed: Option<SystemTime>,
}

/// 40 random hex digits.
pub fn token() -> String {
    // The call cannot fail for so few bytes, and no secret may be made without it.
    hex::encode(entropy::<20>().unwrap_or_else(|_| std::process::abort()))
}

fn hash(secret: &str) -> Option<String> {
    let digits = PREFIXES.iter().find_map(|prefix| secret.strip_prefix(prefix))?;
    Some(hex::encode(Sha256::digest(digits)))
}

fn new_secret() -> (String, String) {
    let secret = format!("{}{}", PREFIXES[0], token());
    (hash(&secret).unwrap_or_default(), secret)
}

/// A policy file's text and folder, once it has been found good for a key.
fn read_policy(path: &Path) -> Result<(String, PathBuf)> {
    let (text, whole) = (PolicyFile::text(path)?, std::path::absolute(path).at("resolve", path)?);
    let folder = whole.parent().unwrap_or(&whole);
    Key::from_policy("", &text, folder)
        .map_err(|error| Error { message: format!("{}, {error}", path.display()), ..error })?;
    Ok((text, folder.into()))
}

impl StoredKey {
    /// A new key, and what a caller sends to use it. That cannot be found out again.
    pub fn new(name: &str, policy: Option<&Path>, quotas: Quotas) -> Result<(Self, String)> {
        check_name(name)?;
        let (sha256, secret) = new_secret();
        let (policy, folder) = policy.map(read_policy).transpose()?.unzip();
        let folder = folder.unwrap_or_default();
        // No name has a dot, so this is never the id of a key of version 1.
        let id = format!("{name}.{}", &token()[..16]);
        Ok((Self { version: VERSION, id, sha256, policy, folder, quotas }, secret))
    }

    /// Reads one of any version that this rung knows.
    pub fn parse(name: &str, mut json: serde_json::Value) -> std::result::Result<Self, String> {
        if json["version"] == 1 {
            // Its sessions are stored under its name.
            json["id"] = name.into();
            json["version"] = VERSION.into();
        }
        if json["version"] != VERSION {
            return Err(format!(
                "this rung reads versions up to {VERSION}, not {}",
                json["version"]
            ));
        }
        serde_json::from_value(json).map_err(|why| why.to_string())
    }

    /// The refusal of a second key with one name.
    pub fn taken(name: &str) -> Error {
        Error::denied(format!("there is a key named {name} already"))
            .hint(format!("to replace it, first run `rung key remove {name}`"))
    }

    /// The refusal to remove a key that is not there.
    pub fn missing(name: &str) -> Error {
        Error::denied(format!("there is no key named {name}")).hint("see `rung key list`")
    }
}

fn check_name(name: &str) -> Result<()> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
    match (1..=64).contains(&name.len()) && name.chars().all(is_plain) {
        true => Ok(()),
        false => Err(Error::denied(format!("{name:?} cannot be a key's name"))
            .hint("use 1 to 64 letters, digits, `-` and `_`")),
    }
}

impl Keys {
    /// Those in `data`. The file `usual` is the policy of each that has none.
    pub fn stored(data: &Data, usual: Option<&Path>) -> Result<Self> {
        Ok(Self { folder: Some(data.root().join("keys")), ..Self::given(usual)? })
    }

    /// None until they are [replaced](Self::replace), with `usual` likewise.
    pub fn given(usual: Option<&Path>) -> Result<Self> {
        let usual = usual.map(read_policy).transpose()?.unwrap_or_default();
        Ok(Self { folder: None, usual, known: Mutex::default() })
    }

    /// Just `key`, and what a caller gives to use it.
    pub fn only(key: Arc<Key>) -> (Self, String) {
        let (hash, secret) = new_secret();
        let known = Known { by_hash: [(hash, key)].into(), changed: None }.into();
        (Self { folder: None, usual: Default::default(), known }, secret)
    }

    fn path(&self, name: &str, extension: &str) -> Result<PathBuf> {
        let folder = self.folder.as_ref().ok_or_else(|| Error::failed("the keys are in memory"))?;
        check_name(name).map(|()| folder.join(format!("{name}.{extension}")))
    }

    /// Stores one whose name is free.
    pub fn add(&self, name: &str, key: &StoredKey) -> Result<()> {
        let json = serde_json::to_vec_pretty(key).map_err(Error::failed)?;
        let is_new = publish(&self.path(name, "json")?, &json)?;
        is_new.then_some(()).ok_or_else(|| StoredKey::taken(name))
    }

    /// Makes the first key if there is none, and gives the file that it is written to.
    pub fn add_first(&self) -> Result<Option<PathBuf>> {
        if !self.names()?.is_empty() {
            return Ok(None);
        }
        let (key, secret) = StoredKey::new(FIRST, None, Quotas::default())?;
        let path = self.add(FIRST, &key).and_then(|()| self.path(FIRST, "secret"))?;
        let _ = fs::remove_file(&path);
        publish(&path, format!("{secret}\n").as_bytes()).map(|_| Some(path))
    }

    /// The file that has the first key, if it is still there.
    pub fn first_secret(&self) -> Option<PathBuf> {
        self.path(FIRST, "secret").ok().filter(|path| path.exists())
    }

    /// Removes a key. Its paused sessions stay, and no later key gets them.
    pub fn remove(&self, name: &str) -> Result<()> {
        let path = self.path(name, "json")?;
        let _ = fs::remove_file(self.path(name, "secret")?);
        match fs::remove_file(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Err(StoredKey::missing(name)),
            removed => Ok(removed.at("remove", &path)?),
        }
    }

    /// The stored keys' names, in order.
    pub fn names(&self) -> Result<Vec<String>> {
        let Some(folder) = self.folder.as_ref().filter(|it| it.exists()) else {
            return Ok(Vec::new());
        };
        let entries = fs::read_dir(folder).at("list", folder)?.flatten();
        let name =
            |entry: fs::DirEntry| Some(entry.file_name().to_str()?.strip_suffix(".json")?.into());
        let mut names: Vec<_> = entries.filter_map(name).collect();
        names.sort();
        Ok(names)
    }

    /// What is stored of one.
    pub fn read(&self, name: &str) -> Result<StoredKey> {
        let path = self.path(name, "json")?;
        let json = serde_json::from_slice(&fs::read(&path).at("read", &path)?);
        let key = json.map_err(|why| why.to_string()).and_then(|it| StoredKey::parse(name, it));
        key.map_err(|why| Error::failed(format!("cannot read {}: {why}", path.display())))
    }

    /// Reads the folder again if it has changed.
    pub(crate) fn refresh(&self) {
        let Some(folder) = &self.folder else { return };
        let changed = fs::metadata(folder).and_then(|it| it.modified()).ok();
        if changed == lock(&self.known).changed {
            return;
        }
        let Ok(names) = self.names().inspect_err(|why| warn(why)) else { return };
        self.replace(names.iter().map(|name| (name.as_str(), self.read(name))));
        // A second change within the clock's tick would leave the time as it is.
        lock(&self.known).changed =
            changed.filter(|time| time.elapsed().is_ok_and(|age| age.as_millis() > 20));
    }

    /// Knows just these from now on. One that cannot be read is left out, with a word.
    pub fn replace<'a>(&self, all: impl Iterator<Item = (&'a str, Result<StoredKey>)>) {
        let load = |stored: StoredKey| {
            let (text, folder) =
                stored.policy.map_or(self.usual.clone(), |text| (text, stored.folder));
            let mut key = Key::from_policy(&stored.id, &text, &folder)?;
            key.quotas = stored.quotas;
            Ok((stored.sha256, Arc::new(key)))
        };
        let tell = |(name, stored): (&'a str, Result<StoredKey>)| {
            let key = stored.and_then(load);
            key.inspect_err(|why| warn(format!("key {name}: {why}")))
        };
        let by_hash = all.flat_map(tell).collect();
        lock(&self.known).by_hash = by_hash;
    }

    /// The key that a request has in `Authorization: Bearer` or in `X-API-Key`.
    pub fn caller(&self, headers: &HeaderMap) -> std::result::Result<Arc<Key>, Fault> {
        let text = |name| headers.get(name)?.to_str().ok();
        let bearer = text(header::AUTHORIZATION.as_str()).and_then(|it| it.split_once(' '));
        let bearer = bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        let given = text("x-api-key").or(bearer.map(|(_, secret)| secret));
        given.and_then(|secret| self.find(secret.trim())).ok_or_else(|| {
            let why =
                if given.is_some() { "the key is not known" } else { "the request has no key" };
            Fault::new(StatusCode::UNAUTHORIZED, "unauthorized", why)
                .hint("send `Authorization: Bearer KEY`; `rung key new NAME` makes one")
        })
    }

    pub(crate) fn find(&self, secret: &str) -> Option<Arc<Key>> {
        let hash = hash(secret)?;
        let known = || lock(&self.known).by_hash.get(&hash).cloned();
        known().or_else(|| {
            self.refresh();
            known()
        })
    }

    /// The key with this [id](Key::id).
    pub fn with_id(&self, id: &str) -> Option<Arc<Key>> {
        lock(&self.known).by_hash.values().find(|key| key.id == id).cloned()
    }
}

/// Writes a private file whole, unless there is one.
fn publish(path: &Path, bytes: &[u8]) -> Result<bool> {
    let (folder, draft) = (path.parent().unwrap_or(path), path.with_extension(token()));
    DirBuilder::new().recursive(true).mode(0o700).create(folder).at("create", folder)?;
    let file = File::options().write(true).create_new(true).mode(0o600).open(&draft);
    let written = file.and_then(|mut file| file.write_all(bytes).and_then(|()| file.sync_all()));
    let linked = written.and_then(|()| fs::hard_link(&draft, path));
    let _ = fs::remove_file(&draft);
    match linked {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
        linked => Ok(linked.map(|()| true).at("write", path)?),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_of_version_1_opens_under_either_prefix_until_it_is_removed() {
        let home = tempfile::tempdir().unwrap();
        let keys = Keys::stored(&Data::at(home.path()).unwrap(), None).unwrap();
        publish(&keys.path("old", "json").unwrap(), include_bytes!("key-version-1.json")).unwrap();
        for secret in ["rung_00", "e2b_00"] {
            let key = keys.find(secret).unwrap();
            assert_eq!(
                (&*key.id, key.quotas.sessions, key.ceiling().memory.0),
                ("old", 2, 1 << 26)
            );
        }
        assert!(keys.find("00").or(keys.find("rung_01")).is_none());
        assert_eq!(keys.add_first().unwrap(), None);
        let (twin, _) = StoredKey::new("old", None, Quotas::default()).unwrap();
        assert!(keys.add("old", &twin).is_err());

        keys.remove("old").unwrap();
        let secret = fs::read_to_string(keys.add_first().unwrap().unwrap()).unwrap();
        assert!(keys.find(secret.trim()).unwrap().id.starts_with("default."));
        assert!(keys.find("rung_00").is_none());
    }
}
