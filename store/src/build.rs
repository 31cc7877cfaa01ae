//! One build in progress: its folders, its log and its child processes.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::Duration;

use crate::store::Mirrors;
use crate::{Error, PathContext, Result};

const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Receives the progress of set-up, and can cancel it.
pub trait Progress: Send + Sync {
    /// Called when the build of `title` reaches `step`.
    fn step(&self, title: &str, step: &str);

    /// Called when `title` has been built.
    fn done(&self, _title: &str) {}

    /// Whether to stop the build. This is asked many times a second.
    fn cancelled(&self) -> bool {
        false
    }
}

/// A [`Progress`] that shows nothing and never cancels.
#[derive(Debug, Clone, Copy)]
pub struct Silent;

impl Progress for Silent {
    fn step(&self, _: &str, _: &str) {}
}

/// The folders, log and commands with which a recipe builds its entry.
pub struct Build<'a> {
    work: PathBuf,
    out: PathBuf,
    log_path: PathBuf,
    log: File,
    title: &'a str,
    pub(crate) mirrors: &'a Mirrors,
    progress: &'a dyn Progress,
}

impl<'a> Build<'a> {
    pub(crate) fn start(
        folder: &Path,
        log_path: PathBuf,
        title: &'a str,
        mirrors: &'a Mirrors,
        progress: &'a dyn Progress,
    ) -> Result<Self> {
        let work = folder.join("work");
        let out = folder.join("out");
        for path in [&work, &out] {
            fs::create_dir_all(path).at("create", path)?;
        }
        File::create(&log_path).at("create", &log_path)?;
        let log = File::options().append(true).open(&log_path).at("open", &log_path)?;
        Ok(Self { work, out, log_path, log, title, mirrors, progress })
    }

    /// Returns a work folder, which starts empty and is removed after the build.
    pub fn work(&self) -> &Path {
        &self.work
    }

    /// Returns the folder that becomes the cache entry.
    pub fn out(&self) -> &Path {
        &self.out
    }

    /// Returns the Python index that the operator has named, if any.
    pub fn pip_index(&self) -> Option<&str> {
        self.mirrors.pip_index.as_deref()
    }

    /// Reports a step, such as "compiling CPython", or fails if set-up has been cancelled.
    pub fn step(&self, step: &str) -> Result<()> {
        if self.progress.cancelled() {
            return Err(Error::Interrupted);
        }
        tracing::debug!(title = self.title, step, "build step");
        self.progress.step(self.title, step);
        writeln!(&self.log, "==> {step}").at("write", &self.log_path)
    }

    /// Does long work that cannot be interrupted on a thread of its own, which is left to finish
    /// alone if set-up is cancelled.
    pub fn compute<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T> {
        let worker = thread::spawn(work);
        while !worker.is_finished() {
            if self.progress.cancelled() {
                return Err(Error::Interrupted);
            }
            thread::sleep(POLL_INTERVAL);
        }
        Ok(worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    }

    /// Writes a file, and the folders that lead to it.
    pub fn write(&self, path: impl AsRef<Path>, bytes: impl AsRef<[u8]>) -> Result<()> {
        let path = path.as_ref();
        if let Some(parent) = path.parent() {
            fs::create_dir_all(parent).at("create", parent)?;
        }
        fs::write(path, bytes).at("write", path)
    }

    /// Fails, with a hint that names the Debian `package`, unless `program` is on the `PATH`.
    pub fn require(&self, program: &str, package: &str) -> Result<()> {
        if which::which(program).is_ok() {
            return Ok(());
        }
        Err(Error::MissingTool { program: program.into(), package: package.into() })
    }

    /// Runs a command as one step, with its output in the log. It runs in [`work`](Self::work)
    /// unless it names a folder. Nothing that it starts outlives the call, or rung.
    pub fn run(&self, step: &str, command: &mut Command) -> Result<()> {
        self.step(step)?;
        self.supervise(step, command, &self.log)
    }

    /// Runs a command as [`run`](Self::run) does, but as part of the current step, and returns its
    /// standard output.
    pub fn output(&self, step: &str, command: &mut Command) -> Result<String> {
        let path = self.work.join(".output");
        self.supervise(step, command, &File::create(&path).at("create", &path)?)?;
        fs::read_to_string(&path).at("read", &path)
    }

    fn supervise(&self, step: &str, command: &mut Command, stdout: &File) -> Result<()> {
        let start = self.log.metadata().at("read", &self.log_path)?.len();
        let group = ProcessGroup::new().at("start", "sh")?;
        if command.get_current_dir().is_none() {
            command.current_dir(&self.work);
        }
        let mut child = command
            .env("LC_ALL", "C.UTF-8")
            .stdin(Stdio::null())
            .stdout(stdout.try_clone().at("open", &self.log_path)?)
            .stderr(self.log.try_clone().at("open", &self.log_path)?)
            .process_group(group.id())
            .spawn()
            .at("start", command.get_program())?;
        let status = loop {
            match child.try_wait().at("wait for", command.get_program())? {
                Some(status) => break status,
                None if self.progress.cancelled() => {
                    drop(group);
                    let _ = child.wait();
                    return Err(Error::Interrupted);
                }
                None => thread::sleep(POLL_INTERVAL),
            }
        };
        if status.success() {
            return Ok(());
        }
        let tail = self.tail(start).unwrap_or_else(|| format!("  {status}"));
        Err(Error::Step { step: step.into(), tail, log: self.log_path.clone() })
    }

    /// Returns the last lines that the log gained after byte `start`, indented.
    fn tail(&self, start: u64) -> Option<String> {
        let mut log = File::open(&self.log_path).ok()?;
        let mut bytes = Vec::new();
        log.seek(SeekFrom::Start(start)).and_then(|_| log.read_to_end(&mut bytes)).ok()?;
        let text = String::from_utf8_lossy(&bytes);
        let mut lines: Vec<_> =
            text.lines().rev().take(8).map(|line| format!("  {line}")).collect();
        lines.reverse();
        (!lines.is_empty()).then(|| lines.join("\n"))
    }
}

/// A process group that is killed when this value is dropped or rung dies. Its leader waits for a
/// pipe from rung to close, then kills the group.
struct ProcessGroup(Child);

impl ProcessGroup {
    fn new() -> std::io::Result<Self> {
        let mut leader = Command::new("sh");
        leader.args(["-c", include_str!("group_leader.sh")]).process_group(0);
        leader.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().map(Self)
    }

    fn id(&self) -> i32 {
        self.0.id().cast_signed()
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        // Waiting closes the pipe first.
        let _ = self.0.wait();
    }
}
