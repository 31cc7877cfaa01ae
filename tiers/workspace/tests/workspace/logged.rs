//! A SQLite database and its write-ahead log are the job's or the host's together.

use std::fs;

use rung_wire::file::{Errno, NodeId, Request};
use rung_workspace::ApplyError;

use crate::guest::Guest;

const LOG_HEADER: &[u8] = b"\x37\x7f\x06\x82 and the rest";

/// Returns a guest that has a granted database open beside an empty log, and those two nodes.
fn connected() -> (Guest, [NodeId; 2]) {
    let mut guest = Guest::mounted("db=old");
    let database = guest.stat("db").unwrap().node;
    guest.ask(Request::Open(database)).unwrap();
    let place = guest.place("db-wal").unwrap();
    guest.ask(Request::Create { place, mode: 0o644 }).unwrap();
    let log = guest.stat("db-wal").unwrap().node;
    (guest, [database, log])
}

fn write_log(guest: &mut Guest, node: NodeId) -> Result<(), Errno> {
    guest.ask(Request::Write { node, offset: Some(0), data: LOG_HEADER.into() }).map(drop)
}

#[test]
fn a_log_is_not_begun_on_a_database_that_the_host_has_changed() {
    for name in ["granted/db", "granted/db-wal"] {
        let (mut guest, [database, log]) = connected();
        fs::write(guest.host(name), "newer").unwrap();
        assert_eq!(write_log(&mut guest, log), Err(Errno::Io), "{name}");
        assert!(guest.read_node(database).is_err(), "{name}");
        assert!(guest.apply().is_empty(), "{name}");
    }
}

#[test]
fn a_jobs_log_is_never_applied_beside_the_hosts_newer_database() {
    let (mut guest, [database, log]) = connected();
    write_log(&mut guest, log).unwrap();
    guest.ask(Request::Close(database)).unwrap();
    fs::write(guest.host("granted/db"), "newer").unwrap();
    guest.workspace.refresh();
    assert_eq!(guest.text("db"), Ok("old".into()));
    assert!(matches!(guest.try_apply(), Err(ApplyError::Conflict { .. })));
    assert!(!guest.host("granted/db-wal").exists());
}

#[test]
fn a_connection_goes_on_while_the_host_changes_nothing() {
    let (mut guest, [database, log]) = connected();
    for _ in 0..2 {
        guest.apply();
        guest.pause_for(|_| ());
        guest.workspace.refresh();
        assert_eq!(guest.read_node(database), Ok(b"old".into()));
        write_log(&mut guest, log).unwrap();
    }
}
