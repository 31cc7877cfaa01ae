//! Checkpoints, and the changes of each step.

use rung_wire::file::Request;
use rung_workspace::ChangeKind::{Created, Deleted, Modified};

use crate::guest::Guest;

const GRANTED: &str = "f=one d/ d/x=x";

#[test]
fn rolling_back_restores_names_bytes_and_quota() {
    let look = |guest: &mut Guest| {
        let files = ["a", "f", "d/x", "new", "/t"].map(|path| guest.run(&format!("cat {path}")));
        (files, guest.workspace.changes(), guest.workspace.handle(Request::Space))
    };
    for script in [
        "append a !; put /t z",
        "truncate a 1; truncate a 9",
        "rm a; put new overwritten",
        "mv a f; mv d e; put new x",
    ] {
        let mut guest = Guest::over(GRANTED);
        guest.run("put a first; append f !; put /t y").unwrap();
        let before = look(&mut guest);
        guest.workspace.checkpoint();
        guest.run(script).unwrap();
        assert_ne!(look(&mut guest), before, "{script}");
        guest.workspace.roll_back();
        // A block that was freed by mistake would be used for this.
        guest.run("put other zzzzzzzz; rm other").unwrap();
        assert_eq!(look(&mut guest), before, "{script}");
    }
}

#[test]
fn each_step_lists_only_its_own_changes() {
    let mut guest = Guest::over(GRANTED);
    for (script, expected) in [
        ("put a x; rm d/x", &[("a", Created, 1), ("d/x", Deleted, 0)][..]),
        ("cat a; put /t x", &[]),
        ("append a y; append f !", &[("a", Modified, 2), ("f", Modified, 4)]),
        (
            "rm a; truncate f 3; put d/x yy",
            &[("a", Deleted, 0), ("d/x", Created, 2), ("f", Modified, 3)],
        ),
    ] {
        guest.run(script).unwrap();
        let new_changes = guest.workspace.new_changes();
        let new_changes: Vec<_> = new_changes
            .iter()
            .map(|change| (change.path.to_str().unwrap(), change.kind, change.size))
            .collect();
        assert_eq!(new_changes, expected, "{script}");
    }
}
