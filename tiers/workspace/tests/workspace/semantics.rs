//! What requests mean.

use std::collections::BTreeSet;

use rung_wire::MAX_CHUNK;
use rung_wire::file::Errno::*;
use rung_wire::file::{AttrChange, NodeId, Place, Reply, Request, Timestamp};

use crate::guest::{Guest, attr};

const LAYOUT: &str = "f=one g=two d/ d/sub/ d/x=three empty/ l->d";

#[test]
fn refusals_have_the_errors_of_linux() {
    let cases = [
        ("create f", Exists),
        ("mkdir l", Exists),
        ("stat missing", NotFound),
        ("stat f/x", NotDirectory),
        ("stat l/x", NotDirectory),
        ("rm d", IsDirectory),
        ("rm f; rm f", NotFound),
        ("rmdir f", NotDirectory),
        ("rmdir d", NotEmpty),
        ("mv d d/sub/d", Invalid),
        ("mv d/x d", NotEmpty),
        ("mv empty d", NotEmpty),
        ("mv f empty", IsDirectory),
        ("mv empty f", NotDirectory),
        ("mv-new f g", Exists),
        ("mv f /f", CrossDevice),
        ("link f /f", CrossDevice),
        ("link d e", NotPermitted),
        ("link f g", Exists),
        ("cat d", IsDirectory),
        ("cat l", Invalid),
        ("truncate d 0", IsDirectory),
        ("truncate f 17592186044416", TooBig),
        ("truncate f 9223372036854775808", Invalid),
        ("rm d/x; rmdir d/sub; rmdir d; mkdir d; stat d/x", NotFound),
    ];
    for (script, errno) in cases {
        assert_eq!(Guest::over(LAYOUT).run(script), Err(errno), "{script}");
    }
}

#[test]
fn names_and_lengths_are_checked() {
    let mut guest = Guest::over(LAYOUT);
    let names: [(&[u8], _); 7] = [
        (b"", Invalid),
        (b".", Invalid),
        (b"..", Invalid),
        (b"d/x", Invalid),
        (b"f/", Invalid),
        (b"f\0", Invalid),
        (&[b'n'; 256], NameTooLong),
    ];
    for (name, errno) in names {
        let place = Place { parent: NodeId::WORKSPACE, name: name.into() };
        assert_eq!(guest.ask(Request::Lookup(place.clone())), Err(errno), "{name:?}");
        assert_eq!(guest.ask(Request::Create { place, mode: 0 }), Err(errno), "{name:?}");
    }
    let node = guest.stat("f").unwrap().node;
    let place = guest.place("new").unwrap();
    let symlink = |target: &[u8]| Request::Symlink { place: place.clone(), target: target.into() };
    let requests = [
        (Request::Read { node, offset: 0, length: u32::try_from(MAX_CHUNK).unwrap() + 1 }, Invalid),
        (Request::Read { node, offset: u64::MAX, length: 1 }, Invalid),
        (Request::Write { node, offset: Some(u64::MAX), data: vec![1] }, Invalid),
        (Request::Write { node, offset: Some(1 << 62), data: vec![1] }, TooBig),
        (Request::Close(node), Invalid),
        (Request::GetAttr(NodeId(0)), NotFound),
        (symlink(b""), NotFound),
        (symlink(b"a\0"), Invalid),
        (symlink(&[b'a'; 4096]), NameTooLong),
    ];
    for (request, errno) in requests {
        assert_eq!(guest.ask(request.clone()), Err(errno), "{request:?}");
    }
}

#[test]
fn an_open_file_outlives_its_name() {
    let mut guest = Guest::over(LAYOUT);
    let node = guest.stat("f").unwrap().node;
    guest.ask(Request::Open(node)).unwrap();
    guest.run("rm f").unwrap();
    let written = attr(guest.ask(Request::Write { node, offset: None, data: b"!".into() }));
    assert_eq!(written.unwrap().links, 0);
    assert_eq!(guest.read_node(node).unwrap(), b"one!");
    let place = guest.place("back").unwrap();
    assert_eq!(guest.ask(Request::Link { node, place }), Err(NotFound));
    guest.ask(Request::Close(node)).unwrap();
    assert_eq!(guest.read_node(node), Err(NotFound));
}

#[test]
fn a_file_that_was_looked_up_opens_after_a_rename_over_it() {
    let mut guest = Guest::over("");
    guest.run("put f old; symlink l target").unwrap();
    let [file, link] = ["f", "l"].map(|path| guest.stat(path).unwrap().node);
    let space = guest.space();
    for _ in 0..100 {
        guest.run("put t new; mv t f; symlink t other; mv t l").unwrap();
    }
    assert_eq!(guest.ask(Request::ReadLink(link)), Ok(Reply::Data(b"target".into())));
    guest.ask(Request::Open(file)).unwrap();
    assert_eq!(guest.read_node(file).unwrap(), b"old");
    guest.ask(Request::Close(file)).unwrap();
    assert_eq!(guest.space(), space);
}

