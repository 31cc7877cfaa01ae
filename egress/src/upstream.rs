//! An ecosystem's server, and the only requests that are ever sent to it.

use std::io::Read;
use std::sync::Arc;

use hyper::StatusCode;
use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};
use reqwest::{RequestBuilder, Response};
use tokio::sync::Semaphore;
use url::Url;

use crate::apt::{Archive, Item};
use crate::download::Download;
use crate::ecosystem::Ecosystem;
use crate::failure::{Failure, Peer, origin, run_blocking};
use crate::hash::Hash;
use crate::listing::{Listed, ListedBy};
use crate::local_file::LocalFile;
use crate::location::{Credentials, Location, Server, strip_credentials};
use crate::package::{Fetched, Package, Page, View};
use crate::pip;
use crate::retry::{self, Retries};
use crate::settings::{Limits, Settings};
use crate::transport::{self, Transport, is_loopback};
use crate::vetting::http_date;

const MAX_REDIRECTS: usize = 10;
/// The size above which a page takes one of its job's few slots for large ones.
const LARGE_PAGE: usize = 32 << 20;

pub(crate) struct Upstream {
    ecosystem: Ecosystem,
    pub location: Location,
    transport: Transport,
    limits: Limits,
}

/// Which answers mean that a server has no such page.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Missing {
    NotFound,
    AlsoForbidden,
}

/// A request for one page.
pub(crate) struct PageRequest<'a> {
    pub server: &'a Server,
    pub url: Url,
    pub accept: &'a str,
    pub missing: Missing,
    /// The name of the package that the page is about.
    pub package: String,
    /// The job's slots for large pages.
    pub large_pages: Arc<Semaphore>,
}

fn is_missing(response: &Response) -> bool {
    matches!(response.status(), StatusCode::NOT_FOUND | StatusCode::GONE)
}

impl Upstream {
    /// Builds the client for an ecosystem's servers. This sends nothing yet.
    pub async fn open(
        settings: &Settings,
        ecosystem: Ecosystem,
        location: Location,
    ) -> Result<Self, Failure> {
        let limits = settings.limits;
        let settings = settings.clone();
        let network = location.network.clone();
        let transport =
            run_blocking(move || transport::open(&settings, ecosystem, &network)).await?;
        transport.check(&location.server.url)?;
        Ok(Self { ecosystem, location, transport, limits })
    }

    /// Returns a package's page, or `None` if the server has no such package.
    pub async fn page(&self, package: &Package, view: View) -> Result<Option<Page>, Failure> {
        if let Package::Pip(project) = package
            && !self.location.sources.is_empty()
        {
            return pip::merged_page(self, project, &view).await;
        }
        let server = package.server(&self.location);
        let (path, accept) = package.request(view.form);
        let request = PageRequest {
            server,
            url: server.below(&path),
            accept: &accept,
            missing: Missing::NotFound,
            package: package.to_string(),
            large_pages: view.large_pages.clone(),
        };
        let package = package.clone();
        self.fetch(request, move |fetched| package.read(fetched, &view)).await
    }

