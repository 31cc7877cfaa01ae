//! What the gateway takes from the host: the index, credentials, certificates and proxies.
//!
//! `index.invalid` is only ever asked of a test's own proxy, so it is never resolved.

use crate::fake_host::{BASIC, Host, with_password};
use crate::rig::{Index, get, response};

const PAGE: &str = "/pypi/simple/demo/";

#[tokio::test]
async fn the_index_is_the_first_that_is_set() {
    let host = Host::new();
    let index = Index::start().await;
    let url = |name| format!("{}/{name}", index.origin);
    let global = format!("global.index-url='{}'\nglobal.timeout='9'", url("global"));
    let install = format!("{global}\ninstall.index-url=\"{}\"", url("install"));
    let sources = [
        ("FAKE_DEFAULT", url("built-in"), "built-in"),
        ("FAKE_CONFIGURATION", global, "global"),
        ("FAKE_CONFIGURATION", install, "install"),
        ("PIP_INDEX_URL", url("variable/"), "variable"),
        ("RUNG_PIP_INDEX", url("own"), "own"),
    ];
    let mut variables = Vec::new();
    for (name, value, winner) in &sources {
        variables.push((*name, value.as_str()));
        assert_eq!(get(&host.gateway(&variables), PAGE).await.status, 404, "{winner}");
        let requests_seen = index.requests_seen().pop().unwrap();
        assert!(
            requests_seen.starts_with(&format!("GET /{winner}/demo/ ")),
            "{winner}: {requests_seen}"
        );
    }
}

#[tokio::test]
async fn unusable_settings_are_explained_without_their_secrets() {
    let host = Host::new();
    let index = Index::start().await;
    let url = index.url();
    let cases: [(&[_], _, _); 6] = [
        (
            &[("PATH", "tests/gateway"), ("PIP_CONFIG_FILE", "/dev/null")],
            "has no pip",
            "RUNG_PIP_INDEX",
        ),
        (&[("FAKE_STATUS", "2")], "`pip config list -v` failed", "to see why"),
        (&[("FAKE_CONFIGURATION", "global.no-index='true'")], "no index", "RUNG_PIP_INDEX"),
        (&[("PIP_INDEX_URL", "name:secret@nowhere")], "PIP_INDEX_URL is not", "RUNG_PIP_INDEX"),
        (&[("RUNG_PIP_INDEX", &*url), ("PIP_CERT", "missing.pem")], "PIP_CERT", "missing.pem"),
        (
            &[("RUNG_PIP_INDEX", "https://index.invalid"), ("ALL_PROXY", "socks5://a:secret@x")],
            "proxy",
            "PIP_PROXY",
        ),
    ];
    for (variables, cause, hint) in cases {
        let gateway = host.gateway(variables);
        let answer = get(&gateway, PAGE).await;
        assert!(answer.status == 502 && answer.body.contains(cause), "{answer:?}");
        let failure = gateway.last_failure().unwrap();
        assert!(failure.hint.to_string().contains(hint), "{failure:?}");
        assert!(!format!("{answer:?} {failure:?}").contains("secret"));
    }
}

#[tokio::test]
async fn pips_credentials_are_not_used_unless_the_operator_opts_in() {
    let index = Index::start().await;
    index.raw("/simple/demo/", response("401 Unauthorized", "", b""));
    let gateway = Host::new().gateway(&[("PIP_INDEX_URL", &with_password(&index.url()))]);
    let answer = get(&gateway, PAGE).await;
    let failure = gateway.last_failure().unwrap();
    assert!(failure.hint.to_string().contains("RUNG_PIP_CREDENTIALS=1"), "{failure:?}");
    assert!(!format!("{answer:?} {failure:?}").contains("name:"));
    assert!(!index.requests_seen()[0].contains("authorization"));
}

