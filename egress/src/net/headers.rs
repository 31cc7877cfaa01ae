//! Which headers cross the proxy.

use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Method, Uri, Version};

use super::permit::Permit;
use super::refusal::Refusal;
use super::target::{HTTP_PORT, HTTPS_PORT};

/// The headers that are about one connection, and so are never passed on.
const HOP_BY_HOP: [&str; 9] = [
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];
/// The headers with which some servers let a client replace the host, method or path that was
/// checked.
const OVERRIDES: [&str; 8] = [
    "forwarded",
    "x-forwarded-host",
    "x-host",
    "x-http-method",
    "x-http-method-override",
    "x-method-override",
    "x-original-url",
    "x-rewrite-url",
];
/// The headers that could get a secret back in pieces.
const RANGES: [&str; 3] = ["range", "if-range", "request-range"];

/// Returns the items of a header that is a list, in lower case.
pub(super) fn items(headers: &HeaderMap, name: HeaderName) -> Vec<String> {
    let values = headers.get_all(name).into_iter();
    let items = values.flat_map(|value| value.as_bytes().split(|byte| *byte == b','));
    items.map(|item| String::from_utf8_lossy(item.trim_ascii()).to_ascii_lowercase()).collect()
}

pub(super) fn drop_hop_by_hop(headers: &mut HeaderMap) {
    // The two ends must not disagree on where a body ends.
    if headers.contains_key(header::TRANSFER_ENCODING) {
        headers.remove(header::CONTENT_LENGTH);
    }
    let named = items(headers, header::CONNECTION);
    for name in named.iter().map(String::as_str).chain(HOP_BY_HOP) {
        headers.remove(name);
    }
}

/// Removes the headers `names`, also where they are spelt with underscores. Servers that follow CGI
/// read an underscore as a hyphen.
fn drop_any_spelling(headers: &mut HeaderMap, names: &[&str]) {
    let listed = |name: &&HeaderName| names.contains(&name.as_str().replace('_', "-").as_str());
    for name in headers.keys().filter(listed).cloned().collect::<Vec<_>>() {
        headers.remove(name);
    }
}

pub(super) fn names_websocket(headers: &HeaderMap) -> bool {
    items(headers, header::UPGRADE) == ["websocket"]
}

pub(super) fn name_websocket(headers: &mut HeaderMap) {
    headers.insert(header::CONNECTION, HeaderValue::from_static("Upgrade"));
    headers.insert(header::UPGRADE, HeaderValue::from_static("websocket"));
}

/// Checks a guest's request and rewrites it for the server. Returns whether it asks for a
/// WebSocket.
pub(super) fn prepare(request: &mut Parts, permit: &Permit) -> Result<bool, Refusal> {
    let Parts { method, uri, headers, version, .. } = request;
    let target = &permit.target;
    let hosts =
        headers.get_all(header::HOST).into_iter().map(|host| host.to_str().unwrap_or_default());
    if !hosts.chain(uri.authority().map(|host| host.as_str())).all(|host| target.is_called(host)) {
        return Err(target.denied("the request's Host header or URL names another host"));
    }
    permit.check(method.as_str(), uri.path())?;
    let is_websocket = *method == Method::GET && names_websocket(headers);
    if is_websocket {
        permit.check_websocket(uri.path())?;
    }

    drop_hop_by_hop(headers);
    // hyper answers this itself, when the body is first wanted.
    headers.remove(header::EXPECT);
    if permit.is_inspected() {
        drop_any_spelling(headers, &OVERRIDES);
    }
    if !permit.secrets.is_empty() {
        drop_any_spelling(headers, &RANGES);
        headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    }
    if is_websocket {
        name_websocket(headers);
    }
    let is_usual = target.port == if permit.secure { HTTPS_PORT } else { HTTP_PORT };
    let host = if is_usual { target.host.to_string() } else { target.to_string() };
    headers.insert(header::HOST, host.try_into().map_err(|error| target.connection_error(&error))?);

    let query = uri.query().map(|query| format!("?{query}")).unwrap_or_default();
    let local = Uri::builder().path_and_query(format!("{}{query}", uri.path())).build();
    *uri = local.map_err(|_| Refusal::Malformed("the request has no valid path"))?;
    *version = Version::HTTP_11;
    Ok(is_websocket)
}
