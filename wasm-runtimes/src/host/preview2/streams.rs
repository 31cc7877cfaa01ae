//! `wasi:io/streams`, and the standard streams.
//!
//! wasmtime-wasi's bindings do not let `read` and `write` wait, and here each is a message to the
//! parent. So these are bound by hand, and as on Linux only standard input is ever not ready.

use std::sync::Arc;

use rung_wire::MAX_CHUNK;
use wasmtime::component::{Linker, Resource, ResourceType};
use wasmtime::{Result, ensure};
use wasmtime_wasi::p1::types::{Fd, Fdflags};
use wasmtime_wasi::p2::bindings::cli::{stderr, stdin, stdout};
use wasmtime_wasi::p2::bindings::io::streams::StreamError;
use wasmtime_wasi::p2::{DynInputStream, DynOutputStream, DynPollable, Pollable, subscribe};

use super::{Command, File, translate};
use crate::host::input::Input;
use crate::host::tree::{Device, Node};
use crate::host::wasi::CHUNK;

type Reader = Resource<DynInputStream>;
type Writer = Resource<DynOutputStream>;
/// What the guest is told, unless the call traps.
type Answer<T> = Result<std::result::Result<T, StreamError>>;

pub struct Stream {
    pub(super) file: Arc<File>,
    /// `None` for a pipe, and for a stream that appends.
    pub offset: Option<u64>,
}

/// What a stream's pollable waits for, if anything.
struct Readiness(Option<Input>);

#[wasmtime_wasi::async_trait]
impl Pollable for Readiness {
    async fn ready(&mut self) {
        if let Some(input) = &self.0 {
            input.ready().await;
        }
    }
}

pub fn add_to_linker(linker: &mut Linker<Command>) -> Result<()> {
    // It serves every 0.2.x.
    let mut streams = linker.instance("wasi:io/streams@0.2.0")?;
    for (name, kind) in [
        ("input-stream", ResourceType::host::<DynInputStream>()),
        ("output-stream", ResourceType::host::<DynOutputStream>()),
    ] {
        streams.resource(name, kind, |mut store, handle| {
            store.data_mut().remove_resource::<Stream>(handle)
        })?;
    }
    macro_rules! method {
        ($name:expr, |$host:pat_param, $($argument:ident: $kind:ty),+| $body:expr) => {
            let name = format!("[method]{}", $name);
            streams.func_wrap_async(&name, move |mut store, ($($argument,)+): ($($kind,)+)| {
                Box::new(async move {
                    let $host = store.data_mut();
                    let answer: Result<_> = $body;
                    Ok((answer?,))
                })
            })?;
        };
    }
    method!("input-stream.subscribe", |command, from: Reader| command.subscribe(from.rep()));
    method!("output-stream.subscribe", |command, to: Writer| command.subscribe(to.rep()));
    method!("output-stream.check-write", |_, _to: Writer| done(u64::from(CHUNK)));
    for (prefix, suffix, waits) in [("", "", false), ("blocking-", "-and-flush", true)] {
        let input = |name| format!("input-stream.{prefix}{name}");
        let output = |name, suffix| format!("output-stream.{prefix}{name}{suffix}");
        method!(input("read"), |command, from: Reader, most: u64| command
            .pull(from, most, waits)
            .await);
        method!(input("skip"), |command, from: Reader, most: u64| {
            command.pull(from, most, waits).await.map(|read| read.map(|bytes| bytes.len() as u64))
        });
        method!(output("write", suffix), |command, to: Writer, bytes: Vec<u8>| command
            .push(to, &bytes)
            .await);
        method!(output("write-zeroes", suffix), |command, to: Writer, count: u64| {
            ensure!(count <= CHUNK.into(), "a write is longer than check-write allows");
            command.push(to, &vec![0; count.try_into()?]).await
        });
        method!(output("flush", ""), |_, _to: Writer| done(()));
        method!(output("splice", ""), |command, to: Writer, from: Reader, most: u64| {
            match command.pull(from, most, waits).await? {
                Ok(bytes) => Ok(command.push(to, &bytes).await?.map(|()| bytes.len() as u64)),
                Err(error) => Ok(Err(error)),
            }
        });
    }
    Ok(())
}

