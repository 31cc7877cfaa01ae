//! Connections: each in a task of its own, and none kept for a client that has stalled or gone.

mod unread;

use std::convert::Infallible;
use std::io;
use std::time::Duration;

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
use tokio::task::JoinSet;

pub use self::unread::read_to_end;

const MAX_CONNECTIONS: u64 = 16_384;
/// The most bytes in a request's head.
const MAX_HEAD: usize = 64 << 10;
/// The wait for a request's head, and for a client to take or acknowledge what it is sent.
const SILENCE: Duration = Duration::from_secs(60);
/// The time for the last answers to be sent.
const PARTING: Duration = Duration::from_secs(2);
/// The silence after which a closing connection is given up, and the same once the server is stopping.
const LINGER: Duration = Duration::from_secs(5);
const LAST_LINGER: Duration = Duration::from_millis(200);

/// Serves `routes` until `stop` is ready. It goes on answering meanwhile, so `stop` can
/// [drain](crate::App::drain) jobs that wait for their callers. `count` is told each answer's status.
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
    let (mut connections, stopping) = (JoinSet::new(), watch::Sender::new(false));
    let mut stop = std::pin::pin!(stop);
    loop {
        tokio::select! {
            () = &mut stop => break,
            Some(_) = connections.join_next() => {}
            accepted = listener.accept(), if (connections.len() as u64) < most => match accepted {
                Ok((socket, _)) => {
                    connections.spawn(converse(socket, routes.clone(), count.clone(), stopping.subscribe()));
                }
                // The kernel is short of memory or descriptors, which passes.
                Err(_) => tokio::time::sleep(Duration::from_millis(20)).await,
            },
        }
    }
    drop(listener);
    stopping.send_replace(true);
    let _ =
        tokio::time::timeout(PARTING, async { while connections.join_next().await.is_some() {} })
            .await;
}

async fn converse(
    socket: TcpStream,
    routes: Router,
    count: impl Fn(u16) + Clone + Send + Sync + 'static,
    mut stopping: watch::Receiver<bool>,
) -> io::Result<()> {
    socket.set_nodelay(true)?;
    sockopt::set_socket_keepalive(&socket, true)?;
    sockopt::set_tcp_keepidle(&socket, SILENCE / 2)?;
    sockopt::set_tcp_keepintvl(&socket, SILENCE / 6)?;
    sockopt::set_tcp_user_timeout(&socket, u32::try_from(SILENCE.as_millis()).unwrap_or(0))?;
    let routes = TowerToHyperService::new(routes);
    let service = service_fn(move |request: Request<Incoming>| {
        let routes = routes.clone();
        let count = count.clone();
        async move {
            let route = |request: Request<Body>| async move {
                let Ok(response) = routes.call(request).await;
                response
            };
            let response = read_to_end(request, route).await;
            count(response.status().as_u16());
            Ok::<_, Infallible>(response)
        }
    });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(SILENCE).max_buf_size(MAX_HEAD);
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
        let silence = if *stopping.borrow() { LAST_LINGER } else { LINGER };
        unread::close(socket, silence).await;
    }
    ended.map_err(io::Error::other)
}
