//! Forks.

use std::fs;

use crate::guest::Guest;

/// Returns the length of the guest's unnamed scratch file.
fn scratch_bytes(guest: &Guest) -> u64 {
    let open = fs::read_dir("/proc/self/fd").unwrap().flatten().map(|entry| entry.path());
    let is_scratch = |to: std::path::PathBuf| to.starts_with(guest.host("scratch"));
    let files = open.filter(|path| fs::read_link(path).is_ok_and(is_scratch));
    files.map(|path| fs::metadata(path).unwrap().len()).sum()
}

#[test]
fn forks_share_blocks_and_give_back_their_own() {
    let mut guest = Guest::over("");
    guest.run("create big").unwrap();
    guest.write("big", 0, &vec![1; 6 << 20]).unwrap();
    let forks: Vec<_> = (0..20).map(|_| guest.workspace.fork().unwrap()).collect();
    assert_eq!(scratch_bytes(&guest), 2 << 20);
    for mut fork in forks {
        std::mem::swap(&mut guest.workspace, &mut fork);
        guest.write("big", 0, &vec![2; 1 << 20]).unwrap();
        guest.workspace = fork;
    }
    assert_eq!(scratch_bytes(&guest), 3 << 20);
    assert!(guest.read("big").unwrap() == vec![1; 6 << 20]);
}

#[test]
fn a_fork_keeps_what_was_reported_and_no_checkpoint() {
    let mut guest = Guest::over("");
    guest.run("put a x").unwrap();
    assert_eq!(guest.workspace.new_changes().len(), 1);
    guest.workspace.checkpoint();
    guest.run("put b y").unwrap();
    for workspace in [guest.workspace.fork().unwrap(), guest.fork()] {
        guest.workspace = workspace;
        guest.workspace.roll_back();
        let new_changes = guest.workspace.new_changes().into_iter().map(|change| change.path);
        assert_eq!(new_changes.collect::<Vec<_>>(), ["b"].map(std::path::PathBuf::from));
    }
}

#[test]
fn what_one_fork_applies_does_not_spoil_the_files_that_another_changed() {
    let mut guest = Guest::mounted("a=one d/ d/f=two");
    guest.run("mv a b; mv d e").unwrap();
    let other = guest.fork();
    guest.run("put b new").unwrap();
    guest.apply();
    guest.workspace = other;
    assert_eq!((guest.text("b"), guest.text("e/f")), (Ok("one".into()), Ok("two".into())));
}
