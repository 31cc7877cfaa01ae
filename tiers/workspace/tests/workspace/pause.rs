//! What a job finds after a pause, when the host has been at work.

use std::fs;
use std::os::unix::fs::{FileExt, MetadataExt};

use rung_wire::file::{Errno, NodeId, Request};
use rung_workspace::{Grants, Workspace};

use crate::guest::{Guest, describe, populate};

#[test]
fn a_file_that_the_host_changed_is_a_new_file() {
    for text in ["two", "longer"] {
        let mut guest = Guest::over("open=one closed=one deleted=one l->one");
        guest.run("cat open; cat closed; cat deleted; stat l").unwrap();
        let [open, closed, link] =
            ["open", "closed", "l"].map(|path| guest.stat(path).unwrap().node);
        guest.ask(Request::Open(open)).unwrap();
        guest.pause_for(|host| {
            for name in ["deleted", "l"].iter() {
                fs::remove_file(host.join(name)).unwrap();
            }
            populate(host, &format!("open={text} closed={text} l->{text}"));
        });
        assert_eq!(guest.read_node(open), Err(Errno::Io));
        assert_eq!(guest.read_node(closed), Err(Errno::NotFound));
        assert_ne!(guest.stat("l").unwrap().node, link);
        assert_eq!((guest.text("open"), guest.text("closed")), (Ok(text.into()), Ok(text.into())));
        assert_eq!(guest.stat("deleted"), Err(Errno::NotFound));
        guest.pause_for(|_| ());
        guest.ask(Request::Close(open)).unwrap();
    }
}

#[test]
fn a_folder_that_was_copied_back_is_the_same() {
    let layout = "d/ d/read=one d/unread=two";
    let mut guest = Guest::over(layout);
    guest.run("cat d/read").unwrap();
    let nodes = ["d/read", "d/unread"].map(|path| guest.stat(path).unwrap().node);
    guest.pause_for(|host| {
        fs::rename(host, host.with_file_name("old")).unwrap();
        fs::create_dir(host).unwrap();
        populate(host, layout);
    });
    assert_eq!(nodes.map(|node| guest.read_node(node).unwrap()), [b"one", b"two"]);
}

#[test]
fn what_the_job_changed_outlives_the_granted_folder() {
    let long = "0123456789".repeat(1000);
    let mut guest = Guest::over(&format!("f={long} g=g h=h d/ d/sub/ d/sub/x=x k/ seen/ seen/y=y"));
    guest.run("append f !; mv g moved; chmod h 700; mv d e; put k/new 1; cat seen/y").unwrap();
    let space = guest.space();
    guest.pause_for(|host| {
        fs::remove_dir_all(host).unwrap();
        fs::create_dir(host).unwrap();
        populate(host, "f=other");
    });
    assert_eq!(guest.space(), space);
    assert_eq!(guest.list(""), ["f", "h", "k", "moved", "e"]);
    assert_eq!(guest.list("k"), ["new"]);
    assert!(guest.save("out").failures.is_empty());
    let expected = format!("e/ e/sub/ e/sub/x=x f={long}! h=h k/ k/new=1 moved=g");
    assert!(describe(&guest.host("out")) == expected);
}

#[test]
fn saving_into_the_granted_folder_spoils_nothing() {
    let mut guest = Guest::over(&format!("f={}", "x".repeat(5000)));
    guest.run("append f !; put new 1").unwrap();
    guest.workspace.new_changes();
    assert!(guest.save("granted").failures.is_empty());
    guest.pause_for(|_| ());
    assert_eq!(guest.text("f"), Ok("x".repeat(5000) + "!"));
    guest.run("put /t x").unwrap();
    assert_eq!(guest.workspace.new_changes(), []);
}

#[test]
fn a_listing_goes_on_and_the_next_ends_with_the_hosts_new_names() {
    let mut guest = Guest::over("b=1 c=1 d=1");
    guest.run("create own").unwrap();
    let cursor = guest.entries(NodeId::WORKSPACE)[1].cursor;
    guest.pause_for(|host| {
        fs::remove_file(host.join("b")).unwrap();
        populate(host, "a=new");
    });
    let rest = guest.page(NodeId::WORKSPACE, cursor).into_iter().map(|entry| entry.name);
    assert_eq!(rest.collect::<Vec<_>>(), [&b"d"[..], b"own"]);
    assert_eq!(guest.list(""), ["c", "d", "own", "a"]);
    guest.run("rm a").unwrap();
    assert_eq!(guest.list(""), ["c", "d", "own"]);
}

#[test]
fn granted_files_and_holes_are_stored() {
    let home = Guest::over("");
    let sparse = fs::File::create(home.host("sparse")).unwrap();
    sparse.write_all_at(b"end", 50_000_000_000).unwrap();
    let mut grants = Grants::default();
    grants.add_file(&home.host("sparse")).unwrap();
    grants.add_bytes("bytes", "text").unwrap();
    let mut guest = Guest::given(&grants);
    guest.run("append sparse !; put own x; truncate own 50000000000; append own y").unwrap();
    let stream = guest.pause();
    assert!(stream.len() < 20_000, "{} bytes", stream.len());
    sparse.set_len(0).unwrap();
    guest.resume(&stream);

    assert_eq!(Guest::given(guest.workspace.grants()).text("bytes"), Ok("text".into()));
    assert!(guest.save("out").failures.is_empty());
    let saved = fs::File::open(guest.host("out/sparse")).unwrap();
    let mut end = [0; 4];
    saved.read_exact_at(&mut end, 50_000_000_000).unwrap();
    assert_eq!(&end, b"end!");
    assert!(saved.metadata().unwrap().blocks() * 512 < 1 << 20);
}

#[test]
fn a_file_that_the_host_took_away_earlier_does_not_prevent_a_pause() {
    let mut guest = Guest::over("f=one");
    guest.run("mv f g; put own x").unwrap();
    fs::remove_file(guest.host("granted/f")).unwrap();
    guest.pause_for(|_| ());
    assert_eq!((guest.text("g"), guest.text("own")), (Err(Errno::Io), Ok("x".into())));
}

#[test]
fn a_missing_folder_is_named() {
    let mut guest = Guest::over("");
    let stream = guest.pause();
    let path = guest.host("granted").canonicalize().unwrap();
    fs::remove_dir(&path).unwrap();
    let error = Workspace::read_from(&stream[..], guest.host("scratch")).err().unwrap();
    assert!(error.to_string().ends_with(&format!("{} does not exist", path.display())), "{error}");
}