    /// Fetches a page, and returns what `read` makes of it. An error from `read` completes the
    /// phrase "a page that".
    pub async fn fetch<T: Send + 'static>(
        &self,
        request: PageRequest<'_>,
        read: impl FnOnce(Fetched) -> Result<T, String> + Send + 'static,
    ) -> Result<Option<T>, Failure> {
        let time = self.limits.page_time;
        let peer = self.peer(&request.server.url);
        let package = request.package.clone();
        let page = tokio::time::timeout(time, self.fetch_untimed(request, read)).await;
        page.map_err(|_| peer.bad_answer(format!("took over {time:?} to send {package}'s page")))?
    }

    async fn fetch_untimed<T: Send + 'static>(
        &self,
        request: PageRequest<'_>,
        read: impl FnOnce(Fetched) -> Result<T, String> + Send + 'static,
    ) -> Result<Option<T>, Failure> {
        let PageRequest { server, url, accept, missing, package, large_pages } = request;
        let mut response = self.get(server, url, accept, "gzip").await?;
        let is_forbidden = response.status() == StatusCode::FORBIDDEN;
        if is_missing(&response) || (is_forbidden && missing == Missing::AlsoForbidden) {
            return Ok(None);
        }
        let peer = self.check_status(server, &response)?;

        let url = response.url().clone();
        let limit = self.limits.page_bytes;
        let has = |name: HeaderName, word| {
            let value = response.headers().get(name).and_then(|value| value.to_str().ok());
            value.is_some_and(|value| value.to_ascii_lowercase().contains(word))
        };
        let is_json = has(header::CONTENT_TYPE, "json");
        let gzip = has(header::CONTENT_ENCODING, "gzip");
        let mut body = Vec::new();
        let mut large_slot = None;
        while body.len() <= limit
            && let Some(chunk) = response.chunk().await.map_err(|error| peer.network(error))?
        {
            body.extend_from_slice(&chunk);
            if body.len() > LARGE_PAGE && large_slot.is_none() {
                large_slot = large_pages.clone().acquire_owned().await.ok();
            }
        }
        if gzip && large_slot.is_none() {
            let is_large;
            (body, is_large) = run_blocking(move || {
                let is_large = unpacks_to_over(&body, LARGE_PAGE);
                Ok((body, is_large))
            })
            .await?;
            if is_large {
                large_slot = large_pages.acquire_owned().await.ok();
            }
        }
        run_blocking(move || {
            let page = unpack(body, gzip, limit)
                .and_then(|body| read(Fetched { url, is_json, body, large_slot }));
            page.map(Some).map_err(|problem| {
                peer.bad_answer(format!("sent a page for {package} that {problem}"))
            })
        })
        .await
    }

    /// Starts to download a file that a package's page listed.
    pub async fn listed_file(
        &self,
        package: &Package,
        name: &str,
        listed: Listed,
    ) -> Result<Download, Failure> {
        let source = match listed.listed_by {
            ListedBy::Folder => return self.local_file(name, &listed.url).await,
            ListedBy::Source(number) => self.location.sources.get(number),
            ListedBy::Server => None,
        };
        let server = source.and_then(|source| source.place.server());
        let server = server.unwrap_or(package.server(&self.location));
        let response = self.get(server, listed.url, "*/*", "identity").await?;
        self.download(server, response, name, listed.hash)
    }

    async fn local_file(&self, name: &str, url: &Url) -> Result<Download, Failure> {
        let peer = Peer::folder(self.ecosystem);
        let file = LocalFile::open(&url.to_file_path().unwrap_or_default()).await;
        let file = file.map_err(|error| {
            peer.bad_answer(format!("has {name}, which cannot be read: {}", error.kind()))
        })?;
        Download::new(reqwest::Body::wrap(file), peer, name, None, self.limits.file_bytes)
    }

    /// Starts to download from Debian's archive. Returns `None` if the mirror has no such file,
    /// which apt expects of some.
    pub async fn debian_file(
        &self,
        archive: Archive,
        item: &Item,
    ) -> Result<Option<Download>, Failure> {
        let server = archive.server(&self.location);
        let response =
            self.get(server, server.below(&item.path(archive)), "*/*", "identity").await?;
        if is_missing(&response) {
            return item
                .essential_to()
                .map_or(Ok(None), |release| Err(archive.missing(release, server)));
        }
        self.download(server, response, item.name(), item.hash()).map(Some)
    }

    fn download(
        &self,
        server: &Server,
        response: Response,
        name: &str,
        hash: Option<Hash>,
    ) -> Result<Download, Failure> {
        let peer = self.check_status(server, &response)?;
        let modified = response.headers().get(header::LAST_MODIFIED);
        let modified = modified.and_then(|date| http_date(date.to_str().ok()?));
        let mut download =
            Download::new(response.into(), peer, name, hash, self.limits.file_bytes)?;
        download.modified = modified;
        Ok(download)
    }

    fn peer(&self, url: &Url) -> Peer {
        Peer::new(self.ecosystem, url)
    }

    fn check_status(&self, server: &Server, response: &Response) -> Result<Peer, Failure> {
        let peer = self.peer(response.url());
        match response.status() {
            StatusCode::OK => Ok(peer),
            status => Err(Failure {
                retry_after: retry::retry_after(response.headers())
                    .filter(|_| retry::is_passing(status)),
                ..peer.status(status, server.credentials == Credentials::Withheld)
            }),
        }
    }

    /// Sends a GET request. Redirects are followed here, so that each step is checked and gets only
    /// its own credentials.
    async fn get(
        &self,
        server: &Server,
        mut url: Url,
        accept: &str,
        encoding: &str,
    ) -> Result<Response, Failure> {
        for _ in 0..=MAX_REDIRECTS {
            if let Some(problem) = denial_reason(&server.url, &url) {
                let problem = format!("leads to {}, {problem}", origin(&url));
                return Err(self.peer(&server.url).bad_answer(problem));
            }
            strip_credentials(&mut url);
            self.transport.check(&url)?;
            let mut headers = HeaderMap::new();
            if let Credentials::Header(value) = &server.credentials
                && url.origin() == server.url.origin()
            {
                headers.insert(header::AUTHORIZATION, self.secret(value)?);
            }
            let request = || {
                let request = self.transport.client.get(url.clone()).header(header::ACCEPT, accept);
                request.header(header::ACCEPT_ENCODING, encoding).headers(headers.clone())
            };
            let peer = self.peer(&url);
            let response = send(request).await.map_err(|error| peer.network(error))?;
            if !matches!(response.status().as_u16(), 301..=303 | 307 | 308) {
                return Ok(response);
            }
            let location = response.headers().get(header::LOCATION);
            let next = location.and_then(|location| url.join(location.to_str().ok()?).ok());
            url = next.ok_or_else(|| peer.bad_answer("redirected to no valid URL"))?;
        }
        Err(self.peer(&url).bad_answer(format!("redirected more than {MAX_REDIRECTS} times")))
    }

    fn secret(&self, text: &str) -> Result<HeaderValue, Failure> {
        let mut value = HeaderValue::from_str(text).map_err(|_| {
            let cause = format!("{}'s credentials on the host cannot be sent", self.ecosystem);
            Failure::new(cause, "remove the line break or control character from them")
        })?;
        value.set_sensitive(true);
        Ok(value)
    }
}

