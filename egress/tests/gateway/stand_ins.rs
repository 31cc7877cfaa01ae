//! The gateway in the place of registries, at the addresses that installers have by themselves.

use std::sync::Arc;

use rung_egress::{
    Access, Authority, Ecosystem, Gateway, Installs, KnownPackages, Manifests, Settings,
    StoredPackages,
};
use rung_store::Registries;
use serde_json::{Value, json};

use crate::hooks::RecordingHooks;
use crate::rig::{Answer, Index, JSON, connect, get, response, sha256};
use crate::site::{Io, ask, read_head, start_tls, write};

/// `npm:npm`, as npm sends it to the proxy.
const FROM_NPM: &str = "Proxy-Authorization: Basic bnBtOm5wbQ==\r\n";
const FROM_DEBIANS_NPM: &str = "Proxy-Connection: close\r\n";
const WHEEL: &str = "demo-1.0-py3-none-any.whl";
const METADATA: &str =
    "Name: Demo\nVersion: 1.0\nSummary: A demo\nRequires-Dist: rare-one>=1\n\nText";

fn registries() -> Registries {
    Registries {
        python_index: "https://index.test/simple/".into(),
        python_files: "https://files.test/".into(),
        npm: "https://npm.test/".into(),
        yarn: "https://yarn.test".into(),
    }
}

struct Job {
    upstream: Index,
    gateway: Gateway,
    authority: Authority,
}

impl Job {
    /// Starts a job whose host has a mirror, with one Python and one npm package.
    async fn start(access: Access) -> Self {
        let upstream = Index::start().await;
        let hashed = format!("/store/ab/cd/{}/{WHEEL}", "e".repeat(60));
        let files = json!([
            {"filename": WHEEL, "url": hashed, "hashes": {"sha256": sha256("wheel")}, "size": 5,
             "upload-time": "2020-01-02T03:04:05.678Z", "core-metadata": true},
            {"filename": "demo-1.0.0.tar.gz", "url": "/demo.tar.gz?token=secret", "size": 6,
             "hashes": {"sha256": sha256("source")}},
        ]);
        let page = json!({ "files": files }).to_string();
        let typed = format!("Content-Type: {JSON}\r\n");
        upstream.raw("/simple/demo/", response("200 OK", &typed, page.as_bytes()));
        upstream.put(&hashed, "wheel");
        upstream.put(&format!("{hashed}.metadata"), METADATA);
        let packument =
            json!({"versions": {"1.0.0": {"dist": {"tarball": "/t.tgz?token=secret"}}}});
        upstream.put("/registry/@s%2fdemo", packument.to_string());
        upstream.put("/t.tgz?token=secret", "tarball");

        let settings = Settings::from_vars([
            ("RUNG_PIP_INDEX", upstream.url()),
            ("RUNG_NPM_REGISTRY", format!("{}/registry", upstream.origin)),
            ("PIP_CONFIG_FILE", "/dev/null".into()),
        ]);
        let settings = settings
            .find_registries_with(|| Some(registries()))
            .resolve_with(|name| Err(std::io::Error::other(format!("{name} was looked up"))));
        let authority = Authority::in_memory().unwrap();
        let hooks = Arc::new(RecordingHooks::default());
        let access = Access { authority: Some(authority.clone()), hooks: Some(hooks), ..access };
        Self { upstream, gateway: Gateway::new(settings).with_access(access), authority }
    }

    /// Returns TLS to `host`, or else the head of the proxy's refusal.
    async fn tunnel(&self, host: &str, headers: &str) -> Result<Io, String> {
        let mut guest: Io = Box::new(connect(&self.gateway));
        write(&mut guest, format!("CONNECT {host}:443 HTTP/1.1\r\n{headers}\r\n")).await;
        let head = read_head(&mut guest).await;
        if !head.contains(" 200 ") {
            return Err(head);
        }
        Ok(start_tls(guest, host, self.authority.certificate_pem()).await.unwrap())
    }

    async fn ask(&self, method: &str, url: &str, headers: &str) -> Answer {
        let (host, path) = url.strip_prefix("https://").unwrap().split_once('/').unwrap();
        let guest = self.tunnel(host, "").await.unwrap();
        ask(guest, &format!("{method} /{path}"), headers).await
    }

    async fn json(&self, url: &str, headers: &str) -> Value {
        let answer = self.ask("GET", url, &format!("Accept: {JSON}\r\n{headers}")).await;
        assert!(answer.status == 200 && !answer.body.contains("secret"), "{answer:?}");
        serde_json::from_str(&answer.body).unwrap()
    }
}

