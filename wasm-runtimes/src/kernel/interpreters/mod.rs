//! `python3` and `node` as processes.
//!
//! Each is a new instance of the snapshot that serves scripts, which is told its command line in a
//! request. It keeps its own [`Host`], and reaches the kernel through an [`InterpreterProcess`].

mod process;
mod request;

use std::sync::atomic::Ordering::Relaxed;

use rung_wire::Need;
use wasmtime::Trap;

pub use self::process::InterpreterProcess;
use super::{Action, Error, INTERPRETER_PID, Image, Kernel, Outcome, Process, Result};
use crate::host::{Climb, Halt, Host};
use crate::instance::Instance;

/// An interpreter that can be a process's program.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Interpreter {
    Python,
    Node,
}

/// Returns the interpreter that stands for a file of the image.
pub fn find(system_path: &[u8]) -> Option<Interpreter> {
    match system_path {
        b"/usr/bin/python3.13" => Some(Interpreter::Python),
        b"/usr/bin/node" => Some(Interpreter::Node),
        _ => None,
    }
}

/// Runs an interpreter as the program of `process`.
pub async fn run(mut process: Process, interpreter: Interpreter, image: Image) -> Result<Outcome> {
    let kernel = process.kernel.clone();
    let worker = &kernel.worker;
    let (linked, pack) = match interpreter {
        Interpreter::Python if kernel.linux_changes.affects_python_command => {
            let reason = "a new Python after this install needs the VM's packages";
            return Err(Error::needs(Need::Files, reason));
        }
        Interpreter::Python => (&worker.interpreter, &worker.pack),
        Interpreter::Node => kernel.shell()?.javascript().map(|it| (&it.linked, &it.pack))?,
    };
    let setup = request::setup(&process, &image.environment)?;
    let request = request::request(&mut process, &image).await?;
    set_actions(&process, interpreter);

    let mut host = Host::new(&setup, pack.clone(), kernel.link.share());
    host.set_no_input(kernel.has_no_input);
    host.continue_from_uptime(kernel.started.elapsed());
    host.become_process(InterpreterProcess::new(process))?;
    let spare = match interpreter {
        Interpreter::Python => worker.spare.try_lock().ok().and_then(|mut spare| spare.take()),
        Interpreter::Node => None,
    };
    let mut running = Running(match spare {
        Some(spare) => Instance::from_spare(worker, spare, host),
        None => Instance::of(worker, linked, host),
    });
    let status = match running.0.call(request, kernel.linux_changes.clone()).await {
        Ok(status) => status,
        Err(error) => exit_status(&error)?,
    };
    let next = running.0.store.data_mut().end_process().and_then(InterpreterProcess::into_exec);
    Ok(next.map_or(Outcome::Exited(status), |next| Outcome::Exec(next.into())))
}

/// Closes an interpreter's own files, however its process ends.
struct Running<'a>(Instance<'a>);

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.0.store.data_mut().end_process();
    }
}

/// Sets the signals' actions as the interpreter does when it starts.
fn set_actions(process: &Process, interpreter: Interpreter) {
    let signals = &process.signals;
    match interpreter {
        Interpreter::Python if signals.action(libc::SIGINT).is_ignored() => {}
        Interpreter::Python => _ = signals.set_action(libc::SIGINT, Action::CAUGHT),
        Interpreter::Node => {
            for signal in 1..=libc::SIGSYS {
                signals.set_action(signal, Action::DEFAULT);
            }
            signals.set_mask(0);
        }
    }
    for signal in [libc::SIGPIPE, libc::SIGXFSZ] {
        signals.set_action(signal, Action::IGNORE);
    }
}

/// Returns the status of an instance that has exited. What it does on Linux is the answer to a crash.
fn exit_status(error: &wasmtime::Error) -> Result<u8> {
    match (error.downcast_ref::<Halt>(), error.downcast_ref::<Trap>()) {
        (Some(Halt::Exit(status)), _) => Ok(*status),
        (Some(Halt::Climb(climb)), _) => Err(climb.clone().into()),
        (None, Some(trap)) => Err(Climb::for_trap(*trap).into()),
        (None, None) => Err(Error::Failed(format!("{error:#}"))),
    }
}

impl Kernel {
    /// Returns how many interpreters are running, with that of a script or a cell.
    fn running_interpreters(&self) -> u32 {
        self.interpreters.load(Relaxed) + u32::from(self.table.lock().is_adopted(INTERPRETER_PID))
    }
}
