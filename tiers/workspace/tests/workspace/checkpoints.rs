//! Named checkpoints, under a guest that goes on.

use std::collections::BTreeMap;

use fastrand::Rng;
use rung_wire::file::{Errno, Kind, NodeId, Reply, Request};
use rung_workspace::ChangeKind::{Created, Deleted, Modified};
use rung_workspace::{CheckpointError, Quota};

use crate::guest::{Guest, describe, populate};

const LAYOUT: &str = "d/ d/x=x e/ e/y=y f=one g=two";

/// Returns each path with its id and, unless it is a folder, its text.
fn look(guest: &mut Guest) -> BTreeMap<String, (NodeId, Option<String>)> {
    let mut all = BTreeMap::new();
    let mut folders = vec![String::new()];
    while let Some(folder) = folders.pop() {
        for name in guest.list(folder.trim_end_matches('/')) {
            let path = format!("{folder}{name}");
            let attr = guest.stat(&path).unwrap();
            folders.extend((attr.kind == Kind::Directory).then(|| format!("{path}/")));
            let text = (attr.kind == Kind::File).then(|| guest.text(&path).unwrap());
            all.insert(path, (attr.node, text));
        }
    }
    all
}

fn texts(guest: &mut Guest) -> Vec<(String, Option<String>)> {
    look(guest).into_iter().map(|(path, (_, text))| (path, text)).collect()
}

#[test]
fn any_checkpoint_comes_back_through_forks_pauses_and_undone_cells() {
    let mut restored = 0;
    let paths = ["f", "g", "h", "d", "e", "d/x", "d/z", "e/y", "h/x"];
    for seed in 0..40 {
        let mut rng = Rng::with_seed(seed);
        let mut guest = Guest::over(LAYOUT);
        let mut saved = BTreeMap::new();
        // A fork does the looking, so that the guest's own tree stays partly unread.
        let observe = |guest: &mut Guest| {
            let own = guest.fork();
            let seen = (texts(guest), guest.space(), guest.workspace.changes());
            guest.workspace = own;
            seen
        };
        for step in 0..120 {
            let [one, two] = [(); 2].map(|()| rng.choice(paths).unwrap());
            let name = ["a", "b", "c"][rng.usize(..3)];
            let scripts = [
                format!("put {one} {step}"),
                format!("append {one} !"),
                format!("rm {one}"),
                format!("mv {one} {two}"),
                format!("link {one} {two}"),
                format!("mkdir {one}"),
                format!("rmdir {one}"),
            ];
            match rng.usize(..12) {
                0 => {
                    guest.workspace.save_checkpoint(name).unwrap();
                    saved.insert(name, observe(&mut guest));
                }
                1 if saved.contains_key(name) => {
                    guest.workspace.restore_checkpoint(name).unwrap();
                    assert_eq!(observe(&mut guest), saved[name], "seed {seed}");
                    restored += 1;
                }
                2 => guest.pause_for(|_| ()),
                3 => drop(guest.fork()),
                4 => {
                    let before = observe(&mut guest);
                    guest.workspace.checkpoint();
                    let _ = (
                        guest.run(&scripts[0]),
                        guest.workspace.restore_checkpoint(name),
                        guest.run(&scripts[1]),
                    );
                    guest.workspace.roll_back();
                    assert_eq!(observe(&mut guest), before, "seed {seed}");
                }
                choice => {
                    guest.workspace.checkpoint();
                    let _ = guest.run(&scripts[choice % 7]);
                }
            }
        }
    }
    assert!(restored > 100, "only {restored} were restored");
}

#[test]
fn an_old_id_gives_the_same_file_or_an_error() {
    let mut guest = Guest::over(LAYOUT);
    guest.run("put own 1; put same 2; put gone 3; cat f").unwrap();
    let gone = guest.stat("gone").unwrap().node;
    guest.workspace.save_checkpoint("a").unwrap();
    guest
        .run("append own !; append f !; rm gone; put new 4; mv e moved; put /t 5; put held 6")
        .unwrap();
    let before = look(&mut guest);
    for (node, _) in before.values() {
        guest.ask(Request::Open(*node)).unwrap();
    }
    guest.run("rm held").unwrap();
    guest.workspace.restore_checkpoint("a").unwrap();

    let mut good = Vec::new();
    for (path, (node, text)) in &before {
        if guest.ask(Request::GetAttr(*node)) != Err(Errno::NotFound) {
            assert_eq!(guest.read_node(*node).ok(), text.clone().map(Vec::from), "{path}");
            assert_eq!(guest.ask(Request::Close(*node)), Ok(Reply::Done), "{path}");
            good.push(&**path);
        }
    }
    assert_eq!(good, ["d", "d/x", "g", "held", "same"]);
    let newest = before.values().map(|node| node.0).max().unwrap();
    let after = look(&mut guest);
    assert!(["f", "own", "gone"].iter().all(|path| after[*path].0 > newest));
    assert_eq!((guest.read_node(gone), guest.text("/t")), (Err(Errno::NotFound), Ok("5".into())));
    guest.workspace.restore_checkpoint("a").unwrap();
    assert_eq!(look(&mut guest), after);
    guest.pause_for(|_| ());
}

