//! Which requests the proxy passes on, and how.

use rung_egress::{Access, Installs, Notice};
use tokio::io::AsyncReadExt;

use crate::rig::{Index, connect, response, send};
use crate::site::{Io, Job, Plan, Site, ask, read_head, read_until, write};

const GRANTED: &[&str] = &["api.test:PORT", "localhost:PORT"];

#[tokio::test]
async fn a_host_without_a_grant_is_refused_with_the_option_and_never_looked_up() {
    let site = Site::mirror(false).await;
    let job = Job::granted(&site, &["api.test:PORT", "*.wild.test:PORT", "127.0.0.1:PORT"]);
    for (line, grant) in [
        ("POST http://webhook.test:PORT/", "webhook.test:PORT"),
        ("CONNECT data.api.test:PORT", "data.api.test:PORT"),
        ("CONNECT wild.test:PORT", "wild.test:PORT"),
        ("CONNECT localhost:PORT", "localhost:PORT"),
        ("CONNECT api.test:443", "api.test"),
    ] {
        let answer = job.ask(line, "").await;
        let hint = site.fill(&format!("--allow-net {grant}"));
        let status_line = answer.head.lines().next().unwrap();
        assert!(answer.status == 403 && status_line.ends_with(&hint), "{answer:?}");
        assert!(answer.body.contains(&hint), "{answer:?}");
    }
    for line in ["CONNECT api.test", "GET ftp://api.test:PORT/", "GET http://a@api.test:PORT/"] {
        assert_eq!(job.ask(line, "").await.status, 400, "{line}");
    }
    assert!(job.resolved.lock().unwrap().is_empty() && site.requests_seen().is_empty());
    assert_eq!(job.denials().len(), 5);
    assert_eq!(job.ask("GET http://A.b.Wild.test.:PORT/", "").await.status, 200);
}

#[tokio::test]
async fn a_granted_name_does_not_open_the_hosts_own_services() {
    let site = Site::mirror(false).await;
    let job = Job::granted(&site, &["api.test:PORT"]);
    for line in ["GET http://api.test:PORT/", "CONNECT api.test:PORT"] {
        let answer = job.ask(line, "").await;
        assert!(answer.body.contains(&site.fill("--allow-net 127.0.0.1:PORT")), "{answer:?}");
    }
    assert!(site.requests_seen().is_empty());
}

#[tokio::test]
async fn a_request_arrives_without_the_headers_that_were_for_the_proxy() {
    let site = Site::mirror(false).await;
    let job = Job::granted(&site, GRANTED);
    let headers = "Host: API.test:PORT\r\nX-Kept: 1\r\nConnection: x-drop\r\nX-Drop: 1\r\n\
                   Proxy-Authorization: drop\r\nUpgrade: h2c\r\nTE: drop\r\n";
    for _ in 0..2 {
        let requests_seen = job.ask("GET http://api.test:PORT/a%2f/../b?c", headers).await.body;
        let mut lines: Vec<_> = requests_seen.trim().lines().collect();
        lines.sort();
        assert_eq!(
            lines,
            ["GET /a%2f/../b?c HTTP/1.1", &site.fill("Host: api.test:PORT"), "X-Kept: 1"]
        );
    }
    assert_eq!(job.hooks.notices(), [Notice::Allowed { host: "api.test".into(), port: site.port }]);
}

#[tokio::test]
async fn a_request_cannot_name_another_host_at_a_granted_address() {
    let site = Site::mirror(false).await;
    let job = Job::granted(&site, GRANTED);
    for headers in ["Host: other.test\r\n", "Host: api.test\r\nHost: other.test\r\n"] {
        assert_eq!(job.ask("GET http://api.test:PORT/", headers).await.status, 403);
        assert_eq!(ask(job.tunnel("api.test").await, "\r\nGET /", headers).await.status, 403);
    }
    for line in ["GET http://other.test/", "CONNECT other.test:443"] {
        assert_eq!(ask(job.tunnel("api.test").await, line, "").await.status, 403);
    }
    assert!(site.requests_seen().is_empty());
    assert_eq!(ask(job.tunnel("api.test").await, "GET /", "Host: api.test\r\n").await.status, 200);
}

