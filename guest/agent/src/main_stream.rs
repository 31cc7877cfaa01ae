//! The sandbox's first stream: its set-up, its file requests, and the programs of its own context.

use std::sync::Arc;

use rung_wire::{FromGuest, Stream, ToGuest};

use crate::error::Result;
use crate::port::PipeControl;
use crate::program::{Context, Sandbox};
use crate::program_stream::{FileQueue, ProgramStream, out_of_turn};
use crate::workspace::Workspace;
use crate::{init, wake};

/// What the first stream serves. It outlasts any one channel.
pub struct MainStream {
    pub sandbox: Arc<Sandbox>,
    context: Arc<Context>,
    files: FileQueue,
}

/// How a channel ended.
pub enum ChannelEnd {
    Closed,
    Parked,
}

impl MainStream {
    pub fn new() -> Result<Self> {
        let (calls, files) = FileQueue::new();
        let sandbox = Arc::new(Sandbox::new(Workspace::new(calls)?)?);
        Ok(Self { context: sandbox.contexts.main(), sandbox, files })
    }

    /// Serves the sandbox on one channel's first stream.
    pub async fn serve(&mut self, stream: Stream, pipe: &PipeControl) -> Result<ChannelEnd> {
        let Self { sandbox, context, files } = self;
        let (sender, receiver) = rung_wire::split(stream);
        let mut stream =
            ProgramStream::new(sender, receiver, sandbox.clone(), context.clone(), None);
        loop {
            match stream.serve(files).await? {
                None => return Ok(ChannelEnd::Closed),
                Some(ToGuest::Open(setup)) => {
                    sandbox.open(setup).await?;
                    stream.queue(&FromGuest::Ready)?;
                }
                Some(ToGuest::Forget) => sandbox.forget_files(),
                Some(ToGuest::Wake { now, seed }) => {
                    wake::set_clock(now)?;
                    wake::reseed(seed)?;
                    sandbox.limiter.freeze(false)?;
                }
                Some(ToGuest::Park) => {
                    sandbox.limiter.freeze(true)?;
                    init::sync_scratch()?;
                    // Sending may need the host to make room, so the port is left only after it.
                    stream.send(&FromGuest::Parked).await?;
                    pipe.stop_reading();
                    return Ok(ChannelEnd::Parked);
                }
                Some(_) => return Err(out_of_turn("a message that is for wasm")),
            }
        }
    }
}
