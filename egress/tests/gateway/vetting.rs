//! Which packages a job may have.

use std::sync::Arc;
use std::time::Duration;

use rung_egress::Ecosystem::{Apt, Npm, Pip};
use rung_egress::{Access, Gateway, Installs, Notice, PackageRules, near_miss};
use serde_json::{Value, json};

use crate::hooks::RecordingHooks;
use crate::rig::{Answer, Index, JSON, get, get_json, response, send, sha256};

const OLD: &str = "2001-01-01T00:00:00.123456Z";
const NEW: &str = "2999-01-01T02:00:00+02:00";

fn lists(allow: &[&str], deny: &[&str]) -> PackageRules {
    let owned = |list: &[&str]| list.iter().map(ToString::to_string).collect();
    PackageRules { allow: owned(allow), deny: owned(deny), min_age: None }
}

fn job(
    gateway: &Gateway,
    packages: PackageRules,
    installs: Installs,
) -> (Gateway, Arc<RecordingHooks>) {
    let hooks = Arc::new(RecordingHooks { yes: Some("demo"), ..RecordingHooks::default() });
    let access = Access { packages, installs, hooks: Some(hooks.clone()), ..Access::default() };
    (gateway.with_access(access), hooks)
}

fn patient(gateway: &Gateway) -> (Gateway, Arc<RecordingHooks>) {
    let min_age = Some(Duration::from_secs(86_400));
    job(gateway, PackageRules { min_age, ..PackageRules::default() }, Installs::Open)
}

#[track_caller]
fn assert_undated(answer: &Answer) {
    let says_why = answer.body.contains("no date") && answer.body.contains("--min-release-age");
    assert!(answer.status == 403 && says_why, "{answer:?}");
}

#[test]
fn lists_match_names_as_their_ecosystem_spells_them() {
    let rules = lists(&["pip:Django_*", "npm:@types/*", "demo", "npm:x*"], &["*-evil", "npm:XY"]);
    for (ecosystem, name, expected) in [
        (Pip, "django.-Rest", true),
        (Pip, "django", false),
        (Pip, "Django_x.EVIL", false),
        (Npm, "django-rest", false),
        (Npm, "@types/node", true),
        (Npm, "Demo", false),
        (Npm, "xy", false),
        (Apt, "demo", true),
        (Apt, "curl", false),
    ] {
        assert_eq!(rules.check(ecosystem, name).is_ok(), expected, "{ecosystem}:{name}");
    }
    assert_eq!(rules.validate(), Ok(()));
    for pattern in ["", "pip:", "gem:rails", "demo==1", "demo@1", "pip:@a/b", "a b"] {
        let rules = lists(&[], &[pattern]);
        assert!(rules.validate().is_err() && rules.check(Pip, "any").is_err(), "{pattern}");
    }
}

#[test]
fn a_slip_in_a_well_known_name_is_noticed_and_an_honest_name_is_not() {
    for (ecosystem, name, like) in [
        (Pip, "reqeusts", Some("requests")),
        (Pip, "Python3_dateutil", Some("python-dateutil")),
        (Pip, "colourama", Some("colorama")),
        (Pip, "nunpy", Some("numpy")),
        (Npm, "crossenv", Some("cross-env")),
        (Npm, "Lodash", Some("lodash")),
        (Npm, "@type/node", Some("@types/node")),
        (Pip, "PyYAML", None),
        (Pip, "scapy", None),
        (Pip, "sip", None),
        (Pip, "my-own-thing", None),
        (Npm, "preact", None),
        (Npm, "@types/nock", None),
        (Apt, "reqeusts", None),
    ] {
        assert_eq!(near_miss(ecosystem, name), like, "{name}");
    }
}

#[tokio::test]
async fn a_denied_package_has_no_page_and_no_file_and_is_never_asked_for() {
    let index = Index::start().await;
    let (job, hooks) = job(&index.gateway(), lists(&[], &["bad-*"]), Installs::Ask);
    for path in [
        "/pypi/simple/Bad_Demo/",
        "/pypi/files/bad.demo/demo-1.whl",
        "/npm/bad-demo",
        "/elsewhere/bad-demo/-/bad-demo-1.0.0.tgz",
        "/debian/pool/main/d/demo/bad-demo_1_all.deb",
    ] {
        let answer = get(&job, path).await;
        assert!(answer.status == 403 && answer.head.contains("--deny-package"), "{answer:?}");
    }
    assert!(index.requests_seen().is_empty() && hooks.questions().is_empty());
    let notices = hooks.notices();
    assert!(
        notices.len() == 5 && matches!(notices[4], Notice::PackageDenied { ecosystem: Apt, .. })
    );
}

#[tokio::test]
async fn the_hooks_are_warned_asked_once_and_told_each_file() {
    let index = Index::start().await;
    index.put("/simple/demo/", "<a href=/demo-1.whl>");
    index.put("/demo-1.whl", "wheel");
    let (job, hooks) = job(&index.gateway(), PackageRules::default(), Installs::Ask);
    for _ in 0..2 {
        assert_eq!(get(&job, "/pypi/files/Demo/demo-1.whl").await.status, 200);
        assert_eq!(get(&job, "/pypi/simple/reqeusts/").await.status, 403);
    }
    assert_eq!(hooks.questions(), ["pip:demo", "pip:reqeusts"]);
    let name = "demo".into();
    let file = "demo-1.whl".into();
    let served = Notice::Package { ecosystem: Pip, name, file, sha256: sha256("wheel") };
    let warning = Notice::NearMiss { ecosystem: Pip, name: "reqeusts".into(), like: "requests" };
    assert_eq!(hooks.notices()[..2], [served, warning]);

    let unattended = job.with_access(Access { installs: Installs::Ask, ..Access::default() });
    assert_eq!(get(&unattended, "/pypi/simple/demo/").await.status, 403);
}

