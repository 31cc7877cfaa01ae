//! Saving into a host folder.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use crate::guest::{Guest, describe, populate};

fn joined<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> String {
    paths.into_iter().map(|path| path.to_str().unwrap()).collect::<Vec<_>>().join(" ")
}

#[test]
fn only_what_is_new_or_changed_is_saved_and_nothing_is_deleted() {
    let mut guest = Guest::over("same=1 gone=2 d/ d/f=3 unused/");
    populate(&guest.host("out"), "gone=kept new=old");
    guest.run("rm gone; append d/f !; put new x; mkdir empty; put /temporary x").unwrap();
    let saved = guest.save("out");
    assert_eq!((joined(&saved.written), saved.failures.len()), ("d/f new".into(), 0));
    assert_eq!(describe(&guest.host("out")), "d/ d/f=3! empty/ gone=kept new=x");
}

#[test]
fn nothing_is_written_through_a_standing_link_and_one_failure_stops_no_other_file() {
    let mut guest = Guest::over("");
    populate(&guest.host(""), "victim/ victim/f=safe");
    populate(&guest.host("out"), "away->../victim f->../victim/f real/ near->real taken/");
    let script =
        "mkdir away; put away/f x; put f x; mkdir near; put near/g x; put taken x; put z x";
    guest.run(script).unwrap();
    let saved = guest.save("out");
    let failed = joined(saved.failures.iter().map(|failure| &failure.path));
    assert_eq!(failed, "away near away/f near/g taken");
    let message = saved.failures[2].to_string();
    assert_eq!(message, "cannot save \"away/f\": a symbolic link stands where a folder is needed");
    assert_eq!(describe(&guest.host("victim")), "f=safe");
    assert_eq!(describe(&guest.host("out")), "away->../victim f=x near->real real/ taken/ z=x");
}

#[test]
fn a_link_is_saved_only_if_it_cannot_lead_outside() {
    // What stands in the folder, the job, and the links that are skipped.
    let cases = [
        ("", "symlink a missing; symlink b ./a; mkdir d; symlink d/c ../b", ""),
        ("real/ near->real", "symlink a near/f", ""),
        ("", "symlink a /nowhere; symlink b ..; mkdir d; symlink d/c ../../x", "a b d/c"),
        ("", "symlink here .; symlink up here/..", "up"),
        ("", "mkdir d; symlink d/up ..; link d/up top", "top"),
        ("", "symlink a b; symlink b a", "a b"),
        ("away->../granted", "symlink a away; symlink b away/f", "a b"),
        ("away->../granted", "symlink a here/away; symlink here .", "a"),
        ("d/ d/away->../../granted", "symlink a d/away; symlink d nowhere", "a"),
    ];
    for (standing, script, skipped) in cases {
        let mut guest = Guest::over("");
        populate(&guest.host("out"), standing);
        guest.run(script).unwrap();
        let saved = guest.save("out");
        assert_eq!(joined(&saved.skipped), skipped, "{script}");
        let is_link = |path: &PathBuf| guest.host("out").join(path).is_symlink();
        assert!(
            saved.written.iter().all(is_link) && !saved.skipped.iter().any(is_link),
            "{script}"
        );
    }
}

#[test]
fn special_bits_are_dropped() {
    let mut guest = Guest::over("");
    guest.run("put f x; chmod f 6700; mkdir d; put d/g x; chmod d 3000").unwrap();
    assert!(guest.save("out").failures.is_empty());
    for path in ["out/f", "out/d"] {
        assert_eq!(fs::metadata(guest.host(path)).unwrap().mode() & 0o7777, 0o700, "{path}");
    }
}

#[test]
fn holes_and_hard_links_take_no_room() {
    let mut guest = Guest::over("");
    guest
        .run("put a x; truncate a 50000000000; append a y; mkdir d; link a d/b; link a e")
        .unwrap();
    assert_eq!(joined(&guest.save("out").written), "a d/b e");
    let metadata = fs::metadata(guest.host("out/d/b")).unwrap();
    assert_eq!((metadata.len(), metadata.nlink()), (50_000_000_001, 3));
    assert!(metadata.blocks() * 512 < 1 << 20);
}

#[test]
fn files_that_swapped_places_can_be_saved_into_the_granted_folder() {
    let mut guest = Guest::over("a=first b=second!");
    guest.run("mv a t; mv b a; mv t b").unwrap();
    assert!(guest.save("granted").failures.is_empty());
    assert_eq!(describe(&guest.host("granted")), "a=second! b=first");
}
