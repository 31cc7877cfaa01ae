//! An instance's connection to the parent: output, input and the workspace.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;

use rung_wire::file::{self, Attr, NodeId, Reply, Request};
use rung_wire::{FromGuest, Need, ToGuest};
use tokio::sync::{mpsc, watch};
use wasmtime_wasi::p1::types::{self, Errno};

use super::input::{Input, InputState};
use super::interrupt::Interrupt;
use super::journal::{Journal, JournalEntry};
use super::{Climb, LinuxChanges, Result};

/// The messages that may wait for the parent before the instance is held up.
const BACKLOG: usize = 64;
/// The attributes that are cached.
const MAX_CACHED: usize = 1024;

/// The instance's end of the channels to and from its parent.
pub struct ParentLink {
    outgoing: mpsc::Sender<FromGuest>,
    answers: mpsc::UnboundedReceiver<file::Result>,
    input: mpsc::UnboundedReceiver<Vec<u8>>,
    results: mpsc::UnboundedReceiver<(u32, Vec<u8>)>,
    /// The number of the last call to a tool.
    calls: u32,
    /// File requests whose answers have not been taken.
    unanswered: usize,
    pub(super) interrupt: Arc<Interrupt>,
    pub(super) journal: Journal,
    /// Cached attributes, which hold until the instance changes something.
    attributes: HashMap<NodeId, Attr>,
    /// False once others may change the workspace too.
    caches_files: bool,
    /// False while others are doing so. Each step of a path needs a folder's attributes.
    caches_folders: bool,
    /// Once the VM has taken `/tmp` over: the nodes that are known to lie elsewhere.
    outside_tmp: Option<HashSet<NodeId>>,
    /// Input that the instance has not read yet.
    pub(super) stdin: VecDeque<u8>,
    input_state: watch::Sender<InputState>,
}

/// Delivers the parent's messages to an instance.
pub struct InstanceSender {
    outgoing: mpsc::Sender<FromGuest>,
    answers: mpsc::UnboundedSender<file::Result>,
    input: mpsc::UnboundedSender<Vec<u8>>,
    results: mpsc::UnboundedSender<(u32, Vec<u8>)>,
    interrupt: Arc<Interrupt>,
    input_state: watch::Sender<InputState>,
}

impl InstanceSender {
    pub fn deliver(&self, message: ToGuest) {
        match message {
            ToGuest::File(answer) => drop(self.answers.send(answer)),
            ToGuest::Stdin(bytes) => {
                let _ = self.input.send(bytes);
                self.input_state.send_replace(InputState::Ready);
            }
            ToGuest::Result(number, bytes) => drop(self.results.send((number, bytes))),
            ToGuest::Interrupt => self.interrupt.raise(),
            _ => {}
        }
    }

    /// Sends the parent a message on the instance's behalf.
    pub async fn send_to_parent(&self, message: FromGuest) {
        let _ = self.outgoing.send(message).await;
    }

    /// Waits until the parent has asked for an interrupt.
    pub async fn interrupted(&self) {
        self.interrupt.pending().await;
    }

    pub fn forget_interrupt(&self) {
        self.interrupt.take();
    }
}

impl ParentLink {
    /// Returns a link, the messages that the instance sends on it, and the way back to the instance.
    pub fn new() -> (Self, mpsc::Receiver<FromGuest>, InstanceSender) {
        let (outgoing_sender, outgoing) = mpsc::channel(BACKLOG);
        let (answer_sender, answers) = mpsc::unbounded_channel();
        let (input_sender, input) = mpsc::unbounded_channel();
        let (result_sender, results) = mpsc::unbounded_channel();
        let interrupt = Arc::new(Interrupt::default());
        let input_state = watch::Sender::new(InputState::None);
        let to_instance = InstanceSender {
            outgoing: outgoing_sender.clone(),
            answers: answer_sender,
            input: input_sender,
            results: result_sender,
            interrupt: interrupt.clone(),
            input_state: input_state.clone(),
        };
        let link = Self {
            outgoing: outgoing_sender,
            answers,
            input,
            results,
            calls: 0,
            unanswered: 0,
            interrupt,
            journal: Journal::Off,
            attributes: HashMap::new(),
            caches_files: true,
            caches_folders: true,
            outside_tmp: None,
            stdin: VecDeque::new(),
            input_state,
        };
        (link, outgoing, to_instance)
    }

