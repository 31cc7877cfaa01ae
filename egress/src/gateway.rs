//! Serving a guest's connections.

use std::convert::Infallible;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};

use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::{Request, StatusCode, header};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::OnceCell;

use crate::apt::Item;
use crate::download::Receipt;
use crate::ecosystem::Ecosystem;
use crate::failure::{Failure, origin};
use crate::host::Finder;
use crate::job::{Job, Served, lock};
use crate::memory::Memory;
use crate::package::{Form, Package, Page};
use crate::response::{self, Response, explain};
use crate::route::{Route, route};
use crate::settings::Settings;
use crate::upstream::Upstream;

/// The most bytes in a request's headers.
const MAX_HEADERS: usize = 32 << 10;

/// A read-only view of the host's package servers. Clones share everything.
#[derive(Clone)]
pub struct Gateway {
    shared: Arc<Shared>,
    job: Arc<Job>,
}

struct Shared {
    settings: Settings,
    /// In the order of [`Ecosystem`].
    supplies: [Supply; 3],
    memory: Mutex<Memory>,
}

struct Supply {
    finder: tokio::sync::Mutex<Finder>,
    upstream: OnceCell<Upstream>,
}

impl Gateway {
    /// Does no I/O: each server is found when it is first needed.
    pub fn new(settings: Settings) -> Self {
        let supplies = [Ecosystem::Pip, Ecosystem::Npm, Ecosystem::Apt].map(|ecosystem| Supply {
            finder: Finder::new(ecosystem).into(),
            upstream: OnceCell::new(),
        });
        let shared = Arc::new(Shared { settings, supplies, memory: Mutex::default() });
        Self { shared, job: Job::new(None) }
    }

    /// A gateway for one more job. It shares the servers, their connections and the remembered
    /// pages, but has its own [`last_failure`](Self::last_failure) and [`served`](Self::served),
    /// and cannot hold up another job. It is closed if this one is.
    pub fn for_job(&self) -> Self {
        Self { shared: self.shared.clone(), job: Job::new(self.job.closed.clone()) }
    }

    /// A gateway for a job that may have no packages. It answers every request with 403 and
    /// `reason`, and asks nothing upstream.
    pub fn closed(&self, reason: &str) -> Self {
        Self { shared: self.shared.clone(), job: Job::new(Some(reason.into())) }
    }

    /// The reason why this gateway is [`closed`](Self::closed), once its guest has been told it.
    pub fn refusal(&self) -> Option<String> {
        self.job.closed.clone().filter(|_| self.job.was_refused.load(Ordering::SeqCst))
    }

    /// The latest failure to get something from upstream, unless a retry has since got it. pip
    /// reports one as a missing package, so show this when an install fails.
    pub fn last_failure(&self) -> Option<Failure> {
        lock(&self.job.last_failure).as_ref().map(|(_, failure)| failure.clone())
    }

    /// The package files that this job was sent whole, sorted and without repeats. A file is here
    /// before the guest has its last byte. Pages, indexes and metadata files are left out.
    pub fn served(&self) -> Vec<Served> {
        lock(&self.job.served).iter().cloned().collect()
    }

    /// The server's scheme, host and port. This also checks the settings for proxies and
    /// certificates, but sends nothing upstream.
    pub async fn origin(&self, ecosystem: Ecosystem) -> Result<String, Failure> {
        Ok(origin(&self.upstream(ecosystem).await?.location.server.url))
    }

    /// Where packages come from, for a cache's key: the server's URL without credentials, marked
    /// if some are used, then any npm scopes that have a registry of their own. This sends nothing
    /// upstream, and with [`Settings::remember_in`] seldom runs a tool.
    pub async fn source(&self, ecosystem: Ecosystem) -> Result<String, Failure> {
        self.supply(ecosystem).finder.lock().await.source(&self.shared.settings).await
    }

    /// Serves one HTTP/1.1 connection from a guest, to its end. The runtime needs I/O and timers.
    pub async fn serve(&self, stream: impl AsyncRead + AsyncWrite) {
        let limits = &self.shared.settings.limits;
        let service = hyper::service::service_fn(|request| {
            let gateway = self.clone();
            async move { Ok::<_, Infallible>(gateway.answer(request).await) }
        });
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(limits.guest_silence)
            .max_buf_size(MAX_HEADERS)
            .half_close(true)
            // Otherwise hyper copies a page, and its turn ends before the guest has read it.
            .writev(true)
            .serve_connection(TokioIo::new(Box::pin(stream)), service);
        // How a guest's connection ends is its own affair, and upstream failures are recorded.
        let _ = tokio::time::timeout(limits.connection_time, connection).await;
    }

