//! Requests for a server that runs in a sandbox.

use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::Response;
use rung_api::ErrorCode;
use rung_server::{errors, log};

use crate::Api;
use crate::access::{ACCESS_TOKEN, SANDBOX_ID, SANDBOX_PORT, TRAFFIC_TOKEN, has_token};
use crate::failure::{Failure, Result};
use crate::sandbox::Sandbox;

pub async fn serve(api: &Api, id: &str, port: u16, mut request: Request) -> Result<Response> {
    log::set_route("sandbox port");
    let sandbox = Sandbox::find_unchecked(&api.app, id)?;
    let record = &sandbox.record;
    let headers = request.headers_mut();
    if record.is_private && !has_token(headers, TRAFFIC_TOKEN, &record.tokens.traffic) {
        let message = "the sandbox is not public: send its token in E2B-Traffic-Access-Token";
        return Err(errors::forbidden(message).into());
    }
    // Any other value is the guest server's own business.
    if has_token(headers, ACCESS_TOKEN, &record.tokens.access) {
        headers.remove(ACCESS_TOKEN);
    }
    for name in [TRAFFIC_TOKEN, SANDBOX_ID, SANDBOX_PORT] {
        headers.remove(name);
    }
    sandbox.ensure_running().await?;
    sandbox.session.forward(port, request).await.map_err(|error| match error.code {
        ErrorCode::Unreachable => {
            let message = format!("The sandbox runs, but the port is not open: {}", error.message);
            Failure::new(StatusCode::BAD_GATEWAY, error.code, message)
        }
        _ => Failure::from_sandbox(error),
    })
}
