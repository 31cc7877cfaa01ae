//! The keys that a server knows, and which of them a request has.

mod ceiling;
mod environment;
mod folder;
mod key;
mod stored;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use axum::http::{HeaderMap, header};
use parking_lot::Mutex;
use rung_api::{CommandHint, ErrorCode};
use rung_scheduler::{Data, blocking};
use sha2::{Digest, Sha256};

pub use self::ceiling::check_size;
pub use self::environment::Environment;
pub use self::folder::KeyFolder;
pub use self::key::{Key, Quotas};
pub use self::stored::StoredKey;
use self::stored::read_policy;
use crate::{Error, Result, log};

/// What a key's secret may start with. Some of E2B's SDKs insist on the second.
pub const PREFIXES: [&str; 2] = ["rung_", "e2b_"];

/// The keys that a server knows.
#[derive(Default)]
pub struct Keys {
    /// `None` if the keys are only in memory.
    folder: Option<KeyFolder>,
    /// The policy of each stored key that has none, and its folder.
    usual_policy: (String, PathBuf),
    environment: Environment,
    /// Never held while the disk is read.
    index: Mutex<Index>,
    /// Held while keys are loaded.
    loaded: Mutex<Loaded>,
}

#[derive(Default)]
struct Index {
    by_hash: HashMap<String, Arc<Key>>,
    by_id: HashMap<String, Arc<Key>>,
}

#[derive(Default)]
struct Loaded {
    /// By name, the last good form of each key.
    good: HashMap<String, (StoredKey, Arc<Key>)>,
    /// By name, why a key did not load. That has been logged.
    failures: HashMap<String, String>,
    /// The folder's time, if all that it had then was loaded.
    modified: Option<SystemTime>,
}

/// Returns 40 random hex digits.
pub fn token() -> String {
    let mut bytes = [0; 20];
    // The call cannot fail for so few bytes, and no secret may be made without it.
    getrandom::fill(&mut bytes).unwrap_or_else(|_| std::process::abort());
    hex::encode(bytes)
}

fn hash(secret: &str) -> Option<String> {
    let digits = PREFIXES.iter().find_map(|prefix| secret.strip_prefix(prefix))?;
    Some(hex::encode(Sha256::digest(digits)))
}

/// Returns a hash, and its secret.
fn new_secret() -> (String, String) {
    let secret = format!("{}{}", PREFIXES[0], token());
    (hash(&secret).unwrap_or_default(), secret)
}

impl Index {
    fn insert(&mut self, hash: String, key: &Arc<Key>) {
        self.by_hash.insert(hash, key.clone());
        self.by_id.insert(key.id.clone(), key.clone());
    }
}

impl Keys {
    /// Follows the keys in `data`. The file `usual` is the policy of each key that has none.
    pub fn stored(data: &Data, usual: Option<&Path>, environment: Environment) -> Result<Self> {
        Ok(Self { folder: Some(KeyFolder::of(data)), ..Self::given(usual, environment)? })
    }

    /// Has no keys until they are [replaced](Self::replace). The file `usual` is the policy of each
    /// key that has none.
    pub fn given(usual: Option<&Path>, environment: Environment) -> Result<Self> {
        let usual_policy = usual.map(read_policy).transpose()?.unwrap_or_default();
        Ok(Self { usual_policy, environment, ..Self::default() })
    }

    /// Returns a set of just `key`, and the secret that a caller sends to use it.
    pub fn only(key: Arc<Key>) -> (Self, String) {
        let (hash, secret) = new_secret();
        let keys = Self::default();
        keys.index.lock().insert(hash, &key);
        (keys, secret)
    }

    /// Reads the folder again if it has changed, or if a key in it did not load. It blocks.
    pub(crate) fn refresh(&self) {
        let Some(folder) = &self.folder else { return };
        let mut loaded = self.loaded.lock();
        let modified = folder.modified();
        if modified.is_some() && modified == loaded.modified {
            return;
        }
        let names = match folder.names() {
            Ok(names) => names,
            Err(error) => return tracing::warn!(error = error.message, "cannot list the keys"),
        };
        self.load_all(&mut loaded, names.iter().map(|name| (name.as_str(), folder.read(name))));
        // A second change within the clock's tick would leave the time as it is.
        let is_settled = |time: &SystemTime| time.elapsed().is_ok_and(|age| age.as_millis() > 20);
        if loaded.failures.is_empty() {
            loaded.modified = modified.filter(is_settled);
        }
    }

