//! A web site on loopback, and a job that reaches it through the proxy.

use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex};

use rung_egress::{Access, Authority, Gateway, Limits, Notice, Secret, Settings};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tempfile::TempDir;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpListener;
use tokio_rustls::{TlsAcceptor, TlsConnector};

use crate::hooks::RecordingHooks;
use crate::rig::{Answer, connect, response};

pub const VALUE: &str = "s3cr3t/Value+0123";

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}
pub type Io = Box<dyn Stream>;

fn provider() -> Arc<CryptoProvider> {
    #[expect(deprecated, reason = "the gateway uses ring too")]
    let provider = rustls::crypto::ring::default_provider();
    Arc::new(provider)
}

/// Reads up to and including `end`, or all there is.
pub async fn read_until(stream: &mut Io, end: &str) -> String {
    let mut text = String::new();
    while !text.ends_with(end)
        && let Ok(byte) = stream.read_u8().await
    {
        text.push(byte.into());
    }
    text
}

pub async fn read_head(stream: &mut Io) -> String {
    read_until(stream, "\r\n\r\n").await
}

pub async fn write(stream: &mut Io, text: impl AsRef<[u8]>) {
    stream.write_all(text.as_ref()).await.unwrap();
    stream.flush().await.unwrap();
}

/// Sends one request and reads to the end of the connection. Chunks are joined.
pub async fn ask(mut stream: Io, line: &str, headers: &str) -> Answer {
    write(&mut stream, format!("{line} HTTP/1.1\r\nConnection: close\r\n{headers}\r\n")).await;
    let head = read_head(&mut stream).await;
    let mut body = read_until(&mut stream, "\0").await;
    if head.to_lowercase().contains("transfer-encoding: chunked") {
        let mut rest = std::mem::take(&mut body);
        while let Some((size, after)) = rest.split_once("\r\n") {
            let (chunk, after) = after.split_at(usize::from_str_radix(size, 16).unwrap());
            body += chunk;
            rest = after[2..].into();
        }
    }
    let status = head.split(' ').nth(1).map_or(0, |status| status.parse().unwrap());
    Answer { status, head, body }
}

pub async fn start_tls(stream: Io, name: &str, trusted: &str) -> std::io::Result<Io> {
    let mut roots = rustls::RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(trusted.as_bytes()).unwrap()).unwrap();
    let config = rustls::ClientConfig::builder_with_provider(provider());
    let config = config.with_safe_default_protocol_versions().unwrap();
    let config = Arc::new(config.with_root_certificates(roots).with_no_client_auth());
    let name = name.to_owned().try_into().unwrap();
    Ok(Box::new(TlsConnector::from(config).connect(name, stream).await?))
}

/// A test site, whose certificate is for `api.test`, `other.test` and `127.0.0.1`.
pub struct Site {
    pub port: u16,
    pub certificate: String,
    requests_seen: Arc<Mutex<Vec<String>>>,
}

impl Site {
    /// Starts a site that passes each connection to `serve`.
    pub async fn start<F: Future<Output = ()> + Send>(
        secure: bool,
        serve: impl Fn(Io) -> F + Send + Sync + 'static,
    ) -> Self {
        let names = ["api.test", "other.test", "127.0.0.1"].map(String::from);
        let made = rcgen::generate_simple_self_signed(names).unwrap();
        let key = PrivateKeyDer::Pkcs8(made.signing_key.serialize_der().into());
        let config = rustls::ServerConfig::builder_with_provider(provider());
        let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let config = config.with_single_cert(vec![made.cert.der().clone()], key).unwrap();
        let tls = TlsAcceptor::from(Arc::new(config));
        let serve = Arc::new(serve);
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let tls = tls.clone();
                let serve = serve.clone();
                stream.set_nodelay(true).unwrap();
                tokio::spawn(async move {
                    if !secure {
                        serve(Box::new(stream)).await;
                    } else if let Ok(stream) = tls.accept(stream).await {
                        serve(Box::new(stream)).await;
                    }
                });
            }
        });
        Self { port, certificate: made.cert.pem(), requests_seen: Arc::default() }
    }

    /// Answers a request's head with what `answer` makes of it, and closes abruptly.
    pub async fn answering(secure: bool, answer: fn(&str) -> Vec<u8>) -> Self {
        let requests_seen = Arc::<Mutex<Vec<String>>>::default();
        let log = requests_seen.clone();
        let serve = move |mut stream| {
            let log = log.clone();
            async move {
                let head = read_head(&mut stream).await;
                if head.ends_with("\r\n\r\n") {
                    log.lock().unwrap().push(head.clone());
                    // The proxy may hang up first.
                    let _ = (stream.write_all(&answer(&head)).await, stream.flush().await);
                }
            }
        };
        Self { requests_seen, ..Self::start(secure, serve).await }
    }

    /// Answers with the head of the request.
    pub async fn mirror(secure: bool) -> Self {
        Self::answering(secure, |head| response("200 OK", "", head.as_bytes())).await
    }

    pub fn requests_seen(&self) -> Vec<String> {
        self.requests_seen.lock().unwrap().clone()
    }

    /// Replaces `PORT` with the site's port.
    pub fn fill(&self, text: &str) -> String {
        text.replace("PORT", &self.port.to_string())
    }
}

