//! An instance's line to the parent: output, input and the workspace.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use rung_wire::file::{self, Attr, NodeId, Reply, Request};
use rung_wire::{FromGuest, ToGuest};
use tokio::sync::{mpsc, watch};
use wasmtime_wasi::p1::types::{self, Errno};

use super::Result;
use super::input::{Input, Supply};
use super::interrupt::Interrupt;
use super::journal::{Heard, Journal};

/// The messages that may wait for the parent before the instance is held up.
const BACKLOG: usize = 64;
/// The attributes that are remembered.
const KNOWN: usize = 1024;

pub struct Link {
    said: mpsc::Sender<FromGuest>,
    answers: mpsc::UnboundedReceiver<file::Result>,
    input: mpsc::UnboundedReceiver<Vec<u8>>,
    results: mpsc::UnboundedReceiver<(u32, Vec<u8>)>,
    /// The number of the last call to a tool.
    calls: u32,
    /// File requests whose answers have not been taken.
    unanswered: usize,
    pub(super) interrupt: Arc<Interrupt>,
    pub(super) journal: Journal,
    /// Only this instance changes its workspace while it runs, so these hold until it does.
    known: HashMap<NodeId, Attr>,
    /// Input that the instance has not read yet.
    pub(super) stdin: VecDeque<u8>,
    supply: watch::Sender<Supply>,
}

/// Where the parent's words for an instance go.
pub struct Ear {
    said: mpsc::Sender<FromGuest>,
    answers: mpsc::UnboundedSender<file::Result>,
    input: mpsc::UnboundedSender<Vec<u8>>,
    results: mpsc::UnboundedSender<(u32, Vec<u8>)>,
    interrupt: Arc<Interrupt>,
    supply: watch::Sender<Supply>,
}

impl Ear {
    pub fn hear(&self, message: ToGuest) {
        match message {
            ToGuest::File(answer) => drop(self.answers.send(answer)),
            ToGuest::Stdin(bytes) => {
                let _ = self.input.send(bytes);
                self.supply.send_replace(Supply::Ready);
            }
            ToGuest::Result(number, bytes) => drop(self.results.send((number, bytes))),
            ToGuest::Interrupt => self.interrupt.raise(),
            _ => {}
        }
    }

    /// Tells the parent something on the instance's behalf.
    pub async fn answer(&self, message: FromGuest) {
        let _ = self.said.send(message).await;
    }

    /// Waits until the parent has asked for an interrupt.
    pub async fn interrupted(&self) {
        self.interrupt.pending().await;
    }

    pub fn forget_interrupt(&self) {
        self.interrupt.take();
    }
}

impl Link {
    /// A link, what is said on it, and where its answers go.
    pub fn new() -> (Self, mpsc::Receiver<FromGuest>, Ear) {
        let (said, heard) = mpsc::channel(BACKLOG);
        let ((answer, answers), (give, input), (result, results)) =
            (mpsc::unbounded_channel(), mpsc::unbounded_channel(), mpsc::unbounded_channel());
        let (interrupt, journal, known, stdin): (Arc<Interrupt>, _, _, _) = Default::default();
        let supply = watch::Sender::new(Supply::None);
        let ear = Ear {
            said: said.clone(),
            answers: answer,
            input: give,
            results: result,
            interrupt: interrupt.clone(),
            supply: supply.clone(),
        };
        let (calls, unanswered) = (0, 0);
        let link = Self {
            said,
            answers,
            input,
            results,
            calls,
            unanswered,
            interrupt,
            journal,
            known,
            stdin,
            supply,
        };
        (link, heard, ear)
    }

    /// Before each request: the host may have changed files, and a journal is true to a new
    /// instance only if both start with nothing remembered.
    pub(super) fn forget_attributes(&mut self) {
        self.known.clear();
    }

    pub(super) async fn say(&mut self, message: FromGuest) -> Result<()> {
        if self.journal.is_reading() {
            return Ok(());
        }
        self.said.send(message).await.map_err(|_| broken())
    }

    /// At most `length` bytes of standard input, and none only at its end.
    pub(super) async fn read_stdin(&mut self, length: usize) -> Result<Vec<u8>> {
        if self.stdin.is_empty() {
            self.stdin = self.next_input().await?.into();
        }
        let stdin = &mut self.stdin;
        let bytes: Vec<u8> = stdin.drain(..length.min(stdin.len())).collect();
        if stdin.is_empty() && self.input.is_empty() {
            self.supply.send_replace(Supply::None);
        }
        if let Ok(count @ 1..) = u32::try_from(bytes.len()) {
            self.say(FromGuest::StdinRead(count)).await?;
        }
        Ok(bytes)
    }

    pub(super) fn input(&self) -> Input {
        Input { said: self.said.clone(), supply: self.supply.clone() }
    }

    async fn next_input(&mut self) -> Result<Vec<u8>> {
        if let Some(Heard::Bytes(bytes)) = self.journal.recall() {
            return Ok(bytes);
        }
        // An interrupted read's answer may have come since.
        if self.input.is_empty() {
            self.say(FromGuest::WantStdin).await?;
        }
        let bytes = tokio::select! {
            biased;
            bytes = self.input.recv() => bytes.ok_or_else(broken)?,
            () = self.interrupt.pending() => {
                self.say(FromGuest::WantNoStdin).await?;
                return Err(Errno::Intr.into());
            }
        };
        self.journal.note(|| Heard::Bytes(bytes.clone()));
        Ok(bytes)
    }

    /// A tool's answer, unless an interrupt comes first.
    pub(super) async fn call(&mut self, request: Vec<u8>) -> Result<Option<Vec<u8>>> {
        if let Some(Heard::Bytes(bytes)) = self.journal.recall() {
            return Ok(Some(bytes));
        }
        self.calls = self.calls.wrapping_add(1);
        self.say(FromGuest::Call(self.calls, request)).await?;
        loop {
            let (number, bytes) = tokio::select! {
                result = self.results.recv() => result.ok_or_else(broken)?,
                () = self.interrupt.pending() => return Ok(None),
            };
            // Any other is for a call that was interrupted.
            if number == self.calls {
                self.journal.note(|| Heard::Bytes(bytes.clone()));
                return Ok(Some(bytes));
            }
        }
    }

    pub(super) async fn ask(&mut self, request: Request) -> Result<Reply> {
        if request.changes_state() || self.known.len() >= KNOWN {
            self.known.clear();
        }
        let reply = match self.journal.recall() {
            Some(Heard::File(result)) => result,
            _ if self.journal.is_reading() => return Err(broken()),
            _ => {
                self.tell(request).await?;
                let result = self.drain_to(0).await?.ok_or_else(broken)?;
                self.journal.note(|| Heard::File(result.clone()));
                result
            }
        };
        let reply = reply.map_err(wasi_errno)?;
        if let Reply::Attr(attr) = reply {
            self.known.insert(attr.node, attr);
        }
        Ok(reply)
    }

    /// Makes a request that changes no attribute, without waiting for its answer.
    pub(super) async fn tell(&mut self, request: Request) -> Result<()> {
        if !self.journal.is_reading() {
            self.drain_to(BACKLOG).await?;
            self.say(FromGuest::File(request)).await?;
            self.unanswered += 1;
        }
        Ok(())
    }

    /// Takes answers until at most `count` are due, and gives the last.
    async fn drain_to(&mut self, count: usize) -> Result<Option<file::Result>> {
        let mut last = None;
        while self.unanswered > count {
            last = Some(self.answers.recv().await.ok_or_else(broken)?);
            self.unanswered -= 1;
        }
        Ok(last)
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