#[test]
fn a_deleted_file_that_is_open_gives_way_when_it_comes_back() {
    let mut guest = Guest::over("");
    guest.run("put f one").unwrap();
    let node = guest.stat("f").unwrap().node;
    let space = guest.space();
    guest.ask(Request::Open(node)).unwrap();
    guest.workspace.save_checkpoint("a").unwrap();
    guest.run("rm f").unwrap();
    guest.workspace.restore_checkpoint("a").unwrap();
    assert_eq!(guest.ask(Request::Close(node)), Err(Errno::NotFound));
    guest.workspace.remove_checkpoint("a");
    guest.run("put other two; rm other").unwrap();
    assert_eq!((guest.text("f"), guest.space()), (Ok("one".into()), space));
}

#[test]
fn a_rollback_is_news_and_is_what_gets_applied() {
    let mut guest = Guest::mounted("f=one g=two");
    guest.run("put f early").unwrap();
    guest.workspace.save_checkpoint("a").unwrap();
    guest.run("put f late; rm g; put new 1").unwrap();
    guest.workspace.new_changes();
    guest.workspace.restore_checkpoint("a").unwrap();
    let new_changes = guest.workspace.new_changes().into_iter().map(|change| change.kind);
    assert_eq!(new_changes.collect::<Vec<_>>(), [Modified, Created, Deleted]);
    guest.apply();
    assert_eq!(describe(&guest.host("granted")), "f=early g=two");
    assert!(matches!(
        guest.workspace.restore_checkpoint("a"),
        Err(CheckpointError::Applied { .. })
    ));
    assert!(guest.workspace.checkpoints().is_empty());

    guest.workspace.save_checkpoint("b").unwrap();
    guest.apply();
    guest.pause_for(|host| populate(host, "f=user"));
    guest.run("rm f").unwrap();
    guest.workspace.restore_checkpoint("b").unwrap();
    guest.run("append f !").unwrap();
    guest.apply();
    assert_eq!(describe(&guest.host("granted")), "f=user! g=two");
}

#[test]
fn a_pause_stores_shared_blocks_once() {
    let mut guest = Guest::over("");
    guest.run("create big").unwrap();
    guest.write("big", 0, &vec![1; 1 << 20]).unwrap();
    for number in 0..16 {
        guest.workspace.save_checkpoint(&number.to_string()).unwrap();
    }
    assert!(guest.pause().len() < 1200 << 10);
}

#[test]
fn checkpoints_are_bounded() {
    let mut guest = Guest::with_quota("", Quota { bytes: 4096, nodes: 10 });
    for name in ["", "a b", "é", &"a".repeat(65)] {
        assert!(matches!(
            guest.workspace.save_checkpoint(name),
            Err(CheckpointError::BadName { .. })
        ));
    }
    assert!(matches!(
        guest.workspace.restore_checkpoint("a"),
        Err(CheckpointError::Unknown { .. })
    ));
    for number in 0..16 {
        guest.workspace.save_checkpoint(&number.to_string()).unwrap();
    }
    assert!(matches!(guest.workspace.save_checkpoint("more"), Err(CheckpointError::TooMany)));
    for name in ["0", "1"] {
        guest.run(&format!("put f {name}")).unwrap();
        guest.workspace.save_checkpoint(name).unwrap();
    }
    guest.run("put f 2").unwrap();
    assert!(matches!(guest.workspace.save_checkpoint("2"), Err(CheckpointError::NoRoom)));
    assert!(guest.workspace.remove_checkpoint("0") && guest.workspace.save_checkpoint("2").is_ok());

    guest.run("rm f; put /t full").unwrap();
    assert!(matches!(
        guest.workspace.restore_checkpoint("1"),
        Err(CheckpointError::OverQuota { .. })
    ));
    guest.run("rm /t").unwrap();
    guest.workspace.restore_checkpoint("1").unwrap();
    assert_eq!((guest.text("f"), guest.workspace.hit_quota()), (Ok("1".into()), false));
}
