//! rung's child processes, from both sides. Each is this same program with a hidden first argument.

use std::env;
use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use rung_jail::{Budget, Cgroup, Handover, LayerKind, Profile};
use rung_wire::Channel;
use rustix::process::{Pid, Resource, Rlimit, Signal, kill_process, setrlimit};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::sync::{Notify, watch};
use tokio::time::timeout;

use crate::error::Doing;
use crate::sandbox::printable;
use crate::{Error, Layer, Result, javascript, native, vm, wasi, wasm};

const MARKER: &str = "--rung-child";
/// The bytes of a child's stderr, or of a guest's console, that are kept for an error message.
const TAIL: usize = 2048;
/// How long a child that has closed its channel may take to exit by itself.
const LAST_WORDS: Duration = Duration::from_millis(500);
/// How long a child may take to end the processes that it has started.
const WINDING_UP: Duration = Duration::from_secs(5);

/// The socket that carries a child's channel.
pub(crate) type Pipe = BufReader<tokio::net::UnixStream>;

/// A kind of child.
#[derive(Clone, Copy)]
pub(crate) struct Role {
    /// Its argument, and its name in `ps`.
    pub name: &'static std::ffi::CStr,
    /// What error messages call it.
    pub title: &'static str,
    pub main: fn(Vec<OsString>) -> Result<()>,
}

/// Enters a jail, only to show that it can.
const PROBE: Role = Role {
    name: c"rung-probe",
    title: "the jail's probe",
    main: |_| {
        let [parent] = rung_jail::inherit()?;
        enter_jail(&parent.into(), &Profile::monitor(&[]))
    },
};

/// Becomes one of rung's child processes, and never returns, if this process was started as one.
///
/// A program that runs jobs must call this first thing in `main`.
pub fn child_main() {
    let mut arguments = env::args_os().skip(1);
    if arguments.next().is_none_or(|first| first != MARKER) {
        return;
    }
    let name = arguments.next().unwrap_or_default();
    let roles = [
        PROBE,
        wasm::WORKER,
        vm::MONITOR,
        vm::EMULATOR,
        native::LAUNCHER,
        javascript::PARSER,
        wasi::COMPILER,
        wasi::RUNNER,
    ];
    let result = match roles.iter().find(|role| role.name.to_bytes() == name.as_encoded_bytes()) {
        Some(role) => {
            let _ = rustix::thread::set_name(role.name);
            (role.main)(arguments.collect())
        }
        None => Err(rung_jail::Error::NotAChild.into()),
    };
    if let Err(error) = &result {
        eprintln!("{error}");
    }
    std::process::exit(result.is_err().into());
}

/// A program in one of the absolute folders of the `PATH`, or else in one of `others`.
pub(crate) fn find_program(name: &str, others: &[&str]) -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = env::split_paths(&path).filter(|folder| folder.is_absolute());
    folders.chain(others.iter().map(PathBuf::from)).map(|it| it.join(name)).find(|it| it.is_file())
}

/// In a child: enters the jail, and tells the parent how that went.
pub(crate) fn enter_jail(parent: &UnixStream, profile: &Profile) -> Result<()> {
    let entered = rung_jail::enter(profile);
    rung_jail::write_report(parent, &entered)?;
    Ok(entered.map(drop)?)
}

/// In a child: caps its private memory, for hosts that give it no cgroup.
pub(crate) fn limit_memory(bytes: u64) {
    let _ = setrlimit(Resource::Data, Rlimit { current: Some(bytes), maximum: Some(bytes) });
}

/// Knows whether any child process or build is still going.
#[derive(Clone, Default)]
pub struct Children {
    running: watch::Sender<()>,
    /// A wasm worker that was started before any job asked for one.
    early: Arc<Mutex<Option<Started>>>,
}

/// A child that waits for its descriptors.
struct Started(tokio::process::Child, Handover);

impl Started {
    fn new(role: Role, arguments: &[OsString]) -> Result<Self> {
        let (mut command, handover) = rung_jail::command_ahead("/proc/self/exe")?;
        command.arg0("rung").arg(MARKER).arg(&*role.name.to_string_lossy()).args(arguments);
        let process = tokio::process::Command::from(command).spawn();
        Ok(Self(process.doing(&format!("start {}", role.title))?, handover))
    }
}

impl Children {
    /// Waits until every child that has been dropped is gone, and every build has returned.
    pub async fn gone(&self) {
        self.end_early().await;
        self.running.closed().await;
    }

    /// Has the kernel load a wasm worker's program, while this process prepares its first job.
    pub fn expect_a_worker(&self) {
        let mut early = self.early.lock().unwrap_or_else(PoisonError::into_inner);
        if early.is_none() {
            // The job that needs a worker will tell of a failure.
            *early = Started::new(wasm::WORKER, &[]).ok();
        }
    }

    async fn end_early(&self) {
        if let Some(Started(mut process, _)) = self.take_early() {
            let _ = process.kill().await;
        }
    }

    fn take_early(&self) -> Option<Started> {
        let mut early = self.early.lock().unwrap_or_else(PoisonError::into_inner).take()?;
        matches!(early.0.try_wait(), Ok(None)).then_some(early)
    }

    /// The layers of the jail that this host lacks.
    pub async fn probe_jail(&self) -> Result<Vec<Layer>> {
        let budget = Budget { memory: 256 << 20, threads: 16, cpus: 1 };
        Ok(self.spawn(PROBE, &[], Vec::new(), budget).await?.0.weakened)
    }

    /// Holds up [`gone`](Self::gone) until the result is dropped.
    pub(crate) fn hold(&self) -> watch::Receiver<()> {
        self.running.subscribe()
    }

