//! The places, beside its index, where the host's pip looks.

use rung_egress::Ecosystem::Pip;
use rung_egress::Gateway;

use crate::fake_host::{BASIC, Host, with_password};
use crate::rig::{Index, get, get_json, response, sha256};

/// An index that has these files, each of which holds its own name.
async fn index_with(files: &[&str]) -> Index {
    let index = Index::start().await;
    for file in files {
        let project = file.split('-').next().unwrap();
        index.put(
            &format!("/simple/{project}/"),
            format!("<a href=/{file}#sha256={}>", sha256(file)),
        );
        index.put(&format!("/{file}"), file);
    }
    index
}

async fn files(gateway: &Gateway, project: &str) -> Vec<String> {
    let page = get_json(gateway, &format!("/pypi/simple/{project}/")).await;
    let files = page["files"].as_array().unwrap();
    files.iter().map(|file| file["filename"].as_str().unwrap().into()).collect()
}

#[tokio::test]
async fn a_private_name_never_goes_to_the_public_index_whichever_is_the_extra_one() {
    let host = Host::new();
    let public = index_with(&["corplib-99.whl", "six-2.whl", "obscurelib-1.whl"]).await;
    let private = index_with(&["corplib-1.whl", "six-1.whl"]).await;
    let public_url = public.url();
    let private_url = private.url();
    let in_a_file = format!("global.extra-index-url='\\n{private_url}'");
    let reversed =
        format!("global.index-url='{private_url}'\ninstall.extra-index-url='{public_url}'");
    let settings: [&[(&str, &str)]; 4] = [
        &[("FAKE_CONFIGURATION", &in_a_file)],
        &[("FAKE_CONFIGURATION", &reversed)],
        &[("PIP_EXTRA_INDEX_URL", &private_url)],
        &[("FAKE_CONFIGURATION", &in_a_file), ("RUNG_PIP_INDEX", &public_url)],
    ];
    for variables in settings {
        let gateway = host.gateway(&[variables, &[("FAKE_DEFAULT", &public_url)]].concat());
        assert_eq!(files(&gateway, "corplib").await, ["corplib-1.whl"]);
        assert_eq!(get(&gateway, "/pypi/files/corplib/corplib-1.whl").await.body, "corplib-1.whl");
        assert_eq!(get(&gateway, "/pypi/files/corplib/corplib-99.whl").await.status, 404);
        assert_eq!(files(&gateway, "six").await, ["six-1.whl", "six-2.whl"]);
        assert_eq!(files(&gateway, "obscurelib").await, ["obscurelib-1.whl"]);
        assert!(gateway.source(Pip).await.unwrap().contains(&private_url));
    }
    assert!(!public.targets().concat().contains("corplib"));
}

#[tokio::test]
async fn two_packages_of_one_name_are_refused_until_the_operator_says_which_is_theirs() {
    let mirror = index_with(&["corplib-99.whl", "samelib-1.whl", "six-2.whl"]).await;
    let private = index_with(&["corplib-1.whl", "samelib-1.whl", "six-1.whl"]).await;
    let host = Host::new();
    let mirror_url = mirror.url();
    let private_url = private.url();
    let both =
        [("PATH", ""), ("RUNG_PIP_INDEX", &*mirror_url), ("PIP_EXTRA_INDEX_URL", &private_url)];
    let gateway = host.gateway(&both);
    assert_eq!(files(&gateway, "samelib").await, ["samelib-1.whl"]);
    for path in ["simple/corplib/", "files/corplib/corplib-99.whl"] {
        let answer = get(&gateway, &format!("/pypi/{path}")).await;
        assert!(answer.status == 502 && answer.body.contains("squatter"), "{answer:?}");
        assert!(
            gateway.last_failure().unwrap().hint.to_string().contains("RUNG_PIP_PRIVATE_INDEX")
        );
    }
    let gateway = host.gateway(&[&both[..], &[("RUNG_PIP_PRIVATE_INDEX", &private_url)]].concat());
    assert_eq!(files(&gateway, "corplib").await, ["corplib-1.whl"]);
    assert_eq!(files(&gateway, "six").await, ["six-1.whl"]);
}

