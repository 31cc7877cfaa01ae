//! What a live job finds when the host has been at work.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use rung_wire::file::{Errno, NodeId, Reply, Request, Staleness};
use rung_workspace::{ApplyError, Grants};

use crate::guest::{Guest, describe, populate};
use crate::host::{chmod, tick};

/// Returns what an agent is told of, when it asks.
fn stale(guest: &mut Guest) -> Vec<(NodeId, Staleness)> {
    match guest.ask(Request::Refresh) {
        Ok(Reply::Stale(stale)) => stale.iter().map(|stale| (stale.node, stale.how)).collect(),
        other => panic!("expected stale nodes, got {other:?}"),
    }
}

fn sorted(guest: &mut Guest, path: &str) -> String {
    let mut names = guest.list(path);
    names.sort();
    names.join(" ")
}

fn edit(guest: &Guest, layout: &str) {
    tick();
    populate(&guest.host("granted"), layout);
}

#[test]
fn every_kind_of_edit_shows_after_a_refresh() {
    let mut guest =
        Guest::over("grown=1 same=1 shrunk=123 renamed=1 gone=1 l->a d/ d/e/ d/e/f=1 k/");
    guest.run("cat grown; cat same; cat shrunk; cat renamed; cat gone; cat d/e/f; stat l").unwrap();
    guest.list("");
    guest.list("k");
    let host = guest.host("granted");
    let before = guest.stat("").unwrap().modified;
    fs::remove_dir_all(host.join("d")).unwrap();
    fs::remove_dir(host.join("k")).unwrap();
    fs::remove_file(host.join("gone")).unwrap();
    fs::remove_file(host.join("l")).unwrap();
    edit(&guest, "grown=1000 same=2 shrunk=4 t=five new=6 k=7 l/ l/m=8");
    fs::rename(host.join("t"), host.join("renamed")).unwrap();

    guest.workspace.refresh();
    assert_eq!(sorted(&mut guest, ""), "grown k l new renamed same shrunk");
    let texts = ["grown", "same", "shrunk", "renamed", "new", "k", "l/m"];
    let texts = texts.map(|path| guest.text(path).unwrap());
    assert_eq!(texts, ["1000", "2", "4", "five", "6", "7", "8"]);
    assert_ne!(guest.stat("").unwrap().modified, before);
    guest.run("put /t x; put own x").unwrap();
    assert_eq!(guest.workspace.changes().len(), 1);
    guest.pause_for(|_| ());
    assert_eq!(guest.text("grown"), Ok("1000".into()));
}

#[test]
fn a_file_that_changes_in_mid_read_is_whole_or_an_error() {
    let mut guest = Guest::over("longer=one same=one dated=one renamed=one");
    let names = ["longer", "same", "dated", "renamed"];
    let nodes = names.map(|name| guest.stat(name).unwrap().node);
    for node in nodes {
        guest.ask(Request::Open(node)).unwrap();
        guest.ask(Request::Read { node, offset: 0, length: 1 }).unwrap();
    }
    edit(&guest, "longer=three same=two t=two");
    fs::rename(guest.host("granted/t"), guest.host("granted/renamed")).unwrap();
    let dated = File::options().write(true).open(guest.host("granted/dated")).unwrap();
    let modified = dated.metadata().unwrap().modified().unwrap();
    dated.write_all_at(b"two", 0).unwrap();
    dated.set_modified(modified).unwrap();
    for _ in 0..2 {
        let expected = [Err(Errno::Io), Err(Errno::Io), Err(Errno::Io), Ok(b"one".to_vec())];
        assert_eq!(nodes.map(|node| guest.read_node(node)), expected);
        stale(&mut guest);
    }
    let write = Request::Write { node: nodes[0], offset: None, data: b"lost".into() };
    assert_eq!(guest.ask(write), Err(Errno::Io));
    assert_eq!(names.map(|name| guest.text(name).unwrap()), ["three", "two", "two", "two"]);
}

