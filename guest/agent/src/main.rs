//! The guest's init and agent: one static program that boots the machine, then runs the host's
//! programs in it.
//!
//! It trusts the host, the kernel and the root image. It does not trust a job, which runs as an
//! ordinary user in a cgroup, with a [confined `sudo`](init::sudo), so that the agent answers whatever the job does. That is for good
//! service only: the boundary is the virtual machine, and the host trusts nothing in it.
//!
//! In the tiers `process` and `gvisor` it is [hosted](init::hosted): there is no machine to boot and
//! no cgroup, and the boundary is the jail or gVisor.

mod error;
mod gateway;
mod init;
mod main_stream;
mod mount_namespace;
mod port;
mod program;
mod program_stream;
mod requests;
mod wake;
mod workspace;

use std::fs::File;
use std::process::ExitCode;
use std::sync::Arc;

use rung_wire::agent::MAX_STREAMS;
use rung_wire::{Channel, await_greeting, send_greeting};
use tokio::io::BufReader;

use crate::error::{Doing, Result};
use crate::main_stream::{ChannelEnd, MainStream};
use crate::port::Port;

fn main() -> ExitCode {
    if !rustix::process::getpid().is_init() {
        eprintln!("rung-agent: this program is the init of rung's guest, and runs nowhere else");
        return ExitCode::FAILURE;
    }
    if std::env::args().nth(1).is_some_and(|word| word == "hosted") {
        init::hosted::run(serve)
    } else {
        init::run(serve)
    }
}

/// Serves one sandbox, until the host closes its stream.
fn serve() -> Result<()> {
    program::reserve_descriptors()?;
    let port = port::open()?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.doing("start the event loop")?;
    let served = runtime.block_on(serve_channels(port));
    // A thread may still be waiting for a program.
    runtime.shutdown_background();
    served
}

/// Serves one channel after another, for as long as each ends with the machine parked.
async fn serve_channels(port: File) -> Result<()> {
    let port = Port::new(port).doing("watch the channel's port")?;
    let listener = gateway::listen().await?;
    let mut main_stream = MainStream::new()?;
    // The last channel stays until the next begins, since it may not have sent `Parked` yet.
    let mut last = None;
    loop {
        let (pipe, control) = port.lend();
        let mut pipe = BufReader::new(pipe);
        if await_greeting(&mut pipe).await.is_err() {
            return Ok(());
        }
        drop(last.take());
        send_greeting(&mut pipe).await.doing("greet the host")?;
        let (channel, mut incoming) = Channel::guest(pipe, MAX_STREAMS);
        let Some(stream) = incoming.recv().await else { return Ok(()) };
        let channel = Arc::new(channel);
        let sandbox = main_stream.sandbox.clone();
        let end = tokio::select! {
            end = main_stream.serve(stream, &control) => end?,
            () = gateway::serve_sandbox(&listener, channel.clone(), sandbox.clone()) => ChannelEnd::Closed,
            () = requests::serve(&mut incoming, sandbox) => ChannelEnd::Closed,
        };
        match end {
            ChannelEnd::Closed => return Ok(()),
            ChannelEnd::Parked => last = Some((control, channel)),
        }
    }
}
