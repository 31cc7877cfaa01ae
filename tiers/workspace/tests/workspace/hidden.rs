//! What folder grants keep from a job.

use std::fs;
use std::path::Path;

use rung_wire::file::Errno;
use rung_workspace::{Access, ApplyError, Grants};

use crate::guest::{Guest, describe, populate};

/// Returns which of `paths` a job finds in a folder that has them all.
fn shown(paths: &str, hide: &[&str], show: &[&str]) -> String {
    let home = Guest::over("");
    for path in paths.split_whitespace().map(|path| home.host("granted").join(path)) {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, "").unwrap();
    }
    let mut grants = Grants::default();
    let owned = |texts: &[&str]| texts.iter().map(|text| text.to_string()).collect::<Vec<_>>();
    grants.set_hidden(&owned(hide), &owned(show)).unwrap();
    grants.set_dir(home.host("granted")).unwrap();
    let mut guest = Guest::given(&grants);
    let mut find =
        || paths.split_whitespace().filter(|path| guest.stat(path).is_ok()).collect::<Vec<_>>();
    let found = find();
    drop(guest.fork());
    guest.pause_for(|_| ());
    let mut fresh = Guest::given(guest.workspace.grants());
    for path in paths.split_whitespace() {
        assert_eq!(
            [guest.stat(path).is_ok(), fresh.stat(path).is_ok()],
            [found.contains(&path); 2],
            "{path}"
        );
    }
    found.join(" ")
}

#[test]
fn secrets_are_hidden_at_any_depth_and_their_lookalikes_are_not() {
    let secrets = ".env a/b/.env.local prod.env .ENV .ssh/config a/.aws/credentials .gnupg/k .netrc \
        .npmrc .pypirc .git-credentials .kube/config a/.docker/config.json id_rsa id_ed25519_work \
        tls.key server.pem cert-key.pem privkey.pem a.p12 .cargo/credentials.toml .bash_history";
    assert_eq!(shown(secrets, &[], &[]), "");
    let public = ".env.example a/.env.local.sample env.py .environment id_rsa.pub ca.pem cacert.pem \
        fullchain.pem ca-bundle.crt public_key.pem .docker/daemon.json config.json .cargo/config.toml \
        .git/config credentials.py";
    assert_eq!(shown(public, &[], &[]), public);
}

#[test]
fn every_default_is_a_valid_pattern() {
    let lines = include_str!("../../src/hidden.txt")
        .lines()
        .filter(|line| !line.is_empty() && !line.starts_with('#'));
    let patterns: Vec<_> = lines.map(|line| line.trim_start_matches('!').to_owned()).collect();
    assert!(patterns.len() > 50);
    Grants::default().set_hidden(&patterns, &[]).unwrap();
}

#[test]
fn patterns_work_as_in_gitignore() {
    let paths = ".env .ssh/id_rsa a.db x/a.db x/y/z y";
    let cases: [(&[&str], &[&str], &str); 9] = [
        (&["*.db"], &[], "x/y/z y"),
        (&["/a.db"], &[], "x/a.db x/y/z y"),
        (&["x/*.db"], &[], "a.db x/y/z y"),
        (&["y/"], &[], "a.db x/a.db y"),
        (&["x/**/z", "[a-c].d?"], &[], "y"),
        (&[], &[".env"], ".env a.db x/a.db x/y/z y"),
        (&[], &[".ssh"], ".ssh/id_rsa a.db x/a.db x/y/z y"),
        (&[], &["id_rsa"], "a.db x/a.db x/y/z y"),
        (&["x", ".env"], &["*"], ".ssh/id_rsa a.db y"),
    ];
    for (hide, show, expected) in cases {
        assert_eq!(shown(paths, hide, show), expected, "{hide:?} {show:?}");
    }
    for bad in ["", "/", "!a", "a//b", "../a", "[a", "a**", "a\\*", &"a".repeat(1025)] {
        let error = Grants::default().set_hidden(&[], &[bad.into()]).unwrap_err();
        assert!(error.to_string().starts_with(&format!("{bad:?} is not a pattern")), "{error}");
    }
}

