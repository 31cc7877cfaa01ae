//! Paused sessions, between this worker's data folder and the object store.

use std::io::{self, BufReader, BufWriter};

use rung_scheduler::{Data, Error, blocking};
use rung_server::token;
use tokio::runtime::Handle;
use tokio_util::io::SyncIoBridge;

use super::Worker;
use crate::Result;
use crate::records::Stored;

impl Worker {
    pub(super) async fn upload(&self, id: &str) -> Result<Stored> {
        let (data, name) = (self.app.data().clone(), id.to_owned());
        let parcels = blocking(move || Ok(data.parcels(Data::SESSION, &name)?)).await?;
        let mut names = Vec::new();
        for parcel in parcels {
            let name = format!("{}/{}", self.id, parcel.part().map_or_else(token, Into::into));
            // Sessions that are paused together have the same parts.
            let _turn = self.directory.turn(&name).await;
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
        Ok(Stored { object, parts: names, is_native: self.tiers.vm })
    }

    pub(super) async fn download(&self, id: &str, stored: &Stored) -> Result<()> {
        let slot = self.app.data().claim(Data::SESSION, id)?;
        let (bus, stored, runtime) = (self.bus.clone(), stored.clone(), Handle::current());
        let fetch = move |part: Option<&str>| {
            let is_it = |name: &&String| name.split_once('/').map(|it| it.1) == part;
            let name = part.map_or(Some(&stored.object), |_| stored.parts.iter().find(is_it));
            let object = runtime.block_on(bus.paused.get(name.ok_or(io::ErrorKind::NotFound)?));
            let reader =
                SyncIoBridge::new_with_handle(object.map_err(io::Error::other)?, runtime.clone());
            Ok(BufReader::with_capacity(128 << 10, reader))
        };
        Ok(blocking(move || Ok(slot.receive(fetch)?)).await?)
    }
}