    /// Knows just these keys from now on. One that does not load stays as it last did. It blocks,
    /// since a policy may name an audit log.
    pub fn replace<'a>(&self, all: impl Iterator<Item = (&'a str, Result<StoredKey>)>) {
        self.load_all(&mut self.loaded.lock(), all);
    }

    fn load_all<'a>(
        &self,
        loaded: &mut Loaded,
        all: impl Iterator<Item = (&'a str, Result<StoredKey>)>,
    ) {
        let mut former = std::mem::take(loaded);
        let mut index = Index::default();
        for (name, stored) in all {
            let mut good = former.good.remove(name);
            if let Err(error) = stored.and_then(|stored| self.load(stored, &mut good)) {
                if former.failures.get(name) != Some(&error.message) {
                    let effect = if good.is_some() { "stays as it was" } else { "is left out" };
                    let name = name.escape_debug();
                    tracing::warn!(error = error.message, "the key {name} {effect}");
                }
                loaded.failures.insert(name.into(), error.message);
            }
            if let Some((stored, key)) = good {
                index.insert(stored.sha256.clone(), &key);
                loaded.good.insert(name.into(), (stored, key));
            }
        }
        *self.index.lock() = index;
    }

    /// Brings a key's last `good` form up to `stored`. A former secret stops working even if the
    /// policy does not load.
    fn load(&self, stored: StoredKey, good: &mut Option<(StoredKey, Arc<Key>)>) -> Result<()> {
        good.take_if(|(former, _)| former.id != stored.id);
        if let Some((former, _)) = good {
            former.sha256.clone_from(&stored.sha256);
            if *former == stored {
                return Ok(());
            }
        }
        let (text, folder) = match &stored.policy {
            Some(text) => (text, &stored.folder),
            None => (&self.usual_policy.0, &self.usual_policy.1),
        };
        let mut key = Key::from_policy(&stored.id, text, folder, &self.environment)?;
        key.quotas = stored.quotas;
        *good = Some((stored, Arc::new(key)));
        Ok(())
    }

    /// Returns the key that a request has in `Authorization: Bearer` or in `X-API-Key`.
    pub async fn caller(self: &Arc<Self>, headers: &HeaderMap) -> Result<Arc<Key>> {
        let refusal = |why| Error::new(ErrorCode::Unauthorized, why).hint(CommandHint::SendKey);
        let secret = secret_in(headers).ok_or_else(|| refusal("the request has no key"))?;
        let mut key = self.with_secret(secret);
        if key.is_none() && self.folder.is_some() {
            let keys = self.clone();
            let secret = secret.to_owned();
            key = blocking(move || Ok(keys.find(&secret))).await?;
        }
        let key = key.ok_or_else(|| refusal("the key is not known"))?;
        log::set_key(&key.id);
        Ok(key)
    }

    /// Returns the key with this secret, even if it has only just been stored. It blocks.
    fn find(&self, secret: &str) -> Option<Arc<Key>> {
        self.with_secret(secret).or_else(|| {
            self.refresh();
            self.with_secret(secret)
        })
    }

    fn with_secret(&self, secret: &str) -> Option<Arc<Key>> {
        let hash = hash(secret)?;
        self.index.lock().by_hash.get(&hash).cloned()
    }

    /// Returns the key with this [id](Key::id).
    pub fn with_id(&self, id: &str) -> Option<Arc<Key>> {
        self.index.lock().by_id.get(id).cloned()
    }
}

fn secret_in(headers: &HeaderMap) -> Option<&str> {
    let text = |name| headers.get(name)?.to_str().ok();
    let bearer = || {
        let (scheme, secret) = text(header::AUTHORIZATION.as_str())?.split_once(' ')?;
        scheme.eq_ignore_ascii_case("bearer").then_some(secret)
    };
    text("x-api-key").or_else(bearer).map(str::trim)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    /// A data folder with the key `old`, of version 1, whose secret is `rung_00`.
    fn with_old_key() -> (tempfile::TempDir, KeyFolder, Keys) {
        let home = tempfile::tempdir().unwrap();
        fs::create_dir(home.path().join("keys")).unwrap();
        fs::write(home.path().join("keys/old.json"), include_bytes!("version-1.json")).unwrap();
        let data = Data::at(home.path()).unwrap();
        (home, KeyFolder::of(&data), Keys::stored(&data, None, Environment::default()).unwrap())
    }

    #[test]
    fn a_key_of_version_1_opens_under_either_prefix_until_it_is_removed() {
        let (_home, folder, keys) = with_old_key();
        for secret in ["rung_00", "e2b_00"] {
            let key = keys.find(secret).unwrap();
            assert_eq!(
                (&*key.id, key.quotas.sessions, key.ceiling().memory.0),
                ("old", 2, 1 << 26)
            );
        }
        assert!(keys.find("00").or(keys.find("rung_01")).is_none());
        assert_eq!(folder.add_first().unwrap(), None);

        folder.remove("old").unwrap();
        let secret = fs::read_to_string(folder.add_first().unwrap().unwrap()).unwrap();
        assert!(keys.find(secret.trim()).unwrap().id.starts_with("default."));
        assert!(keys.find("rung_00").is_none());
    }

    #[test]
    fn only_a_rotation_inherits_an_id() {
        let (_home, folder, keys) = with_old_key();
        let rotated = keys.find(&folder.rotate("old").unwrap()).unwrap();
        assert_eq!((&*rotated.id, rotated.quotas.sessions), ("old", 2));
        assert!(keys.find("rung_00").is_none());

        let (twin, secret) = StoredKey::new("old", None, Quotas::default()).unwrap();
        assert!(folder.add("old", &twin).is_err());
        folder.remove("old").unwrap();
        assert!(folder.rotate("old").is_err());
        folder.add("old", &twin).unwrap();
        assert_ne!(keys.find(&secret).unwrap().id, "old");
        assert!(keys.with_id("old").is_none());
    }

    #[test]
    fn a_key_that_does_not_load_keeps_its_limits_but_not_a_former_secret() {
        let (_home, folder, keys) = with_old_key();
        assert!(keys.find("rung_00").is_some());
        let spoil = |key: &mut StoredKey| {
            key.policy = Some("memory = 'lots'".into());
            Ok(key.rotate())
        };
        let secret = folder.edit("old", spoil).unwrap();
        assert_eq!(keys.find(&secret).unwrap().ceiling().memory.0, 1 << 26);
        assert!(keys.find("rung_00").is_none());
    }
}
