//! A web server on loopback, and a package index for it to serve.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::{fs, thread};

use crate::rung::TESTS;

const WHEEL: &str = "rungdemo-1.0-cp313-abi3-linux_x86_64.whl";

/// Serves until the tests end.
pub struct Server {
    pub url: String,
    requests: Arc<Mutex<Vec<String>>>,
    is_broken: Arc<AtomicBool>,
}

impl Server {
    /// `answer` returns the body for a path, or nothing for a 404.
    pub fn start(answer: impl Fn(&str) -> Option<Vec<u8>> + Send + 'static) -> Self {
        Self::start_on("127.0.0.1", answer)
    }

    pub fn start_on(
        address: &str,
        answer: impl Fn(&str) -> Option<Vec<u8>> + Send + 'static,
    ) -> Self {
        let listener = TcpListener::bind((address, 0)).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let requests = Arc::new(Mutex::new(Vec::new()));
        let is_broken = Arc::new(AtomicBool::new(false));
        let log = requests.clone();
        let hangs_up = is_broken.clone();
        thread::spawn(move || {
            let streams = listener.incoming().map(Result::unwrap);
            for stream in streams.filter(|_| !hangs_up.load(Ordering::Relaxed)) {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                let Some(path) = head.first().and_then(|line| line.split(' ').nth(1)) else {
                    continue;
                };
                log.lock().unwrap().push(path.to_owned());
                let (status, body) =
                    answer(path).map_or(("404 Not Found", Vec::new()), |body| ("200 OK", body));
                let length = body.len();
                let head = format!(
                    "HTTP/1.1 {status}\r\nContent-Type: text/html\r\nContent-Length: {length}\r\n\
                     Connection: close\r\n\r\n"
                );
                let _ = (&stream).write_all(&[head.into_bytes(), body].concat());
            }
        });
        Self { url, requests, is_broken }
    }

    /// An index whose one package, `rungdemo`, is a native extension.
    pub fn package_index() -> Self {
        let wheel = fs::read(wheel()).unwrap();
        let mut server = Self::start(move |path| match path {
            "/simple/rungdemo/" => Some(format!("<a href=\"/files/{WHEEL}\">{WHEEL}</a>").into()),
            _ => (path.strip_prefix("/files/") == Some(WHEEL)).then(|| wheel.clone()),
        });
        server.url += "/simple/";
        server
    }

    /// The index's host and port.
    pub fn address(&self) -> &str {
        self.url.split('/').nth(2).unwrap()
    }

    /// Makes it hang up on everyone.
    pub fn break_down(&self) {
        self.is_broken.store(true, Ordering::Relaxed);
    }

    /// The paths that were asked for.
    pub fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }
}

/// The wheel, compiled once. The lab has no compiler, and is given it at this path.
pub fn wheel() -> &'static Path {
    static PATH: OnceLock<PathBuf> = OnceLock::new();
    PATH.get_or_init(|| {
        let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(WHEEL);
        if !rung_tests::lab::inside() {
            let script = Path::new(TESTS).join("fixtures/make_wheel.py");
            assert!(Command::new("python3").arg(script).arg(&path).status().unwrap().success());
        }
        path
    })
}
