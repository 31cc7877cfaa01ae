//! The requests that come down pipes, and passing on those whose session is handed over.

use std::convert::Infallible;
use std::sync::Arc;

use async_nats::Subscriber;
use axum::body::Body;
use axum::extract::Request;
use axum::http::request::Parts;
use axum::http::{HeaderValue, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use rung_scheduler::Continuation;
use rung_server::{
    Affinity, HandoverSignal, HttpError, MAX_JSON, RequestId, SessionTransfer, SessionUse, errors,
    log,
};
use tokio::task::JoinSet;

use super::Worker;
use super::directory::Change;
use super::handover::PendingHandover;
use super::recorded_body::RecordedBody;
use crate::bus::{request_id_in, retry};
use crate::pipe::{self, Pipe};
use crate::route_table::Route;
use crate::tunnel::{self, Purpose, WORKER_HEADER};
use crate::{Error, Result};

/// What is kept of an upload. One that needs a VM has been refused before it is read.
const MAX_RECORDED_UPLOAD: usize = 1 << 20;

/// A request that can be sent again, to the worker that its session is handed to.
struct RecordedRequest {
    head: Parts,
    body: RecordedBody,
}

impl Worker {
    /// Serves each pipe that another member opens to this worker.
    pub(super) async fn accept_pipes(self: Arc<Self>, mut dials: Subscriber) {
        let mut pipes = JoinSet::new();
        while let Some(dial) = dials.next().await {
            while pipes.try_join_next().is_some() {}
            let id = request_id_in(&dial);
            let Some(pipe) = pipe::accept(&self.bus.client, dial).await else { continue };
            let worker = self.clone();
            pipes.spawn(id.scope(async move {
                if let Err(error) = worker.serve_pipe(pipe, id).await {
                    tracing::debug!(error = error.message, "a pipe broke");
                }
            }));
        }
    }

    async fn serve_pipe(self: Arc<Self>, mut pipe: Pipe, request_id: RequestId) -> Result<()> {
        let continuation = match pipe::read(&mut pipe).await? {
            Purpose::Request(continuation) => continuation,
            Purpose::TakeSession { id, secrets, age } => {
                let transfer = SessionTransfer { secrets: secrets.into(), age };
                let refusal =
                    self.take_session(&id, transfer).await.err().map(|error| error.message);
                if let Some(cause) = &refusal {
                    tracing::warn!(session = %id, error = cause, "cannot take over the session");
                }
                return pipe::write(&mut pipe, &refusal).await;
            }
        };
        // A pipe carries one request.
        let service = service_fn(|mut request: Request<Incoming>| {
            if let Some(continuation) = &continuation {
                request.extensions_mut().insert(continuation.clone());
            }
            let worker = self.clone();
            async move { Ok::<_, Infallible>(worker.respond(request_id, request).await) }
        });
        let connection = http1::Builder::new().serve_connection(TokioIo::new(pipe), service);
        connection.with_upgrades().await.map_err(Error::failed)
    }

    async fn respond(self: Arc<Self>, id: RequestId, request: Request<Incoming>) -> Response {
        let worker = self.clone();
        let route =
            |request| async move { worker.serve(request).await.map_err(HttpError).into_response() };
        let mut response = log::answer_request(id, request, route).await;
        self.app.count_response(response.status().as_u16());
        if let Ok(name) = HeaderValue::try_from(&self.name) {
            response.headers_mut().entry(WORKER_HEADER).or_insert(name);
        }
        response
    }

    async fn serve(self: &Arc<Self>, request: Request) -> Result<Response> {
        let route = self.route_table.find(request.method(), request.uri().path());
        let is_e2b = rung_e2b::sandbox_of(request.headers()).is_some();
        if self.tiers.vm || is_e2b || !matches!(route.affinity, Affinity::Session(_)) {
            return self.answer_here(&route, request).await;
        }
        let (head, body) = request.into_parts();
        let is_upload = route.affinity == Affinity::Session(SessionUse::Upload);
        let body = RecordedBody::new(body, if is_upload { MAX_RECORDED_UPLOAD } else { MAX_JSON });
        self.answer_or_pass_on(&route, RecordedRequest { head, body }).await
    }

    /// Serves a session's request on a worker with no VM, which hands the session over if it needs
    /// one.
    async fn answer_or_pass_on(
        self: &Arc<Self>,
        route: &Route<'_>,
        request: RecordedRequest,
    ) -> Result<Response> {
        let id = &route.id;
        if let Some(handover) = self.handovers.of(id)
            && handover.clone().await.is_ok()
        {
            return self.pass_on(handover, request, None).await;
        }
        let first_try = Request::from_parts(request.head.clone(), Body::new(request.body.clone()));
        let mut response = self.answer_here(route, first_try).await?;
        let signal = response.extensions_mut().remove::<HandoverSignal>();
        let after_stream = match signal {
            Some(HandoverSignal::Now(continuation)) => {
                return self.pass_on(self.start_handover(id), request, continuation).await;
            }
            Some(HandoverSignal::AfterStream(after_stream)) => after_stream,
            None => {
                // Another request may have had the session handed over meanwhile.
                let is_gone =
                    matches!(response.status(), StatusCode::NOT_FOUND | StatusCode::CONFLICT);
                return match self.handovers.of(id).filter(|_| is_gone) {
                    Some(handover) => self.pass_on(handover, request, None).await,
                    None => Ok(response),
                };
            }
        };
        let worker = self.clone();
        let id = id.clone();
        let rest = futures_util::stream::once(async move {
            let Ok(continuation) = after_stream.await else { return Body::empty() };
            let passed = worker.pass_on(worker.start_handover(&id), request, continuation).await;
            rest_of_stream(passed.map_err(HttpError).into_response()).await
        });
        let rest = rest.flat_map(Body::into_data_stream);
        Ok(response.map(|body| Body::from_stream(body.into_data_stream().chain(rest))))
    }

    /// Has this worker's own routes answer, and first records what that has done to sessions.
    async fn answer_here(
        self: &Arc<Self>,
        route: &Route<'_>,
        request: Request,
    ) -> Result<Response> {
        let names_session = matches!(route.affinity, Affinity::Session(_) | Affinity::Sandbox);
        let own = names_session.then_some(route.id.as_str());
        let is_cell = route.affinity == Affinity::Session(SessionUse::Cell);
        let may_change = request.method() != Method::GET && !is_cell;
        // Any request may resume a suspended session.
        let session = own.and_then(|id| self.app.session(id));
        let was_suspended = session.is_some_and(|session| session.is_suspended());

        let Ok(response) = TowerToHyperService::new(self.routes.clone()).call(request).await;

        let is_staying = |id: &str| self.handovers.of(id).is_none();
        if may_change && response.status().is_success() {
            // The request does not wait for another session's upload.
            let is_due =
                |id: &str, change| is_staying(id) && (change == Change::Record || Some(id) == own);
            self.sync_records(is_due).await?;
        } else if was_suspended {
            let is_due =
                |id: &str, change| Some(id) == own && change == Change::Record && is_staying(id);
            self.try_sync_records(is_due).await;
        }
        Ok(response)
    }

    async fn pass_on(
        &self,
        handover: PendingHandover,
        RecordedRequest { head, body }: RecordedRequest,
        continuation: Option<Arc<Continuation>>,
    ) -> Result<Response> {
        let target_worker = handover.await?;
        let body = body.rewind().ok_or_else(|| {
            errors::conflict("the session changed workers meanwhile").hint("send it again")
        })?;
        let pipe = retry("call a worker", || self.bus.call(&target_worker)).await?;
        tunnel::send_request(pipe, Request::from_parts(head, body), continuation, ()).await
    }
}

/// Returns another worker's answer as the rest of a stream that has begun.
async fn rest_of_stream(answer: Response) -> Body {
    if answer.status().is_success() {
        return answer.into_body();
    }
    let failure = axum::body::to_bytes(answer.into_body(), MAX_JSON).await;
    tunnel::error_line(&failure.unwrap_or_default()).into()
}
