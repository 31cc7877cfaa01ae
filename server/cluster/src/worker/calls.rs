//! The requests that come down pipes, and passing on those whose session must move.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use async_nats::Subscriber;
use axum::body::{Body, HttpBody};
use axum::extract::Request;
use axum::http::request::Parts;
use axum::http::{HeaderValue, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use futures_util::{FutureExt, StreamExt};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use rung_scheduler::Continuation;
use rung_server::{Fault, Handover, HandoverSlot, MAX_JSON, SessionTransfer, lock, warn};
use tokio::task::JoinSet;

use super::Worker;
use super::moving::Move;
use super::tape::Tape;
use crate::Result;
use crate::bus::patiently;
use crate::pipe::{self, Pipe};
use crate::tunnel::{self, Purpose, WORKER};
use crate::way::Way;

/// What is kept of an upload. One that needs a VM has been refused before it is read.
const UPLOAD: usize = 1 << 20;

impl Worker {
    pub(super) async fn take_calls(self: Arc<Self>, mut door: Subscriber) {
        let mut calls = JoinSet::new();
        while let Some(dial) = door.next().await {
            while calls.try_join_next().is_some() {}
            if let Some(pipe) = pipe::accept(&self.bus.client, dial).await {
                calls.spawn(self.clone().take_call(pipe));
            }
        }
    }

    async fn take_call(self: Arc<Self>, mut pipe: Pipe) -> Result<()> {
        let abandoned = match pipe::read(&mut pipe).await? {
            Purpose::Request(abandoned) => Mutex::new(abandoned),
            Purpose::Take { id, secrets, age } => {
                let taken = self.take(&id, SessionTransfer { secrets: secrets.into(), age }).await;
                return pipe::write(&mut pipe, &taken.err().map(|it| it.message)).await;
            }
        };
        let service = service_fn(|request: Request<Incoming>| {
            let (worker, abandoned) = (self.clone(), lock(&abandoned).take());
            async move {
                let route = |request| worker.serve(request, abandoned).map(|it| it.into_response());
                let mut response = rung_server::read_to_end(request, route).await;
                worker.app.count_response(response.status().as_u16());
                if let Ok(name) = HeaderValue::try_from(&worker.name) {
                    response.headers_mut().entry(WORKER).or_insert(name);
                }
                Ok::<_, Infallible>(response)
            }
        });
        let connection = http1::Builder::new().serve_connection(TokioIo::new(pipe), service);
        connection.with_upgrades().await.map_err(Fault::failed)
    }

    async fn serve(
        self: &Arc<Self>,
        request: Request,
        abandoned: Option<Continuation>,
    ) -> Result<Response> {
        let ((head, body), baton) = (request.into_parts(), HandoverSlot::new(abandoned));
        let is_e2b = rung_e2b::sandbox_of(&head.headers).is_some();
        let id = match Way::of(&head.method, head.uri.path()) {
            Way::Session(id) if !is_e2b => id.to_owned(),
            Way::Sandbox(id) => return self.answer(Some(id), head.clone(), body, baton).await,
            _ => return self.answer(None, head, body, baton).await,
        };
        if self.tiers.vm {
            return self.answer(Some(&id), head, body, baton).await;
        } else if let Some(moving) = self.moves.of(&id)
            && moving.clone().await.is_ok()
        {
            return self.pass_on(moving, head, Some(body), None).await;
        }

        let tape = Tape::new(body, if head.method == Method::PUT { UPLOAD } else { MAX_JSON });
        let response =
            self.answer(Some(&id), head.clone(), Body::new(tape.clone()), baton.clone()).await?;
        let moving = match response.status() {
            StatusCode::MISDIRECTED_REQUEST => Some(self.start_move(&id)),
            StatusCode::NOT_FOUND | StatusCode::CONFLICT => self.moves.of(&id),
            _ => None,
        };
        if let Some(moving) = moving {
            return self
                .pass_on(moving, head, tape.rewind(), baton.take().and_then(|it| it.0))
                .await;
        } else if !head.uri.path().ends_with("/run")
            || response.body().size_hint().exact().is_some()
        {
            return Ok(response);
        }
        // A stream that is handed over goes on with the other worker's lines.
        let worker = self.clone();
        let rest = futures_util::stream::once(async move {
            let Some(Handover(abandoned)) = baton.take() else { return Body::empty() };
            let passed = worker.pass_on(worker.start_move(&id), head, tape.rewind(), abandoned);
            match passed.await.into_response() {
                lines if lines.status().is_success() => lines.into_body(),
                failure => {
                    let json = axum::body::to_bytes(failure.into_body(), MAX_JSON).await;
                    tunnel::error_line(&json.unwrap_or_default()).into()
                }
            }
        });
        let rest = rest.flat_map(Body::into_data_stream);
        Ok(response.map(|body| Body::from_stream(body.into_data_stream().chain(rest))))
    }

    /// Has this worker's own routes answer, and files what that has done to sessions first.
    async fn answer(
        self: &Arc<Self>,
        id: Option<&str>,
        mut head: Parts,
        body: Body,
        baton: HandoverSlot,
    ) -> Result<Response> {
        let may_change = head.method != Method::GET && !head.uri.path().ends_with("/run");
        // Any request may wake it.
        let was_suspended =
            id.and_then(|id| self.app.find_unchecked(id)).is_some_and(|it| it.is_suspended());
        head.extensions.insert(baton);
        let routes = TowerToHyperService::new(self.routes.clone());
        let Ok(response) = routes.call(Request::from_parts(head, body)).await;
        if may_change && response.status().is_success() {
            let is_moving = |it: &str| self.moves.of(it).is_some();
            self.file(|it, is_slow| !is_moving(it) && (!is_slow || Some(it) == id)).await?;
        } else if was_suspended {
            let is_woken =
                |it: &str, is_slow: bool| Some(it) == id && !is_slow && self.moves.of(it).is_none();
            self.file(is_woken).await.unwrap_or_else(warn);
        }
        Ok(response)
    }

    async fn pass_on(
        &self,
        moving: Move,
        head: Parts,
        body: Option<Body>,
        abandoned: Option<Continuation>,
    ) -> Result<Response> {
        let heir = moving.await?;
        let body = body.ok_or_else(|| {
            Fault::conflict("the session changed workers meanwhile").hint("send it again")
        })?;
        let pipe = patiently("call a worker", || self.bus.call(&heir)).await?;
        tunnel::ask(pipe, Request::from_parts(head, body), abandoned, ()).await
    }
}
