//! Sending each file request to the host's real files, or to those of a replay.
//!
//! The kernel reaches a replay's files through the real mounts: the top of each tree has an unlisted
//! entry for each replay. The nodes below that have the replay's number in their high bits.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use parking_lot::Mutex;
use rung_wire::file::{self, Errno, NodeId, Reply, Request};
use tokio::sync::{mpsc, oneshot};

/// The bits of a node's id that are the host's own.
const NODE_BITS: u32 = 40;
const ENTRY_PREFIX: &str = ".rung-replay-";

/// Passes the host's answer on to the kernel, without blocking.
pub type Answer = Box<dyn FnOnce(file::Result) + Send>;
/// Takes the file requests for one stream.
pub type FileCalls = mpsc::UnboundedSender<FileCall>;

/// A request for the host, and what to do with its answer.
pub struct FileCall {
    pub request: Request,
    pub answer: Answer,
}

#[derive(Clone)]
pub struct Router {
    real: FileCalls,
    replays: Arc<Mutex<Replays>>,
}

#[derive(Default)]
struct Replays {
    last_number: u64,
    streams: BTreeMap<u64, FileCalls>,
}

/// Returns the name under which the top of each tree leads to that of the replay `number`.
pub fn replay_entry(number: u64) -> String {
    format!("{ENTRY_PREFIX}{number}")
}

impl Router {
    pub fn new(real: FileCalls) -> Self {
        Self { real, replays: Arc::default() }
    }

    /// Sends the requests of a new replay to `calls`, and returns its number.
    pub fn add_replay(&self, calls: FileCalls) -> u64 {
        let mut replays = self.replays.lock();
        replays.last_number += 1;
        let number = replays.last_number;
        replays.streams.insert(number, calls);
        number
    }

    pub fn remove_replay(&self, number: u64) {
        self.replays.lock().streams.remove(&number);
    }

    /// Returns the top of a replay's tree, if `name` in the real tree's `top` leads to one.
    pub fn replay_top(&self, top: NodeId, name: &[u8]) -> Option<NodeId> {
        let number = str::from_utf8(name).ok()?.strip_prefix(ENTRY_PREFIX)?.parse().ok()?;
        self.replays.lock().streams.contains_key(&number).then(|| tagged(top, number))
    }

    /// Sends a request that has the host's own nodes to the replay `number`. This blocks.
    pub fn ask_replay(&self, number: u64, request: Request) -> io::Result<Reply> {
        let (answer, answered) = oneshot::channel();
        let answer: Answer = Box::new(move |result| drop(answer.send(result)));
        let calls = self.replays.lock().streams.get(&number).cloned();
        let calls = calls.ok_or_else(|| io::Error::other("the replay is over"))?;
        let _ = calls.send(FileCall { request, answer });
        let result = answered.blocking_recv().map_err(io::Error::other)?;
        result.map_err(|errno| io::Error::from_raw_os_error(errno.linux()))
    }

    /// Sends a request. If its stream has closed, `answer` is dropped, which tells the kernel `EIO`.
    pub fn send(&self, mut request: Request, answer: Answer) {
        let number = match untag(&mut request) {
            Some(0) => return drop(self.real.send(FileCall { request, answer })),
            Some(number) => number,
            None => return answer(Err(Errno::CrossDevice)),
        };
        let answer = Box::new(move |result: file::Result| {
            answer(result.map(|reply| tag_reply(reply, number)));
        });
        if let Some(calls) = self.replays.lock().streams.get(&number) {
            let _ = calls.send(FileCall { request, answer });
        }
    }

    /// Sends a request, and returns what will receive its answer.
    pub fn ask(&self, request: Request) -> oneshot::Receiver<file::Result> {
        let (answer, answered) = oneshot::channel();
        self.send(request, Box::new(move |result| drop(answer.send(result))));
        answered
    }
}

fn tagged(node: NodeId, number: u64) -> NodeId {
    NodeId(number << NODE_BITS | node.0)
}

/// Turns a request's nodes into the host's, and returns their replay's number: 0 for the real files,
/// and `None` if they are of two.
fn untag(request: &mut Request) -> Option<u64> {
    let untag_node = |node: &mut NodeId| {
        let number = node.0 >> NODE_BITS;
        node.0 &= (1 << NODE_BITS) - 1;
        number
    };
    let (first, second) = match request {
        Request::GetAttr(node)
        | Request::SetAttr(node, _)
        | Request::ReadLink(node)
        | Request::Open(node)
        | Request::Close(node)
        | Request::Read { node, .. }
        | Request::Write { node, .. }
        | Request::List { node, .. } => return Some(untag_node(node)),
        Request::Lookup(place)
        | Request::Unlink(place)
        | Request::RemoveDirectory(place)
        | Request::Create { place, .. }
        | Request::MakeDirectory { place, .. }
        | Request::MakeSpecial { place, .. }
        | Request::Symlink { place, .. } => return Some(untag_node(&mut place.parent)),
        Request::Link { node, place } => (node, &mut place.parent),
        Request::Rename { from, to, .. } => (&mut from.parent, &mut to.parent),
        // Of the rest, the agent makes only those that name no node.
        _ => return Some(0),
    };
    let number = untag_node(first);
    (untag_node(second) == number).then_some(number)
}

fn tag_reply(mut reply: Reply, number: u64) -> Reply {
    match &mut reply {
        Reply::Attr(attr) => attr.node = tagged(attr.node, number),
        Reply::Entries(entries) => {
            for entry in entries {
                entry.node = tagged(entry.node, number);
            }
        }
        Reply::Done | Reply::Data(_) | Reply::Space(_) | Reply::Stale(_) | Reply::Found(_) => {}
    }
    reply
}

#[cfg(test)]
mod tests {
    use rung_wire::file::{Attr, Place};

    use super::*;
    use crate::workspace::convert::ABSENT;

    #[test]
    fn a_replays_requests_go_to_its_own_stream_until_it_ends() {
        let (real, mut real_calls) = mpsc::unbounded_channel();
        let (replay, mut replay_calls) = mpsc::unbounded_channel();
        let router = Router::new(real);
        let number = router.add_replay(replay);
        let name = replay_entry(number);
        let top = router.replay_top(NodeId::WORKSPACE, name.as_bytes()).unwrap();
        let place = |parent| Place { parent, name: b"a".into() };
        let found = |node| Ok(Reply::Attr(Attr { node, ..ABSENT }));

        let mut answered = router.ask(Request::Lookup(place(top)));
        let FileCall { request, answer } = replay_calls.try_recv().unwrap();
        assert_eq!(request, Request::Lookup(place(NodeId::WORKSPACE)));
        answer(found(NodeId(7)));
        assert_eq!(answered.try_recv().unwrap(), found(tagged(NodeId(7), number)));

        let link = Request::Link { node: NodeId(7), place: place(top) };
        assert_eq!(router.ask(link).try_recv().unwrap(), Err(Errno::CrossDevice));

        router.remove_replay(number);
        assert_eq!(router.replay_top(NodeId::WORKSPACE, name.as_bytes()), None);
        assert!(router.ask(Request::GetAttr(top)).blocking_recv().is_err());
        assert!(real_calls.is_empty() && replay_calls.is_empty());
        drop(router.ask(Request::GetAttr(NodeId(7))));
        assert_eq!(real_calls.try_recv().unwrap().request, Request::GetAttr(NodeId(7)));
    }
}