    /// Gets ready for a request, with nothing cached: the host may have changed files, and a journal
    /// is true to a new instance only if both start alike.
    pub(super) fn begin(&mut self, changes: &LinuxChanges) {
        self.attributes.clear();
        self.caches_files = !changes.shares_workspace;
        self.caches_folders = !changes.has_processes;
        self.outside_tmp = changes.owns_tmp.then(HashSet::new);
    }

    /// Forgets the file requests of an abandoned cell. The parent may have left some unanswered, and
    /// the answers to the others have all come.
    pub(super) fn drop_pending_requests(&mut self) {
        while self.answers.try_recv().is_ok() {}
        self.unanswered = 0;
    }

    pub(super) async fn send(&mut self, message: FromGuest) -> Result<()> {
        if self.journal.is_reading() {
            return Ok(());
        }
        self.outgoing.send(message).await.map_err(|_| protocol_error())
    }

    /// Returns at most `length` bytes of standard input, and none only at its end.
    pub(super) async fn read_stdin(&mut self, length: usize) -> Result<Vec<u8>> {
        if self.stdin.is_empty() {
            self.stdin = self.next_input().await?.into();
        }
        let stdin = &mut self.stdin;
        let bytes: Vec<u8> = stdin.drain(..length.min(stdin.len())).collect();
        if stdin.is_empty() && self.input.is_empty() {
            self.input_state.send_replace(InputState::None);
        }
        if let Ok(count @ 1..) = u32::try_from(bytes.len()) {
            self.send(FromGuest::StdinRead(count)).await?;
        }
        Ok(bytes)
    }

    /// Returns the input that has come and has not been read.
    pub fn unread_input(&self) -> Vec<u8> {
        self.stdin.clone().into()
    }

    pub fn set_unread_input(&mut self, bytes: Vec<u8>) {
        self.stdin = bytes.into();
    }

    pub(super) fn input(&self) -> Input {
        Input { outgoing: self.outgoing.clone(), input_state: self.input_state.clone() }
    }

    async fn next_input(&mut self) -> Result<Vec<u8>> {
        if let Some(JournalEntry::Bytes(bytes)) = self.journal.replay() {
            return Ok(bytes);
        }
        // An interrupted read's answer may have come since.
        if self.input.is_empty() {
            self.send(FromGuest::WantStdin).await?;
        }
        let bytes = tokio::select! {
            biased;
            bytes = self.input.recv() => bytes.ok_or_else(protocol_error)?,
            () = self.interrupt.pending() => {
                self.send(FromGuest::WantNoStdin).await?;
                return Err(Errno::Intr.into());
            }
        };
        self.journal.record(|| JournalEntry::Bytes(bytes.clone()));
        Ok(bytes)
    }

    /// Calls a tool and returns its answer, unless an interrupt comes first.
    pub(super) async fn call(&mut self, request: Vec<u8>) -> Result<Option<Vec<u8>>> {
        if let Some(JournalEntry::Bytes(bytes)) = self.journal.replay() {
            return Ok(Some(bytes));
        }
        self.calls = self.calls.wrapping_add(1);
        self.send(FromGuest::Call(self.calls, request)).await?;
        loop {
            let (number, bytes) = tokio::select! {
                result = self.results.recv() => result.ok_or_else(protocol_error)?,
                () = self.interrupt.pending() => return Ok(None),
            };
            // Any other is for a call that was interrupted.
            if number == self.calls {
                self.journal.record(|| JournalEntry::Bytes(bytes.clone()));
                return Ok(Some(bytes));
            }
        }
    }

    /// Makes a request of the workspace, and waits for its answer.
    pub(super) async fn request(&mut self, request: Request) -> Result<Reply> {
        if self.outside_tmp.is_some()
            && let Some(node) = subject(&request)
        {
            self.require_outside_tmp(node).await?;
        }
        self.exchange(request).await
    }

