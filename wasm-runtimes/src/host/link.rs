//! An instance's line to the parent: output, input and the workspace.

use std::collections::{HashMap, VecDeque};

use rung_wire::file::{self, Attr, NodeId, Reply, Request};
use rung_wire::{FromGuest, ToGuest};
use tokio::sync::mpsc;
use wasmtime_wasi::p1::types::{self, Errno};

use super::Result;

/// The messages that may wait for the parent before the instance is held up.
const BACKLOG: usize = 64;
/// The attributes that are remembered.
const KNOWN: usize = 1024;

pub struct Link {
    said: mpsc::Sender<FromGuest>,
    answers: mpsc::UnboundedReceiver<ToGuest>,
    /// Requests whose answers nobody waits for.
    unheeded: usize,
    /// Only this instance changes its workspace, so these hold until it does.
    known: HashMap<NodeId, Attr>,
    stdin: VecDeque<u8>,
    stdin_ended: bool,
}

impl Link {
    /// A link, what is said on it, and where its answers go.
    pub fn new() -> (Self, mpsc::Receiver<FromGuest>, mpsc::UnboundedSender<ToGuest>) {
        let (said, heard) = mpsc::channel(BACKLOG);
        let (answer, answers) = mpsc::unbounded_channel();
        let (known, stdin) = Default::default();
        (Self { said, answers, unheeded: 0, known, stdin, stdin_ended: false }, heard, answer)
    }

    pub(super) async fn say(&mut self, message: FromGuest) -> Result<()> {
        self.said.send(message).await.map_err(|_| broken())
    }

    async fn exchange(&mut self, message: FromGuest) -> Result<ToGuest> {
        self.say(message).await?;
        loop {
            match self.answers.recv().await.ok_or_else(broken)? {
                ToGuest::File(_) if self.unheeded > 0 => self.unheeded -= 1,
                answer => return Ok(answer),
            }
        }
    }

    /// At most `length` bytes of standard input, and none only at its end.
    pub(super) async fn read_stdin(&mut self, length: usize) -> Result<Vec<u8>> {
        if self.stdin.is_empty() && !self.stdin_ended {
            let ToGuest::Stdin(bytes) = self.exchange(FromGuest::WantStdin).await? else {
                return Err(broken());
            };
            self.stdin_ended = bytes.is_empty();
            self.stdin = bytes.into();
        }
        Ok(self.stdin.drain(..length.min(self.stdin.len())).collect())
    }

    pub(super) async fn ask(&mut self, request: Request) -> Result<Reply> {
        use Request::{GetAttr, List, Lookup, Read, ReadLink};
        let reads =
            matches!(request, Lookup(_) | GetAttr(_) | ReadLink(_) | Read { .. } | List { .. });
        if !reads || self.known.len() >= KNOWN {
            self.known.clear();
        }
        let ToGuest::File(result) = self.exchange(FromGuest::File(request)).await? else {
            return Err(broken());
        };
        let reply = result.map_err(wasi_errno)?;
        if let Reply::Attr(attr) = reply {
            self.known.insert(attr.node, attr);
        }
        Ok(reply)
    }

    /// Makes a request that changes no attribute, without waiting for its answer.
    pub(super) async fn tell(&mut self, request: Request) -> Result<()> {
        while self.unheeded >= BACKLOG {
            self.answers.recv().await.ok_or_else(broken)?;
            self.unheeded -= 1;
        }
        self.unheeded += 1;
        self.say(FromGuest::File(request)).await
    }

    pub(super) async fn ask_attr(&mut self, request: Request) -> Result<Attr> {
        if let Request::GetAttr(node) = request
            && let Some(attr) = self.known.get(&node)
        {
            return Ok(*attr);
        }
        match self.ask(request).await? {
            Reply::Attr(attr) => Ok(attr),
            _ => Err(broken()),
        }
    }

    pub(super) async fn ask_data(&mut self, request: Request) -> Result<Vec<u8>> {
        match self.ask(request).await? {
            Reply::Data(bytes) => Ok(bytes),
            _ => Err(broken()),
        }
    }

    pub(super) async fn list(&mut self, node: NodeId, cursor: u64) -> Result<Vec<file::Entry>> {
        match self.ask(Request::List { node, cursor }).await? {
            Reply::Entries(entries) => Ok(entries),
            _ => Err(broken()),
        }
    }
}

fn broken() -> types::Error {
    types::Error::trap(wasmtime::format_err!("the worker's parent did not answer in kind"))
}

fn wasi_errno(errno: file::Errno) -> Errno {
    match errno {
        file::Errno::NotPermitted => Errno::Perm,
        file::Errno::NotFound => Errno::Noent,
        file::Errno::Io => Errno::Io,
        file::Errno::Exists => Errno::Exist,
        file::Errno::CrossDevice => Errno::Xdev,
        file::Errno::NotDirectory => Errno::Notdir,
        file::Errno::IsDirectory => Errno::Isdir,
        file::Errno::Invalid => Errno::Inval,
        file::Errno::TooBig => Errno::Fbig,
        file::Errno::NoSpace => Errno::Nospc,
        file::Errno::ReadOnly => Errno::Rofs,
        file::Errno::NameTooLong => Errno::Nametoolong,
        file::Errno::NotEmpty => Errno::Notempty,
    }
}
