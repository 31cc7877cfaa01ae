//! HTTP and WebSocket passed on, to a port in a session's VM or to a worker.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::Request;
use axum::http::{HeaderMap, HeaderValue, StatusCode, Version, header};
use axum::response::Response;
use hyper_util::rt::TokioIo;
use rung_api::{Errno, ErrorCode};
use rung_scheduler::GATEWAY_PORT;
use tokio::io::{AsyncRead, AsyncWrite};

use crate::keys::PREFIXES;
use crate::{Error, Result, ServerSession, errors, log};

impl ServerSession {
    /// Passes a request on to a port in the session's VM, with its own path and without rung's key.
    pub async fn forward(self: &Arc<Self>, port: u16, mut request: Request) -> Result<Response> {
        // Behind that port are the operator's package indexes and the caller's tools.
        if port == GATEWAY_PORT {
            return Err(errors::forbidden(format!("port {port} is rung's own in every sandbox"))
                .hint("have the server listen on another port"));
        }
        let unreachable =
            |why: &str| Error::new(ErrorCode::Unreachable, format!("port {port}: {why}"));
        let tunnel = match self.handle()?.connect(port).await {
            Err(error) if error.errno == Some(Errno::ECONNREFUSED) => {
                return Err(unreachable("nothing listens there")
                    .hint("start a server as a background command"));
            }
            other => other?,
        };
        rewrite_headers(request.headers_mut(), port);
        relay(tunnel, request, self.in_use()).await.map_err(|why| unreachable(&why.to_string()))
    }
}

/// Sends one request down a connection, and any upgrade after it. `held` is dropped when that ends.
pub async fn relay(
    connection: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    mut request: Request,
    held: impl Send + Sync + 'static,
) -> hyper::Result<Response> {
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(connection)).await?;
    let held = Arc::new(held);
    let held_by_connection = held.clone();
    log::spawn(async move {
        let _held = held_by_connection;
        if let Err(error) = connection.with_upgrades().await {
            tracing::debug!(error = error.to_string(), "a relayed connection failed");
        }
    });

    let outer = hyper::upgrade::on(&mut request);
    let target = request.uri().path_and_query().cloned();
    *request.uri_mut() = target.map(Into::into).unwrap_or_default();
    let mut response = sender.send_request(request).await?;
    if response.status() == StatusCode::SWITCHING_PROTOCOLS {
        let inner = hyper::upgrade::on(&mut response);
        tokio::spawn(async move {
            let _held = held;
            let (outer, inner) = tokio::try_join!(outer, inner).ok()?;
            tokio::io::copy_bidirectional(&mut TokioIo::new(outer), &mut TokioIo::new(inner))
                .await
                .ok()
        });
    } else {
        for name in ["connection", "keep-alive", "transfer-encoding"] {
            response.headers_mut().remove(name);
        }
    }
    *response.version_mut() = Version::HTTP_11;
    Ok(response.map(Body::new))
}

/// Removes rung's key, and addresses the request to `port` of the sandbox.
fn rewrite_headers(headers: &mut HeaderMap, port: u16) {
    let is_key = |value: &HeaderValue| {
        let text = String::from_utf8_lossy(value.as_bytes());
        PREFIXES.iter().any(|prefix| text.contains(prefix))
    };
    for name in ["authorization", "x-api-key"] {
        if headers.get_all(name).iter().any(is_key) {
            headers.remove(name);
        }
    }
    // A development server refuses any other name.
    let own = HeaderValue::try_from(format!("localhost:{port}")).ok();
    if let Some(former) = own.and_then(|own| headers.insert(header::HOST, own)) {
        headers.insert("x-forwarded-host", former);
    }
}