#[test]
fn an_open_of_an_outdated_node_fails_so_that_it_is_looked_up_again() {
    let mut guest = Guest::over("f=one");
    let old = guest.stat("f").unwrap().node;
    edit(&guest, "f=three");
    assert_eq!([(); 2].map(|()| guest.ask(Request::Open(old))), [Err(Errno::Io), Err(Errno::Io)]);
    let new = guest.stat("f").unwrap().node;
    guest.ask(Request::Open(new)).unwrap();
    assert_eq!(guest.read_node(new).unwrap(), b"three");
}

#[test]
fn an_agent_is_told_once_and_only_of_what_changed() {
    let mut guest = Guest::over("d/ d/f=1 d/g=1 e/");
    tick();
    guest.run("cat d/f; cat d/g; put own 1").unwrap();
    let [d, f, e] = ["d", "d/f", "e"].map(|path| guest.stat(path).unwrap().node);
    stale(&mut guest);
    assert_eq!(stale(&mut guest), []);
    edit(&guest, "d/f=2 e/new=1");
    tick();
    let expected = [(d, Staleness::Folder), (f, Staleness::Gone), (e, Staleness::Folder)];
    assert_eq!(stale(&mut guest), expected);
    assert_eq!(stale(&mut guest), []);
    assert!(!guest.workspace.refresh_for_old_agent());
    assert_eq!(Guest::given(&Grants::default()).ask(Request::Refresh), Ok(Reply::Done));
}

#[test]
fn an_older_agent_is_made_to_forget_only_after_a_change() {
    let mut guest = Guest::over("f=1");
    tick();
    guest.run("cat f").unwrap();
    guest.workspace.refresh_for_old_agent();
    assert!(!guest.workspace.refresh_for_old_agent());
    edit(&guest, "f=2");
    assert!(guest.workspace.refresh_for_old_agent());
}

#[test]
fn what_the_job_changed_stays_its_own_and_whole() {
    let long = "x".repeat(5000);
    let mut guest = Guest::over(&format!("added={long} cut={long} gone=1 mode=1 d/"));
    guest.run("append added !; truncate cut 2; rm gone; chmod mode 700; put d/own 1").unwrap();
    guest.run("mkdir both; put both/own 1").unwrap();
    fs::remove_dir(guest.host("granted/d")).unwrap();
    let other = "y".repeat(6000);
    edit(&guest, &format!("added={other} cut={other} gone=2 mode=22 both/ both/hosts=2"));
    guest.workspace.refresh();
    assert!(guest.text("added") == Ok(long + "!"));
    assert_eq!((guest.text("cut"), guest.stat("gone")), (Ok("xx".into()), Err(Errno::NotFound)));
    assert_eq!((guest.text("mode"), guest.stat("mode").unwrap().mode), (Ok("22".into()), 0o700));
    assert_eq!([sorted(&mut guest, "d"), sorted(&mut guest, "both")], ["own", "hosts own"]);
    guest.workspace.diff(usize::MAX).unwrap();
}

#[test]
fn a_file_that_the_job_wrote_again_unchanged_is_still_the_hosts() {
    let mut guest = Guest::over("renamed=1 recreated=1 rewritten=1");
    guest.run("put t 1; mv t renamed; rm recreated").unwrap();
    let place = guest.place("recreated").unwrap();
    guest.ask(Request::Create { place, mode: 0o644 }).unwrap();
    let nodes = ["recreated", "rewritten"].map(|name| guest.stat(name).unwrap().node);
    guest.ask(Request::Open(nodes[1])).unwrap();
    guest.run("put recreated 1; put rewritten 1").unwrap();
    for node in nodes {
        guest.ask(Request::Close(node)).unwrap();
    }
    edit(&guest, "renamed=user recreated=user rewritten=user");
    for name in ["renamed", "recreated", "rewritten"] {
        assert_eq!(guest.text(name), Ok("user".into()), "{name}");
    }
    assert_eq!(sorted(&mut guest, ""), "recreated renamed rewritten");
}