#[tokio::test]
async fn an_extra_index_that_fails_is_not_passed_over() {
    let public = index_with(&["corplib-99.whl", "six-2.whl"]).await;
    let private = Index::start().await;
    let host = Host::new();
    let public_url = public.url();
    let private_url = private.url();
    let variables = [("FAKE_DEFAULT", &*public_url), ("PIP_EXTRA_INDEX_URL", &private_url)];
    for (status, well_known) in [("401 No", 502), ("500 No", 502), ("403 No", 200)] {
        private.raw("/simple/corplib/", response(status, "", b""));
        private.raw("/simple/six/", response(status, "", b""));
        let gateway = host.gateway(&variables);
        assert_eq!(get(&gateway, "/pypi/simple/corplib/").await.status, 502, "{status}");
        assert_eq!(get(&gateway, "/pypi/simple/six/").await.status, well_known, "{status}");
    }
    assert!(!public.targets().concat().contains("corplib"));
}

#[tokio::test]
async fn an_extra_indexs_password_goes_to_it_alone_and_into_no_note() {
    let public = index_with(&["six-2.whl"]).await;
    let private = index_with(&["six-1.whl"]).await;
    let host = Host::new();
    let public_url = public.url();
    let private_url = with_password(&private.url());
    let settings = host.settings(&[
        ("FAKE_DEFAULT", &public_url),
        ("PIP_EXTRA_INDEX_URL", &private_url),
        ("RUNG_PIP_CREDENTIALS", "1"),
    ]);
    let gateway = Gateway::new(settings.remember_in(host.path("notes")));
    for file in ["six-1.whl", "six-2.whl"] {
        assert_eq!(get(&gateway, &format!("/pypi/files/six/{file}")).await.body, file);
    }
    assert_eq!(private.requests_seen().concat().matches(BASIC).count(), 2);
    assert!(!public.requests_seen().concat().contains("authorization"));
    let note = std::fs::read_to_string(host.path("notes/pip.json")).unwrap();
    assert!(!note.contains("name:") && !note.contains("bmFtZTpwQHNz"), "{note}");
}

#[tokio::test]
async fn find_links_gives_the_files_of_a_folder_or_a_page() {
    let host = Host::new();
    let public = index_with(&["corplib-99.whl"]).await;
    let names =
        ["CorpLib-1-py3-none-any.whl", "corplib-2.tar.gz", "corplib-x-1.tar.gz", "corplib-1.txt"];
    let page = Index::start().await;
    page.put("/all.html", names.map(|name| format!("<a href={name}>")).concat());
    std::fs::create_dir(host.path("wheels")).unwrap();
    let contents = "0123456789".repeat(60_000);
    for name in names {
        host.file(&format!("wheels/{name}"), &contents);
        page.put(&format!("/{name}"), &contents);
    }
    let in_full = format!("file://{}", host.path("wheels").display());
    for place in ["~/wheels", &in_full, &format!("{}/all.html", page.origin)] {
        let gateway = host.gateway(&[("FAKE_DEFAULT", &public.url()), ("PIP_FIND_LINKS", place)]);
        assert_eq!(files(&gateway, "corplib").await, names[..2], "{place}");
        assert!(get(&gateway, "/pypi/files/corplib/corplib-2.tar.gz").await.body == contents);
        assert_eq!(get(&gateway, "/pypi/files/corplib/corplib-1.txt").await.status, 404);
        assert_eq!(gateway.served()[0].sha256, sha256(&contents));
    }
    assert!(public.requests_seen().is_empty());
}

#[tokio::test]
async fn a_setting_that_cannot_be_honoured_is_an_error() {
    let host = Host::new();
    let public = index_with(&["corplib-99.whl"]).await;
    let absent = host.path("absent").display().to_string();
    for (name, value, cause) in [
        ("PIP_EXTRA_INDEX_URL", "file:///index", "extra-index-url is not an http"),
        ("PIP_FIND_LINKS", "wheels", "relative path"),
        ("PIP_FIND_LINKS", &absent, "cannot list a find-links folder"),
        ("PIP_NO_INDEX", "1", "no index"),
    ] {
        let gateway = host.gateway(&[("PIP_INDEX_URL", &public.url()), (name, value)]);
        let answer = get(&gateway, "/pypi/simple/corplib/").await;
        assert!(answer.status == 502 && answer.body.contains(cause), "{answer:?}");
    }
    assert!(public.requests_seen().is_empty());
}