    /// Climbs for a node in `/tmp`, which a descriptor or the working directory can still lead to.
    async fn require_outside_tmp(&mut self, node: NodeId) -> Result<()> {
        if self.outside_tmp.as_ref().is_none_or(|nodes| nodes.contains(&node)) {
            return Ok(());
        }
        let Reply::Attr(attr) = self.exchange(Request::GetAttr(node)).await? else {
            return Err(protocol_error());
        };
        if attr.root == NodeId::TMP {
            return Err(Climb::new(Need::Files, "/tmp needs the VM's files").into());
        }
        if let Some(nodes) = &mut self.outside_tmp {
            if nodes.len() >= MAX_CACHED {
                nodes.clear();
            }
            nodes.insert(node);
        }
        Ok(())
    }

    async fn exchange(&mut self, request: Request) -> Result<Reply> {
        if request.changes_state() || self.attributes.len() >= MAX_CACHED {
            self.attributes.clear();
        }
        let reply = match self.journal.replay() {
            Some(JournalEntry::File(result)) => result,
            _ if self.journal.is_reading() => return Err(protocol_error()),
            _ => {
                self.notify(request).await?;
                let result = self.drain_to(0).await?.ok_or_else(protocol_error)?;
                self.journal.record(|| JournalEntry::File(result.clone()));
                result
            }
        };
        let reply = reply.map_err(wasi_errno)?;
        if let Reply::Attr(attr) = reply {
            let is_folder = attr.kind == file::Kind::Directory;
            if self.caches_files || (is_folder && self.caches_folders) {
                self.attributes.insert(attr.node, attr);
            }
        }
        Ok(reply)
    }

    /// Makes a request that changes no attribute, without waiting for its answer.
    pub(super) async fn notify(&mut self, request: Request) -> Result<()> {
        if !self.journal.is_reading() {
            self.drain_to(BACKLOG).await?;
            self.send(FromGuest::File(request)).await?;
            self.unanswered += 1;
        }
        Ok(())
    }

    /// Takes answers until at most `count` are due, and returns the last.
    async fn drain_to(&mut self, count: usize) -> Result<Option<file::Result>> {
        let mut last = None;
        while self.unanswered > count {
            last = Some(self.answers.recv().await.ok_or_else(protocol_error)?);
            self.unanswered -= 1;
        }
        Ok(last)
    }

    pub(super) async fn request_attr(&mut self, request: Request) -> Result<Attr> {
        if let Request::GetAttr(node) = request
            && let Some(attr) = self.attributes.get(&node)
        {
            return Ok(*attr);
        }
        match self.request(request).await? {
            Reply::Attr(attr) => Ok(attr),
            _ => Err(protocol_error()),
        }
    }

    pub(super) async fn request_data(&mut self, request: Request) -> Result<Vec<u8>> {
        match self.request(request).await? {
            Reply::Data(bytes) => Ok(bytes),
            _ => Err(protocol_error()),
        }
    }

    pub(super) async fn list(&mut self, node: NodeId, cursor: u64) -> Result<Vec<file::Entry>> {
        match self.request(Request::List { node, cursor }).await? {
            Reply::Entries(entries) => Ok(entries),
            _ => Err(protocol_error()),
        }
    }
}

/// Returns the node that a request reads or changes. Any second node is in the same mount.
fn subject(request: &Request) -> Option<NodeId> {
    match request {
        Request::GetAttr(node)
        | Request::SetAttr(node, _)
        | Request::ReadLink(node)
        | Request::Link { node, .. }
        | Request::Read { node, .. }
        | Request::Write { node, .. }
        | Request::LookupAny { parent: node, .. }
        | Request::List { node, .. } => Some(*node),
        Request::Lookup(place)
        | Request::Create { place, .. }
        | Request::MakeDirectory { place, .. }
        | Request::Symlink { place, .. }
        | Request::Unlink(place)
        | Request::RemoveDirectory(place)
        | Request::Rename { from: place, .. } => Some(place.parent),
        _ => None,
    }
}

fn protocol_error() -> types::Error {
    types::Error::trap(wasmtime::format_err!("the worker's parent sent the wrong kind of answer"))
}

fn wasi_errno(errno: file::Errno) -> Errno {
    match errno {
        file::Errno::NotPermitted => Errno::Perm,
        file::Errno::NotFound => Errno::Noent,
        file::Errno::Io => Errno::Io,
        file::Errno::Busy => Errno::Busy,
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
