//! Runs the lab's machine on QEMU's software emulation, and reads what it says on its serial ports.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use rung_store::PathContext;

use super::{Error, Output, Result, path_of, tool, unnamed_file};

/// Mitigations guard nothing here and are costly to emulate. The timer check can fail on a busy host.
const CMDLINE: &str = "console=ttyS0 quiet panic=-1 mitigations=off no_timer_check";
/// A lone CPU that misses a one-shot timer's interrupt has nothing else to wake it.
const PERIODIC_TIMER: &str = "nohz=off highres=off";

pub struct Machine {
    pub kernel: PathBuf,
    pub initramfs: File,
    pub disk: File,
    pub cpus: u8,
    pub memory_mib: u32,
}

impl Machine {
    pub fn run(&self, scratch: &Path, timeout: Duration) -> Result<Output> {
        let file = || unnamed_file(scratch);
        let console = file()?;
        let output = file()?;
        let status = file()?;
        let complaints = file()?;
        let mut command = self.command()?;
        // These become ttyS0, ttyS1 and ttyS2.
        for port in [&console, &output, &status] {
            command.arg("-serial").arg(format!("file:{}", path_of(port)));
        }
        command.stdin(Stdio::null()).stdout(Stdio::null());
        command.stderr(complaints.try_clone().at("open a file in", scratch)?);
        let finished = Running(command.spawn().at("start", "QEMU")?).ends_within(timeout)?;

        let text = read(&output)?;
        if let Ok(status) = read(&status)?.trim().parse() {
            return Ok(Output { status, text });
        }
        let complaints = read(&complaints)?;
        let console = read(&console)?;
        let logs = format!("--- QEMU\n{complaints}--- console\n{console}--- command\n{text}");
        Err(if finished { Error::Stopped { logs } } else { Error::Timeout { timeout, logs } })
    }

    fn command(&self) -> Result<Command> {
        let cmdline = format!("{CMDLINE} {}", if self.cpus == 1 { PERIODIC_TIMER } else { "" });
        // The kernel kills QEMU if this thread dies without dropping it.
        let mut command = Command::new(tool("setpriv", "util-linux")?);
        command
            .args(["--pdeathsig", "KILL"])
            .arg(tool("qemu-system-x86_64", "qemu-system-x86")?)
            .args(["-accel", "tcg", "-machine", "q35", "-cpu", "max"])
            .args(["-smp", &self.cpus.to_string(), "-m", &self.memory_mib.to_string()])
            .args(["-nodefaults", "-no-user-config", "-no-reboot", "-display", "none"])
            .arg("-kernel")
            .arg(&self.kernel)
            .args(["-initrd", &path_of(&self.initramfs), "-append", &cmdline, "-drive"])
            .arg(format!("file={},format=raw,if=virtio,cache=unsafe", path_of(&self.disk)))
            .args(["-device", "virtio-rng-pci"]);
        Ok(command)
    }
}

fn read(file: &File) -> Result<String> {
    let path = path_of(file);
    Ok(String::from_utf8_lossy(&fs::read(&path).at("read", &path)?).into_owned())
}

/// A process that does not outlive this value.
struct Running(Child);

impl Running {
    fn ends_within(mut self, timeout: Duration) -> Result<bool> {
        let start = Instant::now();
        while self.0.try_wait().at("wait for", "QEMU")?.is_none() {
            if start.elapsed() > timeout {
                return Ok(false);
            }
            thread::sleep(Duration::from_millis(50));
        }
        Ok(true)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
