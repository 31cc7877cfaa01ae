//! A command's session, from its start to its end: new or resumed, closed or paused.

use rung_scheduler::{
    Change, Data, Error, Input, Outcome, PackageAccess, Paused, RestoreScope, Result, Session,
    Slot, Status, Workspace,
};

use crate::deliver::{Courier, Ending};
use crate::show::Show;

/// What `--session` asks for.
pub struct Named {
    pub name: String,
    /// The options that only a new session takes, if any were given.
    pub label: String,
    /// Whether any were, if only with their default values.
    pub is_explicit: bool,
    pub how: RestoreScope,
}

/// Knows where a session and its files go when the command ends.
pub struct Keeper {
    pub courier: Courier,
    /// How the cells have ended so far.
    pub ending: Ending,
    named: Option<(Slot, Named)>,
    has_ended_a_cell: bool,
    /// Whether a cell was given up, and the interpreter with it.
    has_abandoned_a_cell: bool,
}

impl Keeper {
    pub fn new(courier: Courier, named: Option<Named>) -> Result<Self> {
        let claim = |named: Named| {
            Result::Ok((Data::from_env()?.claim(Data::SESSION, &named.name)?, named))
        };
        Ok(Self {
            courier,
            ending: Ending::default(),
            named: named.map(claim).transpose()?,
            has_ended_a_cell: false,
            has_abandoned_a_cell: false,
        })
    }

    pub fn is_named(&self) -> bool {
        self.named.is_some()
    }

    pub async fn open(&mut self, show: &Show<'_>, input: Input) -> Result<Session> {
        let Some((slot, named)) = self.named.as_mut().filter(|(slot, _)| slot.is_taken()) else {
            return show.scheduler.session(show.job.clone(), input);
        };
        let paused = Paused::open(slot.data(), &named.name)?;
        let language = paused.language();
        if show.job.work.code().0 != language {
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
        let mut session = show.scheduler.resume(paused, show.job.clone(), input, named.how).await?;
        session.workspace().follow_files(&show.job.grants);
        self.ending.unfinished = session.unfinished_files().clone();
        Ok(session)
    }

    /// Notes how a cell ended. One that has no outcome was given up.
    pub fn note(&mut self, outcome: Option<&Outcome>, session: &mut Session, show: &Show<'_>) {
        let has_failed = outcome.is_none_or(|outcome| outcome.status != Status::Ok);
        self.ending.is_cut_short |= has_failed && show.stop.is_raised();
        self.has_ended_a_cell |= outcome.is_some();
        self.has_abandoned_a_cell |= outcome.is_none();
        let changes =
            outcome.map_or_else(|| session.workspace().new_changes(), |it| it.files.clone());
        for Change { path, .. } in changes {
            if has_failed {
                self.ending.unfinished.insert(path);
            } else {
                self.ending.unfinished.remove(&path);
            }
        }
    }

    pub async fn close(self, mut session: Session, show: &Show<'_>) -> Result<()> {
        let Self { courier, mut ending, named, has_ended_a_cell, has_abandoned_a_cell } = self;
        let mut named = named.filter(|_| session.has_started());
        // What is stored has the variables, and lacks only the work of the cell that was given up.
        let is_stored_better = has_abandoned_a_cell && !has_ended_a_cell;
        let unchanged = named.take_if(|(slot, _)| is_stored_better && slot.is_taken());
        if let Some((_, Named { name, .. })) = &unchanged {
            show.printer.say(format_args!(
                "the cell did not end, so the session {name} stays as the command before left it"
            ));
        }
        ending.is_kept = named.is_some();
        // The session's next command would apply its changes in any case.
        ending.is_cut_short &= named.is_none();

        let job_context = session.job_context();
        let deliver = async |workspace: &mut Workspace| {
            let receipt = courier.deliver(workspace, &job_context, &ending, show).await;
            // No cell's result can have these, since they have all been printed.
            receipt.tell_of_mounts_undo(show);
            if show.verbose || show.json {
                receipt.tell_of_out_undo(show);
            }
            receipt.warnings.iter().for_each(|warning| show.printer.say(warning));
            receipt.error.map_or(Ok(()), Err)
        };
        let Some((slot, Named { name, label, .. })) = named else {
            return match session.close(&mut |event| show.event(event)).await {
                Some(mut workspace) => deliver(&mut workspace).await,
                None => Ok(()),
            };
        };
        session.stay_awake();
        session.unfinished_files().clone_from(&ending.unfinished);
        let delivered = deliver(session.workspace()).await;
        if session.has_expired() {
            show.printer.say("the session has expired, and is paused without its variables");
        }
        show.meter.spin("pausing the session");
        let paused = session.pause(&slot, &label).await;
        show.meter.clear();
        if paused.is_ok() && has_abandoned_a_cell {
            show.printer.say(format_args!(
                "the cell did not end, so the session {name} is paused without its variables"
            ));
        } else if paused.is_ok() && show.stop.is_raised() {
            show.printer.say(format_args!("paused the session {name}"));
        }
        paused.and(delivered)
    }
}

/// Whether a command with this label asks for what the session has. One that was stored while
/// `allow` was the default for packages has that in its policy, and not in its label.
fn fits(label: &str, paused: &Paused) -> bool {
    let others: Vec<_> = label.split(' ').filter(|word| *word != r#"packages="allow""#).collect();
    label == paused.label()
        || (paused.package_access() == PackageAccess::Allow && others.join(" ") == paused.label())
}
