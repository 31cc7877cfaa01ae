//! Where a request goes.

use axum::http::Method;

#[derive(Debug, PartialEq, Eq)]
pub enum Way<'a> {
    Health,
    Readiness,
    /// To the queue.
    Job,
    /// To a worker with room.
    Open,
    /// To the worker that has this session.
    Session(&'a str),
    /// To every worker, for the lists in this field of their answers.
    Gather(&'a str),
    Metrics,
    /// To every worker, since one of them has the call or the approval.
    Reply,
    /// To the worker that has this E2B sandbox, or else as [`Home`](Self::Home).
    Sandbox(&'a str),
    /// To its key's home.
    Home,
    /// To any worker, for the document or for the refusal.
    Any,
}

impl<'a> Way<'a> {
    pub fn of(method: &Method, path: &'a str) -> Self {
        let parts: Vec<_> = path.split('/').skip(1).take(4).collect();
        let method = if method == Method::HEAD { "GET" } else { method.as_str() };
        match (method, &parts[..]) {
            ("GET", ["healthz"]) => Self::Health,
            ("GET", ["readyz"]) => Self::Readiness,
            ("GET", ["metrics"]) => Self::Metrics,
            ("POST", ["v1", "run"]) => Self::Job,
            ("POST", ["v1", "sessions"]) => Self::Open,
            ("GET", ["v1", list @ ("sessions" | "calls" | "approvals")]) => Self::Gather(list),
            ("POST", ["v1", "calls" | "approvals", _]) => Self::Reply,
            (_, ["v1", "sessions", id, ..]) if !id.is_empty() => Self::Session(id),
            (_, ["sandboxes", id, ..] | ["v2", "sandboxes", id, ..]) => Self::Sandbox(id),
            (_, ["mcp" | "sandboxes" | "snapshots" | "templates" | "v2", ..]) => Self::Home,
            _ => Self::Any,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_request_has_its_way() {
        for (request, way) in [
            ("POST /v1/run", Way::Job),
            ("GET /v1/run", Way::Any),
            ("POST /v1/sessions", Way::Open),
            ("GET /v1/sessions", Way::Gather("sessions")),
            ("GET /v1/sessions/", Way::Any),
            ("DELETE /v1/sessions/a", Way::Session("a")),
            ("PUT /v1/sessions/a/ports/80/v1/run", Way::Session("a")),
            ("POST /v1/calls/a", Way::Reply),
            ("POST /v2/sandboxes/a/connect", Way::Sandbox("a")),
            ("GET /v2/sandboxes", Way::Home),
            ("DELETE /mcp", Way::Home),
            ("HEAD /healthz", Way::Health),
            ("GET /openapi.json", Way::Any),
        ] {
            let (method, path) = request.split_once(' ').unwrap();
            assert_eq!(Way::of(&method.parse().unwrap(), path), way, "{request}");
        }
    }
}