#[test]
fn no_listing_or_move_uncovers_a_hidden_file_and_each_is_named_once() {
    let mut guest =
        Guest::over(".env=1 .docker/ .docker/config.json=2 .docker/f=3 far/ far/.env=4");
    assert_eq!(guest.list(""), [".docker", "far"]);
    assert_eq!(guest.workspace.grants().names(), [".docker", "far"]);
    assert!(!guest.workspace.grants().contains(".env"));
    assert_eq!(guest.run("mv .env shown"), Err(Errno::NotFound));
    guest.run("mv .docker d").unwrap();
    assert_eq!(
        (guest.stat("d/config.json"), guest.list("d")),
        (Err(Errno::NotFound), vec!["f".into()])
    );
    let host = guest.host("granted").canonicalize().unwrap();
    assert_eq!(
        guest.workspace.take_hidden(),
        [".env", ".docker/config.json"].map(|path| host.join(path))
    );
    guest.list("");
    assert_eq!(guest.workspace.take_hidden(), [] as [&Path; 0]);
    assert!(guest.save("out").failures.is_empty());
    assert_eq!(describe(&guest.host("out")), "d/ d/f=3");

    populate(&host.join("far"), &(0..300).map(|n| format!("{n}.key=1 ")).collect::<String>());
    assert_eq!((guest.list("far").len(), guest.workspace.take_hidden().len()), (0, 254));
}

#[test]
fn a_file_that_is_granted_by_name_is_shown_but_does_not_replace_the_hosts() {
    let mut guest = Guest::over(".env=secret");
    let mut grants = Grants::default();
    grants.add_mount(&guest.host("granted"), "/workspace", Access::ReadWrite).unwrap();
    grants.add_file(&guest.host("granted/.env")).unwrap();
    guest.workspace = Guest::given(&grants).workspace;
    assert_eq!((guest.text(".env"), guest.workspace.take_hidden()), (Ok("secret".into()), vec![]));
    for script in ["chmod .env 777", "append .env !"] {
        guest.run(script).unwrap();
        assert!(matches!(guest.try_apply(), Err(ApplyError::Hidden { .. })), "{script}");
    }
    guest.run("rm .env").unwrap();
    guest.apply();
    assert_eq!(describe(&guest.host("granted")), ".env=secret");
}

const LAYOUT: &str = ".env=1 .ssh/ .ssh/k=2 d/ d/e/ d/e/.env=3 d/f=4 d/g/";

#[test]
fn removing_everything_leaves_hidden_files_and_their_folders() {
    let mut guest = Guest::mounted(LAYOUT);
    guest.run("rm d/f; rmdir d/g; rmdir d/e; rmdir d").unwrap();
    let saved = guest.try_apply().unwrap().mounts.remove(0).1;
    assert!(saved.failures.is_empty() && saved.kept == ["d", "d/e"].map(Path::new), "{saved:?}");
    assert_eq!(describe(&guest.host("granted")), ".env=1 .ssh/ .ssh/k=2 d/ d/e/ d/e/.env=3");
    assert!(guest.workspace.pending().is_empty());
}

#[test]
fn nothing_is_applied_over_a_hidden_path() {
    let cases = [
        ("put .env job", ".env"),
        ("mv d/f .env", ".env"),
        ("mkdir .env", ".env"),
        ("symlink .ssh d", ".ssh"),
        ("mkdir .ssh; put .ssh/authorized_keys job", ".ssh"),
        ("rmdir d/e; put d/e job", "d/e"),
        ("rmdir d/e; mv d/g d/e; put d/e/.env job", "d/e/.env"),
    ];
    for (script, path) in cases {
        let mut guest = Guest::mounted(LAYOUT);
        guest.run(&format!("put other 1; {script}")).unwrap();
        let error = guest.try_apply().unwrap_err();
        let path = guest.host("granted").canonicalize().unwrap().join(path);
        assert!(
            error.is_refusal()
                && error.to_string().ends_with(&format!("hidden from the job at {path:?}")),
            "{script}: {error}"
        );
        assert_eq!(describe(&guest.host("granted")), LAYOUT, "{script}");
    }
}

#[test]
fn saving_into_the_granted_folder_spares_hidden_files() {
    let mut guest = Guest::over(".env=secret");
    guest.run("put .env job; put new.key job").unwrap();
    for _ in 0..2 {
        let saved = guest.save("granted");
        assert!(saved.failures.len() == 1 && saved.written == [Path::new("new.key")], "{saved:?}");
    }
    assert_eq!(describe(&guest.host("granted")), ".env=secret new.key=job");
    assert!(guest.save("out").failures.is_empty());
}

#[test]
fn a_secret_that_the_job_made_is_its_own_until_the_host_edits_it() {
    let mut guest = Guest::mounted("");
    for script in
        ["put .env one; mkdir .ssh; put .ssh/k 1", "put t two; mv t .env; rm .ssh/k; rmdir .ssh"]
    {
        guest.run(script).unwrap();
        guest.apply();
        guest.pause_for(|_| ());
    }
    assert_eq!(
        (describe(&guest.host("granted")), guest.text(".env")),
        (".env=two".into(), Ok("two".into()))
    );
    guest.pause_for(|host| populate(host, ".env=key"));
    assert_eq!(guest.text(".env"), Err(Errno::NotFound));
}
