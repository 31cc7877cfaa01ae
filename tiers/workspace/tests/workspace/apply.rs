//! Applying an `rw` mount again and again, while the user works there too.

use std::fs;
use std::path::Path;

use rung_wire::file::Request;
use rung_workspace::ChangeKind::{Created, Deleted, Modified};
use rung_workspace::{Access, Grants};

use crate::guest::{Guest, describe, populate};

/// Makes the job's `folder`, which must exist, a virtual environment.
fn make_environment(guest: &mut Guest, folder: &str) {
    let steps = ["put F/pyvenv.cfg job", "mkdir F/bin", "symlink F/bin/python /usr/bin/python3"];
    for step in steps {
        guest.run(&step.replace('F', folder)).unwrap();
    }
}

#[test]
fn a_virtual_environment_is_left_out_and_the_jobs_work_is_not() {
    let mut guest = Guest::mounted(
        "old/ old/pyvenv.cfg=host old/bin/ old/bin/tool=host src/ used/ used/pyvenv.cfg=host",
    );
    for step in ["rm old/bin/tool", "rmdir old/bin", "rm old/pyvenv.cfg", "rmdir old"] {
        guest.run(step).unwrap();
    }
    for step in
        ["mkdir old", "mkdir new", "mkdir app", "put app/main.py work", "put used/notes work"]
    {
        guest.run(step).unwrap();
    }
    for folder in ["old", "new", "app", "src", "used"] {
        make_environment(&mut guest, folder);
    }
    for round in 0..2 {
        guest.run(&format!("put note {round}")).unwrap();
        let saved = guest.try_apply().unwrap().mounts.remove(0).1;
        assert_eq!(saved.virtual_environments[..2], ["new", "old"].map(Path::new));
        for (path, text) in [
            ("old/pyvenv.cfg", Some("host")),
            ("old/bin/tool", Some("host")),
            ("app/main.py", Some("work")),
            ("app/pyvenv.cfg", Some("job")),
            ("used/notes", Some("work")),
            ("used/pyvenv.cfg", Some("host")),
            ("src/pyvenv.cfg", Some("job")),
        ] {
            let found = fs::read_to_string(guest.host("granted").join(path));
            assert_eq!(found.ok().as_deref(), text, "{path}");
        }
        assert!(!guest.host("granted/new").exists());
        assert_eq!(guest.text("old/pyvenv.cfg").unwrap(), "job");
        assert_eq!(guest.list("old/bin"), ["python"]);
    }
}

#[test]
fn a_later_application_leaves_the_users_edits_alone() {
    let cases = [
        ("put a job", "a=user"),
        ("append f !", "f=user"),
        ("put f one", "f=two"),
        ("rm f", "f=user"),
        ("mv f g", "f=user g=user"),
        ("link f g; append f !", "g=user"),
        ("put a job; chmod a 4755", "a=user"),
        ("mv d e", "d/ d/x=user e/x=user e/y=user"),
        ("rm d/x; rmdir d", "d/ d/y=user"),
        ("mkdir new", "new/y=user"),
    ];
    for ((script, edits), pauses) in
        cases.into_iter().flat_map(|case| [(case, true), (case, false)])
    {
        let mut guest = Guest::mounted("f=one d/ d/x=x");
        guest.run(script).unwrap();
        guest.apply();
        if pauses {
            guest.pause_for(|host| populate(host, edits))
        } else {
            populate(&guest.host("granted"), edits)
        }
        let expected = describe(&guest.host("granted")) + " z=1";
        guest.run("put z 1").unwrap();
        assert_eq!(guest.apply(), [Path::new("z")], "{script}");
        assert_eq!(describe(&guest.host("granted")), expected, "{script}");
        for (path, text) in
            edits.split(' ').filter_map(|edit| edit.split_once('=')).filter(|_| pauses)
        {
            assert_eq!(guest.text(path), Ok(text.into()), "{script}");
        }
    }
}

#[test]
fn a_folder_that_both_made_keeps_the_files_of_both() {
    let mut guest = Guest::mounted("");
    guest.run("mkdir d; put d/job 1").unwrap();
    populate(&guest.host("granted"), "d/ d/user=2");
    guest.apply();
    assert_eq!(describe(&guest.host("granted")), "d/ d/job=1 d/user=2");
}

#[test]
fn applied_changes_are_still_listed_and_saved() {
    let mut guest = Guest::mounted("f=one g=two");
    guest.run("append f !; rm g; put new x; put brief x; mkdir empty").unwrap();
    guest.apply();
    guest.pause_for(|_| ());
    guest.run("rm brief; append new y").unwrap();
    guest.apply();
    let changes = guest.workspace.changes();
    let kinds: Vec<_> =
        changes.iter().map(|change| (change.path.to_str().unwrap(), change.kind)).collect();
    assert_eq!(kinds, [("f", Modified), ("g", Deleted), ("new", Created)]);
    assert_eq!(guest.workspace.new_changes(), changes);
    assert!(guest.save("out").failures.is_empty());
    assert_eq!(describe(&guest.host("out")), "empty/ f=one! new=xy");
    guest.pause_for(|host| populate(host, "new=user"));
    guest.run("put /t x").unwrap();
    assert_eq!(guest.workspace.new_changes(), []);
}

#[test]
fn a_deleted_file_that_is_open_outlives_the_hosts() {
    let mut guest = Guest::mounted("f=one");
    let node = guest.stat("f").unwrap().node;
    guest.ask(Request::Open(node)).unwrap();
    guest.run("rm f").unwrap();
    guest.apply();
    assert_eq!(guest.read_node(node).unwrap(), b"one");
    guest.pause_for(|_| ());
    assert_eq!(guest.read_node(node).unwrap(), b"one");
}

#[test]
fn what_was_refused_is_kept_and_tried_again() {
    let mut guest = Guest::mounted("f=one");
    guest.run("mv f g").unwrap();
    populate(&guest.host("granted"), "g/ g/user=1");
    assert!(guest.try_apply().unwrap_err().is_refusal());
    assert_eq!(describe(&guest.host("granted")), "f=one g/ g/user=1");
    guest.pause_for(|host| fs::remove_dir_all(host.join("g")).unwrap());
    guest.apply();
    assert_eq!(describe(&guest.host("granted")), "g=one");
}

#[test]
fn a_granted_file_gives_way_to_its_applied_copy() {
    let mut guest = Guest::over("");
    let mut grants = Grants::default();
    grants.add_mount(&guest.host("granted"), "/workspace", Access::ReadWrite).unwrap();
    for name in ["changed", "deleted", "same"] {
        grants.add_bytes(name, "x").unwrap();
    }
    guest.workspace = Guest::given(&grants).workspace;
    guest.run("append changed !; rm deleted; cat same").unwrap();
    guest.apply();
    guest.pause_for(|host| populate(host, "changed=user"));
    assert_eq!(guest.list(""), ["changed", "same"]);
    assert_eq!((guest.text("changed"), guest.text("same")), (Ok("user".into()), Ok("x".into())));
}
