//! Applying refuses to replace what the job has not seen.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rung_wire::file::{NodeId, Place, Request};
use rung_workspace::{Access, ApplyError, ChangeKind, Grants, Journal, Workspace};

use crate::guest::{Guest, ROOMY, describe, populate};
use crate::host::{chmod, exact, tick};

const LAYOUT: &str = "d/ d/x=x f=one g=two l->f";

/// Returns the paths that a refusal names, once it is clear that nothing was written.
fn refused(guest: &mut Guest) -> String {
    let host = guest.host("granted").canonicalize().unwrap();
    let before = exact(&host);
    let paths = match guest.try_apply() {
        Err(ApplyError::Conflict { paths }) => paths,
        other => panic!("expected a conflict, got {other:?}"),
    };
    assert!(exact(&host) == before && guest.journal().list().unwrap().is_empty());
    let names = paths.iter().map(|path| path.strip_prefix(&host).unwrap().to_str().unwrap());
    names.collect::<Vec<_>>().join(" ")
}

/// Removes the paths that start with `-`, and [populates](populate) the rest.
fn edit(host: &Path, edits: &str) {
    for item in edits.split(' ') {
        match item.strip_prefix('-').map(|name| host.join(name)) {
            Some(path) if path.is_dir() => fs::remove_dir_all(path).unwrap(),
            Some(path) => fs::remove_file(path).unwrap(),
            None => populate(host, item),
        }
    }
}

#[test]
fn a_change_by_the_host_stops_everything() {
    let cases = [
        ("put f job", "f=own", "f"),
        ("put f job", "-f f=one!", "f"),
        ("put f job", "-f", "f"),
        ("put f job", "-f f/", "f"),
        ("mv g f", "f=user", "f"),
        ("mv g f", "-f", "f"),
        ("mv g h", "g=user", "g"),
        ("rm f; rm g", "f=user g=user", "f g"),
        ("rm l", "-l l->g", "l"),
        ("put new job", "new=user", "new"),
        ("put new job", "new->f", "new"),
        ("mkdir new", "new=user", "new"),
        ("mkdir new; put new/a job", "new/ new/a=user", "new/a"),
        ("rm d/x; rmdir d", "d/y=user", "d/y"),
        ("rm d/x; rmdir d; put d job", "d/x=user", "d d/x"),
        ("put d/new job", "-d d->../out", "d"),
    ];
    for ((script, edits, expected), pauses) in
        cases.into_iter().flat_map(|case| [(case, false), (case, true)])
    {
        let mut guest = Guest::mounted(LAYOUT);
        guest.run(&format!("put a first; {script}; put z last")).unwrap();
        tick();
        if pauses {
            guest.pause_for(|host| edit(host, edits))
        } else {
            edit(&guest.host("granted"), edits)
        }
        assert_eq!(refused(&mut guest), expected, "{script}; {edits}; {pauses}");
        assert_eq!(describe(&guest.host("out")), "");
    }
}

#[test]
fn an_edit_that_hides_its_time_and_a_new_mode_are_noticed() {
    let mut guest = Guest::mounted(LAYOUT);
    guest.run("put f job; put g job").unwrap();
    tick();
    let file = File::options().write(true).open(guest.host("granted/f")).unwrap();
    let modified = file.metadata().unwrap().modified().unwrap();
    file.write_all_at(b"own", 0).unwrap();
    file.set_modified(modified).unwrap();
    chmod(&guest.host("granted/g"), 0o700);
    assert_eq!(refused(&mut guest), "f g");
}

#[test]
fn what_the_host_changed_after_the_job_began_must_be_read_or_kept() {
    let cases = [
        ("put f job", false),
        ("rm f", false),
        ("mv g f", false),
        ("cat f; put f job", true),
        ("cat f; rm f", true),
        ("append f !", true),
        ("mv f h", true),
    ];
    for (script, is_applied) in cases {
        let mut guest = Guest::mounted(LAYOUT);
        tick();
        populate(&guest.host("granted"), "f=user");
        guest.run(script).unwrap();
        if is_applied {
            assert!(guest.try_apply().unwrap().id.is_some(), "{script}")
        } else {
            assert_eq!(refused(&mut guest), "f", "{script}")
        }
    }
}

#[test]
fn what_loses_nothing_is_no_conflict() {
    let cases = [
        ("cat f; put g job", "f=user", "d/ d/x=x f=user g=job l->f"),
        ("rm f; rm l", "-f", "d/ d/x=x g=two"),
        ("put d/new job", "-d", "d/ d/new=job f=one g=two l->f"),
    ];
    for (script, edits, expected) in cases {
        let mut guest = Guest::mounted(LAYOUT);
        guest.run(script).unwrap();
        edit(&guest.host("granted"), edits);
        guest.apply();
        assert_eq!(describe(&guest.host("granted")), expected, "{script}");
    }
    let mut guest = Guest::mounted(LAYOUT);
    guest.run("append f !; mv g h; put new 1; rm d/x").unwrap();
    assert!(guest.save("granted").failures.is_empty());
    guest.apply();
    assert_eq!(describe(&guest.host("granted")), "d/ f=one! h=two l->f new=1");
}

