//! The guest's init and agent: one static program that boots the machine, then runs the host's
//! programs in it.
//!
//! It trusts the host, the kernel and the root image. It does not trust a job, which runs as an
//! ordinary user in a cgroup, so that the agent answers whatever the job does. That is for good
//! service only: the boundary is the virtual machine, and the host trusts nothing in it.

mod error;
mod gateway;
mod init;
mod port;
mod program;
mod session;
mod workspace;

use std::process::ExitCode;

use rung_wire::Channel;

use crate::error::{Context, Result};

/// The streams that may be open at once; the host allows as many.
const MAX_STREAMS: usize = 64;

fn main() -> ExitCode {
    if !rustix::process::getpid().is_init() {
        eprintln!("rung-agent: this program is the init of rung's guest, and runs nowhere else");
        return ExitCode::FAILURE;
    }
    init::run(serve)
}

/// Serves one sandbox, until the host closes its stream.
fn serve() -> Result<()> {
    program::reserve_descriptors()?;
    let port = port::open()?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.context("start the event loop")?;
    let served = runtime.block_on(async {
        let port = port::Port::new(port).context("watch the channel's port")?;
        let (channel, mut incoming) = Channel::guest(port, MAX_STREAMS);
        tokio::spawn(gateway::serve(gateway::listen().await?, channel));
        match incoming.recv().await {
            Some(stream) => session::serve(stream).await,
            None => Ok(()),
        }
    });
    // A thread may still be waiting for a program.
    runtime.shutdown_background();
    served
}
