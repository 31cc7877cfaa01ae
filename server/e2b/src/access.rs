//! Finds the sandbox that a request is for, and checks the request's tokens and signature.

use std::collections::HashMap;
use std::hint::black_box;
use std::sync::{Arc, Weak};

use axum::http::HeaderMap;
use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use parking_lot::Mutex;
use rung_server::ServerSession;
use sha2::{Digest, Sha256};

use crate::ENVD_PORT;
use crate::failure::{Failure, Result};
use crate::input::header;
use crate::sandbox::Sandbox;

pub const SANDBOX_ID: &str = "e2b-sandbox-id";
pub const SANDBOX_PORT: &str = "e2b-sandbox-port";
pub const ACCESS_TOKEN: &str = "x-access-token";
pub const TRAFFIC_TOKEN: &str = "e2b-traffic-access-token";
const ID_LENGTH: usize = 20;

#[derive(Debug, PartialEq, Eq)]
pub struct Target {
    pub id: String,
    pub port: u16,
}

impl Target {
    pub fn of(headers: &HeaderMap) -> Result<Option<Self>> {
        // The host comes first, so that a sandbox's page cannot show another's under its own origin.
        if let Some(target) = header(headers, "host").and_then(Self::in_host) {
            return Ok(Some(target));
        }
        let Some(id) = header(headers, SANDBOX_ID) else { return Ok(None) };
        let port = header(headers, SANDBOX_PORT).map_or(Ok(ENVD_PORT), str::parse);
        let port = port.map_err(|_| Failure::invalid("E2b-Sandbox-Port is not a port number"))?;
        Ok(Some(Self { id: id.into(), port }))
    }

    fn in_host(host: &str) -> Option<Self> {
        let (port, id) = host.split_once('.')?.0.split_once('-')?;
        let is_id = id.len() == ID_LENGTH && id.bytes().all(|byte| byte.is_ascii_alphanumeric());
        let port = port.parse().ok().filter(|_| is_id)?;
        Some(Self { id: id.into(), port })
    }
}

/// Whether the header `name` holds `token`.
pub fn has_token(headers: &HeaderMap, name: &str, token: &str) -> bool {
    headers.get(name).is_some_and(|given| constant_time_eq(given.as_bytes(), token.as_bytes()))
}

/// Compares two secrets in a time that does not depend on where they differ.
fn constant_time_eq(a: &[u8], b: &[u8]) -> bool {
    a.len() == b.len() && a.iter().zip(b).fold(0, |sum, (a, b)| black_box(sum | (a ^ b))) == 0
}

/// What a signed URL says: that the holder of some sandbox's access token allowed this transfer.
pub struct Signature {
    head: Sha256,
    tail: String,
    given: String,
}

impl Signature {
    pub fn new(given: &str, path: &str, writes: bool, user: &str, expiry: Option<i64>) -> Self {
        let operation = if writes { "write" } else { "read" };
        Self {
            head: Sha256::new_with_prefix(format!("{path}:{operation}:{user}:")),
            tail: expiry.map(|expiry| format!(":{expiry}")).unwrap_or_default(),
            given: given.into(),
        }
    }

    pub fn is_by(&self, token: &str) -> bool {
        let digest = self.head.clone().chain_update(token).chain_update(&self.tail).finalize();
        constant_time_eq(
            self.given.as_bytes(),
            format!("v1_{}", STANDARD_NO_PAD.encode(digest)).as_bytes(),
        )
    }
}

/// The sandboxes whose tokens this process has given out, for requests that name none.
#[derive(Default)]
pub struct KnownSandboxes(Mutex<HashMap<String, KnownSandbox>>);

struct KnownSandbox {
    session: Weak<ServerSession>,
    token: String,
    /// The id of the sandbox's key, and the `Idempotency-Key` of the request that made the sandbox.
    origin: Option<(String, String)>,
}

impl KnownSandbox {
    fn exists(&self) -> bool {
        self.session.upgrade().is_some()
    }
}

impl KnownSandboxes {
    pub fn add(&self, Sandbox { session, record }: &Sandbox, idempotency_key: Option<&str>) {
        let mut all = self.0.lock();
        if all.len() == all.capacity() {
            all.retain(|_, known| known.exists());
        }
        all.entry(session.id.clone()).or_insert_with(|| KnownSandbox {
            session: Arc::downgrade(session),
            token: record.tokens.access.clone(),
            origin: idempotency_key.map(|given| (session.key_id.clone(), given.into())),
        });
    }

    /// Returns the id of the sandbox whose token made `signature`. With `E2B_SANDBOX_URL`, nothing
    /// else in a signed URL names its sandbox.
    pub fn signer(&self, signature: &Signature) -> Option<String> {
        self.0
            .lock()
            .iter()
            .find(|(_, known)| signature.is_by(&known.token))
            .map(|(id, _)| id.clone())
    }

    /// Returns the id of the sandbox that an earlier request with this `Idempotency-Key` made.
    pub fn made_by(&self, key: &str, idempotency_key: &str) -> Option<String> {
        let origin = Some((key.into(), idempotency_key.into()));
        let is_match = |known: &KnownSandbox| known.origin == origin && known.exists();
        self.0.lock().iter().find(|(_, known)| is_match(known)).map(|(id, _)| id.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_port_and_a_whole_id_make_a_host_a_sandboxs() {
        let id = "abcdefghij0123456789";
        let found = Target::in_host(&format!("8000-{id}.localhost:7864"));
        assert_eq!(found, Some(Target { id: id.into(), port: 8000 }));
        for host in ["127.0.0.1:7864", "1-api.example.com", &format!("70000-{id}.example.com")] {
            assert_eq!(Target::in_host(host), None, "{host}");
        }
    }
}