#[tokio::test]
async fn a_method_and_path_rule_holds_however_the_request_is_spelt_or_carried() {
    let rules = ["GET,HEAD localhost:PORT/repos/*", "GET api.test:PORT/repos/*", "127.0.0.1:PORT"];
    let plain = Site::mirror(false).await;
    let secure = Site::mirror(true).await;
    let job = Job::granted(&plain, &rules);
    let tls_job = Job::granted(&secure, &rules);
    let odd = r"../admin %2e%2e/admin .%2E/admin ..%2fadmin a%2Fb /admin ..%5cadmin ..\admin ..;/admin
                a;b %252e%252e/admin %c0%ae%c0%ae/admin ..%20/admin a%00 ./a ..";
    let odd = odd.split_whitespace().map(|rest| ("GET", format!("/repos/{rest}")));
    let others = [("DELETE", "/repos/a"), ("GET", "/admin?/repos/"), ("GET", "/reposit")];
    for (method, path) in odd.chain(others.map(|(method, path)| (method, path.into()))) {
        let line = format!("{method} {path}");
        for answer in [
            job.ask(&format!("{method} http://localhost:PORT{path}"), "").await,
            ask(job.tunnel("localhost").await, &line, "").await,
            ask(tls_job.inspected("api.test").await, &line, "").await,
        ] {
            assert!(
                answer.status == 403 && answer.body.contains("--allow-net"),
                "{line}: {answer:?}"
            );
        }
    }
    assert!(plain.requests_seen().is_empty() && secure.requests_seen().is_empty());
    assert!(job.hooks.questions().is_empty());

    let overrides = "X-HTTP-Method-Override: DELETE\r\nX_Original_URL: /admin\r\n";
    let answer =
        ask(tls_job.inspected("api.test").await, "GET /repos/a%20b.c/?d=/../", overrides).await;
    assert!(answer.status == 200 && !answer.body.contains("X"), "{answer:?}");
}

#[tokio::test]
async fn the_hooks_are_asked_once_for_a_host_and_cannot_waive_the_address_rule() {
    let site = Site::mirror(false).await;
    let job = Plan { yes: Some("a"), ..Plan::default() }.job(&site);
    for (host, status) in [("localhost", 200), ("no.test", 403), ("api.test", 403)] {
        let line = format!("GET http://{host}:PORT/");
        let (first, second) = tokio::join!(job.ask(&line, ""), job.ask(&line, ""));
        assert_eq!([first.status, second.status, job.ask(&line, "").await.status], [status; 3]);
    }
    let asked = ["localhost:PORT", "no.test:PORT", "api.test:PORT"].map(|rule| site.fill(rule));
    assert_eq!(job.hooks.questions(), asked);
    assert_eq!(*job.resolved.lock().unwrap(), ["api.test"; 3]);
}

#[tokio::test]
async fn bodies_stream_both_ways_and_one_server_connection_serves_many_requests() {
    let site = Site::start(false, |mut stream| async move {
        read_until(&mut stream, "first").await;
        write(&mut stream, "HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\none").await;
        read_until(&mut stream, "0\r\n\r\n").await;
        write(&mut stream, "two").await;
        read_head(&mut stream).await;
        write(&mut stream, response("200 OK", "", b"three")).await;
    });
    let site = site.await;
    let job = Job::granted(&site, GRANTED);
    let mut guest = job.open();
    let url = site.fill("http://api.test:PORT/");
    let chunked =
        format!("POST {url} HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nfirst\r\n");
    let next = format!("GET {url} HTTP/1.1\r\n\r\n");
    for (said, expected) in [(&*chunked, "one"), ("0\r\n\r\n", "two"), (&next, "three")] {
        write(&mut guest, said).await;
        assert!(read_until(&mut guest, expected).await.ends_with(expected));
    }
}

