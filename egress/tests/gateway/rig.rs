//! A scripted index, and a guest that speaks raw HTTP.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use rung_egress::{Gateway, Limits, Settings};
use sha2::{Digest, Sha256};
use tokio::io::DuplexStream;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

pub const JSON: &str = "application/vnd.pypi.simple.v1+json";

pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// A server that also acts as a proxy, for itself alone.
#[derive(Clone, Default)]
pub struct Index {
    pub origin: String,
    answers: Arc<Mutex<HashMap<String, Vec<u8>>>>,
    requests_seen: Arc<Mutex<Vec<String>>>,
    finished: Arc<Mutex<usize>>,
}

impl Index {
    pub async fn start() -> Self {
        Self::listen("http", None).await
    }

    /// Starts a server that speaks TLS at once if `scheme` is `https`, and else after a `CONNECT`.
    /// Also returns its certificate.
    pub async fn start_tls(scheme: &str) -> (Self, String) {
        let names = ["127.0.0.1".to_owned(), "index.invalid".to_owned()];
        let made = rcgen::generate_simple_self_signed(names).unwrap();
        let key = rustls::pki_types::PrivateKeyDer::Pkcs8(made.signing_key.serialize_der().into());
        #[expect(deprecated, reason = "the gateway uses ring too")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let config = rustls::ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![made.cert.der().clone()], key)
            .unwrap();
        (Self::listen(scheme, Some(Arc::new(config).into())).await, made.cert.pem())
    }

    async fn listen(scheme: &str, tls: Option<TlsAcceptor>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let origin = format!("{scheme}://{}", listener.local_addr().unwrap());
        let index = Self { origin, ..Self::default() };
        let server = index.clone();
        let tunnel = scheme == "http";
        tokio::spawn(async move {
            while let Ok((mut stream, _)) = listener.accept().await {
                let server = server.clone();
                let tls = tls.clone();
                tokio::spawn(async move {
                    let Some(tls) = tls else { return server.answer(stream).await };
                    if tunnel {
                        server.hear(&mut stream).await?;
                        stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
                    }
                    server.answer(tls.accept(stream).await?).await
                });
            }
        });
        index
    }

    async fn hear(&self, stream: impl AsyncRead + Unpin) -> std::io::Result<String> {
        let mut reader = BufReader::new(stream);
        let mut head = String::new();
        while reader.read_line(&mut head).await? > 2 {}
        self.requests_seen.lock().unwrap().push(head.clone());
        Ok(head)
    }

    async fn answer(&self, mut stream: impl AsyncRead + AsyncWrite + Unpin) -> std::io::Result<()> {
        let head = self.hear(&mut stream).await?;
        let target = head.split(' ').nth(1).unwrap_or_default();
        let answer = self.answers.lock().unwrap().get(target).cloned();
        let answer = answer.unwrap_or_else(|| response("404 Not Found", "", b""));
        if answer.is_empty() {
            std::future::pending::<()>().await;
        }
        stream.write_all(&answer).await?;
        *self.finished.lock().unwrap() += 1;
        stream.shutdown().await
    }

    /// Sets the bytes that answer a target. With none, the server stays silent.
    pub fn raw(&self, target: &str, answer: impl Into<Vec<u8>>) {
        self.answers.lock().unwrap().insert(target.into(), answer.into());
    }

    pub fn put(&self, target: &str, body: impl AsRef<[u8]>) {
        self.raw(target, response("200 OK", "", body.as_ref()));
    }

    pub fn redirect(&self, target: &str, location: &str) {
        self.raw(target, response("302 Found", &format!("Location: {location}\r\n"), b""));
    }

    /// Returns the head of each request so far.
    pub fn requests_seen(&self) -> Vec<String> {
        self.requests_seen.lock().unwrap().clone()
    }

    /// Returns the target of each request so far.
    pub fn targets(&self) -> Vec<String> {
        self.requests_seen().iter().map(|head| head.split(' ').nth(1).unwrap().into()).collect()
    }

    /// Returns how many answers have been sent to their end.
    pub fn finished(&self) -> usize {
        *self.finished.lock().unwrap()
    }

    pub fn url(&self) -> String {
        format!("{}/simple", self.origin)
    }

    pub fn gateway(&self) -> Gateway {
        self.limited(Limits::default())
    }

    pub fn limited(&self, limits: Limits) -> Gateway {
        let mut settings = Settings::from_vars([
            ("RUNG_PIP_INDEX", self.url()),
            ("RUNG_NPM_REGISTRY", format!("{}/registry", self.origin)),
            ("RUNG_DEBIAN_MIRROR", format!("{}/mirror", self.origin)),
        ]);
        settings.limits = limits;
        Gateway::new(settings)
    }
}

pub fn response(status: &str, headers: &str, body: &[u8]) -> Vec<u8> {
    let length = body.len();
    let head = format!("HTTP/1.1 {status}\r\n{headers}Content-Length: {length}\r\n");
    [head.as_bytes(), b"Connection: close\r\n\r\n", body].concat()
}

#[derive(Debug)]
pub struct Answer {
    /// The status, or zero if the connection ended without one.
    pub status: u16,
    pub head: String,
    pub body: String,
}

pub fn connect(gateway: &Gateway) -> DuplexStream {
    let (guest, host) = tokio::io::duplex(64 << 10);
    let gateway = gateway.clone();
    tokio::spawn(async move { gateway.serve(host).await });
    guest
}

/// Serves a gateway to real clients, and returns its origin.
pub async fn listen(gateway: &Gateway) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let gateway = gateway.clone();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let gateway = gateway.clone();
            tokio::spawn(async move { gateway.serve(stream).await });
        }
    });
    origin
}

pub async fn send(gateway: &Gateway, request: &str) -> Answer {
    let mut guest = connect(gateway);
    guest.write_all(request.as_bytes()).await.unwrap();
    guest.shutdown().await.unwrap();
    let mut bytes = Vec::new();
    guest.read_to_end(&mut bytes).await.unwrap();
    let text = String::from_utf8_lossy(&bytes);
    let (head, body) = text.split_once("\r\n\r\n").unwrap_or_default();
    let status = head.split(' ').nth(1).map_or(0, |status| status.parse().unwrap());
    Answer { status, head: head.into(), body: body.into() }
}

pub async fn get(gateway: &Gateway, path: &str) -> Answer {
    send(gateway, &format!("GET {path} HTTP/1.1\r\nHost: guest\r\n\r\n")).await
}

pub async fn get_json(gateway: &Gateway, path: &str) -> serde_json::Value {
    let answer = send(gateway, &format!("GET {path} HTTP/1.1\r\nAccept: {JSON}\r\n\r\n")).await;
    assert!(answer.head.contains(JSON), "{answer:?}");
    serde_json::from_str(&answer.body).unwrap()
}