    /// Starts a child, whose first descriptor is the channel, and waits until it is in its jail.
    pub(crate) async fn spawn(
        &self,
        role: Role,
        arguments: &[OsString],
        files: Vec<OwnedFd>,
        budget: Budget,
    ) -> Result<(Child, Pipe)> {
        let start = format!("start {}", role.title);
        let (ours, theirs) = UnixStream::pair().doing(&start)?;
        let early = (role.name == wasm::WORKER.name).then(|| self.take_early()).flatten();
        // Only the parser comes before a worker.
        if role.name != javascript::PARSER.name {
            self.end_early().await;
        }
        let Started(process, handover) = early.map_or_else(|| Started::new(role, arguments), Ok)?;
        handover.give([theirs.into()].into_iter().chain(files).collect())?;
        let cgroup = process.id().and_then(|id| Cgroup::confine(id, budget));
        let (has_cgroup, forks) = (cgroup.is_some(), role.name == native::LAUNCHER.name);

        let (kill, (ended, last_words)) = (Arc::new(Notify::new()), watch::channel(None));
        let supervisor = Supervisor { title: role.title, kill: kill.clone(), last_words };
        let running = self.hold();
        tokio::spawn(async move {
            let mut words = supervise(process, &kill, forks).await;
            if cgroup.is_some_and(|cgroup| cgroup.ran_out_of_memory()) {
                words += "\n  it went over its cgroup's memory limit";
            }
            ended.send_replace(Some(words));
            drop(running);
        });

        ours.set_nonblocking(true).doing(&start)?;
        let mut pipe = BufReader::new(tokio::net::UnixStream::from_std(ours).doing(&start)?);
        // Processes that it started before it was moved would stay outside the cgroup.
        if forks && pipe.write_u8(0).await.is_err() {
            return Err(supervisor.lost().await);
        }
        let mut line = Vec::new();
        let read = (&mut pipe).take(1 << 16).read_until(b'\n', &mut line).await;
        if read.is_err() || line.is_empty() {
            return Err(supervisor.lost().await);
        }
        let mut weakened = rung_jail::read_report(&line[..])?;
        if forks && !has_cgroup {
            let cause = Cgroup::check().err().unwrap_or_else(|| "the kernel refused one".into());
            weakened.push(Layer { kind: LayerKind::Cgroups, cause });
        }
        Ok((Child { weakened, supervisor }, pipe))
    }
}

/// A child, and a channel to it.
pub(crate) struct Link {
    pub child: Arc<Child>,
    pub channel: Channel,
}

/// A running child, in its jail. Dropping it kills it.
pub(crate) struct Child {
    pub weakened: Vec<Layer>,
    supervisor: Supervisor,
}

impl Child {
    pub fn kill(&self) {
        self.supervisor.kill.notify_one();
    }

    /// Kills the child, and waits until it is gone.
    pub async fn end(&self) {
        self.stop("was ended").await;
    }

    /// Whether it has exited, or does so within a moment.
    pub async fn ends_soon(&self) -> bool {
        self.supervisor.ends_soon().await
    }

    /// The error for a child that has closed its channel.
    pub async fn lost(&self) -> Error {
        self.supervisor.lost().await
    }

    /// Kills the child, and gives an error that says that it `did` something.
    pub async fn stop(&self, did: &str) -> Error {
        self.supervisor.stop(did).await
    }
}

/// The handle on the task that owns the process.
struct Supervisor {
    title: &'static str,
    kill: Arc<Notify>,
    last_words: watch::Receiver<Option<String>>,
}

impl Supervisor {
    async fn ends_soon(&self) -> bool {
        timeout(LAST_WORDS, self.last_words.clone().wait_for(Option::is_some)).await.is_ok()
    }

    async fn lost(&self) -> Error {
        self.ends_soon().await;
        self.stop("stopped unexpectedly").await
    }

    async fn stop(&self, did: &str) -> Error {
        self.kill.notify_one();
        let mut last_words = self.last_words.clone();
        let words = last_words.wait_for(Option::is_some).await.ok().and_then(|words| words.clone());
        Error::failed(format!("{} {did}{}", self.title, words.unwrap_or_default()))
            .hint("`rung doctor` checks this host")
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        self.kill.notify_one();
    }
}

/// Drains the child's stderr until it exits or must be killed, reaps it, and says how it ended.
/// One that `forks` is first asked to end its own processes.
async fn supervise(mut process: tokio::process::Child, kill: &Notify, forks: bool) -> String {
    let mut tail = Vec::new();
    let mut stderr = process.stderr.take();
    let drain = async {
        while let Some(stderr) = &mut stderr
            && stderr.read_buf(&mut tail).await.is_ok_and(|count| count > 0)
        {
            tail.drain(..tail.len().saturating_sub(TAIL));
            tail.reserve(TAIL);
        }
    };
    let status = tokio::select! {
        status = async { drain.await; process.wait().await } => status.ok(),
        () = kill.notified() => None,
    };
    if let Some(id) = process.id().filter(|_| forks).and_then(|id| Pid::from_raw(id.cast_signed()))
    {
        let _ = kill_process(id, Signal::TERM);
        let _ = timeout(WINDING_UP, process.wait()).await;
    }
    let _ = process.kill().await;
    let text = String::from_utf8_lossy(&tail);
    let lines = text.lines().filter(|line| !line.trim().is_empty());
    let mut words = status.map(|status| format!(" ({status})")).unwrap_or_default();
    words.extend(lines.map(|line| format!("\n  {}", printable(line.trim_end(), TAIL))));
    words
}
