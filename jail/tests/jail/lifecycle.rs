//! How a child starts, what it starts with, and how it ends.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::process::{Command, Stdio};
use std::{env, thread};

use libtest_mimic::Trial;
use rung_jail::{Error, LayerKind};
use serde::{Deserialize, Serialize};

use crate::child::{JAILED, Order, Role, Running, Task};
use crate::host::Host;
use crate::trial;

/// The child's end of the pipe that watches the parent. It follows the two descriptors that the
/// tests pass.
const PARENT_PIPE: i32 = 5;

pub fn trials() -> Vec<Trial> {
    let mut trials = vec![
        trial("the_hidden_command_refuses_to_run_by_hand", by_hand),
        trial("a_wrong_number_of_descriptors_is_an_error", wrong_count),
        trial("descriptors_are_inherited_once", || {
            let error: String = Running::start(Role::Free, Host::Real, Task::InheritAgain).answer();
            assert_eq!(error, Error::AlreadyInherited.to_string());
        }),
        trial("entering_with_a_second_thread_is_an_error", || {
            let report = Running::start(Role::Free, Host::Real, Task::EnterWithAThread).report();
            assert_eq!(report.unwrap_err().to_string(), Error::Threads.to_string());
        }),
        trial("exec_is_refused_outside_the_jail", || {
            let error: String =
                Running::start(Role::Free, Host::Real, Task::ExecUnconfined).answer();
            assert_eq!(error, Error::NotEntered.to_string());
        }),
        trial("a_report_is_bounded_and_checked", bad_reports),
        trial("layer_names_are_stable", || {
            assert_eq!(LayerKind::ALL.map(LayerKind::name), ["namespaces", "landlock", "seccomp"]);
        }),
        trial("a_child_outlives_the_thread_that_spawned_it", outlives_thread),
    ];
    for role in JAILED {
        for host in [Host::Real, Host::NoNamespaces] {
            if role != Role::Emulator || host.can_confine_qemu() {
                let name = |behaviour| format!("{behaviour}::{role:?}::{host:?}");
                trials.push(trial(name("nothing_stray_is_inherited"), move || clean(role, host)));
                trials.push(trial(name("a_child_dies_with_its_parent"), move || dies(role, host)));
            }
        }
    }
    trials
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Description {
    descriptors: Vec<i32>,
    variables: usize,
    stdin: Vec<u8>,
}

/// Describes the child's own process.
pub fn describe() -> Description {
    let is_open = |&number: &i32| {
        let mut status = std::mem::MaybeUninit::uninit();
        // SAFETY: `status` has room for what the call writes.
        unsafe { libc::fstat(number, status.as_mut_ptr()) == 0 }
    };
    let mut stdin = Vec::new();
    io::stdin().read_to_end(&mut stdin).unwrap();
    let descriptors = (0..1024).filter(is_open).collect();
    Description { descriptors, variables: env::vars_os().count(), stdin }
}

/// Tries, in the child, every way to disarm the pipe that watches the parent.
pub fn try_to_outlive_parent() {
    let reopened = File::options().write(true).open(format!("/proc/self/fd/{PARENT_PIPE}"));
    std::mem::forget(reopened);
    // SAFETY: these take integers, or a pointer to one. Nothing uses the lifeline afterwards.
    unsafe {
        for copy in [
            PARENT_PIPE,
            libc::dup(PARENT_PIPE),
            libc::fcntl(PARENT_PIPE, libc::F_DUPFD_CLOEXEC, 0),
        ] {
            libc::fcntl(copy, libc::F_SETFL, 0);
            libc::fcntl(copy, libc::F_SETOWN, 0);
            libc::ioctl(copy, libc::FIOASYNC, &0);
        }
        libc::dup2(0, PARENT_PIPE);
        libc::dup3(0, PARENT_PIPE, 0);
        libc::syscall(libc::SYS_close_range, PARENT_PIPE, PARENT_PIPE, 0);
        libc::close(PARENT_PIPE);
    }
}

fn clean(role: Role, host: Host) {
    // Unlike the standard library's descriptors, this one is not closed by `exec`.
    let _stray = rustix::io::dup(tempfile::tempfile().unwrap()).unwrap();
    let mut child = Running::start(role, host, Task::Describe).entered();
    let description: Description = child.answer();
    assert_eq!(description.descriptors, [0, 1, 2, 3, 4, PARENT_PIPE]);
    assert_eq!((description.variables, description.stdin.len()), (0, 0));

    let pid = child.process.id();
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let field = |name| status.lines().find_map(|line| line.strip_prefix(name)).unwrap().trim();
    for set in ["CapInh:", "CapPrm:", "CapEff:", "CapAmb:"] {
        assert_eq!(field(set), "0000000000000000", "{set}");
    }
    assert_eq!(field("NoNewPrivs:"), "1");
    assert_eq!(field("NSsid:"), pid.to_string());
}

fn dies(role: Role, host: Host) {
    let mut parent = Running::start(Role::Free, host, Task::Parent(role)).entered();
    assert_eq!(parent.answer::<String>(), "clinging");
    parent.process.kill().unwrap();
    // Only the grandchild holds the other end, and it sleeps for longer than this waits.
    assert_eq!(parent.channel.read(&mut [0]).unwrap(), 0);
}

fn outlives_thread() {
    let start = || {
        let mut child = Running::start(Role::Worker, Host::Real, Task::Describe).entered();
        child.answer::<Description>();
        child
    };
    let mut child = thread::spawn(start).join().unwrap();
    thread::sleep(std::time::Duration::from_millis(200));
    assert_eq!(child.process.try_wait().unwrap(), None);
    child.channel.get_mut().write_all(b"still connected").unwrap();
}

fn by_hand() {
    let arguments = Order::new(Role::Worker, Host::Real, Task::Idle).arguments();
    for stdin in [Stdio::null(), Stdio::piped()] {
        let output = Command::new("/proc/self/exe").args(&arguments).stdin(stdin).output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        assert_eq!(String::from_utf8(output.stderr).unwrap().trim(), Error::NotAChild.to_string());
    }
}

fn wrong_count() {
    let mut child = Running::with_files(Role::Worker, Host::Real, Task::Idle, Vec::new());
    assert!(matches!(child.report(), Err(Error::NoReport)));
    child.status();
    assert_eq!(child.stderr().trim(), "expected 2 descriptors from rung, but received 1");
}

fn bad_reports() {
    assert!(matches!(rung_jail::read_report(&b"{\"Entered\":["[..]), Err(Error::NoReport)));
    assert!(matches!(rung_jail::read_report(&b"nonsense\n"[..]), Err(Error::System { .. })));
    assert!(matches!(rung_jail::read_report(io::repeat(b' ')), Err(Error::System { .. })));
}
