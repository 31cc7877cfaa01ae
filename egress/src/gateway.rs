//! Serving a guest's connections.

use std::convert::Infallible;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::header::{self, HeaderValue};
use hyper::server::conn::http1;
use hyper::{Request, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::{OnceCell, OwnedSemaphorePermit, Semaphore};

use crate::download::Download;
use crate::failure::Failure;
use crate::memory::Memory;
use crate::page::{HTML, JSON, Page};
use crate::route::{Project, Route, route};
use crate::settings::Settings;
use crate::upstream::Upstream;

/// The most bytes in a request's headers.
const MAX_HEADERS: usize = 32 << 10;
/// How many pages one job may have in memory, being fetched or waiting to be read.
const PAGES_AT_ONCE: usize = 8;

type Response = hyper::Response<UnsyncBoxBody<Bytes, Failure>>;

/// A read-only view of the host's Python package index. Clones share everything.
#[derive(Clone)]
pub struct Gateway {
    shared: Arc<Shared>,
    last_failure: Arc<Mutex<Option<(Route, Failure)>>>,
    page_turns: Arc<Semaphore>,
}

struct Shared {
    settings: Settings,
    upstream: OnceCell<Upstream>,
    memory: Mutex<Memory>,
}

/// A rendered page, which keeps its turn until the guest has read it.
struct Rendered {
    bytes: Vec<u8>,
    _turn: Option<OwnedSemaphorePermit>,
}

impl AsRef<[u8]> for Rendered {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Gateway {
    /// Does no I/O: the index is found when a guest first asks for a package.
    pub fn new(settings: Settings) -> Self {
        let (upstream, memory) = (OnceCell::new(), Mutex::default());
        Self::over(Arc::new(Shared { settings, upstream, memory }))
    }

    /// A gateway for one more job. It shares the index, its connections and its remembered pages,
    /// but has its own [`last_failure`](Self::last_failure), and cannot hold up another job.
    pub fn for_job(&self) -> Self {
        Self::over(self.shared.clone())
    }

    fn over(shared: Arc<Shared>) -> Self {
        let page_turns = Arc::new(Semaphore::new(PAGES_AT_ONCE));
        Self { shared, last_failure: Arc::default(), page_turns }
    }

    /// The latest failure to get something from the index, unless a retry has since got it. pip
    /// reports one as a missing package, so show this when an install fails.
    pub fn last_failure(&self) -> Option<Failure> {
        lock(&self.last_failure).as_ref().map(|(_, failure)| failure.clone())
    }

    /// The index's scheme, host and port. Finding them sends nothing to it.
    pub async fn index_origin(&self) -> Result<String, Failure> {
        Ok(crate::failure::origin(&self.upstream().await?.index))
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
        // How a guest's connection ends is its own affair, and the index's failures are recorded.
        let _ = tokio::time::timeout(limits.connection_time, connection).await;
    }

    async fn answer(&self, request: Request<Incoming>) -> Response {
        let route = match route(request.method(), request.uri()) {
            Ok(route) => route,
            Err((status, reason)) => return explain(status, reason),
        };
        lock(&self.last_failure).take_if(|(failed, _)| *failed == route);
        let response = match &route {
            Route::Page(project) => {
                let accept = request.headers().get(header::ACCEPT).and_then(|v| v.to_str().ok());
                self.page(project, accept.is_some_and(|accept| accept.contains(JSON))).await
            }
            Route::File(project, name) => self.file(project, name).await,
        };
        let last_failure = self.last_failure.clone();
        let record = move |failure: Failure| {
            *lock(&last_failure) = Some((route.clone(), failure.clone()));
            failure
        };
        match response {
            Ok(response) => response.map(|body| body.map_err(record).boxed_unsync()),
            Err(failure) => explain(StatusCode::BAD_GATEWAY, &record(failure).cause),
        }
    }

    async fn upstream(&self) -> Result<&Upstream, Failure> {
        self.shared.upstream.get_or_try_init(|| Upstream::discover(&self.shared.settings)).await
    }

    async fn fetch_page(&self, project: &Project) -> Result<Option<Arc<Page>>, Failure> {
        let page = self.upstream().await?.page(project).await?.map(Arc::new);
        let room = self.shared.settings.limits.remembered_bytes;
        match &page {
            Some(page) => lock(&self.shared.memory).remember(project, page.clone(), room),
            None => lock(&self.shared.memory).forget(project),
        }
        Ok(page)
    }

    async fn page(&self, project: &Project, json: bool) -> Result<Response, Failure> {
        let turn = self.page_turns.clone().acquire_owned().await.ok();
        let Some(page) = self.fetch_page(project).await? else {
            return Ok(explain(
                StatusCode::NOT_FOUND,
                &format!("the index has no package {project}"),
            ));
        };
        let (content_type, bytes) =
            if json { (JSON, page.to_json(project)) } else { (HTML, page.to_html(project)) };
        Ok(whole(content_type, Bytes::from_owner(Rendered { bytes, _turn: turn })))
    }

    async fn file(&self, project: &Project, name: &str) -> Result<Response, Failure> {
        let mut page = lock(&self.shared.memory).recall(project);
        if page.is_none() {
            let _turn = self.page_turns.acquire().await;
            page = self.fetch_page(project).await?;
        }
        let Some(listed) = page.and_then(|page| page.find(name)) else {
            let reason = format!("the index lists no file {name} for {project}");
            return Ok(explain(StatusCode::NOT_FOUND, &reason));
        };
        let response = self.upstream().await?.file(&listed.url).await?;
        let max_bytes = self.shared.settings.limits.file_bytes;
        let download = Download::new(response, name, listed.sha256, max_bytes)?;
        Ok(typed("application/octet-stream", download.boxed_unsync()))
    }
}

fn typed(content_type: &'static str, body: UnsyncBoxBody<Bytes, Failure>) -> Response {
    let mut response = Response::new(body);
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

fn whole(content_type: &'static str, bytes: Bytes) -> Response {
    typed(content_type, Full::new(bytes).map_err(|never| match never {}).boxed_unsync())
}

fn explain(status: StatusCode, reason: &str) -> Response {
    let text = format!("rung's package gateway: {reason}\n");
    let mut response = whole("text/plain; charset=utf-8", text.into());
    *response.status_mut() = status;
    if status == StatusCode::METHOD_NOT_ALLOWED {
        response.headers_mut().insert(header::ALLOW, HeaderValue::from_static("GET"));
    }
    response
}
