//! The keys that a server knows, and which of them a request has.

mod folder;
mod stored;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use axum::http::{HeaderMap, StatusCode, header};
use rung_scheduler::{Data, Result, entropy};
use sha2::{Digest, Sha256};

pub use self::folder::KeyFolder;
pub use self::stored::StoredKey;
use self::stored::read_policy;
use crate::{Fault, Key, lock, warn};

/// The second is what some of E2B's SDKs insist on.
pub const PREFIXES: [&str; 2] = ["rung_", "e2b_"];

/// The keys that a server knows.
pub struct Keys {
    /// `None` if they are only in memory.
    folder: Option<KeyFolder>,
    /// The policy of each stored key that has none, and its folder.
    usual: (String, PathBuf),
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    by_hash: HashMap<String, Arc<Key>>,
    by_id: HashMap<String, Arc<Key>>,
    /// By name, the last good form of each key.
    loaded: HashMap<String, (StoredKey, Arc<Key>)>,
    /// By name, why a key did not load. The operator has been told.
    failures: HashMap<String, String>,
    /// The folder's time, if all that it had then was loaded.
    modified: Option<SystemTime>,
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

/// A hash, and its secret.
fn new_secret() -> (String, String) {
    let secret = format!("{}{}", PREFIXES[0], token());
    (hash(&secret).unwrap_or_default(), secret)
}

impl Known {
    fn insert(&mut self, hash: String, key: &Arc<Key>) {
        self.by_hash.insert(hash, key.clone());
        self.by_id.insert(key.id.clone(), key.clone());
    }
}

impl Keys {
    /// Those in `data`. The file `usual` is the policy of each that has none.
    pub fn stored(data: &Data, usual: Option<&Path>) -> Result<Self> {
        Ok(Self { folder: Some(KeyFolder::of(data)), ..Self::given(usual)? })
    }

    /// None until they are [replaced](Self::replace), with `usual` likewise.
    pub fn given(usual: Option<&Path>) -> Result<Self> {
        let usual = usual.map(read_policy).transpose()?.unwrap_or_default();
        Ok(Self { folder: None, usual, known: Mutex::default() })
    }

    /// Just `key`, and what a caller gives to use it.
    pub fn only(key: Arc<Key>) -> (Self, String) {
        let (hash, secret) = new_secret();
        let mut known = Known::default();
        known.insert(hash, &key);
        (Self { folder: None, usual: Default::default(), known: known.into() }, secret)
    }

    /// Reads the folder again if it has changed, or if a key in it did not load.
    pub(crate) fn refresh(&self) {
        let Some(folder) = &self.folder else { return };
        let mut known = lock(&self.known);
        let modified = folder.modified();
        if modified.is_some() && modified == known.modified {
            return;
        }
        let Ok(names) = folder.names().inspect_err(|why| warn(why)) else { return };
        *known = self.load_all(&known, names.iter().map(|name| (name.as_str(), folder.read(name))));
        // A second change within the clock's tick would leave the time as it is.
        let is_settled = |time: &SystemTime| time.elapsed().is_ok_and(|age| age.as_millis() > 20);
        if known.failures.is_empty() {
            known.modified = modified.filter(is_settled);
        }
    }

    /// Knows just these from now on. One that does not load stays as it last did, with a word.
    pub fn replace<'a>(&self, all: impl Iterator<Item = (&'a str, Result<StoredKey>)>) {
        let mut known = lock(&self.known);
        *known = self.load_all(&known, all);
    }

    fn load_all<'a>(
        &self,
        former: &Known,
        all: impl Iterator<Item = (&'a str, Result<StoredKey>)>,
    ) -> Known {
        let mut known = Known::default();
        for (name, stored) in all {
            let mut good = former.loaded.get(name).cloned();
            if let Err(why) = stored.and_then(|stored| self.load(stored, &mut good)) {
                if former.failures.get(name) != Some(&why.message) {
                    let fate = if good.is_some() { "stays as it was" } else { "is left out" };
                    warn(format_args!("the key {name} {fate}: {why}"));
                }
                known.failures.insert(name.into(), why.message);
            }
            if let Some((stored, key)) = good {
                known.insert(stored.sha256.clone(), &key);
                known.loaded.insert(name.into(), (stored, key));
            }
        }
        known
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
        let mut key = match &stored.policy {
            Some(text) => Key::from_policy(&stored.id, text, &stored.folder)?,
            None => Key::from_policy(&stored.id, &self.usual.0, &self.usual.1)?,
        };
        key.quotas = stored.quotas;
        *good = Some((stored, Arc::new(key)));
        Ok(())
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
        lock(&self.known).by_id.get(id).cloned()
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::Quotas;

    /// A data folder with the key `old`, of version 1, whose secret is `rung_00`.
    fn with_old_key() -> (tempfile::TempDir, KeyFolder, Keys) {
        let home = tempfile::tempdir().unwrap();
        fs::create_dir(home.path().join("keys")).unwrap();
        fs::write(home.path().join("keys/old.json"), include_bytes!("version-1.json")).unwrap();
        let data = Data::at(home.path()).unwrap();
        (home, KeyFolder::of(&data), Keys::stored(&data, None).unwrap())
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
