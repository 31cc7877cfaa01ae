//! A one-shot run: a session whose only work is one script or command.
//!
//! Nothing comes before or after a script, so it needs no point to rewind to and no history. An
//! attempt that is abandoned is dropped whole, with its sandbox and its workspace.

use std::borrow::Cow;

use async_trait::async_trait;
use rung_tiers::{
    Error, Event, Input, Job, JobContext, Language, Outcome, Packages, Program, Result, Script,
    UnmetNeed, Work, Workspace,
};
use tracing::{Instrument, info_span};

use super::Session;
use crate::attempt::Attempts;
use crate::escalation::{Attempted, Placeable, Rung, Supports};
use crate::handover::{Handover, OnHandover};
use crate::languages::{self, LanguageDriver};
use crate::{Finished, Placed, Scheduler, expected_imports};

/// The variable that names a file which every bash runs before its script.
const BASH_ENV: &str = "BASH_ENV";

struct ScriptRun<'a> {
    scheduler: &'a Scheduler,
    job: &'a Job,
    driver: &'static dyn LanguageDriver,
    /// The code that every tier is given.
    code: Cow<'a, [u8]>,
    workspace: &'a mut Workspace,
    has_begun: bool,
}

impl Session {
    /// Returns the session in which [`run_script`](Self::run_script) runs `job`.
    pub(crate) fn for_one_run(scheduler: &Scheduler, job: &Job, input: Input) -> Self {
        let job_context = JobContext::for_one_run(job, scheduler.config());
        let language = languages::of(&job.work);
        Self::new(scheduler, job.settings.clone(), language, Script::inline(""), job_context, input)
    }

    /// Runs `job` as the session's only work, until it ends or `stop` returns.
    pub(crate) async fn run_script(
        mut self,
        job: &Job,
        on_handover: OnHandover,
        events: &mut (dyn FnMut(Event) + Send),
        stop: impl Future<Output = Error>,
    ) -> (Finished, Option<Handover>) {
        let id = self.job_context.id();
        let span = info_span!("job", %id);
        let mut stdin = self.contexts.own().input.lock().await;
        let (language, code) = job.work.code();
        let audit_entry = self.job_context.begin(language, &code, None);
        let interrupter = self.interrupter.clone();
        let mut attempts = Attempts::new(id, job, &mut stdin, events, interrupter, audit_entry);
        let mut run = ScriptRun {
            scheduler: &self.scheduler,
            job,
            driver: languages::driver(self.language),
            code: Cow::default(),
            workspace: &mut self.turns.files_mut().workspace,
            has_begun: false,
        };
        let ended = tokio::select! {
            result = run.run(&mut attempts).instrument(span.clone()) => Ok(result),
            error = stop => Err(error),
        };
        let (has_files, (outcome, handover)) = match ended {
            Ok(result) => {
                let has_run = matches!(result, Ok(Placed::Here(())));
                (has_run, span.in_scope(|| attempts.finish(result, on_handover)))
            }
            Err(error) => {
                attempts.streams.release();
                drop(attempts);
                let mut outcome = Outcome::from(error);
                outcome.id = id;
                (run.has_begun, (outcome, None))
            }
        };
        let workspace = has_files.then(|| self.turns.into_workspace());
        (Finished { outcome, workspace, job_context: self.job_context }, handover)
    }
}

impl ScriptRun<'_> {
    fn is_python(&self) -> bool {
        languages::of(&self.job.work) == Language::Python
    }

    async fn run(&mut self, attempts: &mut Attempts<'_>) -> Result<Placed<()>> {
        let scheduler = self.scheduler;
        let job = self.job;
        attempts.streams.job_context.admit(job)?;
        scheduler.check(job)?;
        self.code = self.driver.translate(job, &scheduler.services.children).await?;
        if self.is_python() {
            attempts.expected_imports = expected_imports::of_script(&self.code, &job.grants);
        }
        let ladder = scheduler.tiers.ladder_of(job);
        scheduler.escalate(self, &ladder, job.continuation.as_deref(), attempts).await
    }
}

#[async_trait]
impl Placeable for ScriptRun<'_> {
    fn source_need(&self, supports: Supports<'_>) -> Option<UnmetNeed> {
        self.driver.job_need(self.job, &self.code, supports)
    }

    fn can_start_over(&self) -> bool {
        matches!(languages::of(&self.job.work), Language::Python | Language::Bash)
    }

    async fn attempt(&mut self, rung: Rung<'_>, attempts: &mut Attempts<'_>) -> Result<Attempted> {
        let job = self.job;
        let program = self.driver.program(job, &self.code, rung)?;
        self.has_begun = true;
        if !self.is_python() {
            // A command starts its own Python, and has no use for one that waits.
            attempts.expected_imports.clear();
        }
        let mut sandbox = attempts.open(rung.tier(), job, Some(&job.work)).await?;
        if !rung.may_climb() && !rung.tier().may_upgrade(&attempts.streams.job_context) {
            attempts.streams.stdin.stop_recording();
        }
        Packages::install_direct(&mut sandbox, self.workspace, &mut attempts.streams).await?;
        match &program {
            _ if matches!(job.work, Work::Bash(_)) => attempts.streams.expect_script(&self.code),
            Program::Command(words) | Program::CommandWithoutInput(words) => {
                attempts.streams.expect_command(words);
            }
            _ => {}
        }
        if languages::of(&job.work) == Language::Bash && job.policy.env.contains_key(BASH_ENV) {
            attempts.streams.note_varying(BASH_ENV);
        }
        let mut ran = attempts.run(&mut sandbox, program, Some(self.workspace)).await?;
        if let Some(unmet) = ran.need.take() {
            *self.workspace = self.scheduler.new_workspace(job);
            return Ok(Attempted::Abandoned(unmet, ran.effects));
        }
        attempts.judge(ran, &sandbox, Some(self.workspace));
        attempts.outcome.files = self.workspace.new_changes();
        Ok(Attempted::Finished)
    }
}
