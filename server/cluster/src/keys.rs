//! The cluster's keys. As in a data folder, only their hashes are stored.

use std::collections::BTreeMap;
use std::sync::Arc;

use rung_scheduler::{Error, Result};
use rung_server::{Fault, Keys, StoredKey};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Bus;
use crate::document::{Document, Format};

/// Each by its name, in the form of a key's file.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub struct SharedKeys(BTreeMap<String, Value>);

impl Format for SharedKeys {}

impl Document for SharedKeys {
    const NAME: &str = "keys";
}

impl SharedKeys {
    /// All of them, in order.
    pub async fn read(bus: &Bus) -> Result<Vec<(String, StoredKey)>> {
        let all = bus.document::<Self>().await?;
        all.parsed().map(|(name, key)| Ok((name.into(), key?))).collect()
    }

    /// Adds one whose name is free.
    pub async fn add(bus: &Bus, name: &str, key: &StoredKey) -> Result<()> {
        let json = serde_json::to_value(key).map_err(Error::failed)?;
        let add = |all: &mut Self| match all.0.entry(name.into()).or_insert(json.clone()) {
            there if *there == json => Ok(()),
            _ => Err(Fault::from(StoredKey::taken(name))),
        };
        Ok(bus.edit(add).await?)
    }

    /// Changes one in one step. `change` is called again if another member was quicker.
    pub async fn edit<T>(
        bus: &Bus,
        name: &str,
        change: impl Fn(&mut StoredKey) -> Result<T>,
    ) -> Result<T> {
        let edit = |all: &mut Self| {
            let json = all.0.get_mut(name).ok_or_else(|| StoredKey::missing(name))?;
            let mut key = StoredKey::parse(name, json.clone()).map_err(Fault::failed)?;
            let result = change(&mut key)?;
            *json = serde_json::to_value(key).map_err(Fault::failed)?;
            Ok(result)
        };
        Ok(bus.edit(edit).await?)
    }

    /// Removes one. Its paused sessions stay, and no later key gets them.
    pub async fn remove(bus: &Bus, name: &str) -> Result<()> {
        let missing = || Fault::from(StoredKey::missing(name));
        Ok(bus.edit(|all: &mut Self| all.0.remove(name).map(drop).ok_or_else(missing)).await?)
    }

    fn parsed(&self) -> impl Iterator<Item = (&str, Result<StoredKey>)> {
        self.0
            .iter()
            .map(|(name, it)| (&**name, StoredKey::parse(name, it.clone()).map_err(Error::failed)))
    }

    /// Keeps the keys of `holder` the same as the cluster's, each after `adapt`, while it lasts.
    pub(crate) async fn mirror<H: Send + Sync + 'static>(
        bus: &Arc<Bus>,
        holder: &Arc<H>,
        keys: fn(&H) -> &Keys,
        adapt: fn(StoredKey) -> StoredKey,
    ) -> crate::Result<()> {
        let (mut shared, holder) = (bus.follow::<Self>().await?, Arc::downgrade(holder));
        let apply = move |all: &Self| {
            let adapted = all.parsed().map(|(name, key)| (name, key.map(adapt)));
            holder.upgrade().map(|holder| keys(&holder).replace(adapted))
        };
        apply(&shared.borrow_and_update());
        tokio::spawn(async move {
            while shared.changed().await.is_ok() && apply(&shared.borrow_and_update()).is_some() {}
        });
        Ok(())
    }
}
