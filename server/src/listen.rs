//! Connections: each in a task of its own, and none kept for a client that has stalled or gone.

mod unread;

use std::convert::Infallible;
use std::io;
use std::time::{Duration, Instant};

use axum::Router;
use axum::body::Body;
use hyper::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use rustix::net::sockopt;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::{JoinError, JoinSet};

pub(crate) use self::unread::read_to_end;
use crate::RequestId;
use crate::log::answer_request;

const MAX_CONNECTIONS: u64 = 16_384;
/// The most bytes in a request's head.
const MAX_HEAD: usize = 64 << 10;
/// The wait for a request's head, and for a client to take or acknowledge what it is sent.
const CLIENT_TIMEOUT: Duration = Duration::from_secs(60);
/// The time for the last answers to be sent.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(2);
/// The silence after which a closing connection is given up.
const LINGER: Duration = Duration::from_secs(5);
/// Takes the place of [`LINGER`] once the server is stopping.
const SHUTDOWN_LINGER: Duration = Duration::from_millis(200);
/// The least time between two warnings that a connection cannot be accepted.
const WARNING_INTERVAL: Duration = Duration::from_secs(10);

/// Serves `routes` until `stop` is ready. It goes on answering meanwhile, so `stop` can
/// [drain](crate::App::drain) jobs that wait for their callers. `count` is told each answer's
/// status.
pub async fn serve(
    listener: TcpListener,
    routes: Router,
    count: impl Fn(u16) + Clone + Send + Sync + 'static,
    stop: impl Future<Output = ()>,
) {
    let descriptors = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: descriptors, maximum: descriptors });
    // Jobs need descriptors too.
    let most = MAX_CONNECTIONS.min(getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX) / 2);
    let mut connections = JoinSet::new();
    let stopping = watch::Sender::new(false);
    let mut last_warning: Option<Instant> = None;
    let mut stop = std::pin::pin!(stop);
    loop {
        tokio::select! {
            () = &mut stop => break,
            Some(ended) = connections.join_next() => log_end(ended),
            accepted = listener.accept(), if (connections.len() as u64) < most => match accepted {
                Ok((socket, _)) => {
                    connections.spawn(serve_connection(socket, routes.clone(), count.clone(), stopping.subscribe()));
                }
                // The kernel is short of memory or descriptors, which passes.
                Err(error) => {
                    if last_warning.is_none_or(|time| time.elapsed() > WARNING_INTERVAL) {
                        tracing::warn!(%error, "cannot accept a connection");
                        last_warning = Some(Instant::now());
                    }
                    tokio::time::sleep(Duration::from_millis(20)).await;
                }
            },
        }
    }
    drop(listener);
    stopping.send_replace(true);
    let _ = tokio::time::timeout(SHUTDOWN_TIMEOUT, async {
        while connections.join_next().await.is_some() {}
    })
    .await;
}

fn log_end(ended: Result<io::Result<()>, JoinError>) {
    match ended {
        Ok(Ok(())) => {}
        Ok(Err(error)) => {
            // Clients often hang up or leave a connection idle. A request that was cut has its own
            // line.
            let http = error.get_ref().and_then(|inner| inner.downcast_ref::<hyper::Error>());
            let cause = error.to_string();
            if http.is_some_and(|http| http.is_timeout() || http.is_incomplete_message()) {
                tracing::debug!(error = cause, "a connection was dropped");
            } else {
                tracing::info!(error = cause, "a connection was dropped");
            }
        }
        Err(error) => tracing::error!(error = error.to_string(), "a connection's task panicked"),
    }
}

async fn serve_connection(
    socket: TcpStream,
    routes: Router,
    count: impl Fn(u16) + Clone + Send + Sync + 'static,
    mut stopping: watch::Receiver<bool>,
) -> io::Result<()> {
    socket.set_nodelay(true)?;
    sockopt::set_socket_keepalive(&socket, true)?;
    sockopt::set_tcp_keepidle(&socket, CLIENT_TIMEOUT / 2)?;
    sockopt::set_tcp_keepintvl(&socket, CLIENT_TIMEOUT / 6)?;
    sockopt::set_tcp_user_timeout(&socket, u32::try_from(CLIENT_TIMEOUT.as_millis()).unwrap_or(0))?;
    let routes = TowerToHyperService::new(routes);
    let service = service_fn(move |request: Request<Incoming>| {
        let routes = routes.clone();
        let count = count.clone();
        async move {
            let route = |request: Request<Body>| async move {
                let Ok(response) = routes.call(request).await;
                response
            };
            let response = answer_request(RequestId::new(), request, route).await;
            count(response.status().as_u16());
            Ok::<_, Infallible>(response)
        }
    });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(CLIENT_TIMEOUT).max_buf_size(MAX_HEAD);
    let mut connection = builder.serve_connection(TokioIo::new(socket), service).with_upgrades();
    let ended = tokio::select! {
        ended = &mut connection => ended,
        _ = stopping.changed() => {
            std::pin::Pin::new(&mut connection).graceful_shutdown();
            (&mut connection).await
        }
    };
    // An upgraded connection belongs to its route.
    if let Some(socket) = connection.into_parts().map(|parts| parts.io.into_inner()) {
        let silence = if *stopping.borrow() { SHUTDOWN_LINGER } else { LINGER };
        unread::close(socket, silence).await;
    }
    ended.map_err(io::Error::other)
}
