//! The cluster's keys. As in a data folder, only their hashes are stored.

use std::collections::BTreeMap;
use std::sync::Arc;

use rung_scheduler::blocking;
use rung_server::{Keys, StoredKey};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::document::{Document, Format};
use crate::{Bus, Error, Result};

/// The cluster's keys by name, each in the form of a key's file.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct SharedKeys(BTreeMap<String, Value>);

impl Format for SharedKeys {}

impl Document for SharedKeys {
    const NAME: &str = "keys";
}

impl SharedKeys {
    /// Returns all the keys, in order.
    pub async fn read(bus: &Bus) -> Result<Vec<(String, StoredKey)>> {
        let all = bus.document::<Self>().await?;
        all.parsed().map(|(name, key)| Ok((name.into(), key?))).collect()
    }

    /// Adds a key whose name is free.
    pub async fn add(bus: &Bus, name: &str, key: &StoredKey) -> Result<()> {
        let json = serde_json::to_value(key).map_err(Error::failed)?;
        let add = |all: &mut Self| match all.0.entry(name.into()).or_insert(json.clone()) {
            there if *there == json => Ok(()),
            _ => Err(StoredKey::taken(name)),
        };
        bus.edit(add).await
    }

    /// Changes a key in one step. `change` is called again if another member was quicker.
    pub async fn edit<T>(
        bus: &Bus,
        name: &str,
        change: impl Fn(&mut StoredKey) -> Result<T>,
    ) -> Result<T> {
        let edit = |all: &mut Self| {
            let json = all.0.get_mut(name).ok_or_else(|| StoredKey::missing(name))?;
            let mut key = StoredKey::parse(name, json.clone()).map_err(Error::failed)?;
            let result = change(&mut key)?;
            *json = serde_json::to_value(key).map_err(Error::failed)?;
            Ok(result)
        };
        bus.edit(edit).await
    }

    /// Removes a key. Its paused sessions stay, and no later key gets them.
    pub async fn remove(bus: &Bus, name: &str) -> Result<()> {
        let missing = || StoredKey::missing(name);
        bus.edit(|all: &mut Self| all.0.remove(name).map(drop).ok_or_else(missing)).await
    }

    fn parsed(&self) -> impl Iterator<Item = (&str, Result<StoredKey>)> {
        self.0.iter().map(|(name, json)| {
            (&**name, StoredKey::parse(name, json.clone()).map_err(Error::failed))
        })
    }

    /// Keeps `keys` the same as the cluster's, each after `adapt`, for as long as they are in use.
    pub(crate) async fn mirror(
        bus: &Arc<Bus>,
        keys: &Arc<Keys>,
        adapt: fn(StoredKey) -> StoredKey,
    ) -> Result<()> {
        let mut shared = bus.follow::<Self>().await?;
        let newest = shared.borrow_and_update().clone();
        newest.copy_to(keys.clone(), adapt).await?;
        let keys = Arc::downgrade(keys);
        tokio::spawn(async move {
            while shared.changed().await.is_ok()
                && let Some(keys) = keys.upgrade()
            {
                let newest = shared.borrow_and_update().clone();
                if let Err(error) = newest.copy_to(keys, adapt).await {
                    tracing::error!(error = error.message, "cannot load the cluster's keys");
                }
            }
        });
        Ok(())
    }

    async fn copy_to(self, keys: Arc<Keys>, adapt: fn(StoredKey) -> StoredKey) -> Result<()> {
        blocking(move || {
            keys.replace(self.parsed().map(|(name, key)| (name, key.map(adapt))));
            Ok(())
        })
        .await
    }
}
