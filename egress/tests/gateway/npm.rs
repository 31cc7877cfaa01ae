//! Serving npm's packuments and tarballs.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use sha2::{Digest, Sha512};

use crate::rig::{Index, get, send};

const ABBREVIATED: &str = "application/vnd.npm.install-v1+json";
/// The SHA-1 of the text `tarball`.
const SHA1: &str = "e10f6e70661d167ef514ab6e6d98607438c6a8c6";

fn integrity(contents: &str) -> String {
    format!("sha512-{}", BASE64_STANDARD.encode(Sha512::digest(contents)))
}

fn packument(dist: Value) -> String {
    json!({"versions": {"1.0.0": {"dist": dist}}}).to_string()
}

#[tokio::test]
async fn a_packument_keeps_its_facts_and_links_to_the_gateway() {
    let page = |dist: Value| {
        json!({"name": "@corp/Demo", "dist-tags": {"latest": "1.0.0+x"}, "versions": {
            "1.0.0+x": {"dependencies": {"left": "^1"}, "bin": "cli.js", "dist": dist}}})
    };
    let mut upstream = page(json!({"tarball": "/blob?token=t", "shasum": SHA1, "fileCount": 2,
                                   "attestations": {"url": "/attestations"}}));
    upstream["_attachments"] = json!({"a.tgz": "data"});
    upstream["versions"]["2.0.0"] = json!({"dist": {"tarball": "file:///a.tgz"}});
    upstream["versions"]["3.0.0"] = json!({"dist": {"tarball": "a", "integrity": "sha512-AA=="}});
    upstream["versions"]["../4"] = json!({"dist": {"tarball": "a"}});
    upstream["versions"]["5.0.0"] = json!("nonsense");
    let index = Index::start().await;
    index.put("/registry/@corp%2fDemo", upstream.to_string());

    let link = "http://127.0.0.1:3141/npm/@corp/Demo/-/Demo-1.0.0+x.tgz";
    let expected = page(json!({"tarball": link, "shasum": SHA1, "fileCount": 2}));
    for (name, accept) in [("@corp%2fDemo", ABBREVIATED), ("%40corp/Demo", "application/json")] {
        let request = format!("GET /npm/{name}?leak HTTP/1.1\r\nAccept: {accept}, leak\r\n\r\n");
        let answer = send(&index.gateway(), &request).await;
        assert!(answer.head.contains(&format!("content-type: {accept}")), "{answer:?}");
        assert_eq!(serde_json::from_str::<Value>(&answer.body).unwrap(), expected);
        let requests_seen = index.requests_seen().pop().unwrap();
        assert!(
            requests_seen.contains(&format!("accept: {accept}")) && !requests_seen.contains("leak"),
            "{requests_seen}"
        );
    }
}

#[tokio::test]
async fn a_lock_files_link_works_whatever_comes_before_the_name() {
    let index = Index::start().await;
    let page = packument(json!({"tarball": "/old-name.tgz", "integrity": integrity("tarball")}));
    for name in ["demo", "npm", "@corp%2fdemo"] {
        index.put(&format!("/registry/{name}"), &page);
    }
    index.put("/old-name.tgz", "tarball");
    let gateway = index.gateway();
    for path in [
        "/npm/demo/-/demo-1.0.0.tgz",
        "/demo/-/demo-1.0.0.tgz",
        "/npm/npm/demo/-/demo-1.0.0.tgz",
        "/npm/leak/api/demo/-/old-name.tgz",
        "/npm/-/npm-1.0.0.tgz",
        "/@corp/demo/-/demo-1.0.0.tgz",
        "/npm/@corp%2fdemo/-/demo-1.0.0.tgz",
        "/npm/leak/@corp/demo/-/@corp/demo-1.0.0.tgz",
    ] {
        assert_eq!(get(&gateway, path).await.body, "tarball", "{path}");
    }
    assert!(!index.requests_seen().concat().contains("leak"));
    let answer = get(&gateway, "/npm/demo/-/demo-2.0.0.tgz").await;
    assert!(answer.status == 404 && answer.body.contains("lists no file"), "{answer:?}");
}

#[tokio::test]
async fn a_tarball_is_checked_against_its_best_hash() {
    let right = integrity("tarball");
    let wrong = integrity("other");
    let cases = [
        (json!(format!("future-AA {right}?note")), json!("0".repeat(40)), None),
        (json!(null), json!(SHA1), None),
        (json!(wrong), json!(SHA1), Some("with sha512")),
        (json!(null), json!("0".repeat(40)), Some("with sha1")),
    ];
    for (integrity, shasum, problem) in cases {
        let index = Index::start().await;
        let dist = json!({"tarball": "/blob", "integrity": integrity, "shasum": shasum});
        index.put("/registry/demo", packument(dist));
        index.put("/blob", "tarball");
        let gateway = index.gateway();
        let arrived = get(&gateway, "/npm/demo/-/demo-1.0.0.tgz").await.body == "tarball";
        assert_eq!(arrived, problem.is_none(), "{integrity} {shasum}");
        assert_eq!(gateway.served().len(), usize::from(arrived));
        let cause = gateway.last_failure().map(|failure| failure.cause).unwrap_or_default();
        assert!(problem.map_or(cause.is_empty(), |problem| cause.contains(problem)), "{cause}");
    }
}

#[tokio::test]
async fn anything_but_a_package_is_refused_and_never_sent_on() {
    let index = Index::start().await;
    let gateway = index.gateway();
    let long = format!("/npm/{}", "a".repeat(215));
    for (path, status, reason) in [
        ("/npm/", 403, "by name"),
        ("/npm/-/whoami", 403, "no search or account"),
        ("/npm/-", 404, "package name"),
        ("/npm/_session", 404, "package name"),
        ("/npm/..", 404, "package name"),
        ("/npm/demo/1.0.0", 404, "package name"),
        ("/npm/@corp", 404, "package name"),
        ("/npm/@corp%2f..", 404, "package name"),
        ("/npm/@corp/a%2fb", 404, "package name"),
        ("/npm/a%3fb", 404, "package name"),
        (&long, 404, "package name"),
        ("/npm/../-/a.tgz", 404, "package name"),
        ("/npm/demo/-/../a.tgz", 404, "file name"),
    ] {
        let answer = get(&gateway, path).await;
        assert!(answer.status == status && answer.body.contains(reason), "{path}: {answer:?}");
    }
    assert_eq!((index.requests_seen(), gateway.last_failure()), (vec![], None));
}

#[tokio::test]
async fn a_page_that_is_no_packument_is_a_failure_and_is_not_shown() {
    for page in ["<html>private", r#"{"user": "private"}"#, r#"{"versions": "private"}"#] {
        let index = Index::start().await;
        index.put("/registry/demo", page);
        let gateway = index.gateway();
        let answer = get(&gateway, "/npm/demo").await;
        assert!(answer.status == 502 && !format!("{answer:?}").contains("private"), "{answer:?}");
        assert!(gateway.last_failure().unwrap().hint.to_string().contains("RUNG_NPM_REGISTRY"));
    }
}
