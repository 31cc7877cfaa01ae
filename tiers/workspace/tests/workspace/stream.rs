//! The stored form: old streams open, and bad ones are refused.

use std::fs;

use rung_wire::file::{Errno, NodeId, Place, Reply, Request};
use rung_workspace::{ApplyError, LoadError, Workspace};

use crate::guest::{Guest, attr, describe};

/// The granted folder, as it was when the stream was written.
const LAYOUT: &str =
    ".env=secret applied=job changed=granted d/ d/x=x link->read read=bytes unread=1";

/// A version 1 stream, with the guest's own folders in place of the two that it names. It was
/// written after this, with `granted` as an `rw` working directory, `out` at `/data`, the
/// granted file `given`, `*.db` hidden and `.npmrc` shown:
///
/// ```text
/// put applied job; (apply); (checkpoint early)
/// cat read; stat unread; stat link; cat given; (list); (new_changes)
/// put /open held; (open it); rm /open; append changed !; mv d e; symlink s given; link applied h
/// ```
fn version_1(guest: &Guest) -> Vec<u8> {
    let mut stream = include_bytes!("version-1.stream").to_vec();
    for name in ["granted", "out"] {
        let field = |path: &[u8]| [&(path.len() as u64).to_le_bytes(), path].concat();
        let old = field(format!("/{name}").as_bytes());
        let at = stream.windows(old.len()).position(|bytes| bytes == old).unwrap();
        stream.splice(at..at + old.len(), field(guest.host(name).as_os_str().as_encoded_bytes()));
    }
    stream
}

#[test]
fn a_version_1_stream_opens() {
    let mut guest = Guest::over(LAYOUT);
    guest.resume(&version_1(&guest));
    let names = ["changed", "given", "link", "read", "unread", "applied", "e", "s", "h"];
    assert_eq!(guest.list(""), names);
    let files = [(19, "job"), (20, "bytes"), (21, "1"), (23, "text"), (26, "held")];
    for (id, text) in files {
        assert_eq!(guest.read_node(NodeId(id)), Ok(text.into()), "node {id}");
    }
    assert_eq!(guest.ask(Request::Close(NodeId(26))), Ok(Reply::Done));
    assert_eq!((guest.space().nodes, guest.space().free_nodes), (10_000, 9997));
    let place = Place { parent: guest.workspace.grants().mounts()[1].root, name: "f".into() };
    assert_eq!(attr(guest.ask(Request::Create { place, mode: 0 })), Err(Errno::ReadOnly));

    let new_changes =
        guest.workspace.new_changes().into_iter().map(|change| change.path.display().to_string());
    assert_eq!(new_changes.collect::<Vec<_>>(), ["applied", "changed", "d/x", "e/x", "h", "s"]);
    // The job never read it, so nothing proves that this folder's file is the one that it moved.
    let refusal = guest.try_apply().unwrap_err();
    assert!(
        matches!(&refusal, ApplyError::Conflict { paths } if paths.len() == 1 && paths[0].ends_with("d/x")),
        "{refusal}"
    );
    fs::remove_file(guest.host("granted/d/x")).unwrap();
    guest.apply();
    let expected =
        ".env=secret applied=job changed=granted! e/ e/x=x h=job link->read read=bytes s->given";
    assert_eq!(describe(&guest.host("granted")), format!("{expected} unread=1"));
}

#[test]
fn a_version_1_stream_has_its_patterns_and_checkpoints() {
    let mut guest = Guest::over(&format!("{LAYOUT} a.db=1 .npmrc=2"));
    guest.resume(&version_1(&guest));
    assert_eq!(guest.workspace.checkpoints(), ["early"]);
    guest.workspace.restore_checkpoint("early").unwrap();
    let names = [".npmrc", "changed", "d", "given", "link", "read", "unread", "applied"];
    assert_eq!(guest.list(""), names);
    assert_eq!(
        (guest.text("applied"), guest.text("changed")),
        (Ok("job".into()), Ok("granted".into()))
    );
}

#[test]
fn another_format_is_named() {
    let guest = Guest::over(LAYOUT);
    let mut stream = version_1(&guest);
    stream[8] = 3;
    let error = Workspace::read_from(&stream[..], guest.host("scratch")).err().unwrap();
    assert!(matches!(error, LoadError::Format(3)), "{error}");
}

#[test]
fn a_stream_that_is_cut_short_is_refused() {
    let guest = Guest::over(LAYOUT);
    let stream = version_1(&guest);
    for length in 0..stream.len() {
        let error = Workspace::read_from(&stream[..length], guest.host("scratch")).err();
        assert!(matches!(error, Some(LoadError::Damaged(_))), "{length}: {error:?}");
    }
}

#[test]
fn a_damaged_stream_is_refused_or_gives_a_working_tree() {
    let mut guest = Guest::over(LAYOUT);
    let stream = version_1(&guest);
    // Damage to a host path could name a folder that is not the test's own.
    let start = stream.windows(5).position(|bytes| bytes == b"/data").unwrap();
    let mut rng = fastrand::Rng::with_seed(1);
    let mut opened = 0;
    let mut refused = 0;
    for at in start..stream.len() {
        let mut damaged = stream.clone();
        damaged[at] = [0, 1, 0xff, damaged[at].wrapping_add(1), rng.u8(..30)][rng.usize(..5)];
        let Ok(workspace) = Workspace::read_from(&damaged[..], guest.host("scratch")) else {
            refused += 1;
            continue;
        };
        opened += 1;
        guest.workspace = workspace;
        guest.entries(NodeId::WORKSPACE);
        for script in ["append changed !", "mv e d", "rm h; rm applied", "mkdir new; rm s"] {
            let _ = guest.run(script);
        }
        guest.workspace.new_changes();
        if at % 2 == 0 {
            let _ = guest.workspace.restore_checkpoint("early");
        }
        guest.pause_for(|_| ());
    }
    assert!(opened > 500 && refused > 500, "{opened} opened, {refused} refused");
    assert!(!fs::exists(guest.host("scratch")).unwrap());
}
