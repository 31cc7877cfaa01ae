//! What may go through a `CONNECT` tunnel.

use std::time::Duration;

use rung_egress::Limits;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::site::{Io, Job, Plan, Site, ask, read_head, read_until, start_tls, write};

const GRANTED: &[&str] = &["api.test:PORT", "127.0.0.1:PORT"];

async fn echo(stream: Io) {
    let (mut reader, mut writer) = tokio::io::split(stream);
    // It ends with an error if the proxy hangs up.
    let _ = tokio::io::copy(&mut reader, &mut writer).await;
}

#[tokio::test]
async fn tls_to_a_granted_host_is_passed_on_unopened() {
    let site = Site::mirror(true).await;
    let job = Job::granted(&site, GRANTED);
    for host in ["api.test", "127.0.0.1"] {
        let guest = start_tls(job.tunnel(host).await, host, &site.certificate).await.unwrap();
        assert_eq!(ask(guest, "GET /", "").await.status, 200);
    }
}

#[tokio::test]
async fn a_tls_hello_must_name_the_tunnels_host() {
    let site = Site::mirror(true).await;
    let job = Job::granted(&site, GRANTED);
    for (host, name, why) in [
        ("api.test", "other.test", "names other.test"),
        ("127.0.0.1", "other.test", "names other.test"),
        ("api.test", "127.0.0.1", "names no host"),
    ] {
        let error = start_tls(job.tunnel(host).await, name, &site.certificate).await.err().unwrap();
        assert!(error.to_string().contains("AccessDenied"), "{error}");
        assert!(job.denials().pop().unwrap().contains(why));
    }
    let mut guest = job.tunnel("api.test").await;
    write(&mut guest, [22, 3, 1, 0, 4, 1, 0, 0, 0]).await;
    read_until(&mut guest, "never").await;
    assert!(job.denials().pop().unwrap().contains("cannot be read"));
}

#[tokio::test]
async fn a_port_that_is_granted_whole_carries_any_protocol() {
    let site = Site::start(false, echo).await;
    let job = Job::granted(&site, GRANTED);
    for opening in ["\0\0\0\x08", "SSH-2.0-client x\r\n", "*1\r\n", "no end of line", "x"] {
        let mut guest = job.tunnel("api.test").await;
        write(&mut guest, opening).await;
        assert_eq!(read_until(&mut guest, opening).await, opening);
        write(&mut guest, "last").await;
        guest.shutdown().await.unwrap();
        assert_eq!(read_until(&mut guest, "never").await, "last");
    }
    let greeter = Site::start(false, |mut stream| async move { write(&mut stream, "hello").await });
    let greeter = greeter.await;
    let mut guest = Job::granted(&greeter, GRANTED).tunnel("api.test").await;
    assert_eq!(read_until(&mut guest, "never").await, "hello");
}

#[tokio::test]
async fn a_request_line_that_comes_slowly_is_still_checked() {
    let site = Site::mirror(false).await;
    let job = Job::granted(&site, GRANTED);
    for (host, status) in [("other.test", 403), ("api.test", 200)] {
        let mut guest = job.tunnel("api.test").await;
        write(&mut guest, "GET /sl").await;
        tokio::time::sleep(Duration::from_millis(200)).await;
        assert_eq!(ask(guest, "ow", &format!("Host: {host}\r\n")).await.status, status);
    }
    assert!(matches!(&site.requests_seen()[..], [only] if only.starts_with("GET /slow ")));
}

#[tokio::test]
async fn a_host_with_a_narrower_rule_gets_no_other_protocol() {
    let site = Site::start(false, echo).await;
    let job = Job::granted(&site, &["GET localhost:PORT"]);
    let mut guest = job.tunnel("localhost").await;
    write(&mut guest, "DELETE /everything\r\n").await;
    assert!(!read_until(&mut guest, "\n").await.contains("DELETE"));
    assert!(job.denials().pop().unwrap().contains("only HTTP and TLS"));
}

#[tokio::test]
async fn a_tunnel_that_stays_silent_is_closed() {
    let site = Site::start(false, echo).await;
    let limits = Limits { guest_silence: Duration::from_millis(300), ..Limits::default() };
    let job = Plan { rules: GRANTED, limits, ..Plan::default() }.job(&site);
    assert_eq!(job.tunnel("api.test").await.read(&mut [0]).await.unwrap(), 0);
}

#[tokio::test]
async fn a_servers_connection_ends_with_the_job() {
    let (events, mut event) = tokio::sync::mpsc::unbounded_channel();
    let site = Site::start(false, move |mut stream| {
        let events = events.clone();
        async move {
            events.send(read_head(&mut stream).await).unwrap();
            events.send(read_head(&mut stream).await).unwrap();
        }
    });
    let site = site.await;
    let gateway = Job::granted(&site, GRANTED).gateway;
    let (mut guest, host) = tokio::io::duplex(4096);
    let serving = tokio::spawn(async move { gateway.serve(host).await });
    guest
        .write_all(site.fill("GET http://api.test:PORT/ HTTP/1.1\r\n\r\n").as_bytes())
        .await
        .unwrap();
    assert!(event.recv().await.unwrap().starts_with("GET"));
    serving.abort();
    assert_eq!(event.recv().await.unwrap(), "");
}
