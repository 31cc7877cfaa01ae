//! Reading and rewriting project pages.

use std::io::Write;
use std::time::Duration;

use rung_egress::Limits;
use serde_json::{Value, json};

use crate::rig::{Index, JSON, get, get_json, response, sha256};

const PAGE: &str = "/pypi/simple/demo/";

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn expected() -> Value {
    let file = |name: &str, hashes, python: Option<&str>, yanked: Value, metadata: Value| {
        json!({"filename": name, "url": format!("/pypi/files/demo/{name}"), "hashes": hashes,
               "requires-python": python, "yanked": yanked, "core-metadata": metadata})
    };
    let wheel = json!({"sha256": sha256("w")});
    let metadata = json!({"sha256": sha256("m")});
    json!({"meta": {"api-version": "1.0"}, "name": "demo", "files": [
        file("demo-2+cpu.whl", wheel, Some(">=3.9,<4"), false.into(), metadata),
        file("demo-1.whl", json!({}), None, "\"bad\" & <old>".into(), true.into()),
        file("demo-0.zip", json!({"md5": "0".repeat(32)}), None, true.into(), false.into()),
    ]})
}

#[tokio::test]
async fn an_html_page_keeps_its_facts_and_links_to_the_gateway() {
    let wheel = sha256("w").to_uppercase();
    let metadata = sha256("m");
    let md5 = "0".repeat(32);
    let page = format!(
        r#"<!-- <a href="comment.zip"> --><script>"<a href='script.zip'>"</script>
        <A HREF="../../x/demo-2%2Bcpu.whl?token=1#sha256={wheel}"
           data-requires-python="&gt;=3.9,&lt;4" data-core-metadata="sha256={metadata}">x</A>
        <a href=demo-1.whl data-yanked='"bad" &amp; <old>' data-dist-info-metadata=true>
        <a data-yanked href="/demo-0.zip#md5={md5}"><a href="again/demo-0.zip"><a href="../">
        <a href="file:///local.zip"><a href="bad.zip#sha256=12"><a href="a%22b.zip"><a>"#
    );
    let index = Index::start().await;
    index.put("/simple/demo/", page);
    assert_eq!(get_json(&index.gateway(), PAGE).await, expected());

    // The gateway's own HTML says all the same things.
    index.put("/simple/demo/", get(&index.gateway(), PAGE).await.body);
    assert_eq!(get_json(&index.gateway(), PAGE).await, expected());
}

#[tokio::test]
async fn a_compressed_json_page_keeps_its_facts_and_links_to_the_gateway() {
    let page = json!({"meta": {"api-version": "1.4"}, "files": [
        {"filename": "demo-2+cpu.whl", "url": "blob/2", "requires-python": ">=3.9,<4", "size": 1,
         "hashes": {"md5": "0".repeat(32), "sha256": sha256("w")}, "yanked": false,
         "core-metadata": {"sha256": sha256("m")}, "dist-info-metadata": false},
        {"filename": "demo-1.whl", "url": "/1", "hashes": {}, "requires-python": null,
         "yanked": "\"bad\" & <old>", "dist-info-metadata": true},
        {"filename": "demo-0.zip", "url": "0", "hashes": {"md5": "0".repeat(32)}, "yanked": true},
        {"filename": "../up.zip", "url": "up"},
    ]});
    let index = Index::start().await;
    let headers = format!("Content-Type: {JSON}\r\nContent-Encoding: gzip\r\n");
    index.raw("/simple/demo/", response("200 OK", &headers, &gzip(page.to_string().as_bytes())));
    let mut expected = expected();
    expected["files"][0]["size"] = json!(1);
    assert_eq!(get_json(&index.gateway(), PAGE).await, expected);
}

#[tokio::test]
async fn a_missing_package_is_no_failure() {
    let gateway = Index::start().await.gateway();
    let answer = get(&gateway, PAGE).await;
    assert!(answer.status == 404 && answer.body.contains("no package demo"), "{answer:?}");
    assert_eq!(gateway.last_failure(), None);
}

#[tokio::test]
async fn a_bad_answer_gives_a_502_with_its_cause() {
    let ok = |headers: &str, body: &[u8]| response("200 OK", headers, body);
    let json = format!("Content-Type: {JSON}\r\n");
    let compressed = "Content-Encoding: gzip\r\n";
    let cases = [
        (response("503 Busy", "", b""), "answered 503"),
        (response("302 Found", "Location: /simple/demo/\r\n", b""), "more than 10 times"),
        (response("302 Found", "Location: file:///x\r\n", b""), "not an http or https URL"),
        (response("302 Found", "", b""), "no valid URL"),
        (ok(&json, b"<html>"), "not a JSON list"),
        (ok(&json, br#"{"meta": {"api-version": "2.0"}, "files": []}"#), "version 1"),
        (ok(compressed, b"plain text, which is long enough"), "not valid gzip"),
        (ok("", &[b' '; 1001]), "over 1000 bytes"),
        (ok(compressed, &gzip(&[b' '; 100_000])), "over 1000 bytes"),
        (b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\ncut".into(), "cannot fetch from"),
    ];
    for (answer, cause) in cases {
        let index = Index::start().await;
        index.raw("/simple/demo/", answer);
        let gateway = index.limited(Limits { page_bytes: 1000, ..Limits::default() });
        let answer = get(&gateway, PAGE).await;
        assert!(answer.status == 502 && answer.body.contains(cause), "{cause}: {answer:?}");
        let failure = gateway.last_failure().unwrap();
        assert!(
            failure.cause.contains(&index.origin)
                && failure.hint.to_string().contains("RUNG_PIP_INDEX")
        );
    }
}

#[tokio::test]
async fn a_silent_index_is_given_up_on() {
    let index = Index::start().await;
    let soon = Duration::from_millis(50);
    index.raw("/simple/demo/", "");
    let cases = [
        (Limits { index_silence: soon, ..Limits::default() }, "timed out"),
        (Limits { page_time: soon, ..Limits::default() }, "took over 50ms"),
    ];
    for (limits, cause) in cases {
        let answer = get(&index.limited(limits), PAGE).await;
        assert!(answer.status == 502 && answer.body.contains(cause), "{answer:?}");
    }
}

#[tokio::test]
async fn a_failure_belongs_to_its_job_and_lasts_until_a_retry_works() {
    let index = Index::start().await;
    index.raw("/simple/demo/", response("500 Oops", "", b""));
    let gateway = index.gateway();
    let job = gateway.for_job();
    get(&job, PAGE).await;
    get(&job, "/pypi/simple/other/").await;
    assert_eq!((job.last_failure().is_some(), gateway.last_failure()), (true, None));
    index.put("/simple/demo/", "");
    get(&job, PAGE).await;
    assert_eq!(job.last_failure(), None);
}
