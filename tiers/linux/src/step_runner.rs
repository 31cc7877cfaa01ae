//! Running rung's own steps in a Linux sandbox that no job has touched.

use std::time::Duration;

use rung_tiers::{
    Action, ByteSize, Ending, Error, Field, Grants, Hint, Limit, Limits, Outcome, Policy, Program,
    Request, Result, Sandbox, Status, Stdin, Streams, TierServices, Workspace, printable,
};

pub const PRELOAD_TIMEOUT: Duration = Duration::from_secs(120);

/// A sandbox for rung's own steps, with a workspace that holds only what rung made for it.
pub struct StepRunner {
    pub sandbox: Sandbox,
    pub stdin: Stdin,
    workspace: Workspace,
}

impl StepRunner {
    pub fn new(services: &TierServices, sandbox: Sandbox, grants: &Grants) -> Self {
        let workspace =
            Workspace::new(grants, Policy::default().quota(), services.store.scratch_path());
        Self { sandbox, stdin: Stdin::empty(), workspace }
    }

    /// Leaves a Python waiting that has imported `modules`. With none, it is no error if it cannot.
    pub async fn preload(&mut self, modules: &[String]) -> Result<()> {
        let program = Program::Prestart(Request::preload(modules).into_bytes());
        let (ending, log) = self.run(program, PRELOAD_TIMEOUT).await?;
        if ending == Ending::Returned(0) {
            return Ok(());
        } else if modules.is_empty() {
            tracing::debug!(?ending, "the image's Python did not start ahead of a job");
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

    /// Has the waiting Python import `libraries` and hide them. If an import fails or prints, as it
    /// may with a layer's versions, a plain Python waits instead, and the job meets that for itself.
    pub async fn load_stack(&mut self, libraries: impl Iterator<Item = &str>) -> Result<()> {
        let request =
            libraries.map(Field::Module).fold(Request::action(Action::LoadStack), Request::with);
        let program = Program::Prestart(request.into_bytes());
        let (ending, log) = self.run(program, PRELOAD_TIMEOUT).await?;
        match ending {
            Ending::Returned(0) if log.is_empty() => return Ok(()),
            Ending::Stopped | Ending::Failed(_) => return Err(failure(ending, "loading a stack")),
            _ => {}
        }
        let log = printable(String::from_utf8_lossy(&log).lines().next_back().unwrap_or(""), 500);
        tracing::warn!(?ending, log, "a stack cannot be imported ahead of its jobs");
        // Any other program ends a Python that waits.
        self.run(Program::Privileged(vec!["true".into()]), PRELOAD_TIMEOUT).await?;
        self.preload(&[]).await
    }

    /// Returns how the program ended, and its output. `limit` is stretched under emulation.
    pub async fn run(&mut self, program: Program, limit: Duration) -> Result<(Ending, Vec<u8>)> {
        let (ending, log) = self.capture(program, limit, Policy::default().max_output).await?;
        Ok((ending, [log.stdout, log.stderr].concat()))
    }

    /// Runs a program, and keeps up to `max_output` of each of its two streams.
    pub async fn capture(
        &mut self,
        program: Program,
        limit: Duration,
        max_output: ByteSize,
    ) -> Result<(Ending, Outcome)> {
        let limits = Limits::new(self.sandbox.backend().stretch(limit), &Policy::default());
        let mut policy = Policy::default();
        policy.max_output = max_output;
        let mut events = drop;
        let mut streams = Streams::new(&policy, &mut self.stdin, &mut events);
        let ran = self.sandbox.run(program, limits, &mut self.workspace, &mut streams).await?;
        let mut log = Outcome::new(Status::Ok);
        streams.finish(&mut log, true);
        Ok((if ran.timed_out { Ending::Stopped } else { ran.ending }, log))
    }
}

/// Returns the error for a step that did not succeed. `what` is like "installing six".
pub fn failure(ending: Ending, what: &str) -> Error {
    match ending {
        Ending::Stopped => Error::new(Status::Timeout, format!("{what} ran out of time")),
        Ending::OutOfMemory => Error::new(Status::OutOfMemory, format!("{what} ran out of memory"))
            .hint(Hint::raise(Limit::Memory)),
        Ending::Failed(cause) | Ending::Escalate(cause) => {
            Error::failed(format!("{what} failed: {cause}"))
        }
        Ending::Code(_) | Ending::Returned(_) | Ending::Signal(_) => {
            Error::new(Status::Error, format!("{what} failed"))
        }
    }
}
