//! Running rung's own steps in a VM that no job has touched.

use std::time::Duration;

use crate::{
    ByteSize, Context, Ending, Error, Grants, Limits, Outcome, Policy, Program, Result, Sandbox,
    Status, Stdin, Streams, Workspace,
};

/// Such a VM, with a workspace that holds only what rung made for it.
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
