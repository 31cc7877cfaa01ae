//! The host's agent requests, each on a stream of its own.

mod context;
mod download;
mod paths;
pub mod thread;
mod tmp;
mod transfer;
mod upload;

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::path::Path;
use std::sync::Arc;

use rung_wire::agent::{AgentRequest, Report, Upload};
use rung_wire::{CodecError, Incoming, LinuxState, Receiver, Sender, Stream};
use tokio::io::{AsyncWriteExt, copy_bidirectional};
use tokio::net::TcpStream;
use tokio::task::JoinSet;

use self::transfer::Host;
use crate::init::overlay;
use crate::program::{Reader, Sandbox};

/// Serves until the channel closes. The requests end with it, and the commands do not.
pub async fn serve(incoming: &mut Incoming, sandbox: Arc<Sandbox>) {
    let mut requests = JoinSet::new();
    while let Some(stream) = incoming.recv().await {
        while requests.try_join_next().is_some() {}
        requests.spawn(carry_out(stream, sandbox.clone()));
    }
}

async fn carry_out(stream: Stream, sandbox: Arc<Sandbox>) -> Result<(), CodecError> {
    let (mut sender, mut receiver) = rung_wire::split(stream);
    let Some(request) = receiver.receive().await? else { return Ok(()) };
    if matches!(
        request,
        AgentRequest::Path(_) | AgentRequest::Download { .. } | AgentRequest::Upload(_)
    ) && let Err(error) = sandbox.refresh_files().await
    {
        return sender.send(&refusal(error)).await;
    }
    let commands = &sandbox.commands;
    let done = |()| Report::Done;
    let report = match request {
        AgentRequest::Start(command) => {
            return follow(sandbox.launch(command).await, sender, receiver).await;
        }
        AgentRequest::Follow(pid, from) => {
            return follow(commands.find(pid).map(|started| started.read(from)), sender, receiver)
                .await;
        }
        AgentRequest::Connect(port) => return connect(port, sender, receiver).await,
        AgentRequest::Download { path, as_root } => {
            let work =
                move |host: &Host| download::send(Path::new(&path), |report| host.tell(report));
            return transfer::serve(as_root, work, sender, receiver).await;
        }
        AgentRequest::Upload(Upload { path, as_root, size, start }) => {
            let work = move |host: &Host| {
                upload::receive(Path::new(&path), size, &start, || host.next_piece())
            };
            return transfer::serve(as_root, work, sender, receiver).await;
        }
        AgentRequest::Piece(_) => {
            Err(io::Error::new(io::ErrorKind::InvalidInput, "there is no upload"))
        }
        AgentRequest::OpenContext(options) => {
            return context::serve(options, sandbox.clone(), sender, receiver).await;
        }
        AgentRequest::Inspect => inspect(&sandbox).await.map(Report::State),
        AgentRequest::Refresh => sandbox.refresh_files().await.map(done),
        AgentRequest::ReadTmp(known) => tmp::serve_read(&sandbox, known).await.map(Report::Tmp),
        AgentRequest::WriteTmp(changes) => tmp::serve_write(changes).await.map(done),
        AgentRequest::Commands => Ok(Report::Commands(commands.list())),
        AgentRequest::Input(pid, bytes) => tokio::select! {
            written = async { commands.running(pid)?.write(&bytes).await } => written.map(done),
            _ = receiver.receive() => return Ok(()),
        },
        AgentRequest::Signal(pid, signal) => {
            commands.running(pid).and_then(|started| started.signal(signal)).map(done)
        }
        AgentRequest::Resize(pid, window) => {
            commands.running(pid).and_then(|started| started.resize(window)).map(done)
        }
        AgentRequest::Path(request) => paths::serve(request).await.map(Report::Path),
        AgentRequest::Usage => sandbox.limiter.gauges().map(Report::Usage).map_err(Into::into),
    };
    sender.send(&report.unwrap_or_else(refusal)).await
}

async fn inspect(sandbox: &Sandbox) -> io::Result<LinuxState> {
    // In this order, no process can have made a change that neither answer shows.
    let has_processes = sandbox.has_busy_processes()?;
    let mounts = sandbox.mount_paths();
    let changed_paths =
        tokio::task::spawn_blocking(move || overlay::changed_paths(&mounts)).await?;
    Ok(LinuxState { changed_paths, has_processes })
}

fn refusal(error: io::Error) -> Report {
    match (error.raw_os_error(), error.kind()) {
        (Some(number), _) => Report::Refused(number, String::new()),
        (_, io::ErrorKind::InvalidInput) => Report::Refused(libc::EINVAL, error.to_string()),
        (_, io::ErrorKind::Unsupported) => Report::Refused(libc::ENOTSUP, error.to_string()),
        _ => Report::Refused(libc::EIO, error.to_string()),
    }
}

async fn follow(
    reader: io::Result<Reader>,
    mut sender: Sender<Report>,
    mut receiver: Receiver<AgentRequest>,
) -> Result<(), CodecError> {
    let relay = async {
        let mut reader = match reader {
            Ok(reader) => reader,
            Err(error) => return sender.send(&refusal(error)).await,
        };
        let mut report = reader.start();
        while !matches!(report, Report::Exited(_)) {
            sender.send(&report).await?;
            report = reader.next().await;
        }
        sender.send(&report).await
    };
    tokio::select! {
        relayed = relay => relayed,
        _ = receiver.receive() => Ok(()),
    }
}

async fn connect(
    port: u16,
    mut sender: Sender<Report>,
    receiver: Receiver<AgentRequest>,
) -> Result<(), CodecError> {
    // node takes `localhost` to mean the second.
    let connected = match TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await {
        Err(first) => TcpStream::connect((Ipv6Addr::LOCALHOST, port)).await.or(Err(first)),
        connected => connected,
    };
    let mut connection = match connected {
        Ok(connection) => connection,
        Err(error) => return sender.send(&refusal(error)).await,
    };
    connection.set_nodelay(true)?;
    sender.send(&Report::Done).await?;
    let (mut stream, early) = rung_wire::rejoin(sender, receiver);
    connection.write_all(&early).await?;
    Ok(copy_bidirectional(&mut connection, &mut stream).await.map(drop)?)
}
