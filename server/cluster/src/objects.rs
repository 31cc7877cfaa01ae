//! The object stores, for what is too large for a message.

use std::io::{self, Cursor};
use std::pin::Pin;
use std::time::Duration;

use async_nats::jetstream::object_store::{self, GetErrorKind, InfoErrorKind, ObjectStore};
use async_nats::jetstream::stream::Stream;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE;
use bincode::{Decode, Encode};
use futures_util::{StreamExt, TryStreamExt};
use rung_server::token;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncSeek, AsyncSeekExt};
use tokio_util::io::{ReaderStream, StreamReader};

use crate::bus::{RETRY_TIMEOUT, StreamFactory, retry, unavailable};
use crate::{Error, Result};

/// The most that goes in a message.
const MAX_INLINE: usize = 256 << 10;
/// How often an upload starts again.
const TRIES: usize = 3;

pub struct Objects {
    store: ObjectStore,
    stream: Stream,
    /// What the subject of each object's description starts with.
    prefix: String,
}

/// Bytes, or where they are.
#[derive(Debug, Clone, Encode, Decode)]
pub enum Payload {
    Inline(Vec<u8>),
    Object(String),
}

impl Objects {
    pub async fn open(
        factory: &StreamFactory,
        name: &str,
        max_age: Duration,
    ) -> std::result::Result<Self, async_nats::Error> {
        let bucket = name.into();
        let num_replicas = factory.replicas;
        let config = object_store::Config { bucket, max_age, num_replicas, ..Default::default() };
        let store = match factory.context.get_object_store(name).await {
            Ok(store) => store,
            Err(_) => factory.context.create_object_store(config).await?,
        };
        let stream = factory.context.get_stream(format!("OBJ_{name}")).await?;
        Ok(Self { store, stream, prefix: format!("$O.{name}.M.") })
    }

    pub async fn has(&self, name: &str) -> Result<bool> {
        let look = || async {
            match self.store.info(name).await {
                Err(why) if why.kind() == InfoErrorKind::NotFound => Ok(false),
                info => info.map(|object| !object.deleted),
            }
        };
        retry("look for an object", look).await
    }

    pub async fn put(
        &self,
        name: &str,
        mut data: impl AsyncRead + AsyncSeek + Unpin,
    ) -> Result<()> {
        let mut failure = String::new();
        for _ in 0..TRIES {
            // This waits for NATS to be back.
            self.has(name).await?;
            data.rewind().await.map_err(Error::failed)?;
            match self.store.put(name, &mut data).await {
                Ok(_) => return Ok(()),
                Err(why) => failure = why.to_string(),
            }
        }
        Err(unavailable(format!("cannot store an object in NATS: {failure}")))
    }

    /// Returns a reader of an object, which fails if the object stops coming.
    pub async fn get(&self, name: &str) -> Result<Pin<Box<dyn AsyncRead + Send>>> {
        let get = || async {
            match self.store.get(name).await {
                Err(why) if why.kind() == GetErrorKind::NotFound => Ok(None),
                object => object.map(Some),
            }
        };
        let object = retry("fetch an object", get).await?;
        let object = object.ok_or_else(|| Error::failed(format!("NATS no longer has {name}")))?;
        let pieces = ReaderStream::with_capacity(object, 128 << 10);
        let pieces = futures_util::stream::unfold(pieces, async |mut pieces| {
            let next = tokio::time::timeout(RETRY_TIMEOUT, pieces.next()).await;
            Some((next.unwrap_or(Some(Err(io::ErrorKind::TimedOut.into())))?, pieces))
        });
        Ok(Box::pin(StreamReader::new(pieces)))
    }

    /// Removes an object if it can. One that stays behind only takes room.
    pub async fn remove(&self, name: &str) {
        if self.store.delete(name).await.is_ok() {
            // A deleted object's description would stay for ever.
            let _ = self.stream.purge().filter(self.prefix.clone() + &URL_SAFE.encode(name)).await;
        }
    }

    pub async fn names(&self) -> Result<Vec<String>> {
        let decode = |name| String::from_utf8(URL_SAFE.decode(name).ok()?).ok();
        Ok(subjects(&self.stream, &self.prefix).await?.into_iter().filter_map(decode).collect())
    }

    /// Returns `bytes` as a payload, and stores them as an object if a message cannot hold them.
    pub async fn store(&self, bytes: Vec<u8>) -> Result<Payload> {
        if bytes.len() <= MAX_INLINE {
            return Ok(Payload::Inline(bytes));
        }
        let name = token();
        self.put(&name, Cursor::new(bytes)).await.map(|()| Payload::Object(name))
    }

    pub async fn fetch(&self, payload: &Payload) -> Result<Vec<u8>> {
        let name = match payload {
            Payload::Inline(bytes) => return Ok(bytes.clone()),
            Payload::Object(name) => name,
        };
        let mut failure = String::new();
        for _ in 0..TRIES {
            let mut bytes = Vec::new();
            match self.get(name).await?.read_to_end(&mut bytes).await {
                Ok(_) => return Ok(bytes),
                Err(why) => failure = why.to_string(),
            }
        }
        Err(unavailable(format!("cannot fetch an object from NATS: {failure}")))
    }

    pub async fn discard(&self, payload: &Payload) {
        if let Payload::Object(name) = payload {
            self.remove(name).await;
        }
    }
}

/// Returns what follows `prefix` in each of a stream's subjects that has it.
pub async fn subjects(stream: &Stream, prefix: &str) -> Result<Vec<String>> {
    let list = || async {
        let all = stream.info_with_subjects(format!("{prefix}>")).await?;
        all.map_ok(|(subject, _)| subject[prefix.len()..].to_owned()).try_collect().await
    };
    retry("list a stream", list).await
}
