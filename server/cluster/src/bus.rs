//! The connection to NATS, and what rung keeps in JetStream.

use std::fmt::Display;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_nats::connection::State;
use async_nats::jetstream::{self, kv, stream};
use async_nats::{Client, ConnectOptions, Event, HeaderMap, Message, ServerAddr};
use axum::body::Bytes;
use bincode::{Decode, Encode};
use rung_api::{ErrorCode, Hint};
use rung_server::RequestId;
use rung_server::log::REQUEST_ID_HEADER;

use crate::ledger::Ledger;
use crate::objects::Objects;
use crate::queue::Queue;
use crate::records::Records;
use crate::{Error, Result};

/// How long a step is tried again, which outlasts a restart of NATS.
pub const RETRY_TIMEOUT: Duration = Duration::from_secs(30);
/// The wait for one reply.
const REPLY_TIMEOUT: Duration = Duration::from_secs(4);
pub const RETRY_INTERVAL: Duration = Duration::from_millis(200);
/// What a message must be able to hold.
const LEAST_PAYLOAD: usize = 512 << 10;

/// How to reach NATS.
#[derive(Clone, Default)]
pub struct Login {
    /// The NATS servers, with commas between them. The first may have a user and password, or a
    /// token.
    pub urls: String,
    /// A `.creds` file.
    pub credentials: Option<PathBuf>,
    /// The authority of NATS's certificate, if that is not one of the host's.
    pub authority: Option<PathBuf>,
    /// This client's certificate and key.
    pub identity: Option<(PathBuf, PathBuf)>,
    /// The copies of each stream that this login is the first to make.
    pub replicas: usize,
}

/// A connection to a cluster.
pub struct Bus {
    pub(crate) client: Client,
    pub(crate) documents: kv::Store,
    /// For work that can start in wasm.
    pub(crate) any: Queue,
    /// For work that needs a VM.
    pub(crate) native: Queue,
    pub(crate) ledger: Ledger,
    pub(crate) records: Records,
    /// Paused sessions and their parts.
    pub(crate) paused: Objects,
    /// What is too large for a message.
    pub(crate) payloads: Objects,
}

/// Makes what is missing in JetStream.
pub(crate) struct StreamFactory {
    pub context: jetstream::Context,
    pub replicas: usize,
}

impl Login {
    fn options(&self, first: &ServerAddr) -> std::io::Result<ConnectOptions> {
        let mut options = ConnectOptions::new()
            .name("rung")
            .request_timeout(Some(REPLY_TIMEOUT))
            .ping_interval(Duration::from_secs(5))
            .reconnect_delay_callback(|tries| {
                RETRY_INTERVAL * u32::try_from(tries.clamp(1, 6) - 1).unwrap_or(5)
            })
            .event_callback(async |event| {
                if !matches!(event, Event::Connected | Event::ClientError(_) | Event::Closed) {
                    tracing::warn!(
                        event = event.to_string(),
                        "the connection to NATS has a problem"
                    );
                }
            });
        let decode = |text| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into();
        options = match (first.username().map(decode), first.password().map(decode)) {
            (Some(user), Some(password)) => options.user_and_password(user, password),
            (Some(token), None) => options.token(token),
            _ => options,
        };
        let read = |path: &PathBuf| {
            std::fs::read_to_string(path)
                .map_err(|why| std::io::Error::other(format!("{}: {why}", path.display())))
        };
        if let Some(path) = &self.credentials {
            options = options.credentials(&read(path)?)?;
        }
        if let Some(path) = &self.authority {
            options = read(path).map(|_| options.add_root_certificates(path.clone()))?;
        }
        if let Some((certificate, key)) = self.identity.clone() {
            read(&certificate).and(read(&key))?;
            options = options.add_client_certificate(certificate, key);
        }
        let needs_tls = self.authority.is_some() || self.identity.is_some();
        Ok(if needs_tls { options.require_tls(true) } else { options })
    }
}

impl Bus {
    /// Connects, and makes the streams if this is the cluster's first member.
    pub async fn connect(login: &Login) -> Result<Arc<Self>> {
        let servers = login.urls.split(',').map(|url| url.trim().parse::<ServerAddr>());
        let servers = servers.collect::<std::io::Result<Vec<_>>>().map_err(|_| {
            Error::denied("the cluster's address is not a NATS URL")
                .hint("use nats://HOST:PORT or tls://HOST:PORT")
        })?;
        let options = login.options(&servers[0]).map_err(Error::denied)?;
        let place = format!("NATS at {}:{}", servers[0].host(), servers[0].port());
        let client = options.connect(servers).await;
        let client = client.map_err(|why| Error::failed(format!("cannot use {place}: {why}")))?;
        if !client.server_info().jetstream {
            return Err(Error::denied(format!("{place} has no JetStream"))
                .hint(Hint::operator("start it with `--jetstream --store_dir DIR`")));
        } else if client.max_payload() < LEAST_PAYLOAD {
            return Err(Error::denied(format!("{place} has a max_payload under 512K")));
        }
        let mut context = jetstream::new(client.clone());
        context.set_timeout(REPLY_TIMEOUT);
        let made = Self::make(client, &StreamFactory { context, replicas: login.replicas }).await;
        made.map(Arc::new).map_err(|why| Error::failed(format!("cannot set up {place}: {why}")))
    }