#[test]
fn refused_work_is_set_aside() {
    let mut guest = Guest::mounted(&format!("f=one gone=1 long={}", "x".repeat(5000)));
    guest.run("put f job; rm gone; mkdir d; put d/new 1; append long !").unwrap();
    guest.pause_for(|_| ());
    edit(&guest.host("granted"), "f=user");
    assert_eq!(refused(&mut guest), "f");
    let (host, changes) = guest.workspace.pending().remove(0);
    assert_eq!(
        (host, changes.len(), changes[2].kind),
        (guest.host("granted"), 4, ChangeKind::Deleted)
    );
    let folders = [(); 2].map(|()| guest.workspace.set_aside(&guest.journal()).unwrap());
    assert_ne!(folders[0], folders[1]);
    assert!(describe(&folders[0]) == format!("d/ d/new=1 f=job long={}!", "x".repeat(5000)));

    // Too long to be copied when the job edits it.
    let mut guest = Guest::mounted("");
    let length = 17 << 20;
    File::create(guest.host("granted/long")).unwrap().set_len(length as u64).unwrap();
    guest.run("append long !").unwrap();
    edit(&guest.host("granted"), "long=short");
    let folder = guest.workspace.set_aside(&guest.journal()).unwrap();
    assert!(describe(&folder) == format!("long.partial={}!", "\0".repeat(length)));
}

fn create(workspace: &mut Workspace, parent: NodeId, name: &str) {
    workspace
        .handle(Request::Create { place: Place { parent, name: name.into() }, mode: 0o644 })
        .unwrap();
}

#[test]
fn mounts_are_applied_and_undone_together_or_not_at_all() {
    let mut guest = Guest::over("");
    let mut grants = Grants::default();
    for (host, at) in [("granted", "/a"), ("out", "/b"), ("out", "/c")] {
        grants.add_mount(&guest.host(host), at, Access::ReadWrite).unwrap();
    }
    let roots: Vec<_> = grants.mounts().iter().map(|mount| mount.root).collect();
    let both = |guest: &Guest| ["granted", "out"].map(|folder| describe(&guest.host(folder)));

    guest.workspace = Workspace::new(&grants, ROOMY, guest.host("scratch"));
    for root in &roots {
        create(&mut guest.workspace, *root, "same");
    }
    assert!(matches!(guest.try_apply(), Err(ApplyError::Conflict { .. })));
    assert_eq!(both(&guest), ["", ""]);
    let aside = guest.workspace.set_aside(&guest.journal()).unwrap();
    assert_eq!(
        describe(&aside),
        "1-granted/ 1-granted/same= 2-out/ 2-out/same= 3-out/ 3-out/same="
    );

    guest.workspace = Workspace::new(&grants, ROOMY, guest.host("scratch"));
    for (root, name) in roots.iter().zip(["a", "b", "c"]) {
        create(&mut guest.workspace, *root, name);
    }
    guest.apply();
    assert_eq!(both(&guest), ["a=", "b= c="]);
    assert_eq!(guest.journal().undo(None, false).unwrap().changes, 3);
    assert_eq!(both(&guest), ["", ""]);
}

#[test]
fn of_several_that_apply_at_once_exactly_one_wins() {
    for shares_journal in [true, false] {
        let names = || (0..20).map(|n| format!("f{n}"));
        let mut guest = Guest::mounted(&names().map(|name| name + "=old ").collect::<String>());
        let mut rivals: Vec<(Workspace, PathBuf)> = Vec::new();
        for number in 0..4 {
            let fork = guest.fork();
            for name in names() {
                guest.run(&format!("put {name} job{number}")).unwrap();
            }
            let journal = guest.host(&format!("undo{}", if shares_journal { 0 } else { number }));
            rivals.push((std::mem::replace(&mut guest.workspace, fork), journal));
        }
        let race = |(mut workspace, journal): (Workspace, _)| {
            std::thread::spawn(move || workspace.apply(&Journal::new(journal)))
        };
        let threads: Vec<_> = rivals.into_iter().map(race).collect();
        let results: Vec<_> = threads.into_iter().map(|thread| thread.join().unwrap()).collect();
        let is_conflict =
            |result: &&Result<_, _>| matches!(result, Err(ApplyError::Conflict { .. }));
        assert_eq!(results.iter().filter(is_conflict).count(), 3, "{results:?}");
        let text = format!("job{}", results.iter().position(Result::is_ok).unwrap());
        let tree = exact(&guest.host("granted"));
        assert!(tree.len() == 20 && tree.values().all(|item| item.1 == text.as_bytes()));
    }
}

#[test]
fn a_job_cannot_write_records_into_a_journal_in_its_mount() {
    let mut guest = Guest::mounted("data/");
    guest.run("mkdir data/undo; mkdir data/undo/ffffffffffff").unwrap();
    let refusal = guest.workspace.apply(&Journal::new(guest.host("granted/data/undo")));
    assert!(matches!(refusal, Err(ApplyError::Hidden { .. })), "{refusal:?}");
    assert_eq!(describe(&guest.host("granted")), "data/ data/undo/ data/undo/lock=");
}
