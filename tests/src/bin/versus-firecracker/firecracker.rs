//! Firecracker, at its fastest: transparent huge pages, no jailer, no seccomp and no log. It boots
//! from a file with no API thread, and loads and resumes a snapshot in one request.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use crate::measure::Monitor;
use crate::process::Process;
use crate::{Result, guest};

const CONFIG: &str = "firecracker.json";
const SOCKET: &str = "firecracker.socket";
const MEMORY: &str = "firecracker.memory";
const STATE: &str = "firecracker.state";

pub struct Firecracker {
    program: PathBuf,
}

impl Firecracker {
    pub fn new(program: &Path) -> Result<Self> {
        let config = json!({
            "boot-source": {
                "kernel_image_path": guest::KERNEL,
                "initrd_path": guest::INITRAMFS,
                "boot_args": guest::cmdline(),
            },
            "machine-config": {
                "vcpu_count": 1,
                "mem_size_mib": guest::MEMORY_MIB,
                "huge_pages": "Transparent",
            },
            "drives": [{
                "drive_id": "disk",
                "path_on_host": guest::DISK,
                "is_root_device": false,
                "is_read_only": true,
            }],
            "entropy": {},
        });
        fs::write(CONFIG, config.to_string())?;
        Ok(Self { program: program.into() })
    }

    fn start(&self, arguments: &[&str]) -> Result<Process> {
        // The last process may have left its socket behind.
        let _ = fs::remove_file(SOCKET);
        let mut command = Command::new(&self.program);
        Process::start(command.args(["--no-seccomp", "--level", "Off"]).args(arguments))
    }
}

impl Monitor for Firecracker {
    fn boot(&self) -> Result<Process> {
        self.start(&["--no-api", "--config-file", CONFIG])
    }

    fn boot_to_save(&self) -> Result<Process> {
        self.start(&["--api-sock", SOCKET, "--config-file", CONFIG])
    }

    fn pause(&self, process: &mut Process) -> Result<()> {
        succeeds(send(process, "PATCH /vm", &json!({"state": "Paused"}))?)
    }

    fn save(&self, mut process: Process) -> Result<()> {
        let files = json!({"snapshot_path": STATE, "mem_file_path": MEMORY});
        succeeds(send(&mut process, "PUT /snapshot/create", &files)?)
    }

    /// The answer is not awaited, as the guest may speak first. After a failure the process ends.
    fn restore(&self) -> Result<Process> {
        let mut process = self.start(&["--api-sock", SOCKET])?;
        let memory = json!({"backend_type": "File", "backend_path": MEMORY});
        let load = json!({"snapshot_path": STATE, "mem_backend": memory, "resume_vm": true});
        process.connection = Some(send(&mut process, "PUT /snapshot/load", &load)?);
        Ok(process)
    }
}

/// Sends a request as soon as the process listens.
fn send(process: &mut Process, request: &str, body: &Value) -> Result<UnixStream> {
    let body = body.to_string();
    let text = format!("{request} HTTP/1.1\r\nContent-Length: {}\r\n\r\n{body}", body.len());
    while process.child.try_wait()?.is_none() {
        if let Ok(mut socket) = UnixStream::connect(SOCKET) {
            socket.write_all(text.as_bytes())?;
            return Ok(socket);
        }
        thread::sleep(Duration::from_millis(1));
    }
    Err(format!("Firecracker ended before `{request}`").into())
}

fn succeeds(socket: UnixStream) -> Result<()> {
    let mut reader = BufReader::new(socket);
    let answer = String::from_utf8_lossy(reader.fill_buf()?);
    if answer.starts_with("HTTP/1.1 204") {
        Ok(())
    } else {
        Err(format!("Firecracker answered: {answer}").into())
    }
}
