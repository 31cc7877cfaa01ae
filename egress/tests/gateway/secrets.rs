//! Where a secret's value goes, and where it never does.

use base64::prelude::{BASE64_STANDARD, Engine};
use rung_egress::{Notice, SecretGrant};

use crate::rig::response;
use crate::site::{Job, Plan, Site, VALUE, ask, read_head, read_until, write};

fn placeholder() -> String {
    "TOKEN@api.test".parse::<SecretGrant>().unwrap().placeholder()
}

fn bearer() -> String {
    format!("Authorization: Bearer {}\r\n", placeholder())
}

fn job(site: &Site) -> Job<'_> {
    let secrets = &["TOKEN@api.test:PORT", "TOKEN@wrong.test:PORT", "OTHER@other.test:PORT"];
    Plan { rules: &["127.0.0.1:PORT"], secrets, ..Plan::default() }.job(site)
}

#[tokio::test]
async fn the_host_gets_the_value_in_headers_only_and_the_job_never_gets_it_back() {
    let site = Site::mirror(true).await;
    let placeholder = placeholder();
    let job = job(&site);
    let line = format!("GET /{placeholder}?{placeholder}");
    let headers =
        format!("{}X-Key: <{placeholder}>\r\nRange: bytes=1-\r\nAccept-Encoding: br\r\n", bearer());
    let answer = ask(job.inspected("api.test").await, &line, &headers).await;
    let requests_seen = site.requests_seen().pop().unwrap();
    assert!(
        requests_seen.starts_with(&line) && !requests_seen.contains("bytes="),
        "{requests_seen}"
    );
    for part in [&format!("Bearer {VALUE}\r"), &format!("<{VALUE}>"), "Encoding: identity"] {
        assert!(requests_seen.contains(part), "{requests_seen}");
    }
    assert_eq!(answer.body, requests_seen.replace(VALUE, &placeholder));
    let used = Notice::SecretUsed { name: "TOKEN".into(), host: "api.test".into() };
    assert_eq!(job.hooks.notices()[1..], [used]);
}

#[tokio::test]
async fn a_body_keeps_its_placeholder() {
    let site = Site::start(true, |mut stream| async move {
        read_head(&mut stream).await;
        let kept = read_until(&mut stream, "\n").await.starts_with(&placeholder());
        write(&mut stream, response("200 OK", "", kept.to_string().as_bytes())).await;
    });
    let site = site.await;
    let body = placeholder();
    let rest = format!("Content-Length: {}\r\n\r\n{body}", body.len() + 2);
    assert_eq!(ask(job(&site).inspected("api.test").await, "POST /", &rest).await.body, "true");
}

#[tokio::test]
async fn basic_credentials_get_the_value_and_come_back_without_it() {
    let site = Site::mirror(true).await;
    let job = job(&site);
    for user in ["", "a", "ab"] {
        let basic = |password: &str| BASE64_STANDARD.encode(format!("{user}:{password}"));
        let header = format!("Authorization: Basic {}\r\n", basic(&placeholder()));
        assert!(
            ask(job.inspected("api.test").await, "GET /", &header).await.body.contains(&header)
        );
        assert!(site.requests_seen().pop().unwrap().contains(&basic(VALUE)));
    }
}

#[tokio::test]
async fn the_value_goes_to_no_other_host_no_unproven_one_and_not_in_the_clear() {
    let secure = Site::mirror(true).await;
    let plain = Site::mirror(false).await;
    let tls_job = job(&secure);
    let plain_job = job(&plain);
    assert_eq!(ask(tls_job.inspected("other.test").await, "GET /", &bearer()).await.status, 200);
    let unproven = ask(tls_job.inspected("wrong.test").await, "GET /", &bearer()).await;
    assert!(unproven.status == 502 && unproven.body.contains("certificate"), "{unproven:?}");
    let fronted = format!("Host: other.test\r\n{}", bearer());
    assert_eq!(ask(tls_job.inspected("api.test").await, "GET /", &fronted).await.status, 403);
    assert_eq!(plain_job.ask("GET http://api.test:PORT/", &bearer()).await.status, 200);
    assert_eq!(ask(plain_job.tunnel("api.test").await, "GET /", &bearer()).await.status, 200);
    let requests_seen = [secure.requests_seen(), plain.requests_seen()].concat();
    assert!(
        requests_seen.len() == 3 && requests_seen.iter().all(|head| head.contains(&bearer())),
        "{requests_seen:?}"
    );
}

