//! A command's session, from its start to its end: new or resumed, closed or paused.

use rung_scheduler::{
    Data, Error, Input, PackageAccess, Paused, Result, Session, Slot, Thaw, Workspace,
};

use crate::deliver::Courier;
use crate::show::Show;

/// What `--session` asks for.
pub struct Named {
    pub name: String,
    /// The options that only a new session takes, if any were given.
    pub label: String,
    /// Whether any were, if only with their default values.
    pub is_explicit: bool,
    pub how: Thaw,
}

/// Knows where a session and its files go when the command ends.
pub struct Keeper {
    pub courier: Courier,
    named: Option<(Slot, Named)>,
}

impl Keeper {
    pub fn new(courier: Courier, named: Option<Named>) -> Result<Self> {
        let claim = |named: Named| {
            Result::Ok((Data::from_env()?.claim(Data::SESSION, &named.name)?, named))
        };
        Ok(Self { courier, named: named.map(claim).transpose()? })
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
        named.label = paused.label().into();
        show.scheduler.resume(paused, show.job.clone(), input, named.how).await
    }

    pub async fn close(self, mut session: Session, show: &Show<'_>) -> Result<()> {
        let warden = session.warden();
        let deliver = async |workspace: &mut Workspace| {
            let (undo, delivered) = self.courier.deliver(workspace, &warden, show).await;
            // No cell's result can have it, since they have all been printed.
            undo.iter().for_each(|id| show.tell_of_undo(id));
            delivered
        };
        let Some((slot, named)) = self.named.filter(|_| session.has_started()) else {
            return match session.close(&mut |event| show.event(event)).await {
                Some(mut workspace) => deliver(&mut workspace).await,
                None => Ok(()),
            };
        };
        session.stay_awake();
        let delivered = deliver(session.workspace()).await;
        if session.has_expired() {
            show.printer.say("the session has expired, and is paused without its variables");
        }
        show.meter.spin("pausing the session");
        let paused = session.pause(&slot, &named.label).await;
        show.meter.clear();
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