    async fn make(
        client: Client,
        factory: &StreamFactory,
    ) -> std::result::Result<Self, async_nats::Error> {
        Ok(Self {
            client,
            documents: factory.bucket("rung_cluster", Duration::ZERO).await?,
            any: Queue::open(factory, "any").await?,
            native: Queue::open(factory, "native").await?,
            ledger: Ledger::open(factory).await?,
            records: Records::open(factory).await?,
            paused: Objects::open(factory, "rung_paused", Duration::ZERO).await?,
            payloads: Objects::open(factory, "rung_cargo", Duration::from_hours(24)).await?,
        })
    }

    pub(crate) fn is_connected(&self) -> bool {
        self.client.connection_state() == State::Connected
    }

    pub(crate) fn queue(&self, needs_linux: bool) -> &Queue {
        if needs_linux { &self.native } else { &self.any }
    }
}

impl StreamFactory {
    /// Opens a bucket whose entries last for `max_age`, or for ever if that is zero.
    pub async fn bucket(
        &self,
        name: &str,
        max_age: Duration,
    ) -> std::result::Result<kv::Store, async_nats::Error> {
        // The client's own way fails on NATS 2.9, forbids removing an entry outright, and allows
        // direct reads, which a replica that is behind may answer.
        let config = stream::Config {
            name: format!("KV_{name}"),
            subjects: vec![format!("$KV.{name}.>")],
            max_messages_per_subject: 1,
            max_age,
            allow_rollup: true,
            discard: stream::DiscardPolicy::New,
            num_replicas: self.replicas,
            ..Default::default()
        };
        self.context.get_or_create_stream(config).await?;
        Ok(self.context.get_key_value(name).await?)
    }
}

pub fn unavailable(message: impl ToString) -> Error {
    Error::new(ErrorCode::Unavailable, message)
}

/// Tries a step until it works or [`RETRY_TIMEOUT`] is over. A try that seemed to fail may have
/// been carried out, so doing it twice must do no harm.
pub async fn retry<T, E: Display, F>(what: &'static str, mut step: impl FnMut() -> F) -> Result<T>
where
    F: Future<Output = std::result::Result<T, E>>,
{
    let start = Instant::now();
    let mut has_failed = false;
    loop {
        match step().await {
            Ok(value) => return Ok(value),
            Err(why) if start.elapsed() > RETRY_TIMEOUT => {
                return Err(unavailable(format!("cannot {what} through NATS: {why}")));
            }
            Err(why) if has_failed => {
                tracing::debug!(error = why.to_string(), "still cannot {what}")
            }
            Err(why) => {
                has_failed = true;
                tracing::warn!(error = why.to_string(), "cannot {what} through NATS; trying again");
            }
        }
        tokio::time::sleep(RETRY_INTERVAL).await;
    }
}

/// Logs the failure of a step that is repeated for ever, only when its cause is new.
#[derive(Default)]
pub struct RepeatedFailure(Option<String>);

impl RepeatedFailure {
    /// Returns the step's value, if it has worked.
    pub fn check<T>(&mut self, what: &'static str, result: Result<T, impl Display>) -> Option<T> {
        let cause = result.as_ref().err().map(ToString::to_string);
        if cause.is_some() && cause != self.0 {
            tracing::warn!(error = cause, "cannot {what}; trying again");
        }
        self.0 = cause;
        result.ok()
    }
}

/// Returns the headers that pass the current request's id on to another member.
pub fn request_id_headers() -> HeaderMap {
    let mut headers = HeaderMap::new();
    if let Some(id) = RequestId::current() {
        headers.insert(REQUEST_ID_HEADER, id.to_string());
    }
    headers
}

/// Returns the request id that another member has passed on, or else a new one.
pub fn request_id_in(message: &Message) -> RequestId {
    let given = message.headers.as_ref().and_then(|headers| headers.get(REQUEST_ID_HEADER));
    given.and_then(|id| id.as_str().parse().ok()).map_or_else(RequestId::new, RequestId)
}

/// The first byte of each message between members.
const PROTOCOL: u8 = 1;

pub fn encode(value: &impl Encode) -> Bytes {
    let bytes = bincode::encode_to_vec((PROTOCOL, value), bincode::config::standard());
    bytes.unwrap_or_default().into()
}

pub fn decode<T: Decode<()>>(bytes: &[u8]) -> Result<T> {
    let Some((&PROTOCOL, rest)) = bytes.split_first() else {
        return Err(Error::failed("the cluster has a member of another version of rung"));
    };
    let config = bincode::config::standard().with_limit::<{ 1 << 31 }>();
    bincode::decode_from_slice(rest, config).map(|(value, _)| value).map_err(Error::failed)
}
