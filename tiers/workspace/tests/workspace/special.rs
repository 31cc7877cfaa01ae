//! FIFOs and sockets: the job's have names, and neither they nor the host's cross over.

use std::fs;
use std::os::unix::fs::FileTypeExt;
use std::os::unix::net::UnixListener;

use rung_wire::agent::{Action, FileKind, PathReply};
use rung_wire::file::{Attr, Errno, Kind, Request};
use rung_workspace::PathError;
use rustix::fs::{CWD, Mode, mkfifoat};

use crate::guest::{Guest, attr, describe};

fn make(guest: &mut Guest, path: &str, kind: Kind) -> Result<Attr, Errno> {
    let place = guest.place(path)?;
    attr(guest.ask(Request::MakeSpecial { place, kind, mode: 0o640 }))
}

#[test]
fn they_are_listed_moved_linked_and_counted() {
    let mut guest = Guest::over("file=1");
    let free = guest.space().free_nodes;
    let pipe = make(&mut guest, "pipe", Kind::Fifo).unwrap();
    assert_eq!((pipe.kind, pipe.mode, pipe.size, pipe.links), (Kind::Fifo, 0o640, 0, 1));
    assert_eq!(make(&mut guest, "file", Kind::Socket), Err(Errno::Exists));
    assert_eq!(make(&mut guest, "other", Kind::File), Err(Errno::Invalid));
    assert_eq!(guest.space().free_nodes, free - 1);
    guest.run("mv pipe moved; link moved twin").unwrap();
    assert_eq!(guest.list(""), ["file", "moved", "twin"]);
    assert_eq!(guest.stat("twin").map(|attr| (attr.node, attr.links)), Ok((pipe.node, 2)));
    guest.run("rm moved; rm twin").unwrap();
    assert_eq!(guest.space().free_nodes, free);
}

#[test]
fn they_keep_their_ids_through_a_pause_a_fork_and_a_rollback() {
    let mut guest = Guest::over("");
    let made = [("pipe", Kind::Fifo), ("socket", Kind::Socket)]
        .map(|(path, kind)| (path, make(&mut guest, path, kind).unwrap()));
    guest.workspace.save_checkpoint("both").unwrap();
    guest.pause_for(|_| ());
    guest.workspace = guest.fork();
    make(&mut guest, "later", Kind::Fifo).unwrap();
    guest.workspace.restore_checkpoint("both").unwrap();
    assert_eq!(guest.list(""), ["pipe", "socket"]);
    for (path, attr) in made {
        assert_eq!(guest.stat(path), Ok(attr));
    }
}

#[test]
fn requests_by_path_describe_them_and_refuse_their_bytes() {
    let mut guest = Guest::over("");
    make(&mut guest, "pipe", Kind::Fifo).unwrap();
    let mut act = |action| guest.workspace.act(&[], "/workspace/pipe", &action);
    assert!(matches!(act(Action::Stat), Ok(PathReply::Entry(it)) if it.kind == FileKind::Other));
    for action in [Action::Read(0), Action::Write(0, vec![1]), Action::Replace] {
        assert_eq!(act(action), Err(PathError::from(Errno::Invalid)));
    }
    assert_eq!(act(Action::Remove), Ok(PathReply::Done));
}

#[test]
fn none_is_saved_or_applied_and_what_one_replaced_is_deleted() {
    let mut guest = Guest::mounted("kept=1 replaced=2");
    guest.run("rm replaced; mkdir run; put run/log text").unwrap();
    make(&mut guest, "replaced", Kind::Fifo).unwrap();
    make(&mut guest, "run/socket", Kind::Socket).unwrap();
    assert!(guest.save("out").failures.is_empty());
    assert_eq!(describe(&guest.host("out")), "run/ run/log=text");
    guest.apply();
    assert_eq!(describe(&guest.host("granted")), "kept=1 run/ run/log=text");
    assert_eq!(guest.stat("replaced").unwrap().kind, Kind::Fifo);

    // What the host makes under such a name is not the job's to delete.
    fs::write(guest.host("granted/replaced"), "host").unwrap();
    for script in ["put first 1", "put second 2"] {
        guest.run(script).unwrap();
        guest.apply();
    }
    assert_eq!(fs::read(guest.host("granted/replaced")).unwrap(), b"host");
}

#[test]
fn the_hosts_own_are_not_shown_and_stay_as_they_are() {
    let mut guest = Guest::mounted("");
    mkfifoat(CWD, guest.host("granted/pipe"), Mode::RWXU).unwrap();
    let _listener = UnixListener::bind(guest.host("granted/socket")).unwrap();
    assert!(guest.list("").is_empty());
    for (path, kind) in [("pipe", Kind::Fifo), ("socket", Kind::Socket)] {
        assert_eq!(guest.stat(path), Err(Errno::NotFound));
        make(&mut guest, path, kind).unwrap();
    }
    guest.apply();
    guest.run("rm pipe; rm socket").unwrap();
    guest.apply();
    assert!(guest.host("granted/pipe").metadata().unwrap().file_type().is_fifo());
    assert!(guest.host("granted/socket").metadata().unwrap().file_type().is_socket());
}
