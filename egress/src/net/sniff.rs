//! Telling what a tunnel carries from its first bytes.

use std::io;
use std::time::Duration;

use rustls::server::Acceptor;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::Io;

/// The most that is read before a decision. A TLS hello is a few KiB.
const MAX_SNIFFED: usize = 64 << 10;
/// How long bytes that could still become a request line are kept from the server.
const HOLD_TIMEOUT: Duration = Duration::from_millis(50);

pub(super) enum Protocol {
    /// TLS, with the name that its hello asks for.
    Tls(Option<String>),
    /// The bytes start as TLS does, but have no hello that can be read.
    BrokenTls,
    Http,
    Other,
}

/// The bytes that crossed a tunnel before its protocol was clear.
#[derive(Default)]
pub(super) struct Sniffer {
    /// The bytes from the guest.
    pub seen: Vec<u8>,
    /// How many of the guest's bytes the server has had.
    pub sent: usize,
    /// The bytes from the server.
    pub greeting: Vec<u8>,
}

impl Sniffer {
    /// Detects the protocol of a tunnel that may carry only HTTP or TLS.
    pub async fn read(&mut self, guest: &mut Io) -> io::Result<Protocol> {
        detect_protocol(guest, &mut self.seen).await
    }

    /// Detects the protocol of a tunnel that may carry anything. The guest may be waiting for the
    /// server to speak, or to answer a few bytes, so those are passed on: never a hello or a whole
    /// request line.
    pub async fn watch(&mut self, guest: &mut Io, server: &mut Io) -> io::Result<Protocol> {
        loop {
            let may_greet = !is_tls(&self.seen);
            tokio::select! {
                protocol = detect_protocol(guest, &mut self.seen) => return match protocol {
                    Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                        Ok(if is_tls(&self.seen) { Protocol::BrokenTls } else { Protocol::Other })
                    }
                    protocol => protocol,
                },
                // No server of HTTP or TLS speaks so early, but to end the connection.
                greeted = server.read_buf(&mut self.greeting), if may_greet => {
                    greeted?;
                    if !is_tls(&self.seen) {
                        return Ok(Protocol::Other);
                    }
                }
                () = tokio::time::sleep(HOLD_TIMEOUT) => {}
            }
            if !is_tls(&self.seen) {
                server.write_all(&self.seen[self.sent..]).await?;
                self.sent = self.seen.len();
            }
        }
    }
}

/// Whether the bytes start a TLS record. Any kind of record counts, since a server may skip others
/// to find a hello.
fn is_tls(seen: &[u8]) -> bool {
    matches!(seen, [20..=24, 3, ..])
}

/// Reads into `seen` until it is clear what the guest speaks. Nothing is lost if this is cancelled.
async fn detect_protocol(guest: &mut Io, seen: &mut Vec<u8>) -> io::Result<Protocol> {
    while seen.len() < 2 {
        more(guest, seen).await?;
    }
    if is_tls(seen) {
        return hello(guest, seen).await;
    }
    let mut line = Line::Blank;
    for next in 0..MAX_SNIFFED {
        if next == seen.len() {
            more(guest, seen).await?;
        }
        line = match (line, seen[next]) {
            (Line::Blank, byte) if is_space(byte) => Line::Blank,
            (Line::Blank | Line::Method, byte) if byte.is_ascii_graphic() => Line::Method,
            (Line::Method, byte) if is_space(byte) && byte != b'\n' => Line::Rest,
            (Line::Blank | Line::Method, _) | (Line::Rest, b'\n') => return Ok(Protocol::Other),
            (Line::Rest, b'/') if ends_with_http(&seen[..next]) => break,
            (Line::Rest, _) => Line::Rest,
        };
    }
    Ok(Protocol::Http)
}

/// How far a request line has come. This is looser than any server, so that what one would take
/// for HTTP is checked as HTTP.
#[derive(Clone, Copy)]
enum Line {
    Blank,
    Method,
    Rest,
}

fn is_space(byte: u8) -> bool {
    matches!(byte, b'\t'..=b'\r' | b' ')
}

fn ends_with_http(text: &[u8]) -> bool {
    text.last_chunk::<4>().is_some_and(|end| end.eq_ignore_ascii_case(b"http"))
}

async fn hello(guest: &mut Io, seen: &mut Vec<u8>) -> io::Result<Protocol> {
    let mut acceptor = Acceptor::default();
    let mut fed = 0;
    while fed < MAX_SNIFFED {
        if fed == seen.len() {
            more(guest, seen).await?;
        }
        let Ok(taken @ 1..) = acceptor.read_tls(&mut &seen[fed..]) else { break };
        fed += taken;
        match acceptor.accept() {
            Ok(Some(accepted)) => {
                return Ok(Protocol::Tls(accepted.client_hello().server_name().map(Into::into)));
            }
            Ok(None) => {}
            Err(_) => break,
        }
    }
    Ok(Protocol::BrokenTls)
}

async fn more(guest: &mut Io, seen: &mut Vec<u8>) -> io::Result<()> {
    seen.reserve(4 << 10);
    match guest.read_buf(seen).await? {
        0 => Err(io::ErrorKind::UnexpectedEof.into()),
        _ => Ok(()),
    }
}
