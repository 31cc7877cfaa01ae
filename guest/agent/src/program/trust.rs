//! The files by which programs come to trust the host's proxy.

use std::fs;
use std::path::Path;

use rung_wire::layout::{AUTHORITY, CERTIFICATES};

use crate::error::{Doing, Result};

/// Where Debian and Alpine, and where Fedora, keep their authorities.
const BUNDLES: [&str; 2] =
    ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt"];

/// Writes the files that the job's variables name, if it has an `authority`.
pub fn install(authority: &str) -> Result<()> {
    if authority.is_empty() {
        return Ok(());
    }
    let usual = BUNDLES.into_iter().find_map(|path| fs::read(path).ok()).unwrap_or_default();
    Path::new(AUTHORITY)
        .parent()
        .map_or(Ok(()), fs::create_dir_all)
        .and_then(|()| fs::write(AUTHORITY, authority))
        .and_then(|()| fs::write(CERTIFICATES, [authority.as_bytes(), b"\n", &usual].concat()))
        .doing("write the proxy's certificate")
}
