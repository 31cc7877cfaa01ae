//! Servers that are busy, or whose pages are large, and Debian's security updates.

use std::io::Write;
use std::sync::atomic::{AtomicUsize, Ordering};

use flate2::Compression;
use flate2::write::GzEncoder;
use rung_egress::{Access, Ecosystem, Gateway, Installs, Settings};

use crate::rig::{Index, get, response};
use crate::site::Site;

#[tokio::test]
async fn a_busy_server_is_asked_again() {
    static REQUESTS: AtomicUsize = AtomicUsize::new(0);
    let site = Site::answering(false, |_| match REQUESTS.fetch_add(1, Ordering::SeqCst) {
        0 => response("429 Too Many Requests", "Retry-After: 0\r\n", b""),
        1 => Vec::new(),
        2 => response("503 Busy", "Retry-After: Thu, 01 Jan 2015 00:00:00 GMT\r\n", b""),
        _ => response("200 OK", "", br#"{"versions": {}}"#),
    })
    .await;
    let registry = site.fill("http://127.0.0.1:PORT");
    let gateway = Gateway::new(Settings::from_vars([("RUNG_NPM_REGISTRY", registry)]));
    assert_eq!(get(&gateway, "/npm/demo").await.status, 200);
    assert_eq!(gateway.last_failure(), None);
}

#[tokio::test]
async fn a_wait_that_does_not_help_is_passed_on() {
    for (wait, requests) in [(0, 4), (3600, 1)] {
        let index = Index::start().await;
        let header = format!("Retry-After: {wait}\r\n");
        index.raw("/simple/demo/", response("429 Too Many Requests", &header, b""));
        let answer = get(&index.gateway(), "/pypi/simple/demo/").await;
        assert_eq!(answer.status, 503);
        assert!(answer.head.to_lowercase().contains(&format!("retry-after: {wait}")), "{answer:?}");
        assert_eq!(index.requests_seen().len(), requests);
    }
}

#[tokio::test]
async fn a_packument_of_over_64_mib_is_served_and_frees_its_slot() {
    let index = Index::start().await;
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(&[b' '; 1 << 20]).unwrap();
    let mut page = encoder.finish().unwrap().repeat(65);
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(br#"{"versions": {}}"#).unwrap();
    page.extend(encoder.finish().unwrap());
    index.raw("/registry/large", response("200 OK", "Content-Encoding: gzip\r\n", &page));
    let gateway = index.gateway();
    let (first, second) = tokio::join!(get(&gateway, "/npm/large"), get(&gateway, "/npm/large"));
    assert_eq!([first.status, second.status], [200, 200]);
}

#[tokio::test]
async fn a_socks_proxy_matters_only_to_what_is_behind_it() {
    for (variable, value, is_usable) in [
        ("HTTPS_PROXY", "http://127.0.0.1:1", true),
        ("NO_PROXY", "index.invalid", true),
        ("HTTP_PROXY", "http://127.0.0.1:1", false),
    ] {
        let gateway = Gateway::new(Settings::from_vars([
            ("RUNG_PIP_INDEX", "https://index.invalid/simple"),
            ("ALL_PROXY", "socks5://127.0.0.1:1"),
            (variable, value),
        ]));
        assert_eq!(gateway.origin(Ecosystem::Pip).await.is_ok(), is_usable, "{variable}");
    }
}

#[tokio::test]
async fn security_updates_come_from_beside_the_mirror_or_from_their_own() {
    const DEB: &str = "pool/updates/main/o/openssl/libssl3_3.0-1_amd64.deb";
    let mirror = Index::start().await;
    for top in ["/mirror-security", "/own"] {
        let index = format!("{top}/dists/bookworm-security/main/binary-amd64/Packages");
        mirror.put(&index, format!("Filename: {DEB}\n"));
        mirror.put(&index.replace("bookworm", "trixie"), "");
        mirror.put(&format!("{top}/dists/trixie-security/InRelease"), top);
        mirror.put(&format!("{top}/{DEB}"), top);
    }
    let named = Gateway::new(Settings::from_vars([
        ("RUNG_DEBIAN_MIRROR", format!("{}/mirror", mirror.origin)),
        ("RUNG_DEBIAN_SECURITY_MIRROR", format!("{}/own", mirror.origin)),
    ]));
    for (gateway, top) in [(mirror.gateway(), "/mirror-security"), (named, "/own")] {
        let job = gateway.with_access(Access { installs: Installs::Known, ..Access::default() });
        let ask = async |path: &str| get(&job, &format!("/debian-security/{path}")).await;
        assert_eq!(ask("dists/trixie-security/InRelease").await.body, top);
        assert_eq!(ask(DEB).await.body, top);
        assert_eq!(ask(&DEB.replace("3.0", "9.9")).await.status, 403);
        assert_eq!(ask("dists/trixie/InRelease").await.status, 404);
        assert_eq!(ask("dists/trixie-security/Release").await.status, 502);
        let hint = job.last_failure().unwrap().hint.to_string();
        assert!(hint.contains("RUNG_DEBIAN_SECURITY_MIRROR"), "{hint}");
    }
}
