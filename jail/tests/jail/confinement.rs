//! What each profile forbids and allows, on each kind of host.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::os::fd::OwnedFd;
use std::os::unix::net::{UnixDatagram, UnixListener};
use std::os::unix::process::ExitStatusExt;

use libtest_mimic::Trial;
use rung_jail::{Error, Layer, LayerKind};

use crate::child::{JAILED, Role, Running, Task};
use crate::host::Host;
use crate::probes::Targets;
use crate::trial;

pub fn trials() -> Vec<Trial> {
    let mut trials = vec![trial("every_probe_succeeds_outside_the_jail", probes_are_live)];
    for role in JAILED {
        trials.push(trial(format!("other_abis_are_refused::{role:?}"), move || other_abis(role)));
        for host in Host::ALL {
            let name = |behaviour| format!("{behaviour}::{role:?}::{host:?}");
            if role == Role::Emulator && !host.can_confine_qemu() {
                trials.push(trial(name("a_weak_jail_is_refused"), move || refused(host)));
                continue;
            }
            trials.push(trial(name("forbidden_calls_fail"), move || forbidden(role, host)));
            if !host.missing().contains(&LayerKind::Seccomp) {
                trials.push(trial(name("allowed_work_succeeds"), move || allowed(role, host)));
            }
        }
    }
    trials
}

/// Returns the child's report, if it is jailed, and whether each probe succeeded.
fn probe(role: Role, host: Host) -> (Vec<Layer>, BTreeMap<String, bool>) {
    with_targets(|targets, terminal| {
        let mut child = Running::with_files(role, host, Task::Probe(targets), vec![terminal]);
        let missing = if role == Role::Free { Vec::new() } else { child.report().unwrap() };
        (missing, child.answer())
    })
}

/// Makes what the probes aim at, and a terminal, for as long as `test` runs.
pub fn with_targets<T>(test: impl FnOnce(Targets, OwnedFd) -> T) -> T {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("secret"), "secret").unwrap();
    fs::write(folder.path().join("spare"), "").unwrap();
    let _stream = UnixListener::bind(folder.path().join("stream")).unwrap();
    let _datagram = UnixDatagram::bind(folder.path().join("datagram")).unwrap();
    let tcp = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let udp = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let terminal = rustix::pty::openpt(
        rustix::pty::OpenptFlags::RDWR
            | rustix::pty::OpenptFlags::NOCTTY
            | rustix::pty::OpenptFlags::CLOEXEC,
    )
    .unwrap();
    let mut bystander = Running::start(Role::Free, Host::Real, Task::Idle);
    bystander.answer::<String>();

    let targets = Targets {
        folder: folder.path().into(),
        tcp: tcp.local_addr().unwrap(),
        udp: udp.local_addr().unwrap(),
        process: bystander.process.id(),
    };
    test(targets, terminal)
}

fn probes_are_live() {
    let (_, mut results) = probe(Role::Free, Host::Real);
    assert!(results.len() > 30);
    results.retain(|_, succeeded| !*succeeded);
    assert_eq!(results, BTreeMap::new());
}

fn forbidden(role: Role, host: Host) {
    let (missing, results) = probe(role, host);
    assert_eq!(kinds(&missing), host.missing(), "{missing:?}");
    let has = |kind| !host.missing().contains(&kind);
    let must_fail = |name: &str| match name.split_once(':') {
        Some(("metadata", _)) => has(LayerKind::Namespaces),
        Some(("file", _)) => LayerKind::ALL.into_iter().any(has),
        _ => has(LayerKind::Seccomp),
    };
    let escapes: Vec<_> = results.iter().filter(|(name, ok)| **ok && must_fail(name)).collect();
    assert!(escapes.is_empty(), "{escapes:?}");
}

fn allowed(role: Role, host: Host) {
    let mut disk = tempfile::tempfile().unwrap();
    disk.write_all(b"disk").unwrap();
    let mut child = Running::with_files(role, host, Task::Work, vec![disk.into()]).entered();
    assert_eq!(child.answer::<String>(), "done");
    assert!(child.status().success(), "{}", child.stderr());
}

fn refused(host: Host) {
    let mut child = Running::start(Role::Emulator, host, Task::Idle);
    let error = child.report().unwrap_err();
    let Error::TooWeak { missing } = &error else { panic!("{error}") };
    assert_eq!(kinds(missing), host.missing());
    assert!(missing.iter().all(|layer| error.to_string().contains(&layer.cause)));
    assert!(error.hint().unwrap().to_string().contains("Landlock"));
    assert_eq!(child.status().code(), Some(1));
}

fn other_abis(role: Role) {
    let status = Running::start(role, Host::Real, Task::CallAsI386).entered().status();
    // A kernel without the i386 entry answers with SIGSEGV.
    assert!(matches!(status.signal(), Some(libc::SIGSYS | libc::SIGSEGV)), "{status}");
    assert!(!status.core_dumped());
}

fn kinds(layers: &[Layer]) -> Vec<LayerKind> {
    layers.iter().map(|layer| layer.kind).collect()
}
