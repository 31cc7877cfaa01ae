//! Putting secrets into a request's headers, and keeping them out of a response's.

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::header::{self, HeaderMap, HeaderValue};

use super::{Scrubber, Secret};

/// How much the values may add to one request. Each placeholder can stand for 8 KiB.
const MAX_GROWTH: usize = 64 << 10;

/// Returns the encoded part of a `Basic ...` header, and the decoded user and password.
fn basic(value: &HeaderValue) -> Option<(&str, Vec<u8>)> {
    let (scheme, token) = value.to_str().ok()?.split_once(' ')?;
    let token = scheme.eq_ignore_ascii_case("basic").then_some(token.trim())?;
    Some((token, BASE64_STANDARD.decode(token).ok()?))
}

/// Replaces placeholders with values, and returns the names of the secrets that went in. `scrubber`
/// learns to undo each Basic credential. Returns `None` if the headers would grow too long.
pub(crate) fn insert_secrets<'a>(
    secrets: &'a [Secret],
    headers: &mut HeaderMap,
    scrubber: &mut Scrubber,
) -> Option<Vec<&'a str>> {
    let placeholders: Vec<_> = secrets.iter().map(|secret| secret.grant.placeholder()).collect();
    let mut inserter = Scrubber::default();
    for (secret, placeholder) in secrets.iter().zip(&placeholders) {
        inserter.add(placeholder.as_bytes(), &secret.value);
    }
    let mut used = Vec::new();
    let mut growth = 0;
    for (name, value) in headers.iter_mut().filter(|(name, _)| *name != header::HOST) {
        let basic = basic(value).filter(|_| name == header::AUTHORIZATION);
        let text = basic.as_ref().map_or(value.as_bytes(), |(_, plain)| plain);
        let before = used.len();
        for (secret, placeholder) in secrets.iter().zip(&placeholders) {
            for _ in memchr::memmem::find_iter(text, placeholder) {
                used.push(secret.grant.name());
                growth += secret.value.len();
            }
        }
        if growth > MAX_GROWTH {
            return None;
        } else if used.len() == before {
            continue;
        }
        let mut real = inserter.whole(text);
        if let Some((token, _)) = &basic {
            let encoded = BASE64_STANDARD.encode(&real);
            scrubber.add(encoded.as_bytes(), token.as_bytes());
            real = format!("Basic {encoded}").into_bytes();
        }
        *value = HeaderValue::from_bytes(&real).ok()?;
        value.set_sensitive(true);
    }
    Some(used)
}

/// Returns a response's headers, with no secret in a value and none that has one in its name.
pub(crate) fn scrub_headers(headers: &HeaderMap, scrubber: &Scrubber) -> HeaderMap {
    let harmless = headers.iter().filter(|(name, _)| !scrubber.hides_in(name.as_str()));
    let clean = harmless.filter_map(|(name, value)| {
        Some((name.clone(), HeaderValue::from_bytes(&scrubber.whole(value.as_bytes())).ok()?))
    });
    clean.collect()
}
