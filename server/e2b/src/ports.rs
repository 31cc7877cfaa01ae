//! Requests for a server that runs in a sandbox.

use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::Response;

use crate::Api;
use crate::access::{ACCESS_TOKEN, SANDBOX_ID, SANDBOX_PORT, TRAFFIC_TOKEN, shows};
use crate::failure::{Failure, Result};
use crate::sandbox::Sandbox;

pub async fn serve(api: &Api, id: &str, port: u16, mut request: Request) -> Result<Response> {
    let sandbox = Sandbox::unchecked(&api.app, id)?;
    let (record, headers) = (&sandbox.record, request.headers_mut());
    if record.is_private && !shows(headers, TRAFFIC_TOKEN, &record.tokens.traffic) {
        let message = "the sandbox is not public: send its token in E2B-Traffic-Access-Token";
        return Err(Failure::new(StatusCode::FORBIDDEN, message));
    }
    // Any other value is the guest server's own business.
    if shows(headers, ACCESS_TOKEN, &record.tokens.access) {
        headers.remove(ACCESS_TOKEN);
    }
    for name in [TRAFFIC_TOKEN, SANDBOX_ID, SANDBOX_PORT] {
        headers.remove(name);
    }
    sandbox.wake().await?;
    sandbox.entry.forward(port, request).await.map_err(|fault| match fault.code {
        "unreachable" => {
            let message = format!("The sandbox runs, but the port is not open: {}", fault.message);
            Failure::new(StatusCode::BAD_GATEWAY, message)
        }
        _ => Failure::inside(fault),
    })
}