    async fn answer(&self, request: Request<Incoming>) -> Response {
        if let Some(reason) = &self.job.closed {
            self.job.was_refused.store(true, Ordering::SeqCst);
            return explain(StatusCode::FORBIDDEN, reason);
        }
        let route = match route(request.method(), request.uri()) {
            Ok(route) => route,
            Err((status, reason)) => return explain(status, reason),
        };
        lock(&self.job.last_failure).take_if(|(failed, _)| *failed == route);
        let response = match &route {
            Route::Page(package) => {
                let accept = request.headers().get(header::ACCEPT).and_then(|v| v.to_str().ok());
                self.page(package, package.form(accept.unwrap_or_default())).await
            }
            Route::File(package, name) => self.listed_file(package, name).await,
            Route::Debian(item) => self.debian_file(item).await,
        };
        let job = self.job.clone();
        let record = move |failure: Failure| {
            *lock(&job.last_failure) = Some((route.clone(), failure.clone()));
            failure
        };
        match response {
            Ok(response) => response.map(|body| body.map_err(record).boxed_unsync()),
            Err(failure) => explain(StatusCode::BAD_GATEWAY, &record(failure).cause),
        }
    }

    fn supply(&self, ecosystem: Ecosystem) -> &Supply {
        &self.shared.supplies[ecosystem as usize]
    }

    async fn upstream(&self, ecosystem: Ecosystem) -> Result<&Upstream, Failure> {
        let (supply, settings) = (self.supply(ecosystem), &self.shared.settings);
        let open = || async move {
            let location = supply.finder.lock().await.location(settings).await?;
            Upstream::open(settings, ecosystem, location).await
        };
        supply.upstream.get_or_try_init(open).await
    }

    async fn fetch_page(&self, package: &Package, form: Form) -> Result<Option<Page>, Failure> {
        let page = self.upstream(package.ecosystem()).await?.page(package, form).await?;
        let room = self.shared.settings.limits.remembered_bytes;
        match &page {
            Some(page) => lock(&self.shared.memory).remember(package, page.listing.clone(), room),
            None => lock(&self.shared.memory).forget(package),
        }
        Ok(page)
    }

    async fn page(&self, package: &Package, form: Form) -> Result<Response, Failure> {
        let turn = self.job.page_turns.clone().acquire_owned().await.ok();
        Ok(match self.fetch_page(package, form).await? {
            Some(page) => response::page(page.content_type, page.body, turn),
            None => missing(package.ecosystem(), &format!("has no package {package}")),
        })
    }

    async fn listed_file(&self, package: &Package, name: &str) -> Result<Response, Failure> {
        let ecosystem = package.ecosystem();
        let mut listing = lock(&self.shared.memory).recall(package);
        if listing.is_none() {
            let _turn = self.job.page_turns.acquire().await;
            listing = self.fetch_page(package, Form::Compact).await?.map(|page| page.listing);
        }
        let Some(listed) = listing.and_then(|listing| listing.find(name).cloned()) else {
            return Ok(missing(ecosystem, &format!("lists no file {name} for {package}")));
        };
        let receipt =
            (!listed.is_metadata).then(|| self.receipt(ecosystem, &package.to_string(), name));
        let download = self.upstream(ecosystem).await?.listed_file(package, name, listed).await?;
        Ok(response::file(download.with_receipt(receipt)))
    }

    async fn debian_file(&self, item: &Item) -> Result<Response, Failure> {
        let Some(download) = self.upstream(Ecosystem::Apt).await?.debian_file(item).await? else {
            return Ok(missing(Ecosystem::Apt, &format!("has no file {}", item.name())));
        };
        let receipt = item.package().map(|name| self.receipt(Ecosystem::Apt, name, item.name()));
        Ok(response::file(download.with_receipt(receipt)))
    }

    fn receipt(&self, ecosystem: Ecosystem, package: &str, file: &str) -> Receipt {
        let (job, max_files) = (self.job.clone(), self.shared.settings.limits.files);
        let (package, file) = (package.to_owned(), file.to_owned());
        Box::new(move |sha256| job.record(Served { ecosystem, package, file, sha256 }, max_files))
    }
}

fn missing(ecosystem: Ecosystem, what: &str) -> Response {
    explain(StatusCode::NOT_FOUND, &format!("the {} {what}", ecosystem.terms().server))
}
