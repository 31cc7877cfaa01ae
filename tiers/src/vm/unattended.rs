//! Running rung's own steps in a Linux sandbox that no job has touched.

use std::time::Duration;

use crate::sandbox::printable;
use crate::{
    ByteSize, Context, Ending, Error, Grants, Limits, Outcome, Policy, Program, Request, Result,
    Sandbox, Status, Stdin, Streams, Workspace,
};

pub const PRELOAD_LIMIT: Duration = Duration::from_secs(120);

/// Such a sandbox, with a workspace that holds only what rung made for it.
pub struct Unattended {
    pub sandbox: Sandbox,
    pub stdin: Stdin,
    workspace: Workspace,
}

impl Unattended {
    pub fn new(context: &Context, sandbox: Sandbox, grants: &Grants) -> Self {
        let workspace =
            Workspace::new(grants, Policy::default().quota(), context.store.scratch_path());
        Self { sandbox, stdin: Stdin::empty(), workspace }
    }

    /// Leaves a Python waiting that has imported `modules`. With none, it is no error if it cannot.
    pub async fn preload(&mut self, modules: &[String]) -> Result<()> {
        let request = Request::default().with("action", "preload");
        let request = modules.iter().fold(request, |request, name| request.with("module", name));
        let (ending, log) =
            self.run(Program::Prestart(request.into_bytes()), PRELOAD_LIMIT).await?;
        if ending == Ending::Returned(0) || modules.is_empty() {
            return Ok(());
        }
        let mut error = failure(ending, &format!("preloading {}", modules.join(", ")));
        if error.status == Status::Error {
            let log = String::from_utf8_lossy(&log);
            error.message += ": ";
            error.message += &printable(log.lines().next_back().unwrap_or_default(), 500);
        }
        Err(error)
    }

    /// Gives how the program ended, and its output. `limit` is stretched under emulation.
    pub async fn run(&mut self, program: Program, limit: Duration) -> Result<(Ending, Vec<u8>)> {
        let (ending, log) = self.capture(program, limit, Policy::default().max_output).await?;
        Ok((ending, [log.stdout, log.stderr].concat()))
    }

    /// The same, with `room` for each of the two streams.
    pub async fn capture(
        &mut self,
        program: Program,
        limit: Duration,
        room: ByteSize,
    ) -> Result<(Ending, Outcome)> {
        let limits = Limits::new(self.sandbox.backend().stretch(limit), &Policy::default());
        let (policy, mut events) = (Policy { max_output: room, ..Policy::default() }, drop);
        let mut streams = Streams::new(&policy, &mut self.stdin, &mut events);
        let ran = self.sandbox.run(program, limits, &mut self.workspace, &mut streams).await?;
        let mut log = Outcome::new(Status::Ok);
        streams.finish(&mut log, true);
        Ok((if ran.timed_out { Ending::Stopped } else { ran.ending }, log))
    }
}

/// The error for a step that did not succeed. `what` is like "installing numpy".
pub fn failure(ending: Ending, what: &str) -> Error {
    let (status, how, hint) = match ending {
        Ending::Stopped => (Status::Timeout, "ran out of time".into(), None),
        Ending::OutOfMemory => {
            (Status::OutOfMemory, "ran out of memory".into(), Some("raise --memory"))
        }
        Ending::Failed(cause) | Ending::Escalate(cause) => {
            (Status::Failed, format!("failed: {cause}"), None)
        }
        Ending::Code(_) | Ending::Returned(_) | Ending::Signal(_) => {
            (Status::Error, "failed".into(), None)
        }
    };
    Error { status, message: format!("{what} {how}"), hint: hint.map(Into::into) }
}