#[tokio::test]
async fn a_young_or_undated_python_file_is_hidden_and_refused() {
    let index = Index::start().await;
    let file = |name: &str, date: Option<&str>| json!({"filename": name, "url": "/file", "upload-time": date, "core-metadata": true});
    let files = [file("old.whl", Some(OLD)), file("new.whl", Some(NEW)), file("undated.whl", None)];
    let page = json!({ "files": files }).to_string();
    index.raw(
        "/simple/demo/",
        response("200 OK", &format!("Content-Type: {JSON}\r\n"), page.as_bytes()),
    );
    index.put("/simple/fresh/", format!("<a href=/new.whl data-upload-time={NEW}>"));
    index.put("/simple/undated/", "<a href=/undated.whl>");
    index.put("/file", "");
    let gateway = index.gateway();
    let (job, hooks) = patient(&gateway);

    let page = get_json(&job, "/pypi/simple/demo/").await;
    let names = page["files"].as_array().unwrap().iter().map(|file| &file["filename"]);
    assert_eq!(names.collect::<Vec<_>>(), ["old.whl"]);
    assert_eq!(
        hooks.notices(),
        [Notice::ReleasesHidden { ecosystem: Pip, name: "demo".into(), files: 2 }]
    );
    for path in ["files/demo/new.whl", "files/demo/new.whl.metadata", "simple/fresh/"] {
        let answer = get(&job, &format!("/pypi/{path}")).await;
        assert!(answer.status == 403 && answer.body.contains("--min-release-age"), "{answer:?}");
    }
    for path in ["files/demo/undated.whl", "files/demo/undated.whl.metadata", "simple/undated/"] {
        assert_undated(&get(&job, &format!("/pypi/{path}")).await);
    }
    assert_eq!(get(&job, "/pypi/files/demo/old.whl").await.status, 200);
    assert_eq!(get(&gateway, "/pypi/files/demo/new.whl").await.status, 200);
}

#[tokio::test]
async fn a_young_or_undated_npm_version_is_hidden_and_refused_whatever_another_job_fetched() {
    let index = Index::start().await;
    let versions = ["1.9.0", "1.10.0", "1.11.0-rc.1", "2.0.0", "3.0.0"];
    let versions = versions.map(|version| (version.to_owned(), json!({"dist": {"tarball": "/t"}})));
    let tags = json!({"latest": "2.0.0", "new": "2.0.0", "next": "3.0.0"});
    let mut page = json!({"dist-tags": tags, "versions": Value::from_iter(versions)});
    index.put("/registry/demo", page.to_string());
    index.put("/t", "tarball");
    let gateway = index.gateway();
    let young = "/npm/demo/-/demo-2.0.0.tgz";
    assert_eq!(get(&gateway, young).await.status, 200);

    assert_undated(&get(&patient(&index.gateway()).0, "/npm/demo").await);

    page["time"] =
        json!({"1.9.0": OLD, "1.10.0": OLD, "2.0.0": NEW, "3.0.0": OLD, "unpublished": {}});
    index.put("/registry/demo", page.to_string());
    let (job, _) = patient(&gateway);
    assert_eq!(get(&job, young).await.status, 403);
    let request = "GET /npm/demo HTTP/1.1\r\nAccept: application/vnd.npm.install-v1+json\r\n\r\n";
    let page: Value = serde_json::from_str(&send(&job, request).await.body).unwrap();
    assert!(index.requests_seen().pop().unwrap().contains("accept: application/json\r"));
    assert_eq!(page["dist-tags"], json!({"latest": "1.10.0", "next": "3.0.0"}));
    assert!(page["versions"]["2.0.0"].is_null() && page["versions"]["3.0.0"].is_object());
    assert!(page["versions"]["1.11.0-rc.1"].is_null());
    assert_undated(&get(&job, "/npm/demo/-/demo-1.11.0-rc.1.tgz").await);
}

#[tokio::test]
async fn a_debian_package_is_as_old_as_its_mirror_says() {
    let mirror = Index::start().await;
    let path = |version| format!("pool/main/d/demo/demo_{version}_all.deb");
    for (version, header) in [
        (1, "Last-Modified: Mon, 01 Jan 2001 00:00:00 GMT\r\n"),
        (2, "Last-Modified: Tue, 01 Jan 2999 00:00:00 GMT\r\n"),
        (3, ""),
    ] {
        mirror.raw(&format!("/mirror/{}", path(version)), response("200 OK", header, b"deb"));
    }
    mirror.put("/mirror/dists/trixie/Release", "");
    let (job, _) = patient(&mirror.gateway());
    let deb = async |version| get(&job, &format!("/debian/{}", path(version))).await;
    assert_eq!(get(&job, "/debian/dists/trixie/Release").await.status, 200);
    assert_eq!(deb(1).await.body, "deb");
    assert!(deb(2).await.head.contains("403 rung's package gateway: demo_2_all.deb is newer"));
    assert_undated(&deb(3).await);
    assert_eq!(job.served().len(), 1);
}