#[tokio::test]
async fn credentials_go_to_the_index_alone() {
    for source in ["RUNG_PIP_INDEX", "PIP_INDEX_URL"] {
        let host = Host::new();
        let index = Index::start().await;
        let files = Index::start().await;
        let elsewhere = with_password(&files.origin);
        index.put("/simple/demo/", format!("<a href=/a.zip><a href={elsewhere}/b.zip>"));
        index.redirect("/a.zip", &format!("{elsewhere}/a.zip"));
        let opt_in = if source == "PIP_INDEX_URL" { "1" } else { "" };
        let url = with_password(&index.url());
        let gateway = host.gateway(&[(source, &url), ("RUNG_PIP_CREDENTIALS", opt_in)]);
        for path in [PAGE, "/pypi/files/demo/a.zip", "/pypi/files/demo/b.zip"] {
            let answer = get(&gateway, path).await;
            assert!(!format!("{answer:?}").contains("name:"), "{answer:?}");
        }
        assert_eq!(index.requests_seen().concat().matches(BASIC).count(), 2, "{source}");
        let requests_seen = files.requests_seen();
        assert!(
            requests_seen.len() == 2 && !requests_seen.concat().contains("authorization"),
            "{requests_seen:?}"
        );
    }
}

#[tokio::test]
async fn a_certificate_is_trusted_only_if_the_host_trusts_it() {
    let host = Host::new();
    let (index, certificate) = Index::start_tls("https").await;
    index.put("/simple/demo/", "");
    let url = index.url();
    let pem = host.file("ca.pem", &certificate);
    let gateway = host.gateway(&[("RUNG_PIP_INDEX", &url)]);
    assert_eq!(get(&gateway, PAGE).await.status, 502);
    assert!(gateway.last_failure().unwrap().hint.to_string().contains("PIP_CERT"));

    let configured = format!("global.cert='{pem}'");
    for trust in [("PIP_CERT", &*pem), ("SSL_CERT_FILE", &pem), ("FAKE_CONFIGURATION", &configured)]
    {
        let answer = get(&host.gateway(&[("RUNG_PIP_INDEX", &url), trust]), PAGE).await;
        assert_eq!(answer.status, 200, "{trust:?}: {answer:?}");
    }
}

#[tokio::test]
async fn a_remote_index_is_reached_through_the_proxy_and_cannot_lead_astray() {
    let host = Host::new();
    let local = Index::start().await;
    let (proxy, certificate) = Index::start_tls("http").await;
    let links = format!("<a href={}/a.zip><a href=http://index.invalid/b.zip>", local.origin);
    proxy.put("/simple/demo/", links);
    let gateway = host.gateway(&[
        ("RUNG_PIP_INDEX", "https://index.invalid/simple"),
        ("PIP_CERT", &host.file("ca.pem", &certificate)),
        ("FAKE_CONFIGURATION", &format!("global.proxy='{}'", with_password(&proxy.origin))),
        ("ALL_PROXY", &local.origin),
    ]);
    assert_eq!(get(&gateway, PAGE).await.status, 200);
    assert!(get(&gateway, "/pypi/files/demo/a.zip").await.body.contains("the host itself"));
    assert!(get(&gateway, "/pypi/files/demo/b.zip").await.body.contains("not encrypted"));
    let requests_seen = proxy.requests_seen();
    assert!(
        requests_seen[0].starts_with("CONNECT index.invalid:443")
            && requests_seen[0].contains(&BASIC[1..])
    );
    assert!(
        requests_seen.len() == 2
            && !requests_seen[1].contains(&BASIC[1..])
            && local.requests_seen().is_empty()
    );
}

#[tokio::test]
async fn a_loopback_index_bypasses_the_proxy() {
    let index = Index::start().await;
    let proxy = Index::start().await;
    index.put("/simple/demo/", "");
    let variables = [("RUNG_PIP_INDEX", &*index.url()), ("http_proxy", &proxy.origin)];
    assert_eq!(get(&Host::new().gateway(&variables), PAGE).await.status, 200);
    assert!(proxy.requests_seen().is_empty());
}