#[tokio::test]
async fn a_secret_does_not_widen_a_narrower_rule() {
    let site = Site::mirror(true).await;
    let rules = &["GET api.test:PORT", "127.0.0.1:PORT"];
    let secrets = &["TOKEN@api.test:PORT"];
    let job = Plan { rules, secrets, ..Plan::default() }.job(&site);
    for (line, status) in [("GET /", 200), ("DELETE /", 403)] {
        assert_eq!(ask(job.inspected("api.test").await, line, &bearer()).await.status, status);
    }
}

#[tokio::test]
async fn no_part_of_a_response_carries_the_value_in_a_common_form() {
    let site = Site::answering(true, |_| {
        let stored = ["", "a", "ab"].map(|user| BASE64_STANDARD.encode(format!("{user}:{VALUE}!")));
        let in_url = VALUE.replace('/', "%2F").replace('+', "%2B");
        let in_json = VALUE.replace('/', "\\/");
        let body = format!("{} {in_url} {in_json} {VALUE}{VALUE} s3cr3t", stored.join(" "));
        let head = format!("HTTP/1.1 200 {VALUE}\r\nLocation: /?{VALUE}\r\nX-{in_url}: 1\r\n");
        format!("{head}\r\n{body}").into()
    });
    let site = site.await;
    let answer = ask(job(&site).inspected("api.test").await, "GET /", "").await;
    assert!(!answer.head.to_lowercase().contains("s3cr3t"), "{answer:?}");
    assert!(answer.head.contains(&format!("/?{}", placeholder())), "{answer:?}");
    assert_eq!(answer.body.matches(&placeholder()).count(), 7, "{answer:?}");
    assert!(answer.body.ends_with(" s3cr3t"), "{answer:?}");
}

#[tokio::test]
async fn a_value_is_scrubbed_wherever_a_stream_cuts_it_and_events_are_not_held_up() {
    let site = Site::start(true, |mut stream| async move {
        read_head(&mut stream).await;
        write(&mut stream, "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n").await;
        let cuts = (1..VALUE.len()).flat_map(|at| ["s3", &VALUE[..at], &VALUE[at..]]);
        for part in cuts.chain(VALUE.split_inclusive(|_: char| true)).chain(["event\n\n"]) {
            write(&mut stream, format!("{:x}\r\n{part}\r\n", part.len())).await;
        }
        std::future::pending().await
    });
    let site = site.await;
    let job = job(&site);
    let mut guest = job.inspected("api.test").await;
    write(&mut guest, "GET / HTTP/1.0\r\n\r\n").await;
    read_head(&mut guest).await;
    let expected = format!("s3{}", placeholder()).repeat(VALUE.len() - 1) + &placeholder();
    assert_eq!(read_until(&mut guest, "\n\n").await, expected + "event\n\n");
}

#[tokio::test]
async fn a_body_that_could_hide_the_value_is_withheld() {
    let site = Site::answering(true, |head| match head.split(' ').nth(1).unwrap() {
        "/gzip" => response("200 OK", "Content-Encoding: gzip\r\n", b"hidden"),
        "/part" => response("206 Partial Content", "", b"hidden"),
        _ => b"HTTP/1.1 200 OK\r\nTransfer-Encoding: gzip\r\n\r\nhidden".into(),
    });
    let site = site.await;
    let job = job(&site);
    for line in ["GET /gzip", "GET /part", "GET /transfer"] {
        let answer = ask(job.inspected("api.test").await, line, "").await;
        assert!(answer.status == 502 && !answer.body.contains("hidden"), "{answer:?}");
    }
}