/// A job for which every name resolves to 127.0.0.1, and which trusts the site's certificate.
pub struct Job<'a> {
    pub site: &'a Site,
    pub gateway: Gateway,
    pub hooks: Arc<RecordingHooks>,
    pub resolved: Arc<Mutex<Vec<String>>>,
    authority: Authority,
    _folder: TempDir,
}

/// What a [`Job`] is made from. Its text may hold `PORT`.
#[derive(Default)]
pub struct Plan<'a> {
    pub rules: &'a [&'a str],
    /// Grants, each of which has [`VALUE`].
    pub secrets: &'a [&'a str],
    pub variables: &'a [(&'a str, &'a str)],
    pub yes: Option<&'static str>,
    pub access: Access,
    pub limits: Limits,
}

impl Plan<'_> {
    pub fn job(self, site: &Site) -> Job<'_> {
        let folder = TempDir::new().unwrap();
        let resolved = Arc::<Mutex<Vec<String>>>::default();
        let roots = folder.path().join("roots.pem");
        let log = resolved.clone();
        std::fs::write(&roots, &site.certificate).unwrap();
        let trust = [("SSL_CERT_FILE", roots.to_str().unwrap())];
        let mut settings = Settings::from_vars(trust.iter().chain(self.variables).copied());
        settings.limits = self.limits;
        let settings = settings.resolve_with(move |name| {
            log.lock().unwrap().push(name.into());
            Ok(vec![Ipv4Addr::LOCALHOST.into()])
        });
        let authority = Authority::open(folder.path()).unwrap();
        let hooks = Arc::new(RecordingHooks { yes: self.yes, ..RecordingHooks::default() });
        let secret =
            |grant: &&str| Secret::new(site.fill(grant).parse().unwrap(), VALUE.as_bytes());
        let gateway = Gateway::new(settings).with_access(Access {
            rules: self.rules.iter().map(|rule| site.fill(rule).parse().unwrap()).collect(),
            secrets: self.secrets.iter().map(|grant| secret(grant).unwrap()).collect(),
            authority: Some(authority.clone()),
            hooks: Some(hooks.clone()),
            ..self.access
        });
        Job { site, gateway, hooks, resolved, authority, _folder: folder }
    }
}

impl<'a> Job<'a> {
    pub fn granted(site: &'a Site, rules: &[&str]) -> Self {
        Plan { rules, ..Plan::default() }.job(site)
    }

    pub fn open(&self) -> Io {
        Box::new(connect(&self.gateway))
    }

    pub async fn ask(&self, line: &str, headers: &str) -> Answer {
        ask(self.open(), &self.site.fill(line), &self.site.fill(headers)).await
    }

    /// A tunnel to the site's port.
    pub async fn tunnel(&self, host: &str) -> Io {
        let mut guest = self.open();
        write(&mut guest, format!("CONNECT {host}:{} HTTP/1.0\r\n\r\n", self.site.port)).await;
        let head = read_head(&mut guest).await;
        assert!(head.contains(" 200 "), "{head}");
        guest
    }

    /// TLS that only the proxy's authority can answer.
    pub async fn inspected(&self, host: &str) -> Io {
        start_tls(self.tunnel(host).await, host, self.authority.certificate_pem()).await.unwrap()
    }

    /// Returns the reason for each denial so far.
    pub fn denials(&self) -> Vec<String> {
        let why = |notice| {
            if let Notice::Denied { why, .. } = notice { Some(why.to_string()) } else { None }
        };
        self.hooks.notices().into_iter().filter_map(why).collect()
    }
}
