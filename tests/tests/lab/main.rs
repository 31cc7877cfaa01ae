//! The lab is the host that it says it is, and a failure in it cannot pass for success.

use std::fs;
use std::os::unix::fs::symlink;
use std::time::Duration;

use rung_tests::lab::{Error, Lab};

#[test]
fn a_command_runs_as_an_ordinary_user_of_a_host_with_kvm() {
    let data = tempfile::tempdir().unwrap();
    let file = data.path().join("inner/file");
    fs::create_dir(data.path().join("inner")).unwrap();
    fs::write(&file, "given\n").unwrap();
    symlink("inner/file", data.path().join("link")).unwrap();

    let output = Lab::new()
        .unwrap()
        .file(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/lab/host.sh"), "/host.sh")
        .folder(data.path(), "/data")
        .env("GREETING", "a 'b' $c")
        .run(["sh", "/host.sh", "", "line\n"], Duration::from_secs(300))
        .unwrap();
    let expected = [
        "user 1000, arguments [] [line\n], variable [a 'b' $c]",
        "kvm with nested paging Y",
        "root in a user namespace 0",
        "landlock",
        "kill_process",
        "cgroup",
        "LOOPBACK,UP",
        "room",
        "given\nchanged",
        "complaint\n",
    ];
    assert_eq!((output.status, output.text), (7, expected.join("\n")));
    assert_eq!(fs::read_to_string(&file).unwrap(), "given\n");
}

#[test]
fn a_lab_that_runs_out_of_time_is_an_error_and_leaves_no_process() {
    let error = Lab::new().unwrap().run(["sleep", "1000"], Duration::from_secs(1)).unwrap_err();
    assert!(matches!(error, Error::Timeout { .. }), "{error}");
    assert_eq!(fs::read_to_string("/proc/thread-self/children").unwrap(), "");
}

#[test]
fn a_lab_that_cannot_start_says_why() {
    let lab = Lab::new().unwrap().memory_mib(1);
    let error = lab.run(["true"], Duration::from_secs(60)).unwrap_err();
    assert!(matches!(&error, Error::Stopped { logs } if logs.contains("qemu")), "{error}");
}
