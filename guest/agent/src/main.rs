//! The guest's init and agent: one static program that boots the machine, then runs the host's
//! programs in it.
//!
//! It trusts the host, the kernel and the root image. It does not trust a job, which runs as an
//! ordinary user in a cgroup, so that the agent answers whatever the job does. That is for good
//! service only: the boundary is the virtual machine, and the host trusts nothing in it.
//!
//! In the tiers `process` and `gvisor` it is [hosted](init::hosted): there is no machine to boot and
//! no cgroup, and the boundary is the jail or gVisor.

mod error;
mod gateway;
mod init;
mod port;
mod program;
mod requests;
mod session;
mod wake;
mod workspace;

use std::fs::File;
use std::process::ExitCode;
use std::sync::Arc;

use rung_wire::agent::MAX_STREAMS;
use rung_wire::{Channel, await_greeting, send_greeting};
use tokio::io::BufReader;

use crate::error::{Context, Result};
use crate::port::Port;
use crate::session::{Parting, Session};

fn main() -> ExitCode {
    if !rustix::process::getpid().is_init() {
        eprintln!("rung-agent: this program is the init of rung's guest, and runs nowhere else");
        return ExitCode::FAILURE;
    }
    match std::env::args().nth(1).is_some_and(|word| word == "hosted") {
        true => init::hosted::run(serve),
        false => init::run(serve),
    }
}

/// Serves one sandbox, until the host closes its stream.
fn serve() -> Result<()> {
    program::reserve_descriptors()?;
    let port = port::open()?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.context("start the event loop")?;
    let served = runtime.block_on(serve_channels(port));
    // A thread may still be waiting for a program.
    runtime.shutdown_background();
    served
}

/// Serves one channel after another, for as long as each ends with the machine parked.
async fn serve_channels(port: File) -> Result<()> {
    let port = Port::new(port).context("watch the channel's port")?;
    let (listener, mut session) = (gateway::listen().await?, Session::new()?);
    // The last channel stays until the next begins, since it may not have sent `Parked` yet.
    let mut last = None;
    loop {
        let (pipe, lease) = port.lend();
        let mut pipe = BufReader::new(pipe);
        if await_greeting(&mut pipe).await.is_err() {
            return Ok(());
        }
        drop(last.take());
        send_greeting(&mut pipe).await.context("greet the host")?;
        let (channel, mut incoming) = Channel::guest(pipe, MAX_STREAMS);
        let Some(stream) = incoming.recv().await else { return Ok(()) };
        let (channel, sandbox) = (Arc::new(channel), session.sandbox.clone());
        let parting = tokio::select! {
            parting = session.serve(stream, &lease) => parting?,
            () = gateway::serve(&listener, channel.clone()) => Parting::Closed,
            () = requests::serve(&mut incoming, sandbox) => Parting::Closed,
        };
        match parting {
            Parting::Closed => return Ok(()),
            Parting::Parked => last = Some((lease, channel)),
        }
    }
}
