//! Which sandbox a request is for, and whether it may have it.

use std::collections::HashMap;
use std::hint::black_box;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use axum::http::HeaderMap;
use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use rung_server::Entry;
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

/// Whether the header holds the token.
pub fn shows(headers: &HeaderMap, name: &str, token: &str) -> bool {
    headers.get(name).is_some_and(|given| same(given.as_bytes(), token.as_bytes()))
}

/// Takes as long wherever they differ.
fn same(a: &[u8], b: &[u8]) -> bool {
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
        same(self.given.as_bytes(), format!("v1_{}", STANDARD_NO_PAD.encode(digest)).as_bytes())
    }
}

/// The sandboxes whose tokens this process has given out, for requests that name none.
#[derive(Default)]
pub struct Known(Mutex<HashMap<String, Acquaintance>>);

struct Acquaintance {
    entry: Weak<Entry>,
    token: String,
    /// The key's name, and the `Idempotency-Key` of the request that made it.
    origin: Option<(String, String)>,
}

impl Known {
    fn all(&self) -> MutexGuard<'_, HashMap<String, Acquaintance>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn add(&self, Sandbox { entry, record }: &Sandbox, request: Option<&str>) {
        let mut all = self.all();
        if all.len() == all.capacity() {
            all.retain(|_, it| it.entry.strong_count() > 0);
        }
        all.entry(entry.id.clone()).or_insert_with(|| Acquaintance {
            entry: Arc::downgrade(entry),
            token: record.tokens.access.clone(),
            origin: request.map(|request| (entry.key.clone(), request.into())),
        });
    }

    /// With `E2B_SANDBOX_URL`, a signed URL has nothing else that tells its sandbox.
    pub fn signer(&self, signature: &Signature) -> Option<String> {
        self.all().iter().find(|(_, it)| signature.is_by(&it.token)).map(|(id, _)| id.clone())
    }

    pub fn made_by(&self, key: &str, request: &str) -> Option<String> {
        let origin = Some((key.into(), request.into()));
        let is_it = |it: &Acquaintance| it.origin == origin && it.entry.strong_count() > 0;
        self.all().iter().find(|(_, it)| is_it(it)).map(|(id, _)| id.clone())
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
