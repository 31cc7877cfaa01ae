//! Serving Debian's archive.

use std::fs;
use std::path::PathBuf;

use rung_egress::{Ecosystem, Served};
use tempfile::TempDir;

use crate::rig::{Index, get, listen, sha256};

const DEB: &str = "libdemo++_1.0~rc1+b1_amd64.deb";
const INDEXES: &str = "dists/trixie/main/binary-amd64";

/// A mirror with one package, whose index can be had by hash alone.
pub async fn mirror() -> Index {
    let mirror = Index::start().await;
    let path = format!("pool/main/libd/libdemo/{DEB}");
    let hash = sha256("deb");
    let packages = format!(
        "Package: libdemo++\nVersion: 1.0~rc1+b1\nArchitecture: amd64\nFilename: {path}\n\
         Size: 3\nSHA256: {hash}\n"
    );
    let hash = sha256(&packages);
    let size = packages.len();
    let release = format!(
        "Origin: Debian\nLabel: Debian\nCodename: trixie\nDate: Sat, 01 Jan 2022 00:00:00 UTC\n\
         Acquire-By-Hash: yes\nArchitectures: amd64\nComponents: main\n\
         SHA256:\n {hash} {size} main/binary-amd64/Packages\n"
    );
    mirror.put("/mirror/dists/trixie/Release", release);
    mirror.put(&format!("/mirror/{INDEXES}/by-hash/SHA256/{hash}"), packages);
    mirror.redirect(&format!("/mirror/{}", path.replace('+', "%2b")), "/blob");
    mirror.put("/blob", "deb");
    mirror
}

/// The real apt, with none of this machine's settings or state.
pub struct Apt(TempDir);

impl Apt {
    pub fn new(mirror: &str) -> Self {
        let apt = Self(TempDir::new().unwrap());
        for folder in ["etc/apt/apt.conf.d", "var/lib/apt/lists/partial", "var/cache/apt"] {
            fs::create_dir_all(apt.path(folder)).unwrap();
        }
        let settings = include_str!("apt.conf").replace("@ROOT@", apt.0.path().to_str().unwrap());
        fs::write(apt.path("apt.conf"), settings).unwrap();
        let source = format!("deb [trusted=yes] {mirror} trixie main\n");
        fs::write(apt.path("etc/apt/sources.list"), source).unwrap();
        apt
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn variables(&self) -> Vec<(&'static str, String)> {
        let settings = self.path("apt.conf").display().to_string();
        vec![("PATH", "/usr/bin:/bin".into()), ("APT_CONFIG", settings)]
    }

    /// Runs `apt-get`. If that fails, returns what it printed as errors.
    pub async fn get(&self, arguments: &[&str]) -> Result<(), String> {
        let mut command = tokio::process::Command::new("apt-get");
        command.env_clear().envs(self.variables()).current_dir(self.0.path()).args(arguments);
        let output = command.output().await.unwrap();
        if output.status.success() {
            Ok(())
        } else {
            Err(String::from_utf8(output.stderr).unwrap())
        }
    }
}

#[tokio::test]
async fn apt_downloads_a_package() {
    let mirror = mirror().await;
    let gateway = mirror.gateway();
    let apt = Apt::new(&format!("{}/debian", listen(&gateway).await));
    apt.get(&["update"]).await.unwrap();
    apt.get(&["download", "libdemo++"]).await.unwrap();
    assert_eq!(fs::read(apt.path(DEB)).unwrap(), b"deb");
    let package = "libdemo++".into();
    let file = DEB.into();
    let served = Served { ecosystem: Ecosystem::Apt, package, file, sha256: sha256("deb") };
    assert_eq!((gateway.served(), gateway.last_failure()), (vec![served], None));
    assert!(!mirror.requests_seen().concat().contains("APT"), "apt's own headers were sent on");
}

#[tokio::test]
async fn apt_shows_why_it_was_refused() {
    let gateway = mirror().await.gateway().closed("no packages today");
    let apt = Apt::new(&format!("{}/debian", listen(&gateway).await));
    let errors = apt.get(&["update"]).await.unwrap_err();
    assert!(errors.contains("no packages today"), "{errors}");
}

#[tokio::test]
async fn anything_but_the_suites_binary_packages_is_refused_and_never_sent_on() {
    let mirror = Index::start().await;
    let gateway = mirror.gateway();
    for (path, reason) in [
        ("", "guest's suite"),
        ("dists/sid/InRelease", "guest's suite"),
        ("dists/trixie/../sid/InRelease", "guest's suite"),
        ("dists/trixie/contrib/binary-amd64/Packages.xz", "guest's suite"),
        ("dists/trixie/main/binary-arm64/Packages.xz", "guest's suite"),
        ("dists/trixie/main/source/Sources.xz", "guest's suite"),
        ("dists/trixie/main/binary-amd64/by-hash/SHA256/12", "guest's suite"),
        ("pool/main/d/demo/demo_1.dsc", "guest's suite"),
        ("pool/main/d/demo/demo_1_arm64.deb", "guest's suite"),
        ("pool/main/x/demo/demo_1_all.deb", "package name"),
        ("pool/main/./../demo_1_all.deb", "package name"),
        ("pool/main/d/demo/..%2fdemo_1_all.deb", "package name"),
        ("pool/main/d/demo/demo_1%3fa_all.deb", "file name"),
        ("pool/main/d/demo/demo.deb", "file name"),
    ] {
        let answer = get(&gateway, &format!("/debian/{path}")).await;
        assert!(answer.status == 404 && answer.body.contains(reason), "{path}: {answer:?}");
    }
    assert_eq!((mirror.requests_seen(), gateway.last_failure()), (vec![], None));
}

#[tokio::test]
async fn an_index_must_have_the_hash_that_it_was_asked_for_by() {
    let mirror = mirror().await;
    let path = format!("{INDEXES}/by-hash/SHA256/{}", sha256("right"));
    mirror.put(&format!("/mirror/{path}"), "wrong");
    let gateway = mirror.gateway();
    assert_eq!(get(&gateway, &format!("/debian/{path}")).await.body, "");
    assert!(gateway.last_failure().unwrap().cause.contains("sent Packages with sha256"));
}

#[tokio::test]
async fn a_mirror_without_the_suite_is_a_failure() {
    let gateway = Index::start().await.gateway();
    assert_eq!(get(&gateway, "/debian/dists/trixie/InRelease").await.status, 404);
    assert_eq!(get(&gateway, "/debian/dists/trixie/Release").await.status, 502);
    let failure = gateway.last_failure().unwrap();
    assert!(
        failure.cause.contains("suite trixie")
            && failure.hint.to_string().contains("RUNG_DEBIAN_MIRROR")
    );
}