#[test]
fn a_listing_ends_although_each_entry_is_renamed() {
    let mut guest = Guest::over("a= b=");
    guest.run("create c; create d").unwrap();
    let mut names = String::new();
    let mut cursor = 0;
    while let Some(entry) = guest.page(NodeId::WORKSPACE, cursor).into_iter().next() {
        let name = String::from_utf8(entry.name).unwrap();
        guest.run(&format!("mv {name} old_{name}")).unwrap();
        names += &name;
        cursor = entry.cursor;
    }
    assert_eq!(names, "abcd");
}

#[test]
fn a_removed_folder_takes_no_entries() {
    let mut guest = Guest::over(LAYOUT);
    let place = guest.place("empty/new").unwrap();
    guest.ask(Request::Open(place.parent)).unwrap();
    guest.run("rmdir empty").unwrap();
    assert_eq!(guest.entries(place.parent), []);
    assert_eq!(guest.ask(Request::Create { place, mode: 0o644 }), Err(NotFound));
}

#[test]
fn folders_count_their_subfolders() {
    let mut guest = Guest::over("");
    guest.run("mkdir a; mkdir b; mkdir a/x; mkdir a/y; mkdir b/z; create a/f; mv a/x b/z").unwrap();
    assert_eq!(["a", "b", "b/z"].map(|path| guest.stat(path).unwrap().links), [3, 3, 2]);
}

#[test]
fn times_move_as_on_linux() {
    // The script, the path to watch, and whether its mtime and its ctime move.
    let cases = [
        ("append f x", "f", true, true),
        ("truncate f 1", "f", true, true),
        ("chmod f 600", "f", false, true),
        ("link f h", "f", false, true),
        ("mv f h; mv h f", "f", false, true),
        ("cat f", "f", false, false),
        ("create d/new", "d", true, true),
        ("rm d/x", "d", true, true),
        ("mv d/x y", "d", true, true),
        ("mv f d/y", "d", true, true),
        ("append d/x y", "d", false, false),
    ];
    for (script, path, modified, changed) in cases {
        let mut guest = Guest::over(LAYOUT);
        let long_ago = AttrChange { modified: Some(Timestamp(5)), ..AttrChange::default() };
        let before = attr(guest.set(path, long_ago)).unwrap();
        std::thread::sleep(std::time::Duration::from_millis(1));
        guest.run(script).unwrap();
        let after = guest.stat(path).unwrap();
        let moved = (after.modified != Timestamp(5), after.changed != before.changed);
        assert_eq!(moved, (modified, changed), "{script}");
    }
}

#[test]
fn a_listing_gives_each_lasting_entry_once_while_others_come_and_go() {
    let layout: String = (0..300).map(|n| format!("granted{n}= ")).collect();
    let mut guest = Guest::over(&layout);
    for n in 0..300 {
        guest.run(&format!("create made{n}")).unwrap();
    }
    let mut seen = BTreeSet::new();
    let mut cursor = 0;
    while let Some(entry) = guest.page(NodeId::WORKSPACE, cursor).into_iter().next() {
        let name = String::from_utf8(entry.name).unwrap();
        let script = match seen.len() % 2 {
            0 => format!("rm {name}"),
            _ => format!("create temporary; mv temporary {name}"),
        };
        guest.run(&script).unwrap();
        assert!(seen.insert(name), "listed twice");
        cursor = entry.cursor;
    }
    assert_eq!(seen.len(), 600);
}

#[test]
fn the_order_of_a_listing_does_not_depend_on_lookups() {
    let mut guest = Guest::over("a= b= c=");
    guest.run("stat c; create z; stat a; create y").unwrap();
    assert_eq!(guest.list(""), ["a", "b", "c", "z", "y"]);
}

#[test]
fn depth_is_bounded_and_needs_no_stack() {
    let deep = || {
        let mut guest = Guest::over("");
        let mut place = guest.place("d").unwrap();
        let mut depth = 0;
        let refusal = loop {
            match attr(guest.ask(Request::MakeDirectory { place: place.clone(), mode: 0o755 })) {
                Ok(made) => {
                    place.parent = made.node;
                    depth += 1;
                }
                Err(errno) => break errno,
            }
        };
        assert_eq!((depth, refusal), (2048, NameTooLong));
        assert_eq!(guest.run("mkdir e; mv d e/d"), Err(NameTooLong));
        assert_eq!(guest.run("mv d longer"), Err(NameTooLong));
        assert_eq!(guest.workspace.changes(), []);
    };
    std::thread::Builder::new().stack_size(64 << 10).spawn(deep).unwrap().join().unwrap();
}
