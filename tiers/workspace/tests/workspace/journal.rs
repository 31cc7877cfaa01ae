//! Undoing what was applied, and the records that make it possible.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use rung_workspace::{ApplyError, Journal, Retention};
use sha2::{Digest, Sha256};

use crate::guest::{Guest, describe, populate};
use crate::host::{chmod, exact};

#[test]
fn undoing_restores_everything_from_any_file_system() {
    let shared_memory = tempfile::tempdir_in("/dev/shm").unwrap();
    for elsewhere in [None, Some(shared_memory.path().join("undo"))] {
        let layout =
            "d/ d/e/ d/e/x=x empty/ f=one file=1 folder/ folder/y=y l->/outside s=1 tool=2";
        let mut guest = Guest::mounted(layout);
        let host = guest.host("granted");
        let old = UNIX_EPOCH - Duration::from_nanos(7);
        fs::hard_link(host.join("f"), host.join("d/twin")).unwrap();
        for (path, mode) in [("tool", 0o4750), ("d/e", 0o1710), ("s", 0o400)] {
            chmod(&host.join(path), mode);
            File::open(host.join(path)).unwrap().set_modified(old).unwrap();
        }
        let before = exact(&host);
        let script = "cat f; cat tool; cat s; mv d moved; rmdir empty; put f job; rm file; mkdir file; \
            put file/z z; rm folder/y; rmdir folder; symlink folder f; rm l; put l x; rm s; chmod tool 600";
        guest.run(script).unwrap();
        let journal = elsewhere.map_or_else(|| guest.journal(), Journal::new);
        let id = guest.workspace.apply(&journal).unwrap().id.unwrap();
        let applied =
            "f=job file/ file/z=z folder->f l=x moved/ moved/e/ moved/e/x=x moved/twin=one tool=2";
        assert_eq!(describe(&host), applied);

        let listed = journal.list().unwrap().remove(0);
        assert_eq!((&listed.id, listed.changes, listed.interrupted), (&id, 12, false));
        assert_eq!(listed.folders, [host.canonicalize().unwrap()]);
        assert_eq!(journal.undo(None, false).unwrap(), listed);
        assert_eq!(exact(&host), before);
        assert_eq!(fs::metadata(host.join("d/e")).unwrap().modified().unwrap(), old);
        assert!(matches!(journal.undo(None, false), Err(ApplyError::NothingToUndo)));
    }
}

#[test]
fn the_journal_is_made_only_when_needed_and_is_private() {
    let mut guest = Guest::mounted("f=one");
    guest.run("put f one; put brief 1; rm brief").unwrap();
    assert!(guest.workspace.pending().is_empty() && guest.try_apply().unwrap().id.is_none());
    assert!(guest.journal().list().unwrap().is_empty());
    assert!(guest.journal().undo(None, false).unwrap_err().is_refusal());
    assert!(!guest.host("undo").exists());

    guest.run("mkdir d").unwrap();
    assert_eq!(guest.workspace.pending(), [(guest.host("granted"), vec![])]);
    guest.apply();
    assert_eq!(fs::metadata(guest.host("undo")).unwrap().mode() & 0o777, 0o700);
    for id in ["", "..", "aside", "000000000000"] {
        assert!(matches!(
            guest.journal().undo(Some(id), false),
            Err(ApplyError::UnknownRecord { .. })
        ));
    }
    chmod(&guest.host("undo"), 0o777);
    assert!(matches!(guest.journal().undo(None, false), Err(ApplyError::NotPrivate { .. })));
}

#[test]
fn nothing_is_applied_that_could_not_be_undone() {
    let mut guest = Guest::mounted("f=one");
    guest.run("put f job").unwrap();
    populate(&guest.host(""), "undo=file");
    assert!(!guest.try_apply().unwrap_err().is_refusal());
    assert_eq!(describe(&guest.host("granted")), "f=one");
    fs::remove_file(guest.host("undo")).unwrap();
    assert_eq!(guest.apply(), [Path::new("f")]);
}

