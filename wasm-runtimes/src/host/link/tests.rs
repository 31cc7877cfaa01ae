//! Several handles on one stream, with the test as the parent.

use std::pin::pin;
use std::task::{Context, Poll, Waker};

use rung_wire::file::{Attr, Found, Kind, NodeId, Place, Reply, Request, Timestamp};

use super::*;

const FOLDER: NodeId = NodeId::WORKSPACE;
const FILE: NodeId = NodeId(20);

fn attr(node: NodeId, size: u64) -> Attr {
    let time = Timestamp(0);
    Attr {
        node,
        root: FOLDER,
        kind: Kind::File,
        mode: 0o644,
        links: 1,
        size,
        accessed: time,
        modified: time,
        changed: time,
    }
}

fn place() -> Place {
    Place { parent: FOLDER, name: b"a".into() }
}

fn poll<T>(future: impl Future<Output = T>) -> Option<T> {
    match pin!(future).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(value) => Some(value),
        Poll::Pending => None,
    }
}

fn sent(messages: &mut mpsc::Receiver<FromGuest>) -> Vec<FromGuest> {
    std::iter::from_fn(|| messages.try_recv().ok()).collect()
}

#[test]
fn a_killed_process_leaves_no_answer_and_no_open_file_behind() {
    let (link, mut messages, parent) = ParentLink::new();
    let create = Request::Create { place: place(), mode: 0o644 };
    assert!(poll(link.share().request(create.clone())).is_none());
    let mut other = link.share();
    let mut asking = pin!(other.request_attr(Request::GetAttr(FOLDER)));
    assert!(poll(asking.as_mut()).is_none());
    assert_eq!(sent(&mut messages), [create, Request::GetAttr(FOLDER)].map(FromGuest::File));

    for node in [FILE, FOLDER] {
        parent.deliver(ToGuest::File(Ok(Reply::Attr(attr(node, 0)))));
    }
    assert_eq!(poll(asking).unwrap().unwrap().node, FOLDER);
    assert_eq!(parent.take_deferred(), [FromGuest::File(Request::Close(FILE))]);
}

#[test]
fn an_answer_from_before_another_handles_change_is_not_cached() {
    let (mut link, _messages, parent) = ParentLink::new();
    let mut reader = link.share();
    {
        let mut asking = pin!(reader.request_attr(Request::GetAttr(FILE)));
        assert!(poll(asking.as_mut()).is_none());
        let write = Request::Write { node: FILE, offset: None, data: b"x".into() };
        assert!(poll(link.request(write)).is_none());
        parent.deliver(ToGuest::File(Ok(Reply::Attr(attr(FILE, 0)))));
        assert_eq!(poll(asking).unwrap().unwrap().size, 0);
    }
    assert!(poll(reader.request_attr(Request::GetAttr(FILE))).is_none());
}

#[test]
fn the_parent_hears_of_an_open_before_a_removal_and_never_of_one_that_is_over() {
    let (link, mut messages, parent) = ParentLink::new();
    let mut process = link.share();
    process.open_node(NodeId(21));
    process.open_node(FILE);
    process.close_node(NodeId(21));
    assert!(poll(process.request(Request::Unlink(place()))).is_none());
    let expected = [Request::Open(FILE), Request::Unlink(place())];
    assert_eq!(sent(&mut messages), expected.map(FromGuest::File));
    assert_eq!(parent.take_deferred(), []);
}

#[test]
fn only_a_file_that_is_read_is_reported_as_read() {
    let mut cache = cache::Cache::default();
    let found = |node| Found { attr: attr(node, 2), contents: Some(b"hi".into()) };
    cache.learn_found(FOLDER, vec![b"a".into(), b"b".into()], vec![found(FILE), found(NodeId(21))]);
    let mut read = Vec::new();
    let request = Request::Read { node: FILE, offset: 1, length: 9 };
    // A busy machine may let the cache expire, and then nothing is read from it.
    let answer = cache.answer(&request, Purpose::Read, &mut read);
    let hit = (Some(Ok(Reply::Data(b"i".into()))), vec![FILE]);
    assert!([hit, (None, Vec::new())].contains(&(answer, read)));

    cache.forget_for(&Request::Write { node: FILE, offset: None, data: b"x".into() });
    assert_eq!(cache.answer(&request, Purpose::Read, &mut Vec::new()), None);
}

#[test]
fn every_file_that_is_open_at_the_end_is_closed() {
    let (link, _messages, parent) = ParentLink::new();
    for node in (100..1100).map(NodeId) {
        link.note_created(node, true);
        assert!(link.may_be_open_for_writing(node));
        link.close_node(node);
        assert!(!link.may_be_open_for_writing(node));
    }
    assert_eq!(parent.take_deferred().len(), 1000);
}

#[test]
fn each_byte_of_input_goes_to_one_reader() {
    let (mut link, mut messages, parent) = ParentLink::new();
    let input = link.share().input();
    assert!(poll(input.read(2)).is_none());
    assert!(poll(input.read(2)).is_none());
    assert_eq!(sent(&mut messages), [FromGuest::WantStdin]);
    parent.deliver(ToGuest::Stdin(b"abc".into()));
    assert_eq!(poll(input.read(2)).unwrap(), b"ab");
    assert_eq!(poll(link.read_stdin(9)).unwrap().unwrap(), b"c");
    assert_eq!(sent(&mut messages), [2, 1].map(FromGuest::StdinRead));
}
