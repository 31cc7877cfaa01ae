//! A private `rung serve`, its connections, and what it takes of the host.

use std::fs;
use std::path::Path;
use std::process::Stdio;

use http_body_util::{BodyExt, Full};
use hyper::body::Bytes;
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use rung_scheduler::{Error, Result};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::TcpStream;
use tokio::process::{Child, Command};

/// A private server, which ends when this value is dropped.
pub struct Server {
    process: Child,
    address: String,
    key: String,
    idle: Mutex<Vec<SendRequest<Full<Bytes>>>>,
}

/// What the server and its workers hold.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct Footprint {
    /// Their anonymous and shared memory and their page tables, in MiB.
    pub memory_mib: f64,
    /// The server's own descriptors. A worker can open none.
    pub descriptors: usize,
    /// The server and its children.
    pub processes: usize,
}

impl Server {
    pub async fn start(rung: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Greeting {
            url: String,
            key: String,
        }
        let mut command = Command::new(rung);
        command.args(["serve", "--private"]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = command.spawn().map_err(Error::failed)?;
        let mut line = String::new();
        if let Some(stdout) = process.stdout.take() {
            BufReader::new(stdout).read_line(&mut line).await.map_err(Error::failed)?;
        }
        let Greeting { url, key } =
            serde_json::from_str(&line).map_err(|_| Error::failed("the server did not start"))?;
        Ok(Self { process, address: url.replace("http://", ""), key, idle: Mutex::default() })
    }

    /// Sends a request on an idle connection, or else on a new one.
    pub async fn post(&self, path: &str, body: impl Into<Bytes>) -> Result<Response<Bytes>> {
        let send = async {
            let idle = self.idle.lock().pop();
            let mut connection = match idle.filter(|connection| !connection.is_closed()) {
                Some(connection) => connection,
                None => {
                    let socket = TcpStream::connect(&self.address).await?;
                    socket.set_nodelay(true)?;
                    let (connection, driver) = handshake(TokioIo::new(socket)).await?;
                    tokio::spawn(driver);
                    connection
                }
            };
            let request = Request::post(path).header("host", "rung").header("x-api-key", &self.key);
            connection.ready().await?;
            let (head, body) =
                connection.send_request(request.body(Full::new(body.into()))?).await?.into_parts();
            let response = Response::from_parts(head, body.collect().await?.to_bytes());
            self.idle.lock().push(connection);
            Ok::<_, Box<dyn std::error::Error + Send + Sync>>(response)
        };
        send.await.map_err(|why| Error::failed(format!("a request to the server failed: {why}")))
    }

    pub fn disconnect(&self) {
        self.idle.lock().clear();
    }

    pub fn footprint(&self) -> Footprint {
        let own = self.process.id().unwrap_or(0).to_string();
        let field = |status: &str, name: &str| -> Option<String> {
            Some(
                status
                    .lines()
                    .find_map(|line| line.strip_prefix(name))?
                    .split_whitespace()
                    .next()?
                    .into(),
            )
        };
        let all = fs::read_dir("/proc").into_iter().flatten().flatten();
        let statuses = all.filter_map(|entry| fs::read_to_string(entry.path().join("status")).ok());
        let is_ours = |status: &String| {
            ["Pid:", "PPid:"].iter().any(|name| field(status, name).as_ref() == Some(&own))
        };
        let ours: Vec<_> = statuses.filter(is_ours).collect();
        let sizes = ours
            .iter()
            .flat_map(|status| ["RssAnon:", "RssShmem:", "VmPTE:"].map(|name| field(status, name)));
        Footprint {
            memory_mib: sizes.flatten().flat_map(|kib| kib.parse::<f64>()).sum::<f64>() / 1024.0,
            descriptors: fs::read_dir(format!("/proc/{own}/fd")).map_or(0, Iterator::count),
            processes: ours.len(),
        }
    }
}
