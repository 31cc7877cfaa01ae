//! Small JSON values that all members read, and that change by compare-and-swap.

use std::sync::Arc;
use std::time::Duration;

use async_nats::jetstream::kv::{self, UpdateErrorKind};
use futures_util::StreamExt;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use crate::bus::{RepeatedFailure, retry};
use crate::{Bus, Error, Result};

/// How often a follower looks, in case it has missed a notification.
const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// A value that a bucket can hold.
pub trait Format: Serialize + DeserializeOwned {
    /// The version that is written. Earlier ones are read too, so a new field needs a default.
    const VERSION: u32 = 1;
}

impl Format for String {}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    value: T,
}

pub fn to_json<T: Format>(value: &T) -> Vec<u8> {
    serde_json::to_vec(&Versioned { version: T::VERSION, value }).unwrap_or_default()
}

pub fn from_json<T: Format>(name: &str, json: &[u8]) -> Result<T> {
    let damaged = |why: String| Error::failed(format!("cannot read the cluster's {name}: {why}"));
    let Versioned::<serde_json::Value> { version, value } =
        serde_json::from_slice(json).map_err(|why| damaged(why.to_string()))?;
    if !(1..=T::VERSION).contains(&version) {
        return Err(damaged(format!(
            "this rung reads versions up to {}, not {version}",
            T::VERSION
        )));
    }
    serde_json::from_value(value).map_err(|why| damaged(why.to_string()))
}

/// Returns a value and its revision.
pub async fn read<T: Format>(bucket: &kv::Store, name: &str) -> Result<Option<(T, u64)>> {
    let entry = retry("read", || bucket.entry(name)).await?;
    entry.map(|found| Ok((from_json(name, &found.value)?, found.revision))).transpose()
}

/// Writes a value, and returns its new revision. Returns `None` if someone else has changed it
/// since `revision`, which is 0 for a new value.
pub async fn swap(
    bucket: &kv::Store,
    name: &str,
    value: &impl Format,
    revision: u64,
) -> Result<Option<u64>> {
    let json = to_json(value);
    let step = || async {
        match bucket.update(name, json.clone().into(), revision).await {
            Err(why) if why.kind() == UpdateErrorKind::WrongLastRevision => {
                // That may have been an earlier try.
                let now = bucket.entry(name).await?;
                Ok(now.filter(|found| found.value == json).map(|found| found.revision))
            }
            other => Ok::<_, async_nats::Error>(Some(other?)),
        }
    };
    retry("write", step).await
}

/// A value that the cluster has one of. It is the default until it is first written.
pub trait Document: Format + Default + PartialEq + Send + Sync + 'static {
    const NAME: &str;
}

impl Bus {
    pub(crate) async fn document<T: Document>(&self) -> Result<T> {
        Ok(read(&self.documents, T::NAME).await?.unwrap_or_default().0)
    }

    /// Applies `change` to the newest value, as often as it takes, and tells the followers.
    pub(crate) async fn edit<T: Document, R>(
        &self,
        change: impl Fn(&mut T) -> Result<R>,
    ) -> Result<R> {
        loop {
            let (mut value, revision) = read(&self.documents, T::NAME).await?.unwrap_or_default();
            let result = change(&mut value)?;
            if to_json(&value).len() + 1024 > self.client.max_payload() {
                return Err(Error::denied(format!("the {} would be over max_payload", T::NAME)));
            } else if swap(&self.documents, T::NAME, &value, revision).await?.is_some() {
                let _ = self.client.publish(subject::<T>(), Default::default()).await;
                let _ = self.client.flush().await;
                return Ok(result);
            }
        }
    }

    /// Keeps a copy up to date, until the last receiver is dropped.
    pub(crate) async fn follow<T: Document>(self: &Arc<Self>) -> Result<watch::Receiver<T>> {
        let mut notifications =
            self.client.subscribe(subject::<T>()).await.map_err(Error::failed)?;
        let (copy, receiver) = watch::channel(self.document().await?);
        let bus = self.clone();
        tokio::spawn(async move {
            let mut failure = RepeatedFailure::default();
            while !copy.is_closed() {
                let _ = tokio::time::timeout(POLL_INTERVAL, notifications.next()).await;
                let read = bus.document().await;
                if let Some(newest) = failure.check("follow the cluster's keys or workers", read)
                    && newest != *copy.borrow()
                {
                    copy.send_replace(newest);
                }
            }
        });
        Ok(receiver)
    }
}

fn subject<T: Document>() -> String {
    format!("rung.changed.{}", T::NAME)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_later_version_is_refused_by_name() {
        assert_eq!(from_json::<String>("keys", &to_json(&"a".to_owned())).unwrap(), "a");
        let error = from_json::<String>("keys", br#"{"version": 2, "value": []}"#).unwrap_err();
        assert!(
            error.message.ends_with("keys: this rung reads versions up to 1, not 2"),
            "{error}"
        );
    }
}
