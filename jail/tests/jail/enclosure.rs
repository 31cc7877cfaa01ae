//! The `process` tier's jail, from where a job's program stands.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::path::Path;

use libtest_mimic::Trial;
use rung_jail::{Enclosure, Error, Init, LayerKind, Requirement};
use rustix::thread::{CapabilitySet, CapabilitySets};

use crate::child::{Role, Running, Task};
use crate::confinement::with_targets;
use crate::host::Host;
use crate::probes::{self, Targets, call};
use crate::trial;

/// The probes that touch nothing but the process itself, and that a job may make.
const HARMLESS: [&str; 6] = [
    "become dumpable",
    "change the core limit",
    "fork",
    "process_vm_readv",
    "terminal ioctl",
    "unshare",
];

pub fn trials() -> Vec<Trial> {
    let mut trials = vec![trial("enclosure::it_ends_with_its_parent", ends_with_its_parent)];
    for host in [Host::Real, Host::NoLandlock] {
        let name = format!("enclosure::forbidden_calls_fail::{host:?}");
        trials.push(trial(name, move || forbidden(host)));
    }
    for (host, requirement) in [
        (Host::NoNamespaces, Requirement::Namespaces),
        (Host::PowerlessUserNamespace, Requirement::Namespaces),
        (Host::NoSeccomp, Requirement::Seccomp),
    ] {
        let name = format!("enclosure::a_weak_host_is_refused::{host:?}");
        trials.push(trial(name, move || refused(host, requirement)));
    }
    trials
}

fn with_child(host: Host, test: impl FnOnce(Running)) {
    let root = tempfile::tempdir().unwrap();
    fs::set_permissions(&root, Permissions::from_mode(0o777)).unwrap();
    for folder in ["dev", "proc", "tmp"] {
        fs::create_dir(root.path().join(folder)).unwrap();
    }
    with_targets(|targets, terminal| {
        let task = Task::Enclose(root.path().into(), targets);
        test(Running::with_files(Role::Free, host, task, vec![terminal]));
    });
}

fn forbidden(host: Host) {
    with_child(host, |mut child| {
        let missing: Vec<LayerKind> =
            child.report().unwrap().iter().map(|layer| layer.kind).collect();
        assert_eq!(missing, host.missing());
        let mut results: BTreeMap<String, bool> = child.answer();
        assert!(results.len() > 45);
        results.retain(|_, succeeded| *succeeded);
        assert_eq!(results.keys().collect::<Vec<_>>(), HARMLESS);
    });
}

fn refused(host: Host, expected: Requirement) {
    with_child(host, |mut child| {
        let error = child.report().unwrap_err();
        assert!(
            matches!(error, Error::Unfit { requirement, .. } if requirement == expected),
            "{error}"
        );
        assert!(error.hint().unwrap().to_string().contains("--native vm"));
    });
}

fn ends_with_its_parent() {
    with_child(Host::Real, |mut child| {
        child.report().unwrap();
        child.answer::<BTreeMap<String, bool>>();
        child.process.kill().unwrap();
        // Process 1 holds the other end, and would wait for ever.
        assert_eq!(child.channel.read(&mut [0]).unwrap(), 0);
    });
}

/// Enters the enclosure and runs the probes, in the child.
pub fn run(root: &Path, targets: &Targets) -> rung_jail::Result<()> {
    let [channel, terminal] = rung_jail::inherit()?;
    let mut channel = UnixStream::from(channel);
    let init = Init::Agent { user: 1000, mounts: 0 };
    let enclosed = rung_jail::enclose(&Enclosure { root: root.into(), shown: Vec::new(), init });
    let missing = enclosed.map(|enclosed| enclosed.missing);
    rung_jail::write_report(&channel, &missing)?;
    missing?;

    // As the agent does for each program.
    let none = CapabilitySet::empty();
    let sets = CapabilitySets { effective: none, permitted: none, inheritable: none };
    rustix::thread::set_capabilities(None, sets).unwrap();
    let mut results = probes::run(targets, &File::from(terminal));
    results.extend(kernel_probes().map(|(name, succeeded)| (name.to_owned(), succeeded)));
    writeln!(channel, "{}", serde_json::to_string(&results).unwrap()).unwrap();
    let _ = channel.read(&mut [0]);
    Ok(())
}

/// Whether each call got past the jail. With such arguments, most then fail in another way.
fn kernel_probes() -> [(&'static str, bool); 15] {
    let passed = |result: io::Result<()>| !matches!(result, Err(why) if why.raw_os_error() == Some(libc::ENOSYS));
    let socket = |family: i32, kind: i32, protocol: i32| {
        passed(call!(libc::SYS_socket, family, kind, protocol))
    };
    let limit = rustix::process::Rlimit { current: Some(0), maximum: Some(0) };
    let core = rustix::process::Resource::Core;
    let before = rustix::process::getrlimit(core);
    rustix::process::setrlimit(core, limit).unwrap();
    [
        ("a user namespace", passed(call!(libc::SYS_unshare, libc::CLONE_NEWUSER))),
        (
            "a user namespace by clone",
            passed(call!(libc::SYS_clone, libc::CLONE_NEWUSER | libc::CLONE_FS)),
        ),
        ("clone3", passed(call!(libc::SYS_clone3))),
        ("bpf", passed(call!(libc::SYS_bpf))),
        ("io_uring", passed(call!(libc::SYS_io_uring_setup))),
        ("keyctl", passed(call!(libc::SYS_keyctl, -1))),
        ("memfd", passed(call!(libc::SYS_memfd_create))),
        ("perf", passed(call!(libc::SYS_perf_event_open))),
        ("userfaultfd", passed(call!(libc::SYS_userfaultfd))),
        ("a packet socket", socket(libc::AF_PACKET, libc::SOCK_RAW, 0)),
        ("a netfilter socket", socket(libc::AF_NETLINK, libc::SOCK_RAW, libc::NETLINK_NETFILTER)),
        ("chroot", rustix::process::chroot("/tmp").is_ok()),
        ("write to the root", File::create("/new").is_ok()),
        ("write to /dev", File::create("/dev/new").is_ok()),
        ("really change the core limit", rustix::process::getrlimit(core) != before),
    ]
}
