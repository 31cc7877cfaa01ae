//! Passes a guest's tool calls on to the host.

use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::{Request, StatusCode};
use rung_wire::MAX_CALL;

use super::Gateway;
use crate::response::{self, Response, gateway_error};

impl Gateway {
    pub(super) async fn answer_call(&self, request: Request<Incoming>) -> Response {
        let Some(hooks) = &self.job.access.hooks else {
            return gateway_error(StatusCode::NOT_FOUND, "the job has no tools");
        };
        // The slot bounds what a guest can make the host hold.
        let slot = self.job.calls.clone().acquire_owned().await.ok();
        let answer = match Limited::new(request.into_body(), MAX_CALL).collect().await {
            Ok(body) => hooks.call(body.to_bytes().into()).await,
            Err(_) => br#"{"error": "the call is over 4 MiB, or was cut off"}"#.into(),
        };
        response::page("application/json", answer, slot)
    }
}
