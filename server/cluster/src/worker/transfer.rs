//! Paused sessions, between this worker's data folder and the object store.

use std::io::{self, BufReader, BufWriter};

use rung_scheduler::{Data, blocking};
use rung_server::token;
use tokio::runtime::Handle;
use tokio_util::io::SyncIoBridge;

use super::Worker;
use crate::records::StoredCopy;
use crate::{Error, Result};

impl Worker {
    pub(super) async fn upload(&self, id: &str) -> Result<StoredCopy> {
        let data = self.app.data().clone();
        let name = id.to_owned();
        let parcels = blocking(move || Ok(data.parcels(Data::SESSION, &name)?)).await?;
        let mut names = Vec::new();
        for parcel in parcels {
            let name = format!("{}/{}", self.id, parcel.part().map_or_else(token, Into::into));
            // Sessions that are paused together have the same parts.
            let _lock = self.directory.lock(&name).await;
            if !self.bus.paused.has(&name).await? {
                // Through a file, so that no object is a parcel that broke off.
                let folder = self.app.data().root().to_owned();
                let file = blocking(move || {
                    let file = tempfile::tempfile_in(folder).map_err(Error::failed)?;
                    parcel.write(BufWriter::new(&file))?;
                    Ok(file)
                });
                self.bus.paused.put(&name, tokio::fs::File::from_std(file.await?)).await?;
            }
            names.push(name);
        }
        let object = names.pop().unwrap_or_default();
        Ok(StoredCopy { object, parts: names, needs_linux: self.tiers.vm })
    }

    pub(super) async fn download(&self, id: &str, stored: &StoredCopy) -> Result<()> {
        let data = self.app.data().clone();
        let id = id.to_owned();
        let bus = self.bus.clone();
        let stored = stored.clone();
        let runtime = Handle::current();
        let fetch = move |part: Option<&str>| {
            let is_wanted = |name: &&String| name.split_once('/').map(|(_, part)| part) == part;
            let name = part.map_or(Some(&stored.object), |_| stored.parts.iter().find(is_wanted));
            let object = runtime.block_on(bus.paused.get(name.ok_or(io::ErrorKind::NotFound)?));
            let reader =
                SyncIoBridge::new_with_handle(object.map_err(io::Error::other)?, runtime.clone());
            Ok(BufReader::with_capacity(128 << 10, reader))
        };
        blocking(move || Ok(data.claim(Data::SESSION, &id)?.receive(fetch)?)).await
    }
}
