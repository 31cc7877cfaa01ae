//! What the gateway reports about one job.

use rung_egress::{Ecosystem, Limits, Served};

use crate::rig::{Index, get, send, sha256};

const WHEEL: &str = "/pypi/files/My_Demo/demo-1.whl";
const TARBALL: &str = "/npm/@corp/demo/-/demo-1.0.0.tgz";

async fn index() -> Index {
    let index = Index::start().await;
    let bad = format!("<a href=/bad.zip#sha256={}>", sha256("good"));
    index.put("/simple/my-demo/", format!("<a href=/demo-1.whl data-core-metadata=true>{bad}"));
    index.put("/registry/@corp%2fdemo", r#"{"versions": {"1.0.0": {"dist": {"tarball": "/t"}}}}"#);
    for name in ["demo-1.whl", "demo-1.whl.metadata", "bad.zip", "t"] {
        index.put(&format!("/{name}"), name);
    }
    index
}

#[tokio::test]
async fn a_job_is_told_each_package_file_that_it_got_whole() {
    let gateway = index().await.gateway();
    let job = gateway.for_job();
    let metadata = format!("{WHEEL}.metadata");
    for path in [TARBALL, WHEEL, WHEEL, &metadata, "/pypi/files/my-demo/bad.zip", "/npm/@corp/demo"]
    {
        get(&job, path).await;
    }
    let served = |ecosystem, package: &str, file: &str, contents: &str| Served {
        ecosystem,
        package: package.into(),
        file: file.into(),
        sha256: sha256(contents),
    };
    let wheel = served(Ecosystem::Pip, "my-demo", "demo-1.whl", "demo-1.whl");
    assert_eq!(job.served(), [wheel, served(Ecosystem::Npm, "@corp/demo", "demo-1.0.0.tgz", "t")]);
    assert_eq!(gateway.served(), []);
}

#[tokio::test]
async fn a_file_that_cannot_be_recorded_never_arrives_whole() {
    let gateway = index().await.limited(Limits { files: 1, ..Limits::default() });
    for (path, body) in [(TARBALL, "t"), (WHEEL, ""), (TARBALL, "t")] {
        assert_eq!(get(&gateway, path).await.body, body);
    }
    assert!(gateway.last_failure().unwrap().cause.contains("over 1 package files"));
}

#[tokio::test]
async fn a_closed_gateway_refuses_everything_and_says_so() {
    let index = index().await;
    let open = index.gateway();
    for line in [&format!("GET {WHEEL}"), "GET /npm/demo", "POST /debian/", "GET /"] {
        let closed = open.closed("not\r\ntoday").for_job();
        assert_eq!(closed.refusal(), None);
        let answer = send(&closed, &format!("{line} HTTP/1.1\r\n\r\n")).await;
        assert!(answer.status == 403 && answer.body.contains("not\r\ntoday"), "{answer:?}");
        assert_eq!(closed.refusal().as_deref(), Some("not\r\ntoday"));
    }
    assert!(index.requests_seen().is_empty());
    assert_eq!((get(&open, TARBALL).await.status, open.refusal()), (200, None));
}

#[tokio::test]
async fn naming_a_server_sends_nothing_to_it() {
    let index = index().await;
    let gateway = index.gateway();
    for (ecosystem, path) in
        [(Ecosystem::Pip, "simple"), (Ecosystem::Npm, "registry"), (Ecosystem::Apt, "mirror")]
    {
        assert_eq!(gateway.origin(ecosystem).await.unwrap(), index.origin);
        assert_eq!(gateway.source(ecosystem).await.unwrap(), format!("{}/{path}/", index.origin));
    }
    assert!(index.requests_seen().is_empty());
}
