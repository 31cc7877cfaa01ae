//! What the gateway takes from the host's apt.

use std::fs;

use rung_egress::Ecosystem;
use rung_egress::{Gateway, Settings};

use crate::apt::{Apt, mirror};
use crate::fake_host::Host;
use crate::rig::{Index, get};

#[tokio::test]
async fn the_hosts_own_mirror_is_used_and_a_change_to_it_is_noticed() {
    let first = mirror().await;
    let second = mirror().await;
    let host = Host::new();
    let list = host.file("mirrors", &format!("# A comment\n{}/mirror\tpriority:1\n", first.origin));
    let apt = Apt::new(&format!("mirror+file://{list}"));
    let source = async || {
        let settings = Settings::from_vars(apt.variables()).remember_in(host.path("notes"));
        Gateway::new(settings).source(Ecosystem::Apt).await.unwrap()
    };
    apt.get(&["update"]).await.unwrap();
    assert_eq!(source().await, format!("{}/mirror/", first.origin));
    assert!(host.path("notes/apt.json").exists());

    let line = format!("deb [trusted=yes] {}/mirror trixie main\n", second.origin);
    fs::write(apt.path("etc/apt/sources.list"), line).unwrap();
    apt.get(&["update"]).await.unwrap();
    assert_eq!(source().await, format!("{}/mirror/", second.origin));
}

#[tokio::test]
async fn a_host_with_no_mirror_and_no_tools_is_told_what_to_do() {
    let failure = Host::new().gateway(&[]).source(Ecosystem::Apt).await.unwrap_err();
    assert!(
        failure.cause.contains("no mmdebstrap")
            && failure.hint.to_string().contains("RUNG_DEBIAN_MIRROR")
    );
}

#[tokio::test]
async fn apts_proxies_and_certificates_are_used() {
    let (proxy, certificate) = Index::start_tls("http").await;
    let unused = Index::start().await;
    proxy.put("/dists/trixie/InRelease", "signed");
    let host = Host::new();
    let right = &proxy.origin;
    let wrong = &unused.origin;
    let trust = format!("Acquire::https::CaInfo \"{}\";", host.file("ca.pem", &certificate));
    for proxies in [
        format!("Acquire::http::Proxy \"{right}\";"),
        format!("Acquire::http::Proxy \"{wrong}\"; Acquire::https::proxy \"{right}\";"),
        format!("Acquire::https {{ Proxy \"{wrong}\"; Proxy::index.invalid \"{right}\"; }};"),
    ] {
        let apt = Apt::new(wrong);
        fs::write(apt.path("etc/apt/apt.conf.d/proxy"), format!("{trust}\n{proxies}\n")).unwrap();
        let mut variables = apt.variables();
        variables.push(("RUNG_DEBIAN_MIRROR", "https://index.invalid".into()));
        variables.push(("ALL_PROXY", wrong.clone()));
        let gateway = Gateway::new(Settings::from_vars(variables));
        let answer = get(&gateway, "/debian/dists/trixie/InRelease").await;
        assert_eq!(answer.body, "signed", "{proxies}");
    }
}
