//! Plays a guest that writes anything into the host's end of a channel. The fuzzer shares this.

use std::time::Duration;

use rung_wire::{Channel, FromGuest, Incoming, Stream, ToGuest, split};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::time::{sleep, timeout};

const MAX_STREAMS: usize = 4;
const WINDOW: usize = 256 << 10;
/// The clock is simulated, and moves only when every task waits. So these measure no real time.
const IDLE: Duration = Duration::from_secs(1);
const FOREVER: Duration = Duration::from_secs(1 << 24);

/// The header of a yamux frame.
pub fn header(kind: u8, flags: u8, stream: u8, length: u32) -> Vec<u8> {
    [[0, kind, 0, flags], [0, 0, 0, stream], length.to_be_bytes()].concat()
}

/// The guest's writes. Bare bytes would seldom get past a header, so most steps make a frame.
fn writes(input: &[u8]) -> Vec<Vec<u8>> {
    let mut writes = Vec::new();
    let mut rest = input;
    let mut large = 0;
    while let Some((&[step, flags, stream, size], after)) = rest.split_first_chunk() {
        let flags = flags % 16;
        let stream = stream % 12;
        let (body, beyond) = after.split_at(after.len().min(size.into()));
        let length = u32::try_from(body.len()).unwrap();
        let power = (1_u32 << (size % 32)).wrapping_add_signed(i32::from(size / 32 % 3) - 1);
        let (write, unread) = match step % 8 {
            0 => (body.to_vec(), beyond),
            1 => ([&header(0, flags, stream, length)[..], body].concat(), beyond),
            2 | 3 => {
                let message = [&length.to_le_bytes(), body].concat();
                ([header(0, 0, 1, length + 4), message].concat(), beyond)
            }
            4 if large < 8 => {
                large += 1;
                let length = power.min(300_000);
                ([header(0, flags, stream, length), vec![0; length as usize]].concat(), after)
            }
            5 => (header(1, flags, stream, power), after),
            6 => (header(step / 8 % 5, flags, stream, size.into()), after),
            _ => (Vec::new(), after),
        };
        writes.push(write);
        rest = unread;
    }
    writes
}

async fn guest(pipe: DuplexStream, writes: Vec<Vec<u8>>, reads: bool) {
    let (mut reader, mut writer) = tokio::io::split(pipe);
    let reading = tokio::spawn(async move {
        if reads {
            let _ = tokio::io::copy(&mut reader, &mut tokio::io::sink()).await;
        }
    });
    for bytes in writes {
        if bytes.is_empty() {
            sleep(IDLE).await;
        } else if !matches!(timeout(IDLE, writer.write_all(&bytes)).await, Ok(Ok(()))) {
            break;
        }
    }
    sleep(IDLE).await;
    reading.abort();
}

/// Answers each message on a sandbox's stream, and counts them.
async fn converse(stream: Stream) -> usize {
    let (mut sender, mut receiver) = split::<ToGuest, FromGuest>(stream);
    let mut count = 0;
    while let Ok(Some(_)) = receiver.receive().await {
        count += 1;
        let _ = sender.send(&ToGuest::Stdin(vec![0; 20_000])).await;
    }
    count
}

/// Echoes the guest's streams, or else leaves them unread until the channel has closed.
async fn serve(mut incoming: Incoming, echoes: bool) {
    let mut echoing = Vec::new();
    let mut unread = Vec::new();
    while let Some(stream) = incoming.recv().await {
        if echoes {
            let (mut from, mut to) = tokio::io::split(stream);
            echoing.push(tokio::spawn(async move { tokio::io::copy(&mut from, &mut to).await }));
        } else {
            unread.push(stream);
        }
    }
    assert!(unread.len() <= MAX_STREAMS, "{} streams are open", unread.len());
    for mut stream in unread {
        let mut bytes = Vec::new();
        let _ = stream.read_to_end(&mut bytes).await;
        assert!(bytes.len() <= WINDOW, "a stream buffered {} bytes", bytes.len());
    }
    for task in echoing {
        let _ = task.await.unwrap();
    }
}

/// Panics unless the host keeps its bounds, and all of it ends once the pipe has closed. Returns the
/// number of messages that got through.
pub fn run(input: &[u8]) -> usize {
    let Some((&options, input)) = input.split_first() else { return 0 };
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_time().start_paused(true).build().unwrap().block_on(async {
        let (near, far) = tokio::io::duplex(if options & 1 == 0 { 64 << 10 } else { 1021 });
        let (channel, incoming) = Channel::host(near, MAX_STREAMS);
        let conversation = tokio::spawn(converse(channel.open().await.unwrap()));
        let gateway = tokio::spawn(serve(incoming, options & 2 == 0));
        guest(far, writes(input), options & 4 == 0).await;
        timeout(FOREVER, gateway).await.expect("a guest's stream never ended").unwrap();
        assert!(channel.is_closed() && channel.open().await.is_err());
        timeout(FOREVER, conversation).await.expect("the sandbox's stream never ended").unwrap()
    })
}
