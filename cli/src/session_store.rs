//! A command's session, from its start to its end: new or resumed, closed or paused.

use rung_api::{Error, PackageAccess, Result, Status};
use rung_scheduler::{
    Change, Config, Data, Input, Outcome, Paused, RestoreScope, Session, Slot, Workspace,
};

use crate::output::{Ending, OutputWriter};
use crate::reporter::Reporter;

/// What `--session` asks for.
pub struct NamedSession {
    pub name: String,
    /// The options that only a new session takes, if any were given.
    pub label: String,
    /// Whether any such option was given, if only with its default value.
    pub is_explicit: bool,
    pub scope: RestoreScope,
}

/// Opens a command's session, and pauses or closes it when the command ends.
pub struct SessionStore {
    pub writer: OutputWriter,
    /// How the cells have ended so far.
    pub ending: Ending,
    named: Option<(Slot, NamedSession)>,
    has_ended_a_cell: bool,
    /// Whether a cell was given up, and the interpreter with it.
    has_abandoned_a_cell: bool,
}

impl SessionStore {
    pub fn new(writer: OutputWriter, named: Option<NamedSession>, config: &Config) -> Result<Self> {
        let claim = |named: NamedSession| -> Result<_> {
            Ok((config.data()?.claim(Data::SESSION, &named.name)?, named))
        };
        Ok(Self {
            writer,
            ending: Ending::default(),
            named: named.map(claim).transpose()?,
            has_ended_a_cell: false,
            has_abandoned_a_cell: false,
        })
    }

    pub fn is_named(&self) -> bool {
        self.named.is_some()
    }

    pub async fn open(&mut self, reporter: &Reporter<'_>, input: Input) -> Result<Session> {
        let Some((slot, named)) = self.named.as_mut().filter(|(slot, _)| slot.is_taken()) else {
            return reporter.scheduler.session(reporter.job.clone(), input);
        };
        let paused = Paused::open(slot.data(), &named.name)?;
        let language = paused.language();
        if reporter.job.work.language() != Some(language) {
            return Err(Error::denied(format!("the session {} runs {language}", named.name))
                .hint(format!("give --lang {language}")));
        } else if (named.is_explicit || !named.label.is_empty()) && !fits(&named.label, &paused) {
            let name = &named.name;
            return Err(Error::denied(format!(
                "the session {name} was started with other grants, packages or limits"
            ))
            .hint("it keeps its own, so leave them out; a cell can install more with %pip"));
        }
        named.label = rung_server::without_retention(paused.label());
        let mut session =
            reporter.scheduler.resume(paused, reporter.job.clone(), input, named.scope).await?;
        session.workspace().follow_files(&reporter.job.grants);
        self.ending.unfinished = session.unfinished_files().clone();
        self.ending.left_earlier.clone_from(&self.ending.unfinished);
        Ok(session)
    }

    /// Notes how a cell ended. A cell that has no outcome was given up.
    pub fn note(
        &mut self,
        outcome: Option<&Outcome>,
        session: &mut Session,
        reporter: &Reporter<'_>,
    ) {
        let has_failed = outcome.is_none_or(|outcome| outcome.status != Status::Ok);
        self.ending.is_cut_short |= has_failed && reporter.stop.is_raised();
        self.has_ended_a_cell |= outcome.is_some();
        self.has_abandoned_a_cell |= outcome.is_none();
        let changes = outcome
            .map_or_else(|| session.workspace().new_changes(), |outcome| outcome.files.clone());
        for Change { path, .. } in changes {
            self.ending.left_earlier.remove(&path);
            if has_failed {
                self.ending.unfinished.insert(path);
            } else {
                self.ending.unfinished.remove(&path);
            }
        }
    }

    pub async fn close(self, mut session: Session, reporter: &Reporter<'_>) -> Result<()> {
        let Self { writer, mut ending, named, has_ended_a_cell, has_abandoned_a_cell } = self;
        let mut named = named.filter(|_| session.has_started());
        // What is stored has the variables, and lacks only the work of the cell that was given up.
        let is_stored_better = has_abandoned_a_cell && !has_ended_a_cell;
        let unchanged = named.take_if(|(slot, _)| is_stored_better && slot.is_taken());
        if let Some((_, NamedSession { name, .. })) = &unchanged {
            reporter.printer.say(format_args!(
                "the cell did not end, so the session {name} stays as the command before left it"
            ));
        }
        ending.is_kept = named.is_some();
        // The session's next command would apply its changes in any case.
        ending.is_cut_short &= named.is_none();

        let job_context = session.job_context();
        let write_out = async |workspace: &mut Workspace| {
            let report = writer.write_out(workspace, &job_context, &ending, reporter).await;
            // No cell's result can have these, since they have all been printed.
            report.print_mounts_undo(reporter);
            if reporter.verbose || reporter.json {
                report.print_out_undo(reporter);
            }
            for warning in &report.warnings {
                reporter.printer.say(warning);
            }
            report.error.map_or(Ok(()), Err)
        };
        let Some((slot, NamedSession { name, label, .. })) = named else {
            return match session.close(&mut |event| reporter.event(event)).await {
                Some(mut workspace) => write_out(&mut workspace).await,
                None => Ok(()),
            };
        };
        session.stay_awake();
        session.unfinished_files().clone_from(&ending.unfinished);
        let written = write_out(session.workspace()).await;
        if session.has_expired() {
            reporter.printer.say("the session has expired, and is paused without its variables");
        }
        reporter.progress.spin("pausing the session");
        let paused = session.pause(&slot, &label).await;
        reporter.progress.clear();
        if paused.is_ok() && has_abandoned_a_cell {
            reporter.printer.say(format_args!(
                "the cell did not end, so the session {name} is paused without its variables"
            ));
        } else if paused.is_ok() && reporter.stop.is_raised() {
            reporter.printer.say(format_args!("paused the session {name}"));
        }
        paused.and(written)
    }
}

/// Returns whether a command with this label asks for what the session has. A session that was
/// paused while `allow` was the default for packages has that in its policy, and not in its label.
fn fits(label: &str, paused: &Paused) -> bool {
    let others: Vec<_> = label.split(' ').filter(|word| *word != r#"packages="allow""#).collect();
    label == paused.label()
        || (paused.package_access() == PackageAccess::Allow && others.join(" ") == paused.label())
}
