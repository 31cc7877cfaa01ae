//! The way out: each connection to a loopback port becomes a stream to the host's gateway.

mod callers;

use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use rung_wire::layout::GATEWAY_PORT;
use rung_wire::{Caller, Channel};
use tokio::io::{AsyncWriteExt, copy_bidirectional_with_sizes};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use crate::error::{Doing, Result};
use crate::program::Sandbox;

/// The channel's other streams are for agent requests, contexts, and those that are still closing.
const MAX_CONNECTIONS: usize = 32;

pub async fn listen() -> Result<TcpListener> {
    TcpListener::bind((Ipv4Addr::LOCALHOST, GATEWAY_PORT)).await.doing("listen for the gateway")
}

/// Relays the connections of a sandbox's processes for ever.
pub async fn serve_sandbox(listener: &TcpListener, channel: Arc<Channel>, sandbox: Arc<Sandbox>) {
    relay_all(listener, channel, |port| callers::find(&sandbox, port)).await;
}

/// Relays each connection under the name that `find_caller` has for its port. Those over the limit
/// wait in the listener's backlog.
async fn relay_all(
    listener: &TcpListener,
    channel: Arc<Channel>,
    find_caller: impl Fn(u16) -> Option<Caller>,
) {
    let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    // The relays end with the channel.
    let mut relays = JoinSet::new();
    while let Ok(slot) = slots.clone().acquire_owned().await {
        while relays.try_join_next().is_some() {}
        let Ok((connection, peer)) = listener.accept().await else {
            // The kernel is short of memory or descriptors, which passes.
            tokio::time::sleep(Duration::from_millis(50)).await;
            continue;
        };
        let caller = find_caller(peer.port());
        let channel = channel.clone();
        relays.spawn(async move {
            // The program sees a failure as a closed connection.
            let _ = relay(connection, caller, &channel).await;
            drop(slot);
        });
    }
}

async fn relay(
    mut connection: TcpStream,
    caller: Option<Caller>,
    channel: &Channel,
) -> io::Result<()> {
    connection.set_nodelay(true)?;
    let mut stream = channel.open().await?;
    if let Some(caller) = caller {
        stream.write_all(&caller.line()).await?;
    }
    copy_bidirectional_with_sizes(&mut connection, &mut stream, 64 << 10, 256 << 10).await.map(drop)
}

#[cfg(test)]
mod tests {
    use rung_wire::agent::MAX_STREAMS;
    use tokio::io::AsyncReadExt;
    use tokio::time::timeout;

    use super::*;

    #[tokio::test]
    async fn a_connection_over_the_limit_waits_for_another_to_end() {
        let (near, far) = tokio::io::duplex(4096);
        let (_host, mut incoming) = Channel::host(near, MAX_STREAMS);
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
        let address = listener.local_addr().unwrap();
        let guest = Arc::new(Channel::guest(far, MAX_STREAMS).0);
        tokio::spawn(async move { relay_all(&listener, guest, |_| None).await });

        let mut open = Vec::new();
        for _ in 0..MAX_CONNECTIONS {
            let mut client = TcpStream::connect(address).await.unwrap();
            client.write_u8(1).await.unwrap();
            open.push((client, incoming.recv().await.unwrap()));
        }
        let mut late = TcpStream::connect(address).await.unwrap();
        late.write_u8(2).await.unwrap();
        assert!(timeout(Duration::from_millis(100), incoming.recv()).await.is_err());

        open.pop();
        let mut stream = timeout(Duration::from_secs(60), incoming.recv()).await.unwrap().unwrap();
        assert_eq!(stream.read_u8().await.unwrap(), 2);
        stream.write_u8(3).await.unwrap();
        assert_eq!(late.read_u8().await.unwrap(), 3);
    }
}
