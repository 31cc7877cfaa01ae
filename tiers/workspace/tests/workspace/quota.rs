//! The quota, and where written data is kept.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use rung_wire::file::Errno::{Io, NoSpace};
use rung_wire::file::{NodeId, Request};
use rung_workspace::Quota;

use crate::guest::Guest;

const SMALL: Quota = Quota { bytes: 8192, nodes: 2 };

#[test]
fn the_quota_counts_what_the_job_adds() {
    let cases = [
        ("create a; mkdir b; create c", Err(NoSpace)),
        ("create a; create /b; mkdir /c", Err(NoSpace)),
        ("link f a; link f b; link f c", Err(NoSpace)),
        ("symlink a x; put f x; append g x", Err(NoSpace)),
        ("rm f; rm g; create a; create b; create c", Err(NoSpace)),
        ("put a x; put b x; rm a; put c x", Ok(())),
        ("put a x; put b x; mv a b; put c x", Ok(())),
        ("put a x; put b x; truncate a 0; put f x", Ok(())),
        ("create a; create b; mv f c; mv g d; cat c", Ok(())),
        ("create a; truncate a 1000000000000; append a x", Ok(())),
    ];
    for (script, expected) in cases {
        let mut guest = Guest::with_quota("f=one g=two", SMALL);
        assert_eq!(guest.run(script), expected, "{script}");
        assert_eq!(guest.workspace.hit_quota(), expected.is_err(), "{script}");
    }
}

#[test]
fn a_write_over_the_quota_changes_nothing() {
    let mut guest = Guest::with_quota("", SMALL);
    guest.run("put a old").unwrap();
    assert_eq!(guest.write("a", 0, &[7; 8193]), Err(NoSpace));
    assert_eq!(guest.read("a").unwrap(), b"old");
    assert_eq!(guest.write("a", 0, &[7; 8192]).unwrap().size, 8192);
}

#[test]
fn an_open_file_counts_until_it_is_closed() {
    let mut guest = Guest::with_quota("", SMALL);
    guest.run("put a x").unwrap();
    let node = guest.stat("a").unwrap().node;
    guest.ask(Request::Open(node)).unwrap();
    guest.run("rm a").unwrap();
    assert_eq!((guest.space().free_bytes, guest.space().free_nodes), (4096, 1));
    guest.ask(Request::Close(node)).unwrap();
    assert_eq!((guest.space().free_bytes, guest.space().free_nodes), (8192, 2));
}

#[test]
fn opens_are_capped() {
    let mut guest = Guest::with_quota("", SMALL);
    let opened = (0..5000).take_while(|_| guest.ask(Request::Open(NodeId::TMP)).is_ok()).count();
    assert_eq!(opened, 1024);
    assert!(guest.workspace.hit_quota());
}

#[test]
fn much_data_goes_to_an_unnamed_file_in_a_private_folder() {
    let mut guest = Guest::over("");
    guest.run("put small x; create big").unwrap();
    assert!(!guest.host("scratch").exists());

    let mut data = vec![0; 9 << 20];
    fastrand::Rng::with_seed(1).fill(&mut data);
    for (n, chunk) in data.chunks(100_003).enumerate() {
        guest.write("big", n as u64 * 100_003, chunk).unwrap();
    }
    assert!(guest.read("big").unwrap() == data);
    assert_eq!(fs::metadata(guest.host("scratch")).unwrap().permissions().mode() & 0o777, 0o700);
    assert_eq!(fs::read_dir(guest.host("scratch")).unwrap().count(), 0);
}

#[test]
fn a_broken_scratch_folder_is_named_and_loses_nothing() {
    let mut guest = Guest::over("");
    fs::write(guest.host("scratch"), "").unwrap();
    guest.run("put a old").unwrap();
    let before = guest.space();
    assert_eq!(guest.write("a", 0, &vec![7; 5 << 20]), Err(Io));
    assert_eq!((guest.read("a").unwrap(), guest.space()), (b"old".into(), before));
    assert!(guest.workspace.scratch_failure().unwrap().contains("scratch"));
    assert!(!guest.workspace.hit_quota());
}
