//! Files that are looked up and sent before a program asks for them.

use std::fs;

use rung_wire::MAX_CHUNK;
use rung_wire::file::{Errno, Found, MAX_NAMES, MAX_READ_AHEAD, NodeId, Reply, Request};
use rung_workspace::ApplyError;

use crate::guest::Guest;
use crate::host::tick;

fn fetch(guest: &mut Guest, names: &str) -> Result<Vec<Found>, Errno> {
    let names = names.split_whitespace().map(Vec::from).collect();
    match guest.ask(Request::LookupMany { parent: NodeId::WORKSPACE, names, read: true })? {
        Reply::Found(all) => Ok(all),
        other => panic!("expected what was found, got {other:?}"),
    }
}

fn contents(all: Vec<Found>) -> Vec<Option<String>> {
    all.into_iter().map(|found| found.contents.map(|it| String::from_utf8(it).unwrap())).collect()
}

#[test]
fn small_files_come_as_they_are_now_until_a_name_is_missing() {
    let mut guest = Guest::over("d/ f=one g=two l->f");
    guest.run("append g !").unwrap();
    tick();
    assert_eq!(contents(fetch(&mut guest, "f").unwrap()), [Some("one".into())]);
    fs::write(guest.host("granted/f"), "ONE").unwrap();
    fs::write(guest.host("granted/large"), vec![0; MAX_CHUNK + 1]).unwrap();
    let all = fetch(&mut guest, "f d g l large missing f").unwrap();
    assert_eq!(contents(all), [Some("ONE".into()), None, Some("two!".into()), None, None]);
    assert_eq!(fetch(&mut guest, "missing f"), Err(Errno::NotFound));
}

#[test]
fn a_hidden_file_is_not_sent() {
    let mut guest = Guest::over(".env=secret f=one");
    assert_eq!(contents(fetch(&mut guest, "f .env").unwrap()), [Some("one".into())]);
    assert_eq!(fetch(&mut guest, ".env"), Err(Errno::NotFound));
}

#[test]
fn a_request_and_its_answer_are_bounded() {
    let mut guest = Guest::over("f=one");
    fs::write(guest.host("granted/f"), vec![0; MAX_CHUNK]).unwrap();
    let all = fetch(&mut guest, &"f ".repeat(MAX_NAMES)).unwrap();
    assert_eq!(all.len(), MAX_READ_AHEAD / MAX_CHUNK);
    for count in [0, MAX_NAMES + 1] {
        assert_eq!(fetch(&mut guest, &"f ".repeat(count)), Err(Errno::Invalid));
    }
}

#[test]
fn only_a_file_that_was_really_read_may_replace_the_hosts_edit() {
    for is_read in [false, true] {
        let mut guest = Guest::mounted("f=one");
        tick();
        fs::write(guest.host("granted/f"), "the user's").unwrap();
        let node = fetch(&mut guest, "f").unwrap()[0].attr.node;
        if is_read {
            guest.ask(Request::NoteRead(vec![node])).unwrap();
        }
        guest.run("put f job").unwrap();
        assert_eq!(matches!(guest.try_apply(), Err(ApplyError::Conflict { .. })), !is_read);
    }
}