#[tokio::test]
async fn a_websocket_works_unless_its_rule_has_methods_or_its_host_a_secret() {
    let site = Site::start(false, |mut stream| async move {
        assert!(read_head(&mut stream).await.contains("Upgrade: websocket"));
        write(&mut stream, "HTTP/1.1 101 Go\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n")
            .await;
        let byte = stream.read_u8().await.unwrap();
        write(&mut stream, [byte + 1]).await;
    });
    let site = site.await;
    let headers = "Connection: Upgrade\r\nUpgrade: websocket\r\n";
    let job = Job::granted(&site, &["localhost:PORT/live"]);
    let mut guest = job.open();
    write(
        &mut guest,
        site.fill(&format!("GET http://localhost:PORT/live HTTP/1.1\r\n{headers}\r\n")),
    )
    .await;
    assert!(read_head(&mut guest).await.starts_with("HTTP/1.1 101"));
    write(&mut guest, [7]).await;
    assert_eq!(guest.read_u8().await.unwrap(), 8);

    let secret = Plan { secrets: &["T@localhost:PORT"], ..Plan::default() }.job(&site);
    for job in [secret, Job::granted(&site, &["GET localhost:PORT"])] {
        let answer = job.ask("GET http://localhost:PORT/live", headers).await;
        assert!(answer.status == 403 && answer.body.contains("WebSocket"), "{answer:?}");
    }
}

#[tokio::test]
async fn packages_are_served_to_a_client_that_proxies_everything_and_count_for_nothing() {
    let index = Index::start().await;
    index.put("/simple/demo/", "");
    let access = Access { max_requests: 0, max_bytes: 0, ..Access::default() };
    let gateway = index.gateway().with_access(access.clone());
    for host in ["127.0.0.1", "localhost"] {
        let request = format!("GET http://{host}:3141/pypi/simple/demo/ HTTP/1.1\r\n\r\n");
        assert_eq!(send(&gateway, &request).await.status, 200);
    }
    let mut guest: Io = Box::new(connect(&gateway));
    write(&mut guest, "CONNECT 127.0.0.1:3141 HTTP/1.1\r\n\r\n").await;
    read_head(&mut guest).await;
    assert_eq!(ask(guest, "GET /pypi/simple/demo/", "").await.status, 200);
    assert_eq!((access.traffic.requests(), access.traffic.bytes()), (0, 0));
}

#[tokio::test]
async fn closed_installs_leave_the_network_open() {
    let site = Site::mirror(false).await;
    let access = Access { installs: Installs::Closed("no".into()), ..Access::default() };
    let job = Plan { rules: GRANTED, access, ..Plan::default() }.job(&site);
    assert_eq!(job.ask("GET http://api.test:PORT/", "").await.status, 200);
    assert_eq!(job.gateway.refusal(), None);
    assert_eq!(job.ask("GET /npm/demo", "").await.status, 403);
}

#[tokio::test]
async fn the_hosts_own_proxy_is_asked_for_the_checked_address() {
    let site = Site::mirror(false).await;
    let relay = Site::start(false, |mut stream| async move {
        let connect = read_head(&mut stream).await;
        write(&mut stream, "HTTP/1.1 200 OK\r\n\r\n").await;
        read_head(&mut stream).await;
        write(&mut stream, response("200 OK", "", connect.as_bytes())).await;
    });
    let url = relay.await.fill("http://name:p%40ss@127.0.0.1:PORT");
    let variables = [("HTTP_PROXY", &*url), ("no_proxy", "direct.test")];
    let job = Plan {
        rules: &["*.test:PORT", "localhost:PORT"],
        variables: &variables,
        ..Plan::default()
    };
    let job = job.job(&site);
    let body = job.ask("GET http://api.test:PORT/", "").await.body;
    assert!(body.starts_with(&site.fill("CONNECT 127.0.0.1:PORT ")), "{body}");
    assert!(body.contains(crate::fake_host::BASIC), "{body}");
    for host in ["direct.test", "localhost"] {
        assert!(job.ask(&format!("GET http://{host}:PORT/"), "").await.body.starts_with("GET / "));
    }
}
