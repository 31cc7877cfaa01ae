//! The caps on requests, bytes and connections.

use rung_egress::{Access, Cap, Limits, Notice, Traffic};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::rig::response;
use crate::site::{Plan, Site, ask, write};

const GRANTED: &[&str] = &["localhost:PORT"];

#[tokio::test]
async fn a_retry_loop_is_cut_off_whether_or_not_it_is_refused() {
    let site = Site::mirror(false).await;
    let traffic = Traffic::starting_at(7, 0);
    let access = Access { max_requests: 10, traffic: traffic.clone(), ..Access::default() };
    let job = Plan { rules: GRANTED, access, ..Plan::default() }.job(&site);
    assert_eq!(job.ask("GET http://denied.test/", "").await.status, 403);
    assert_eq!(job.ask("GET http://localhost:PORT/", "").await.status, 200);
    assert_eq!(ask(job.tunnel("localhost").await, "GET /", "").await.status, 200);
    assert_eq!(traffic.requests(), 10);
    for line in ["GET http://localhost:PORT/", "CONNECT localhost:PORT", "GET http://denied.test/"]
    {
        let answer = job.ask(line, "").await;
        assert!(answer.status == 403 && answer.head.contains("--max-requests"), "{answer:?}");
        assert_eq!(job.hooks.notices().pop(), Some(Notice::CapHit(Cap::Requests)));
    }
    assert_eq!(site.requests_seen().len(), 2);
}

#[tokio::test]
async fn each_request_that_is_seen_in_a_tunnel_counts() {
    let site = Site::mirror(false).await;
    let access = Access { max_requests: 1, ..Access::default() };
    let job = Plan { rules: &["GET localhost:PORT"], access, ..Plan::default() }.job(&site);
    let answer = ask(job.tunnel("localhost").await, "PUT / HTTP/1.1\r\n\r\nGET /", "").await;
    assert!(
        answer.body.contains("--max-requests") && site.requests_seen().is_empty(),
        "{answer:?}"
    );
}

#[tokio::test]
async fn a_download_stops_at_the_cap_and_so_does_all_after_it() {
    let site = Site::answering(false, |_| response("200 OK", "", &vec![b'x'; 1 << 20])).await;
    let access = Access { max_bytes: 50_000, ..Access::default() };
    let job = Plan { rules: GRANTED, access, ..Plan::default() }.job(&site);
    assert!(job.ask("GET http://localhost:PORT/", "").await.body.len() <= 50_000);
    assert!(job.hooks.notices().contains(&Notice::CapHit(Cap::Bytes)));
    assert!(job.ask("CONNECT localhost:PORT", "").await.head.contains("--max-traffic"));
}

#[tokio::test]
async fn an_upload_through_a_tunnel_stops_at_the_cap() {
    let (sizes, mut size) = tokio::sync::mpsc::unbounded_channel();
    let site = Site::start(false, move |mut stream| {
        let sizes = sizes.clone();
        async move { sizes.send(stream.read_to_end(&mut Vec::new()).await.unwrap()).unwrap() }
    });
    let site = site.await;
    let access = Access { max_bytes: 50_000, ..Access::default() };
    let job = Plan { rules: GRANTED, access, ..Plan::default() }.job(&site);
    assert!(job.tunnel("localhost").await.write_all(&vec![0; 1 << 20]).await.is_err());
    assert_eq!(size.recv().await, Some(50_000));
}

#[tokio::test]
async fn a_job_has_only_so_many_connections_at_once() {
    let site = Site::mirror(false).await;
    let limits = Limits { connections: 1, ..Limits::default() };
    let job = Plan { rules: GRANTED, limits, ..Plan::default() }.job(&site);
    let mut first = job.tunnel("localhost").await;
    assert!(job.ask("CONNECT localhost:PORT", "").await.body.contains("1 connections open"));
    write(&mut first, "GET / HTTP/1.0\r\n\r\n").await;
    first.read_to_end(&mut Vec::new()).await.unwrap();
    assert_eq!(job.ask("GET http://localhost:PORT/", "").await.status, 200);
}
