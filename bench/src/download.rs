//! A large file on loopback, and rung's proxy on a port of its own.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::thread;

use rung_egress::{Access, Gateway, Rule, Settings};

const PIECE: usize = 256 << 10;
const BYTES: usize = 1 << 30;

/// Serves the file until the process ends. A guest does not take the address for its own.
pub fn serve() -> io::Result<SocketAddr> {
    let listener = TcpListener::bind("127.0.0.2:0")?;
    let address = listener.local_addr()?;
    // A client that hangs up reports that itself.
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let _ = answer(stream);
        }
    });
    Ok(address)
}

fn answer(mut stream: TcpStream) -> io::Result<()> {
    BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
    write!(stream, "HTTP/1.1 200 OK\r\nContent-Length: {BYTES}\r\nConnection: close\r\n\r\n")?;
    let piece = vec![b'x'; PIECE];
    (0..BYTES / PIECE).try_for_each(|_| stream.write_all(&piece))
}

/// Serves the proxy until the process ends, on one thread, as the command does.
pub fn proxy(rule: Rule, settings: Settings) -> io::Result<SocketAddr> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?;
    listener.set_nonblocking(true)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let serve = async move {
        let listener = tokio::net::TcpListener::from_std(listener)?;
        let access = Access { rules: vec![rule], max_bytes: u64::MAX, ..Access::default() };
        let gateway = Gateway::new(settings).with_access(access);
        while let Ok((stream, _)) = listener.accept().await {
            gateway.serve(stream).await;
        }
        io::Result::Ok(())
    };
    thread::spawn(move || runtime.block_on(serve));
    Ok(address)
}