/// Sends a request, and again while its server is busy or drops the connection.
async fn send(request: impl Fn() -> RequestBuilder) -> reqwest::Result<Response> {
    let mut retries = Retries::default();
    loop {
        let answer = request().send().await;
        let asked = match &answer {
            Ok(response) if retry::is_passing(response.status()) => {
                retry::retry_after(response.headers())
            }
            Err(error) if error.is_request() && !error.is_connect() && !error.is_timeout() => None,
            _ => return answer,
        };
        if !retries.wait(asked).await {
            return answer;
        }
    }
}

/// Returns why a link or a redirect from `server` to `url` must not be followed, or `None` if it
/// may be.
fn denial_reason(server: &Url, url: &Url) -> Option<&'static str> {
    match (server.scheme(), url.scheme()) {
        _ if is_loopback(url) && !is_loopback(server) => Some("which is the host itself"),
        ("https", "http") => Some("which is not encrypted"),
        (_, "http" | "https") => None,
        _ => Some("which is not an http or https URL"),
    }
}

/// Whether gzip data unpacks to more than `size` bytes. None of them is kept.
fn unpacks_to_over(gzip: &[u8], size: usize) -> bool {
    let mut decoder = flate2::read::MultiGzDecoder::new(gzip).take(size as u64 + 1);
    std::io::copy(&mut decoder, &mut std::io::sink()).is_ok_and(|count| count > size as u64)
}

fn unpack(mut body: Vec<u8>, gzip: bool, limit: usize) -> Result<Vec<u8>, String> {
    if gzip && body.len() <= limit {
        let mut plain = Vec::new();
        let mut decoder = flate2::read::MultiGzDecoder::new(&body[..]).take(limit as u64 + 1);
        decoder.read_to_end(&mut plain).map_err(|error| format!("is not valid gzip: {error}"))?;
        body = plain;
    }
    if body.len() > limit {
        return Err(format!("is over {limit} bytes long"));
    }
    Ok(body)
}