#[tokio::test]
async fn a_python_page_has_public_links_that_lead_to_the_hosts_index() {
    let job = Job::start(Access::default()).await;
    let page = job.json("https://index.test/simple/Demo/", "").await;
    let wheel = format!("https://files.test/packages/ab/cd/{}/{WHEEL}", "e".repeat(60));
    assert_eq!(page["files"][0]["url"], wheel);
    assert_eq!(page["files"][0]["size"], 5);
    assert_eq!(page["files"][0]["upload-time"], "2020-01-02T03:04:05.678000Z");
    let source = "https://files.test/packages/source/d/demo/demo-1.0.0.tar.gz";
    assert_eq!(page["files"][1]["url"], source);
    assert_eq!(page["meta"]["api-version"], "1.1");
    assert_eq!(page["versions"], json!(["1.0", "1.0.0"]));

    assert_eq!(job.ask("GET", &wheel, "").await.body, "wheel");
    assert_eq!(job.ask("GET", &format!("{wheel}.metadata"), "").await.body, METADATA);
    assert_eq!(job.ask("HEAD", &wheel, "").await.status, 405);
    assert_eq!(job.gateway.served().len(), 1);
}

#[tokio::test]
async fn poetry_and_pipenv_get_releases_and_their_dependencies_become_known() {
    let mut manifests = Manifests::default();
    manifests.add_name(Ecosystem::Pip, "demo");
    let known = KnownPackages::new(StoredPackages::default(), move || manifests.clone());
    let job = Job::start(Access { installs: Installs::Known, known, ..Access::default() }).await;
    let dependency = "https://index.test/simple/rare-one/";
    assert_eq!(job.ask("GET", dependency, "").await.status, 403);

    let poetry = "User-Agent: poetry/2.0\r\n";
    let release = job.json("https://index.test/pypi/demo/1/json", poetry).await;
    assert_eq!(release["info"]["summary"], "A demo");
    assert_eq!(release["info"]["requires_dist"], json!(["rare-one>=1"]));
    assert_eq!(release["urls"][1]["digests"]["sha256"], sha256("source"));
    assert_eq!(job.ask("GET", dependency, "").await.status, 404);
    let all = job.json("https://index.test/pypi/demo/json", "User-Agent: pip/25\r\n").await;
    assert_eq!(all["releases"]["1.0"][0]["packagetype"], "bdist_wheel");

    assert_eq!(job.ask("GET", "https://index.test/pypi/demo/1.0.1/json", poetry).await.status, 404);
    assert!(!job.upstream.targets().concat().contains("1.0.1"));
    assert_eq!(job.ask("GET", "https://index.test/pypi/demo/json", "").await.status, 403);
}

#[tokio::test]
async fn npm_and_yarn_get_public_links_and_npm_any_registrys_tarballs() {
    let job = Job::start(Access::default()).await;
    for registry in ["https://npm.test", "https://yarn.test"] {
        let packument = job.json(&format!("{registry}/@s%2fdemo"), "").await;
        let link = &packument["versions"]["1.0.0"]["dist"]["tarball"];
        assert_eq!(link, "https://npm.test/@s/demo/-/demo-1.0.0.tgz");
        let tarball = format!("{registry}/@s/demo/-/demo-1.0.0.tgz");
        assert_eq!(job.ask("GET", &tarball, "").await.body, "tarball");
    }
    assert!(job.tunnel("other.test", "").await.err().unwrap().contains(" 403 "));
    for (path, status) in
        [("/a/@s/demo/-/demo-1.0.0.tgz", 200), ("/@s%2fdemo", 403), ("/cdn/demo-1.0.0.tgz", 403)]
    {
        for headers in [FROM_NPM, FROM_DEBIANS_NPM] {
            let guest = job.tunnel("other.test", headers).await.unwrap();
            assert_eq!(ask(guest, &format!("GET {path}"), "").await.status, status, "{path}");
        }
    }
}

#[tokio::test]
async fn the_gateways_own_address_gives_each_client_the_links_that_its_lock_needs() {
    let job = Job::start(Access::default()).await;
    for (client, host) in [("npm/9.2.0", "https://npm.test/"), ("pnpm/9 npm/?", "127.0.0.1:3141")] {
        let guest = Box::new(connect(&job.gateway));
        let answer = ask(guest, "GET /npm/@s%2fdemo", &format!("User-Agent: {client}\r\n")).await;
        assert!(answer.body.contains(host), "{answer:?}");
    }
}

#[tokio::test]
async fn whatever_is_no_package_is_denied_as_by_the_proxy() {
    let job = Job::start(Access::default()).await;
    for (method, url) in [
        ("GET", "https://index.test/simple/"),
        ("GET", "https://index.test/search?q=data"),
        ("POST", "https://index.test/simple/demo/"),
        ("GET", "https://files.test/data"),
        ("PUT", "https://npm.test/demo"),
        ("GET", "https://npm.test/-/v1/search"),
        ("POST", "https://npm.test/tools"),
    ] {
        let answer = job.ask(method, url, "").await;
        assert!(answer.status == 403 && answer.body.contains("--allow-net"), "{url}: {answer:?}");
    }
    assert!(job.upstream.requests_seen().is_empty());
}

