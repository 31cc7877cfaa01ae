//! The host's own proxy, where its variables name one.

use std::io;
use std::net::SocketAddr;

use bytes::Bytes;
use http_body_util::Empty;
use hyper::client::conn::http1;
use hyper::header::{self, HeaderValue};
use hyper::{Request, Uri};
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;

use super::Io;
use super::refusal::Refusal;
use super::target::{HTTP_PORT, Target};
use crate::settings::Settings;

/// The host's proxies, with the rules for which hosts are behind each.
pub(super) struct HostProxies(Matcher);

#[derive(Clone)]
pub(super) struct HostProxy {
    at: Target,
    credentials: Option<HeaderValue>,
}

impl HostProxies {
    pub fn new(settings: &Settings) -> Self {
        let text = |name| settings.either_case(name).unwrap_or_default();
        let builder = Matcher::builder().all(text("all_proxy")).no(text("no_proxy"));
        Self(builder.http(text("http_proxy")).https(text("https_proxy")).build())
    }

    pub fn find(&self, target: &Target, secure: bool) -> Result<Option<HostProxy>, Refusal> {
        let scheme = if secure && target.port != HTTP_PORT { "https" } else { "http" };
        let uri = format!("{scheme}://{target}/").parse::<Uri>();
        let uri = uri.map_err(|error| target.connection_error(&error))?;
        let Some(proxy) = self.0.intercept(&uri).filter(|_| !target.host.is_loopback()) else {
            return Ok(None);
        };
        let at = Target::of(proxy.uri()).filter(|_| proxy.uri().scheme_str() == Some("http"));
        let at = at.ok_or_else(|| target.failed("is behind a proxy that has no http:// URL"))?;
        Ok(Some(HostProxy { at, credentials: proxy.basic_auth().cloned() }))
    }
}

impl HostProxy {
    /// Whether the proxy can reach `address`. Another machine's loopback address is not the one
    /// that was granted.
    pub fn can_reach(&self, address: SocketAddr) -> bool {
        !address.ip().is_loopback() || self.at.host.is_loopback()
    }

    /// Opens a tunnel to `address`. The proxy is never sent the name, which it might resolve to
    /// another address.
    pub async fn connect(&self, address: SocketAddr) -> io::Result<Io> {
        let tunnel = self.tunnel(address.to_string()).await;
        tunnel.map_err(|error| io::Error::other(format!("the host's proxy failed: {error}")))
    }

    async fn tunnel(
        &self,
        address: String,
    ) -> Result<Io, Box<dyn std::error::Error + Send + Sync>> {
        let stream = TcpStream::connect((self.at.host.bare(), self.at.port)).await?;
        stream.set_nodelay(true)?;
        let mut request = Request::connect(&address).header(header::HOST, &address);
        if let Some(credentials) = &self.credentials {
            request = request.header(header::PROXY_AUTHORIZATION, credentials);
        }
        let request = request.body(Empty::<Bytes>::new())?;
        let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
        // The set ends the task when it is dropped.
        let mut driver = tokio::task::JoinSet::new();
        driver.spawn(connection.with_upgrades());
        let response = sender.send_request(request).await?;
        if !response.status().is_success() {
            return Err(format!("it answered {}", response.status()).into());
        }
        Ok(Box::pin(TokioIo::new(hyper::upgrade::on(response).await?)))
    }
}