#[test]
fn records_are_undone_newest_first_or_by_name() {
    let mut guest = Guest::mounted("f=0");
    let ids = ["put f 1", "put other x", "put f 2"].map(|script| {
        guest.run(script).unwrap();
        guest.try_apply().unwrap().id.unwrap()
    });
    let journal = guest.journal();
    assert!(journal.list().unwrap().iter().map(|record| &record.id).eq(ids.iter().rev()));
    assert!(matches!(journal.undo(Some(&ids[0]), false), Err(ApplyError::ChangedSince { .. })));
    for (id, expected) in [(Some(&*ids[1]), "f=2"), (None, "f=1"), (None, "f=0")] {
        journal.undo(id, false).unwrap();
        assert_eq!(describe(&guest.host("granted")), expected);
    }
}

#[test]
fn later_work_stops_an_undo_and_a_forced_one_keeps_it() {
    const LAYOUT: &str = "d/ d/x=x f=one";
    type Edit = fn(&Path);
    let cases: [(&str, Edit, &str, &str); 6] = [
        ("put f job", |host| populate(host, "f=own"), "f", "f=own"),
        ("put f job", |host| fs::remove_file(host.join("f")).unwrap(), "f", ""),
        ("put new job", |host| chmod(&host.join("new"), 0o700), "new", "new=job"),
        ("rm f", |host| populate(host, "f/ f/a/ f/a/b=1"), "f f/a f/a/b", "f/ f/a/ f/a/b=1"),
        ("rm f; mkdir f", |host| populate(host, "f/l->x"), "f/l", "f/ f/l->x"),
        (
            "rm d/x",
            |host| {
                fs::remove_dir(host.join("d")).unwrap();
                populate(host, "d->../out");
            },
            "d",
            "d->../out",
        ),
    ];
    for (script, edit, named, kept) in cases {
        let mut guest = Guest::mounted(LAYOUT);
        guest.run(&format!("put a 1; {script}")).unwrap();
        guest.apply();
        let host = guest.host("granted").canonicalize().unwrap();
        edit(&host);
        let edited = exact(&host);
        let error = guest.journal().undo(None, false).unwrap_err();
        let named: Vec<_> = named.split(' ').map(|name| host.join(name)).collect();
        assert!(
            matches!(&error, ApplyError::ChangedSince { paths, .. } if *paths == named),
            "{error}"
        );
        assert!(exact(&host) == edited && !guest.journal().list().unwrap()[0].interrupted);

        let aside = guest.journal().undo(None, true).unwrap().set_aside;
        assert_eq!(aside.map(|folder| describe(&folder)).unwrap_or_default(), kept, "{script}");
        assert_eq!([describe(&host), describe(&guest.host("out"))], [LAYOUT, ""], "{script}");
    }
}

#[test]
fn a_new_folder_stays_for_what_the_host_put_in_it() {
    let mut guest = Guest::mounted("");
    guest.run("mkdir d; mkdir d/e; put d/e/job 1; mkdir d/f").unwrap();
    guest.apply();
    populate(&guest.host("granted"), "d/e/user=2");
    guest.journal().undo(None, false).unwrap();
    assert_eq!(describe(&guest.host("granted")), "d/ d/e/ d/e/user=2");
}

#[test]
fn an_undo_does_not_follow_a_link_in_place_of_its_folder() {
    let mut guest = Guest::mounted("f=one");
    guest.run("rm f").unwrap();
    guest.apply();
    fs::remove_dir(guest.host("granted")).unwrap();
    populate(&guest.host(""), "granted->out");
    assert!(matches!(guest.journal().undo(None, true), Err(ApplyError::Io { .. })));
    assert_eq!(describe(&guest.host("out")), "");
}

#[test]
fn old_records_go_but_never_the_newest_or_an_interrupted_or_damaged_one() {
    let roomy = Retention::default();
    let cases = [
        (roomy, vec![4, 3, 2, 1, 0]),
        (Retention { records: 2, ..roomy }, vec![4, 3, 1, 0]),
        (Retention { bytes: 1, ..roomy }, vec![4, 1, 0]),
        (Retention { age: Duration::ZERO, ..roomy }, vec![4, 1, 0]),
    ];
    for (retention, expected) in cases {
        let mut guest = Guest::mounted("");
        let journal = guest.journal().with_retention(retention);
        let mut records = Vec::new();
        for number in 0..5 {
            guest.run(&format!("put f {number}")).unwrap();
            let record =
                guest.host("undo").join(guest.workspace.apply(&journal).unwrap().id.unwrap());
            match number {
                0 => fs::remove_file(record.join("applied")).unwrap(),
                1 => fs::write(record.join("plan"), "").unwrap(),
                _ => crate::host::tick(),
            }
            records.push(record);
        }
        assert_eq!(
            (0..5).rev().filter(|index| records[*index].exists()).collect::<Vec<_>>(),
            expected
        );
    }
}

