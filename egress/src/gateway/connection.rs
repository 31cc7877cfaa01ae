//! One connection from a guest, from its first request to the end of what that turns into.

use std::convert::Infallible;
use std::sync::Arc;

use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::{Method, Request, header};
use hyper_util::rt::{TokioIo, TokioTimer};
use rung_wire::layout::TOOLS_PATH;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, BufReader};
use tracing::Instrument;

use super::Gateway;
use crate::net::{AfterUpgrade, ConnectionState, Io, Proxy, Scope, Target};
use crate::registry::StandIn;
use crate::response::{self, Response};
use crate::route::READ_ONLY;

/// The most bytes in a request's headers.
const MAX_HEADERS: usize = 32 << 10;

impl Gateway {
    /// Serves one HTTP/1.1 connection from a guest, to its end. The runtime needs I/O and timers.
    /// Dropping the future closes whatever the proxy has opened for it.
    pub async fn serve(&self, stream: impl AsyncRead + AsyncWrite + Send + 'static) {
        let _counted = self.job.guest_connections.clone();
        let time = self.shared.settings.limits.connection_time;
        // A guest's connection may end in any way, and what matters has been reported already.
        let served = Box::pin(self.serve_upgrades(Box::pin(stream)));
        if tokio::time::timeout(time, served.instrument(self.job.span())).await.is_err() {
            tracing::debug!(limit = ?time, "closed a guest's connection at its time limit");
        }
    }

    /// Serves a connection and each tunnel that it is upgraded to. A tunnel can carry HTTP again,
    /// which is then served in the tunnel's scope.
    async fn serve_upgrades(&self, guest: Io) -> Option<Infallible> {
        let mut state = Arc::new(ConnectionState::new(Scope::Open, None));
        let mut guest = BufReader::new(guest);
        let silence = self.shared.settings.limits.guest_silence;
        let first = tokio::time::timeout(silence, guest.fill_buf()).await.ok()?.ok()?;
        // A tool call is dropped if its guest hangs up. Other clients close their half and still
        // read.
        let is_call = first.starts_with(format!("POST {TOOLS_PATH} ").as_bytes());
        let mut guest: Io = Box::pin(guest);
        loop {
            if let Err(error) = self.serve_http(guest, state.clone(), !is_call).await {
                tracing::debug!(?error, "a guest's connection broke off");
                return None;
            }
            let (upgrade, after_upgrade) = state.take_upgrade()?;
            let upgraded = Box::pin(TokioIo::new(upgrade.await.ok()?));
            let (inner, inner_state) = self.proxy().run_upgraded(upgraded, after_upgrade).await?;
            guest = inner;
            state = Arc::new(inner_state);
        }
    }

    async fn serve_http(
        &self,
        guest: Io,
        state: Arc<ConnectionState>,
        half_close: bool,
    ) -> hyper::Result<()> {
        let gateway = self.clone();
        let service = hyper::service::service_fn(move |request| {
            let gateway = gateway.clone();
            let state = state.clone();
            let span = gateway.job.span();
            async move { Ok::<_, Infallible>(gateway.answer(request, &state).await) }
                .instrument(span)
        });
        http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(self.shared.settings.limits.guest_silence)
            .max_buf_size(MAX_HEADERS)
            .half_close(half_close)
            .preserve_header_case(true)
            // Otherwise hyper copies a page, and frees its slot before the guest has read it.
            .writev(true)
            .serve_connection(TokioIo::new(guest), service)
            .with_upgrades()
            .await
    }

    async fn answer(&self, mut request: Request<Incoming>, state: &ConnectionState) -> Response {
        let is_connect = request.method() == Method::CONNECT;
        let to_gateway = Target::of(request.uri()).is_some_and(|target| target.is_gateway());
        let is_local = to_gateway || request.uri().authority().is_none();
        match &state.scope {
            // Some clients tunnel everything, even to the proxy's own address.
            Scope::Open if is_connect && to_gateway => {
                state.set_upgrade(hyper::upgrade::on(&mut request), AfterUpgrade::Packages);
                response::empty()
            }
            Scope::Open
                if is_local
                    && request.method() == Method::POST
                    && request.uri().path() == TOOLS_PATH =>
            {
                self.answer_call(request).await
            }
            Scope::Open if !is_connect && is_local => self.answer_for_packages(request).await,
            Scope::Packages => self.answer_for_packages(request).await,
            Scope::Open => self.answer_for_host(request, state).await,
            Scope::StandIn(stand_in, _) => self.answer_as(stand_in, request, state).await,
            Scope::Tunnel(_) => self.proxy().answer(request, state).await,
        }
    }

    /// Answers a request that names a host, which may be a registry that the gateway stands in for.
    async fn answer_for_host(
        &self,
        mut request: Request<Incoming>,
        state: &ConnectionState,
    ) -> Response {
        let is_connect = request.method() == Method::CONNECT;
        let can_answer = !is_connect || self.job.access.authority.is_some();
        let stand_in = match Target::of(request.uri()).filter(|_| can_answer) {
            Some(target) => self.stand_in(target, request.headers()).await,
            None => None,
        };
        match stand_in {
            Some(stand_in) if is_connect => {
                state
                    .set_upgrade(hyper::upgrade::on(&mut request), AfterUpgrade::StandIn(stand_in));
                response::empty()
            }
            Some(stand_in) => self.answer_as(&stand_in, request, state).await,
            None => self.proxy().answer(request, state).await,
        }
    }

    async fn answer_as(
        &self,
        stand_in: &StandIn,
        request: Request<Incoming>,
        state: &ConnectionState,
    ) -> Response {
        let user_agent = request.headers().get(header::USER_AGENT);
        let user_agent = user_agent.and_then(|value| value.to_str().ok()).unwrap_or_default();
        match (request.method().clone(), stand_in.route(request.uri().path(), user_agent)) {
            (Method::GET, Some((route, links))) => {
                self.answer_route(Ok(route), request.headers(), links).await
            }
            // uv asks so before it reads part of a wheel, and then fetches the whole.
            (Method::HEAD, Some((_, links))) => {
                self.answer_route(Err(READ_ONLY), request.headers(), links).await
            }
            _ => self.proxy().answer(request, state).await,
        }
    }

    pub(super) fn proxy(&self) -> Proxy<'_> {
        Proxy { job: &self.job, settings: &self.shared.settings, dialer: &self.shared.dialer }
    }
}