fn done<T>(value: T) -> Answer<T> {
    Ok(Ok(value))
}

impl Command {
    fn standard<T: 'static>(&mut self, fd: u32) -> Result<Resource<T>> {
        Ok(self.insert_resource(Stream { file: File::lasting(fd.into()), offset: None })?)
    }

    fn place(&mut self, handle: u32) -> Result<(Fd, Option<u64>)> {
        Ok(self.resource::<Stream>(handle).map(|stream| (stream.file.fd, stream.offset))?)
    }

    fn advance(&mut self, handle: u32, count: usize) -> Result<()> {
        let offset = &mut self.resource::<Stream>(handle)?.offset;
        *offset = offset.map(|start| start.saturating_add(count as u64));
        Ok(())
    }

    fn awaited(&mut self, fd: Fd) -> Result<Option<Input>> {
        let is_stdin = self.host.descriptors.get(fd)?.node == Node::Device(Device::Stdin);
        Ok(is_stdin.then(|| self.host.tree.link.input()))
    }

    fn subscribe(&mut self, handle: u32) -> Result<Resource<DynPollable>> {
        let (fd, _) = self.place(handle)?;
        let readiness = Readiness(self.awaited(fd)?);
        let readiness = self.table().push(readiness)?;
        subscribe(self.table(), readiness)
    }

    async fn pull(&mut self, from: Reader, most: u64, waits: bool) -> Answer<Vec<u8>> {
        let (fd, offset) = self.place(from.rep())?;
        if let Some(input) = self.awaited(fd)?
            && !waits
            && !input.is_ready().await
        {
            return done(Vec::new());
        }
        match self.host.read(fd, most.min(CHUNK.into()).try_into()?, offset).await {
            Ok(bytes) if bytes.is_empty() && most > 0 => Ok(Err(StreamError::Closed)),
            Ok(bytes) => self.advance(from.rep(), bytes.len()).and(done(bytes)),
            Err(error) => self.failure(error),
        }
    }

    async fn push(&mut self, to: Writer, bytes: &[u8]) -> Answer<()> {
        self.close_dropped().await?;
        for piece in bytes.chunks(MAX_CHUNK) {
            let (fd, offset) = self.place(to.rep())?;
            if let Err(error) = self.write_at(fd, piece, offset).await {
                return self.failure(error);
            }
            self.advance(to.rep(), piece.len())?;
        }
        done(())
    }

    /// Writes at `offset`, or else appends, which preview 1 has as a flag of the descriptor.
    pub(super) async fn write_at(
        &mut self,
        fd: Fd,
        piece: &[u8],
        offset: Option<u64>,
    ) -> crate::host::Result<()> {
        let flags = if offset.is_none() { Fdflags::APPEND } else { Fdflags::empty() };
        self.host.descriptors.get(fd)?.set_flags(flags);
        self.host.write(fd, piece.into(), offset).await
    }

    fn failure<T>(&mut self, error: wasmtime_wasi::p1::types::Error) -> Answer<T> {
        let error = wasmtime::Error::from(translate(error).downcast()?);
        Ok(Err(StreamError::LastOperationFailed(self.table().push(error)?)))
    }
}

impl stdin::Host for Command {
    fn get_stdin(&mut self) -> Result<Reader> {
        self.standard(0)
    }
}

impl stdout::Host for Command {
    fn get_stdout(&mut self) -> Result<Writer> {
        self.standard(1)
    }
}

impl stderr::Host for Command {
    fn get_stderr(&mut self) -> Result<Writer> {
        self.standard(2)
    }
}
