//! What is stored of one key, in a data folder or in a cluster. Of its secret, that is only a hash.

use std::path::{Path, PathBuf};

use rung_api::CommandHint;
use rung_scheduler::PathContext;
use rung_scheduler::PolicyFile;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{new_secret, token};
use crate::{Environment, Error, Key, Quotas, Result};

const VERSION: u32 = 2;

/// What `keys/NAME.json` holds.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoredKey {
    version: u32,
    /// See [`Key::id`].
    pub(super) id: String,
    /// The hash of the secret's hex digits.
    pub(super) sha256: String,
    /// The text of the key's policy file, if it has one of its own.
    pub policy: Option<String>,
    /// Where that file was.
    pub(super) folder: PathBuf,
    /// How much the key may have at once.
    pub quotas: Quotas,
}

impl StoredKey {
    /// Returns a new key, and the secret that a caller sends to use it. That cannot be found out
    /// again.
    pub fn new(name: &str, policy: Option<&Path>, quotas: Quotas) -> Result<(Self, String)> {
        check_name(name)?;
        // No name has a dot, so this is never the id of a key of version 1.
        let id = format!("{name}.{}", &token()[..16]);
        let (sha256, secret) = new_secret();
        let mut key =
            Self { version: VERSION, id, sha256, policy: None, folder: PathBuf::new(), quotas };
        key.set_policy(policy)?;
        Ok((key, secret))
    }

    /// Reads the key `name`, in any version that this rung knows.
    pub fn parse(name: &str, mut json: Value) -> std::result::Result<Self, String> {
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

    /// Replaces the key's secret, and returns the new one.
    pub fn rotate(&mut self) -> String {
        let (sha256, secret) = new_secret();
        self.sha256 = sha256;
        secret
    }

    /// Sets the key's policy to a copy of this file, or else to the server's policy.
    pub fn set_policy(&mut self, path: Option<&Path>) -> Result<()> {
        let (policy, folder) = path.map(read_policy).transpose()?.unzip();
        self.policy = policy;
        self.folder = folder.unwrap_or_default();
        Ok(())
    }

    /// Returns the refusal of a second key with one name.
    pub fn taken(name: &str) -> Error {
        Error::denied(format!("there is a key named {name} already"))
            .hint(CommandHint::ChangeKey(name.into()))
    }

    /// Returns the refusal to change a key that is not there.
    pub fn missing(name: &str) -> Error {
        Error::denied(format!("there is no key named {name}")).hint(CommandHint::ListKeys)
    }
}

/// Returns a policy file's text and folder, once it has been found good for a key.
pub(super) fn read_policy(path: &Path) -> Result<(String, PathBuf)> {
    let text = PolicyFile::text(path)?;
    let whole = std::path::absolute(path).at("resolve", path)?;
    let folder = whole.parent().unwrap_or(&whole);
    Key::from_policy("", &text, folder, &Environment::default())
        .map_err(|error| Error { message: format!("{}, {error}", path.display()), ..error })?;
    Ok((text, folder.into()))
}

pub(super) fn check_name(name: &str) -> Result<()> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
    if (1..=64).contains(&name.len()) && name.chars().all(is_plain) {
        return Ok(());
    }
    Err(Error::denied(format!("{name:?} cannot be a key's name"))
        .hint("use 1 to 64 letters, digits, `-` and `_`"))
}
