//! The child's side of every test, and the parent's handle on it.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::fd::{AsFd, FromRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::{Child, ExitCode, ExitStatus};
use std::time::Duration;
use std::{env, thread};

use rung_jail::{Layer, Profile};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::host::Host;
use crate::{enclosure, lifecycle, memory, probes, qemu, snapshot, work};

/// The longest that a test waits for a child, and that an idle child lives.
pub const CHILD_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Role {
    /// Does not enter the jail.
    Free,
    Worker,
    Monitor,
    /// Runs this binary in QEMU's place.
    Emulator,
}

pub const JAILED: [Role; 3] = [Role::Worker, Role::Monitor, Role::Emulator];

#[derive(Clone, Serialize, Deserialize)]
pub enum Task {
    Idle,
    Describe,
    Work,
    Probe(probes::Targets),
    CallAsI386,
    EnterWithAThread,
    ExecUnconfined,
    InheritAgain,
    /// Starts a child that tries to outlive it.
    Parent(Role),
    Cling,
    /// Becomes process 1 of an enclosure with this root, and makes the probes there.
    Enclose(PathBuf, probes::Targets),
    Qemu {
        kernel: PathBuf,
    },
    /// Becomes a QEMU that can be saved or restored.
    Migrate {
        kernel: PathBuf,
        memory: snapshot::Memory,
    },
    /// Tries to change the memory file on stdin, and the file `other`.
    Tamper {
        other: PathBuf,
    },
}

#[derive(Serialize, Deserialize)]
pub struct Order {
    role: Role,
    host: Host,
    task: Task,
    after_exec: bool,
}

impl Order {
    pub fn new(role: Role, host: Host, task: Task) -> Self {
        Self { role, host, task, after_exec: false }
    }

    pub fn from_arguments() -> Option<Self> {
        let mut arguments = env::args().skip(1);
        (arguments.next()? == "child")
            .then(|| serde_json::from_str(&arguments.next().unwrap()).unwrap())
    }

    pub fn arguments(&self) -> [String; 2] {
        ["child".into(), serde_json::to_string(self).unwrap()]
    }

    /// Starts a child that has `channel` as descriptor 3, and `files` after it.
    pub fn spawn(&self, channel: UnixStream, files: Vec<OwnedFd>) -> Child {
        let descriptors = [channel.into()].into_iter().chain(files).collect();
        let mut command = rung_jail::command("/proc/self/exe", descriptors).unwrap();
        command.args(self.arguments()).spawn().unwrap()
    }
}

/// A running child, which is killed on drop.
pub struct Running {
    pub process: Child,
    pub channel: BufReader<UnixStream>,
}

impl Running {
    pub fn start(role: Role, host: Host, task: Task) -> Self {
        Self::with_files(role, host, task, vec![tempfile::tempfile().unwrap().into()])
    }

    pub fn with_files(role: Role, host: Host, task: Task, files: Vec<OwnedFd>) -> Self {
        let (ours, theirs) = UnixStream::pair().unwrap();
        ours.set_read_timeout(Some(CHILD_TIMEOUT)).unwrap();
        let process = Order::new(role, host, task).spawn(theirs, files);
        Self { process, channel: BufReader::new(ours) }
    }

    pub fn report(&mut self) -> rung_jail::Result<Vec<Layer>> {
        rung_jail::read_report(&mut self.channel)
    }

    pub fn entered(mut self) -> Self {
        if let Err(error) = self.report() {
            panic!("{error}: {}", self.stderr());
        }
        self
    }

    pub fn answer<T: DeserializeOwned>(&mut self) -> T {
        let mut line = String::new();
        let read = self.channel.read_line(&mut line);
        assert!(matches!(read, Ok(1..)), "no answer ({read:?}): {}", self.stderr());
        serde_json::from_str(&line).unwrap()
    }

    pub fn status(&mut self) -> ExitStatus {
        self.process.wait().unwrap()
    }

