//! Tunnels: passed on as they are, or opened so that each request in them can be checked.

use std::io::{self, Cursor};
use std::sync::Arc;

use hyper::Request;
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use super::permit::Permit;
use super::refusal::Refusal;
use super::sniff::{Protocol, Sniffer};
use super::state::{AfterUpgrade, ConnectionState, Scope};
use super::target::{Host, Target};
use super::{Io, Proxy};
use crate::failure::sanitize;
use crate::registry::StandIn;
use crate::response::{self, Response};

/// The buffer's size for each direction. Pages that are never written to cost no memory.
const BUFFER: usize = 256 << 10;
/// A TLS record with the fatal alert `access_denied`.
const ACCESS_DENIED: [u8; 7] = [21, 3, 3, 0, 2, 2, 49];

impl Proxy<'_> {
    pub(super) async fn open_tunnel(
        self,
        mut request: Request<Incoming>,
        permit: Permit,
        state: &ConnectionState,
    ) -> Result<Response, Refusal> {
        // An inspected host hears nothing until a request has passed.
        let server = if permit.is_inspected() { None } else { Some(self.dial(&permit).await?) };
        state.set_upgrade(hyper::upgrade::on(&mut request), AfterUpgrade::Tunnel(permit, server));
        Ok(response::empty())
    }

    /// Relays an upgraded connection to its end, or returns the HTTP connection inside it for the
    /// caller to serve.
    pub async fn run_upgraded(
        self,
        guest: Io,
        after_upgrade: AfterUpgrade,
    ) -> Option<(Io, ConnectionState)> {
        match after_upgrade {
            AfterUpgrade::Packages => Some((guest, ConnectionState::new(Scope::Packages, None))),
            AfterUpgrade::Tunnel(permit, server) => self
                .tunnel(guest, permit, server)
                .await
                .inspect_err(|error| tracing::debug!(kind = ?error.kind(), "a tunnel broke off"))
                .ok()?,
            AfterUpgrade::StandIn(stand_in) => self
                .stand_in(guest, stand_in)
                .await
                .inspect_err(|error| tracing::debug!(kind = ?error.kind(), "a tunnel broke off"))
                .ok()?,
            AfterUpgrade::Socket(server) => {
                let server = Box::pin(TokioIo::new(server.await.ok()?));
                if let Err(error) = splice(guest, &[], server, &[]).await {
                    tracing::debug!(kind = ?error.kind(), "a WebSocket broke off");
                }
                None
            }
        }
    }

    async fn tunnel(
        self,
        mut guest: Io,
        mut permit: Permit,
        mut server: Option<Io>,
    ) -> io::Result<Option<(Io, ConnectionState)>> {
        let silence_timeout = self.settings.limits.guest_silence;
        // The web's ports are shared by many hosts, so there the guest must name the granted one.
        let is_free = server.is_some() && !permit.target.is_web();
        let mut sniffer = Sniffer::default();
        let protocol = match server.as_mut().filter(|_| is_free) {
            Some(server) => timeout(silence_timeout, sniffer.watch(&mut guest, server)).await??,
            None => timeout(silence_timeout, sniffer.read(&mut guest)).await??,
        };
        let Sniffer { seen, sent, greeting } = sniffer;

        let refusal = match &protocol {
            Protocol::Tls(name) => check_name(&permit.target, name.as_deref()).err(),
            Protocol::BrokenTls => Some(permit.target.denied("its TLS hello cannot be read")),
            Protocol::Other if !is_free => {
                Some(permit.target.denied("only HTTP and TLS may go through this tunnel"))
            }
            Protocol::Http | Protocol::Other => None,
        };
        if let Some(refusal) = refusal {
            return self.reject(guest, refusal).await;
        }
        match (protocol, server) {
            (Protocol::Http, server) => {
                permit.secure = false;
                // A server that has had the start of a request line must not get a second.
                let server = server.filter(|_| sent == 0);
                Ok(Some((rewind(guest, seen), ConnectionState::new(Scope::Tunnel(permit), server))))
            }
            (_, Some(server)) => {
                splice(guest, &seen[sent..], server, &greeting).await.map(|()| None)
            }
            (_, None) => {
                let inner = self.end_tls(rewind(guest, seen), &permit.target).await?;
                Ok(inner.map(|inner| (inner, ConnectionState::new(Scope::Tunnel(permit), None))))
            }
        }
    }

    /// Opens a tunnel that leads to no server, and returns the HTTP connection inside it.
    async fn stand_in(
        self,
        mut guest: Io,
        stand_in: StandIn,
    ) -> io::Result<Option<(Io, ConnectionState)>> {
        let target = &stand_in.target;
        let mut sniffer = Sniffer::default();
        let protocol =
            timeout(self.settings.limits.guest_silence, sniffer.read(&mut guest)).await??;
        let guest = rewind(guest, sniffer.seen);
        let (inner, secure) = match protocol {
            Protocol::Http => (Some(guest), false),
            Protocol::Tls(_) => (self.end_tls(guest, target).await?, true),
            Protocol::BrokenTls | Protocol::Other => {
                let refusal = target.denied("only HTTP and TLS may go through this tunnel");
                return self.reject(guest, refusal).await;
            }
        };
        let state = ConnectionState::new(Scope::StandIn(stand_in, secure), None);
        Ok(inner.map(|inner| (inner, state)))
    }

    /// Answers a guest's TLS as `target`, and returns the connection inside it.
    async fn end_tls(self, guest: Io, target: &Target) -> io::Result<Option<Io>> {
        match self.acceptor(target) {
            Ok(acceptor) => {
                let accepted = timeout(self.settings.limits.guest_silence, acceptor.accept(guest));
                Ok(Some(Box::pin(accepted.await??)))
            }
            Err(refusal) => self.reject(guest, refusal).await,
        }
    }

    fn acceptor(self, target: &Target) -> Result<TlsAcceptor, Refusal> {
        let authority = self.job.access.authority.as_ref();
        let authority = authority.ok_or_else(|| {
            target.denied("its requests must be checked, but the job has no certificate authority")
        })?;
        let config = authority.server(target.host.bare());
        Ok(Arc::new(config.map_err(|failure| target.denied(sanitize(&failure.cause)))?).into())
    }

    /// Ends a tunnel with a TLS alert. It is too late for an HTTP answer, so only the hooks learn
    /// the reason.
    async fn reject<T>(self, mut guest: Io, refusal: Refusal) -> io::Result<Option<T>> {
        refusal.report(self.job);
        guest.write_all(&ACCESS_DENIED).await?;
        guest.shutdown().await.map(|()| None)
    }
}

/// Checks that a TLS hello names the tunnel's host. For an address it must name nothing.
fn check_name(target: &Target, name: Option<&str>) -> Result<(), Refusal> {
    match name {
        None if matches!(target.host, Host::Address(_)) => Ok(()),
        None => Err(target.denied("its TLS hello names no host")),
        Some(name) if Host::parse(name).as_ref() == Some(&target.host) => Ok(()),
        Some(name) => Err(target.denied(format!("its TLS hello names {}", sanitize(name)))),
    }
}

/// Returns `guest` with the bytes that were already `seen` put back in front.
fn rewind(guest: Io, seen: Vec<u8>) -> Io {
    let (reader, writer) = tokio::io::split(guest);
    Box::pin(tokio::io::join(Cursor::new(seen).chain(reader), writer))
}

/// Passes on what each side has already said, and then all the rest.
async fn splice(mut guest: Io, seen: &[u8], mut server: Io, greeting: &[u8]) -> io::Result<()> {
    server.write_all(seen).await?;
    guest.write_all(greeting).await?;
    tokio::try_join!(server.flush(), guest.flush())?;
    tokio::io::copy_bidirectional_with_sizes(&mut guest, &mut server, BUFFER, BUFFER)
        .await
        .map(drop)
}
