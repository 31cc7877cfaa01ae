//! Serving the files that a page lists.

use std::time::Duration;

use rung_egress::Limits;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::rig::{Index, connect, get, sha256};

const FILE: &str = "/pypi/files/demo/demo-1.whl";

async fn index_promising(contents: &str) -> Index {
    let index = Index::start().await;
    index.put("/simple/demo/", format!("<a href='/demo-1.whl#sha256={}'>", sha256(contents)));
    index
}

#[tokio::test]
async fn links_are_relative_to_where_the_page_was_found() {
    let index = Index::start().await;
    let files = Index::start().await;
    index.redirect("/simple/demo/", "/moved/demo/");
    let link = format!("demo-1+x.whl?token=t#sha256={}", sha256("wheel"));
    let metadata = format!("sha256={}", sha256("Name: demo"));
    index.put(
        "/moved/demo/",
        format!("<base href=f/><a href={link} data-core-metadata={metadata}>"),
    );
    index.redirect("/moved/demo/f/demo-1+x.whl?token=t", &format!("{}/blob", files.origin));
    index.put("/moved/demo/f/demo-1+x.whl.metadata?token=t", "Name: demo");
    files.put("/blob", "wheel");

    let gateway = index.gateway();
    let answer = get(&gateway, "/pypi/files/demo/demo-1%2Bx.whl").await;
    assert!(answer.body == "wheel" && answer.head.contains("content-length: 5"), "{answer:?}");
    assert_eq!(get(&gateway, "/pypi/files/demo/demo-1+x.whl.metadata").await.body, "Name: demo");
}

#[tokio::test]
async fn a_file_that_its_project_does_not_list_is_not_fetched() {
    let index = index_promising("wheel").await;
    index.put("/simple/other/", "");
    let gateway = index.gateway();
    for path in ["demo/demo-2.whl", "demo/demo-1.whl.metadata", "other/demo-1.whl", "none/a.whl"] {
        let answer = get(&gateway, &format!("/pypi/files/{path}")).await;
        assert!(answer.status == 404 && answer.body.contains("lists no file"), "{answer:?}");
    }
    assert!(index.requests_seen().iter().all(|head| head.starts_with("GET /simple/")));
}

#[tokio::test]
async fn a_file_with_the_wrong_hash_never_arrives_whole() {
    for wrong in [String::new(), "evil".into(), "evil".repeat(500_000)] {
        let index = index_promising("wheel").await;
        index.put("/demo-1.whl", &wrong);
        let gateway = index.gateway();
        let answer = get(&gateway, FILE).await;
        assert!(answer.body.len() < wrong.len().max(1), "{} bytes arrived", answer.body.len());
        assert!(!answer.head.contains("content-length: 0"));
        assert!(gateway.last_failure().unwrap().cause.contains("sent demo-1.whl with sha256"));
    }
}

#[tokio::test]
async fn a_file_that_is_too_long_or_cut_short_is_a_failure() {
    let cases = [
        ("Content-Length: 11\r\n\r\nhello world", "over 10 bytes"),
        ("Connection: close\r\n\r\nhello world", "over 10 bytes"),
        ("Content-Length: 9\r\n\r\nhello", "cannot fetch from"),
    ];
    for (rest, cause) in cases {
        let index = index_promising("hello world").await;
        index.raw("/demo-1.whl", format!("HTTP/1.1 200 OK\r\n{rest}"));
        let gateway = index.limited(Limits { file_bytes: 10, ..Limits::default() });
        assert!(!get(&gateway, FILE).await.body.contains("hello"));
        assert!(gateway.last_failure().unwrap().cause.contains(cause), "{rest}");
    }
}

#[tokio::test]
async fn a_file_is_fetched_only_as_fast_as_the_guest_reads() {
    // More than the kernel's socket buffers can hold.
    let contents = "0123456789abcdef".repeat(4 << 20);
    let index = index_promising(&contents).await;
    index.put("/demo-1.whl", &contents);
    let mut guest = connect(&index.gateway());
    guest.write_all(format!("GET {FILE} HTTP/1.0\r\n\r\n").as_bytes()).await.unwrap();
    guest.read_u8().await.unwrap();
    tokio::time::sleep(Duration::from_millis(500)).await;
    assert_eq!(index.finished(), 1, "only the page has been sent in full");
    let mut received = Vec::new();
    guest.read_to_end(&mut received).await.unwrap();
    assert!(received.ends_with(contents.as_bytes()));
}

#[tokio::test]
async fn a_page_is_remembered_while_there_is_room() {
    for (remembered_bytes, fetches) in [(1 << 20, 1), (700, 2), (0, 2)] {
        let index = index_promising("wheel").await;
        index.put("/demo-1.whl", "wheel");
        index.put("/simple/other/", "<a href=other-1.zip>");
        let gateway = index.limited(Limits { remembered_bytes, ..Limits::default() });
        get(&gateway, "/pypi/simple/demo/").await;
        get(&gateway, "/pypi/simple/other/").await;
        assert_eq!(get(&gateway, FILE).await.body, "wheel");
        let requests_seen = index.requests_seen().concat();
        assert_eq!(
            requests_seen.matches("GET /simple/demo/").count(),
            fetches,
            "{remembered_bytes}"
        );
    }
}