/// The granted folder, as it was once the record's changes had been applied.
const APPLIED: &str = "changed=new e/ e/made=1";

/// Makes a version 1 record for the guest's folder, in place of the one that it names.
fn version_1(guest: &Guest) -> PathBuf {
    let mut plan = include_bytes!("version-1.plan").to_vec();
    let field = |path: &[u8]| [&(path.len() as u64).to_le_bytes(), path].concat();
    let old = field(b"/granted");
    let host = guest.host("granted").canonicalize().unwrap();
    let at = plan.windows(old.len()).position(|bytes| bytes == old).unwrap();
    plan.splice(at..at + old.len(), field(host.as_os_str().as_encoded_bytes()));
    plan.extend(Sha256::digest(&plan));
    populate(&guest.host(""), "undo/ undo/000000000001/");
    chmod(&guest.host("undo"), 0o700);
    let record = guest.host("undo/000000000001");
    populate(&record, "applied=12288 old/ old/1=old old/2=x");
    fs::write(record.join("plan"), plan).unwrap();
    for path in ["changed", "e/made"].iter() {
        chmod(&host.join(path), 0o600);
    }
    record
}

#[test]
fn a_version_1_record_is_undone() {
    let guest = Guest::over(APPLIED);
    version_1(&guest);
    let record = guest.journal().undo(None, false).unwrap();
    assert_eq!((&*record.id, record.changes, record.interrupted), ("000000000001", 4, false));
    assert_eq!(describe(&guest.host("granted")), "changed=old d/ d/x=x link->changed");
    let [file, folder] =
        ["granted/changed", "granted/d"].map(|path| fs::metadata(guest.host(path)).unwrap());
    assert_eq!((file.mode() & 0o7777, file.mtime(), folder.mode() & 0o7777), (0o640, 7, 0o750));
}

#[test]
fn a_newer_or_damaged_record_is_refused_and_left_alone() {
    let mut guest = Guest::mounted(APPLIED);
    let record = version_1(&guest);
    let plan = fs::read(record.join("plan")).unwrap();
    let journal = guest.journal();
    let refuse = |file: &str, bytes: &[u8]| {
        let intact = fs::read(record.join(file)).unwrap();
        fs::write(record.join(file), bytes).unwrap();
        let before = exact(&record);
        let error = journal.undo(None, true).unwrap_err();
        assert!(exact(&record) == before && describe(&guest.host("granted")) == APPLIED);
        fs::write(record.join(file), intact).unwrap();
        error
    };
    for at in (0..plan.len()).step_by(7) {
        let mut damaged = plan.clone();
        damaged[at] ^= 3;
        let error = refuse("plan", &damaged);
        assert!(
            matches!((&error, at), (ApplyError::Format { .. }, 8..16) | (ApplyError::Damaged { .. }, ..8 | 16..)),
            "{error}"
        );
        assert!(matches!(refuse("plan", &plan[..at]), ApplyError::Damaged { .. }));
    }
    assert!(
        refuse("old/1", b"odd")
            .to_string()
            .ends_with("is damaged: a file that it kept has changed")
    );
    let newer = [&plan[..8], &[2], &plan[9..]].concat();
    assert!(
        refuse("plan", &newer).to_string().ends_with("has format 2, and this rung reads format 1")
    );

    fs::write(record.join("plan"), &newer).unwrap();
    assert!(matches!(journal.list(), Err(ApplyError::Format { version: 2, .. })));
    guest.run("put more 1").unwrap();
    guest.apply();
    journal.undo(None, false).unwrap();
    assert_eq!(fs::read(record.join("plan")).unwrap(), newer);
}
