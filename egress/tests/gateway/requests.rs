//! What a guest can and cannot get out.

use std::time::Duration;

use rung_egress::Limits;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::rig::{Index, connect, get, send};

#[tokio::test]
async fn anything_but_a_package_is_refused_with_a_reason_and_never_sent_on() {
    let index = Index::start().await;
    let gateway = index.gateway();
    let cases = [
        ("POST /pypi/simple/demo/".to_owned(), 405, "read-only"),
        ("PUT /pypi/files/demo/demo-1.tar.gz".into(), 405, "read-only"),
        (format!("CONNECT {}", &index.origin["http://".len()..]), 403, "--allow-net"),
        (format!("GET {}/pypi/simple/demo/", index.origin), 403, "--allow-net"),
        ("GET /pypi/simple/".into(), 403, "by name"),
        ("GET /".into(), 404, "only pip, npm and apt packages"),
        ("GET /pypi/simple/../admin/".into(), 404, "package name"),
        ("GET /pypi/simple/demo/more/".into(), 404, "package name"),
        ("GET /pypi/simple/a%2fb/".into(), 404, "package name"),
        ("GET /pypi/simple/-demo/".into(), 404, "package name"),
        (format!("GET /pypi/simple/{}/", "a".repeat(129)), 404, "package name"),
        ("GET /pypi/files/../demo.whl".into(), 404, "package name"),
        ("GET /pypi/files/demo/..%2fsecret".into(), 404, "file name"),
    ];
    for (line, status, reason) in cases {
        let answer = send(&gateway, &format!("{line} HTTP/1.1\r\nHost: guest\r\n\r\n")).await;
        assert!(answer.status == status && answer.body.contains(reason), "{line}: {answer:?}");
    }
    assert_eq!((index.requests_seen(), gateway.last_failure()), (vec![], None));
}

#[tokio::test]
async fn only_the_normal_name_reaches_the_index() {
    let index = Index::start().await;
    index.put("/simple/my-demo/", "<a href='/demo-1.zip'>");
    index.put("/demo-1.zip", "zip");
    let gateway = index.gateway();
    for path in ["/pypi/simple/My_.Demo/", "/pypi/files/MY.demo/demo-1.zip"] {
        let headers = "Host: leak\r\nAccept: leak\r\nUser-Agent: leak\r\nRange: leak\r\nX: leak";
        let request =
            format!("GET {path}?leak HTTP/1.1\r\n{headers}\r\nContent-Length: 4\r\n\r\nleak");
        assert_eq!(send(&gateway, &request).await.status, 200, "{path}");
    }
    let requests_seen = index.requests_seen();
    assert!(
        requests_seen.len() == 2 && !requests_seen.concat().contains("leak"),
        "{requests_seen:?}"
    );
}

#[tokio::test]
async fn one_connection_serves_many_requests() {
    let index = Index::start().await;
    index.put("/simple/demo/", "");
    let answer =
        send(&index.gateway(), &"GET /pypi/simple/demo/ HTTP/1.1\r\n\r\n".repeat(20)).await;
    assert_eq!(answer.body.matches("</html>").count(), 20);
}

#[tokio::test]
async fn long_headers_are_refused() {
    let gateway = Index::start().await.gateway();
    assert_eq!(get(&gateway, &format!("/{}", "a".repeat(60_000))).await.status, 431);
}

#[tokio::test]
async fn a_silent_guest_is_cut_off() {
    let limits = Limits { guest_silence: Duration::from_millis(20), ..Limits::default() };
    let mut guest = connect(&Index::start().await.limited(limits));
    guest.write_all(b"GET /pypi").await.unwrap();
    let ended = tokio::time::timeout(Duration::from_secs(30), guest.read(&mut [0])).await;
    assert_eq!(ended.unwrap().unwrap(), 0);
}

#[tokio::test]
async fn a_guest_that_reads_nothing_holds_few_pages_and_no_other_job() {
    let index = Index::start().await;
    index.put("/simple/demo/", format!("<a href=a.zip data-yanked={}>", "x".repeat(200_000)));
    let gateway = index.gateway();
    let mut guests = Vec::new();
    for n in 0..12 {
        let mut guest = connect(&gateway);
        guest.write_all(b"GET /pypi/simple/demo/ HTTP/1.1\r\n\r\n").await.unwrap();
        if n < 8 {
            guest.read_u8().await.unwrap();
        }
        guests.push(guest);
    }
    assert_eq!(get(&gateway.for_job(), "/pypi/simple/demo/").await.status, 200);
    assert_eq!(index.requests_seen().len(), 8 + 1);
}