    /// Ends the child, and returns its standard error.
    pub fn stderr(&mut self) -> String {
        self.process.kill().unwrap();
        let mut text = String::new();
        self.process.stderr.take().unwrap().read_to_string(&mut text).unwrap();
        text
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.status();
    }
}

pub fn run(order: &Order) -> ExitCode {
    match run_order(order) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}

fn run_order(order: &Order) -> rung_jail::Result<()> {
    if order.after_exec {
        // SAFETY: `exec` left these two open, and nothing else in this program owns them.
        let (channel, file) = unsafe { (UnixStream::from_raw_fd(3), File::from_raw_fd(4)) };
        perform(order, channel, &file);
        return Ok(());
    }
    order.host.imitate();
    match &order.task {
        Task::Enclose(root, targets) => return enclosure::run(root, targets),
        Task::Qemu { kernel } => return qemu::run(kernel),
        Task::Migrate { kernel, memory } => return snapshot::run(kernel, *memory),
        _ => {}
    }
    let [channel, file] = rung_jail::inherit()?;
    let channel = UnixStream::from(channel);
    let file = File::from(file);
    if matches!(order.task, Task::Work) {
        work::prepare();
    }
    let tampers = matches!(order.task, Task::Tamper { .. });
    if tampers {
        rustix::stdio::dup2_stdin(&file).unwrap();
    }
    let mut profile = match order.role {
        Role::Free => {
            perform(order, channel, &file);
            return Ok(());
        }
        Role::Worker => Profile::worker(),
        Role::Monitor => Profile::monitor(&[libc::FIONREAD]),
        Role::Emulator => Profile::emulator("/proc/self/exe", [""; 0]),
    };
    if tampers {
        profile = profile.with_memory_on_stdin();
    }
    let entered = rung_jail::enter(&profile);
    rung_jail::write_report(&channel, &entered)?;
    entered?;
    if order.role == Role::Emulator {
        let next = Order { after_exec: true, task: order.task.clone(), ..*order };
        return Err(rung_jail::exec(next.arguments(), &[channel.as_fd(), file.as_fd()]));
    }
    perform(order, channel, &file);
    Ok(())
}

fn perform(order: &Order, channel: UnixStream, file: &File) {
    match &order.task {
        Task::Idle => {
            // SAFETY: this takes only integers. It lets a sibling trace this process under Yama.
            unsafe { libc::prctl(libc::PR_SET_PTRACER, libc::PR_SET_PTRACER_ANY) };
            answer(&channel, "idle");
            thread::sleep(CHILD_TIMEOUT);
        }
        Task::Describe => {
            answer(&channel, lifecycle::describe());
            thread::sleep(CHILD_TIMEOUT);
        }
        Task::Work => work::run(order.role, channel, file),
        Task::Probe(targets) => answer(&channel, probes::run(targets, file)),
        Task::CallAsI386 => probes::call_as_i386(),
        Task::EnterWithAThread => {
            thread::spawn(|| thread::sleep(CHILD_TIMEOUT));
            rung_jail::write_report(&channel, &rung_jail::enter(&Profile::worker())).unwrap();
        }
        Task::ExecUnconfined => answer(&channel, rung_jail::exec([""; 0], &[]).to_string()),
        Task::InheritAgain => answer(&channel, rung_jail::inherit::<2>().unwrap_err().to_string()),
        Task::Parent(role) => {
            let files = vec![file.try_clone().unwrap().into()];
            Order::new(*role, order.host, Task::Cling).spawn(channel, files).wait().unwrap();
        }
        Task::Cling => {
            lifecycle::try_to_outlive_parent();
            answer(&channel, "clinging");
            thread::sleep(CHILD_TIMEOUT * 2);
        }
        Task::Tamper { other } => answer(&channel, memory::tamper(other)),
        Task::Enclose(..) => unreachable!("the enclosure makes its own probes"),
        Task::Qemu { .. } | Task::Migrate { .. } => unreachable!("QEMU has replaced this process"),
    }
}

fn answer(mut channel: &UnixStream, value: impl Serialize) {
    writeln!(channel, "{}", serde_json::to_string(&value).unwrap()).unwrap();
}