#[test]
fn the_hosts_modes_show_and_its_new_secrets_do_not() {
    let mut guest = Guest::over("f=1 d/");
    guest.list("");
    edit(&guest, ".env=secret");
    chmod(&guest.host("granted/f"), 0o755);
    chmod(&guest.host("granted/d"), 0o700);
    guest.workspace.refresh();
    assert_eq!(sorted(&mut guest, ""), "d f");
    assert_eq!(["f", "d"].map(|path| guest.stat(path).unwrap().mode), [0o755, 0o700]);
}

#[test]
fn a_file_that_is_granted_by_name_follows_the_hosts() {
    let home = Guest::over("f=one empty=");
    let mut grants = Grants::default();
    grants.add_file(&home.host("granted/f")).unwrap();
    grants.add_file(&home.host("granted/empty")).unwrap();
    let mut guest = Guest::given(&grants);
    guest.run("cat f; cat empty").unwrap();
    edit(&home, "f=longer empty=full");
    assert_eq!(stale(&mut guest).iter().filter(|(_, how)| *how == Staleness::Gone).count(), 2);
    assert_eq!([guest.text("f"), guest.text("empty")], [Ok("longer".into()), Ok("full".into())]);
    edit(&home, "t=renamed");
    fs::rename(home.host("granted/t"), home.host("granted/f")).unwrap();
    assert_eq!(guest.text("f"), Ok("renamed".into()));
    let node = guest.stat("f").unwrap().node;
    guest.pause_for(|_| populate(&home.host("granted"), "empty=later"));
    guest.workspace.follow_files(&grants);
    assert_eq!([guest.text("f"), guest.text("empty")], [Ok("renamed".into()), Ok("later".into())]);
    assert_eq!(guest.stat("f").unwrap().node, node);
}

#[test]
fn a_new_version_must_be_read_before_the_job_replaces_it() {
    for (script, is_applied) in [("put f job", false), ("rm f", false), ("cat f; put f job", true)]
    {
        let mut guest = Guest::mounted("f=one");
        guest.run("cat f").unwrap();
        edit(&guest, "f=user");
        stale(&mut guest);
        guest.run(script).unwrap();
        let is_refused = matches!(guest.try_apply(), Err(ApplyError::Conflict { .. }));
        assert_eq!(is_refused, !is_applied, "{script}");
        assert_eq!(describe(&guest.host("granted")), if is_applied { "f=job" } else { "f=user" });
    }
}

#[test]
fn a_refresh_hides_no_conflict_and_what_was_applied_follows_the_host() {
    let mut guest = Guest::mounted("f=one");
    guest.run("put new job").unwrap();
    guest.apply();
    guest.run("put f job").unwrap();
    edit(&guest, "f=user new=user");
    stale(&mut guest);
    assert_eq!([guest.text("f"), guest.text("new")], [Ok("job".into()), Ok("user".into())]);
    assert!(matches!(guest.try_apply(), Err(ApplyError::Conflict { .. })));
}

#[test]
fn neither_an_undone_cell_nor_a_rollback_brings_an_old_version_back() {
    let mut guest = Guest::over("f=one");
    guest.list("");
    guest.workspace.save_checkpoint("start").unwrap();
    guest.workspace.checkpoint();
    guest.run("cat f; put a 1; put b 2; mv a b").unwrap();
    edit(&guest, "f=three new=1");
    guest.workspace.refresh();
    guest.workspace.roll_back();
    guest.workspace.refresh();
    assert_eq!((sorted(&mut guest, ""), guest.text("f")), ("f new".into(), Ok("three".into())));

    guest.run("put own 1").unwrap();
    let own = guest.stat("own").unwrap().node;
    guest.workspace.restore_checkpoint("start").unwrap();
    assert!(stale(&mut guest).contains(&(own, Staleness::Gone)));
    assert_eq!((sorted(&mut guest, ""), guest.text("f")), ("f new".into(), Ok("three".into())));
}