#[tokio::test]
async fn the_limits_on_packages_hold_at_a_registrys_address() {
    for (installs, why) in
        [(Installs::Known, "not well known"), (Installs::Closed("it is closed".into()), "closed")]
    {
        let job = Job::start(Access { installs, ..Access::default() }).await;
        for url in [
            "https://index.test/simple/spelt-out/",
            "https://index.test/pypi/spelt-out/1/json",
            "https://files.test/a/spelt_out-1.0.tar.gz",
            "https://npm.test/spelt-out",
            "https://yarn.test/spelt-out/-/spelt-out-1.0.0.tgz",
        ] {
            let answer = job.ask("GET", url, "User-Agent: poetry/2\r\n").await;
            assert!(answer.status == 403 && answer.body.contains(why), "{url}: {answer:?}");
        }
        assert!(job.upstream.requests_seen().is_empty());
    }
}

#[tokio::test]
async fn closed_installs_open_to_known_packages_while_declared_ones_are_installed() {
    let access = Access { installs: Installs::Closed("closed".into()), ..Access::default() };
    let declared_install = access.declared_install.clone();
    let job = Job::start(access).await;
    let status =
        async |name: &str| get(&job.gateway, &format!("/pypi/simple/{name}/")).await.status;
    let during = async { [status("setuptools").await, status("spelt-out").await] };
    assert_eq!(declared_install.run(during).await, [404, 403]);
    assert_eq!(status("setuptools").await, 403);
}

#[tokio::test]
async fn a_granted_registry_is_the_real_one_except_to_npm() {
    let rules = vec!["npm.test".parse().unwrap()];
    let job = Job::start(Access { rules, ..Access::default() }).await;
    assert!(job.tunnel("npm.test", "").await.err().unwrap().contains("npm.test was looked up"));
    for headers in [FROM_NPM, FROM_DEBIANS_NPM] {
        let guest = job.tunnel("npm.test", headers).await.unwrap();
        assert_eq!(ask(guest, "GET /@s%2fdemo", "").await.status, 200);
    }
}

#[tokio::test]
async fn an_index_that_both_the_project_and_the_host_name_is_answered_for() {
    let index = Index::start().await;
    let other = Index::start().await;
    index.put("/simple/demo/", format!("<a href='/files/{WHEEL}'>a</a>"));
    index.put(&format!("/files/{WHEEL}"), "wheel");
    let job = |named: String| {
        let mut manifests = Manifests::default();
        manifests.add_file("requirements.txt".as_ref(), &format!("-i {named}"));
        let known = KnownPackages::new(StoredPackages::default(), move || manifests.clone());
        index.gateway().with_access(Access { known, ..Access::default() })
    };
    let gateway = job(index.url());
    let link = format!("{}/files/{WHEEL}", index.origin);
    assert!(get(&gateway, &format!("{}/demo/", index.url())).await.body.contains(&link));
    assert_eq!(get(&gateway, &link).await.body, "wheel");
    assert!(gateway.serves_index(&index.url()).await.unwrap());

    let gateway = job(other.url());
    assert_eq!(get(&gateway, &format!("{}/demo/", other.url())).await.status, 403);
    assert!(!gateway.serves_index(&other.url()).await.unwrap());
    let refusal = gateway.check_host(&other.url()).await.unwrap_err();
    assert!(refusal.hint.to_string().contains("--allow-net 127.0.0.1:"), "{refusal:?}");
    assert!(other.requests_seen().is_empty());
}

#[tokio::test]
async fn a_host_without_pip_or_npm_has_pips_files_or_else_the_recorded_defaults() {
    let home = tempfile::tempdir().unwrap();
    let file = home.path().join("pip.conf");
    std::fs::write(&file, "[global]\nindex_url =\n    https://own.test/simple\n").unwrap();
    for (configuration, pip) in
        [("/dev/null".as_ref(), "https://index.test"), (&*file, "https://own.test")]
    {
        let variables = [("HOME", home.path()), ("PIP_CONFIG_FILE", configuration)];
        let settings = Settings::from_vars(variables).find_registries_with(|| Some(registries()));
        let gateway = Gateway::new(settings);
        assert_eq!(gateway.origin(Ecosystem::Pip).await.unwrap(), pip);
        assert_eq!(gateway.origin(Ecosystem::Npm).await.unwrap(), "https://npm.test");
    }
}

#[tokio::test]
async fn a_crowd_of_connections_is_not_kept_open() {
    let job = Job::start(Access::default()).await;
    let mut kept = Vec::new();
    for _ in 0..32 {
        let mut guest: Io = Box::new(connect(&job.gateway));
        write(&mut guest, "GET /npm/ HTTP/1.1\r\n\r\n").await;
        if !read_head(&mut guest).await.to_lowercase().contains("connection: close") {
            kept.push(guest);
        }
    }
    assert_eq!(kept.len(), 24);
}
