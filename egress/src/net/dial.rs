//! Connecting to a granted host, at an address that has been checked.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use rung_api::Hint;
use rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use tokio::sync::OnceCell;
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

use super::address::may_reach;
use super::host_proxy::{HostProxies, HostProxy};
use super::meter::{Metered, bytes_left};
use super::permit::Permit;
use super::refusal::Refusal;
use super::target::{Host, Target};
use super::{Io, Proxy};
use crate::failure::run_blocking;
use crate::notice::{Cap, Notice};
use crate::settings::Settings;
use crate::transport;

/// How many of a name's addresses are tried.
const MAX_ADDRESSES: usize = 8;
/// How long one address is tried alone, before the next is tried beside it.
const FALLBACK_DELAY: Duration = Duration::from_millis(300);

/// The host's proxies and the TLS settings, which all jobs share.
pub(crate) struct Dialer {
    host_proxies: HostProxies,
    tls: OnceCell<TlsConnector>,
}

impl Dialer {
    pub fn new(settings: &Settings) -> Self {
        Self { host_proxies: HostProxies::new(settings), tls: OnceCell::new() }
    }
}

impl Proxy<'_> {
    /// Opens a TCP connection to the permit's target. Its traffic counts against the job's caps.
    pub(super) async fn dial(self, permit: &Permit) -> Result<Io, Refusal> {
        let target = &permit.target;
        if bytes_left(self.job) == 0 {
            return Err(Refusal::Cap(Cap::Bytes));
        }
        let place = self.job.connections.clone().try_acquire_owned().map_err(|_| {
            let limit = self.settings.limits.connections;
            target.failed(format!("must wait: the job has {limit} connections open"))
        })?;
        let connect = async {
            let addresses = self.addresses(target).await?;
            self.job
                .notify_once(Notice::Allowed { host: target.host.to_string(), port: target.port });
            let host_proxy = self.dialer.host_proxies.find(target, permit.secure)?;
            first_to_answer(addresses, host_proxy)
                .await
                .map_err(|error| target.connection_error(&error))
        };
        let stream = self.with_timeout(target, connect).await?;
        Ok(Box::pin(Metered { stream, job: self.job.clone(), _place: place }))
    }

    /// Speaks TLS on `stream`, once the server has proved that it is `target`.
    pub(super) async fn secure(self, target: &Target, stream: Io) -> Result<Io, Refusal> {
        let set_up = || {
            let settings = self.settings.clone();
            run_blocking(move || {
                let mut config = transport::tls(&settings, &["SSL_CERT_FILE"], &[])?;
                config.alpn_protocols = vec![b"http/1.1".into()];
                Ok(TlsConnector::from(Arc::new(config)))
            })
        };
        let connector = self.dialer.tls.get_or_try_init(set_up).await;
        let connector = connector.map_err(|failure| target.connection_error(&failure))?;
        let name = ServerName::try_from(target.host.bare())
            .map_err(|error| target.connection_error(&error))?;
        let handshake = async {
            connector.connect(name, stream).await.map_err(|error| target.connection_error(&error))
        };
        Ok(Box::pin(self.with_timeout(target, handshake).await?))
    }

    async fn with_timeout<T>(
        self,
        target: &Target,
        step: impl Future<Output = Result<T, Refusal>>,
    ) -> Result<T, Refusal> {
        let time = self.settings.limits.index_silence;
        timeout(time, step).await.map_err(|_| target.failed(format!("was silent for {time:?}")))?
    }

    /// Returns the addresses at which a granted target may be reached. If the guest names an
    /// address, that address itself was granted.
    async fn addresses(self, target: &Target) -> Result<Vec<SocketAddr>, Refusal> {
        let at = |address: IpAddr| SocketAddr::new(address.to_canonical(), target.port);
        let name = match &target.host {
            Host::Address(address) => return Ok(vec![at(*address)]),
            Host::Localhost => {
                return Ok(vec![at(Ipv4Addr::LOCALHOST.into()), at(Ipv6Addr::LOCALHOST.into())]);
            }
            Host::Name(name) => name.clone(),
        };
        let slot = self.job.lookup_slots.clone().acquire_owned().await.ok();
        let resolver = self.settings.resolver.clone();
        // A look-up cannot be cancelled, so it keeps its slot for as long as it runs.
        let lookup = tokio::task::spawn_blocking(move || {
            let _slot = slot;
            resolver(&name)
        });
        let found = lookup.await.map_err(io::Error::other).and_then(|found| found);
        let found = found.map_err(|error| target.failed(format!("cannot be resolved: {error}")))?;

        let found = found.into_iter().map(at);
        let (mut allowed, refused): (Vec<_>, Vec<_>) =
            found.partition(|address| may_reach(&self.job.access.rules, *address));
        if let ([], [address, ..]) = (&allowed[..], &refused[..]) {
            return Err(target.denied(Hint::AllowAddress(address.to_string())));
        }
        allowed.truncate(MAX_ADDRESSES);
        Ok(allowed)
    }
}

/// Tries the addresses in order, without letting a silent one hold up the rest.
async fn first_to_answer(
    addresses: Vec<SocketAddr>,
    host_proxy: Option<HostProxy>,
) -> io::Result<Io> {
    let mut waiting = addresses.into_iter();
    let mut attempts = JoinSet::new();
    let mut failure = None;
    loop {
        if let Some(address) = waiting.next() {
            attempts.spawn(connect(address, host_proxy.clone()));
        }
        match timeout(FALLBACK_DELAY, attempts.join_next()).await {
            Ok(Some(ended)) => match ended? {
                Ok(stream) => return Ok(stream),
                Err(error) => failure = failure.or(Some(error)),
            },
            Ok(None) => {
                return Err(failure.unwrap_or_else(|| io::Error::other("it has no address")));
            }
            Err(_still_trying) => {}
        }
    }
}

async fn connect(address: SocketAddr, host_proxy: Option<HostProxy>) -> io::Result<Io> {
    if let Some(host_proxy) = host_proxy.filter(|host_proxy| host_proxy.can_reach(address)) {
        return host_proxy.connect(address).await;
    }
    let stream = TcpStream::connect(address).await?;
    stream.set_nodelay(true)?;
    Ok(Box::pin(stream))
}
