//! `rung run --cells`, and notebooks.

use std::time::{Duration, Instant};

use rung_scheduler::{Cell, Interrupter, Outcome, Result, Session, Status};

use crate::keeper::Keeper;
use crate::printer::{self, Printer};
use crate::show::Show;
use crate::signals::{self, Catcher};

/// A second Ctrl-C within this time ends rung.
const IMPATIENCE: Duration = Duration::from_secs(2);

/// Gives the exit status of the first cell that failed.
pub async fn run(show: &mut Show<'_>, cells: &[Cell], mut keeper: Keeper) -> Result<u8> {
    let mut session = keeper.open(show, printer::stdin()).await?;
    let mut ctrl_c = CtrlC::new(&session)?;
    let mut status = 0;
    for cell in cells {
        let Some(mut outcome) = ctrl_c.run(&mut session, cell, show).await else {
            return Ok(signals::status_for(signals::INTERRUPT));
        };
        keeper.courier.describe(session.workspace(), &mut outcome, show);
        show.outcome(&outcome);
        if status == 0 {
            status = outcome.process_status();
        }
        if is_over(&session, &outcome) {
            break;
        }
    }
    keeper.close(session, show).await.map(|()| status)
}

/// Whether the next cell would only fail as this one did.
pub fn is_over(session: &Session, outcome: &Outcome) -> bool {
    outcome.status != Status::Ok && (!session.has_started() || session.has_expired())
}

/// Passes Ctrl-C on to a session's cells.
pub struct CtrlC {
    catcher: Catcher,
    interrupter: Interrupter,
    last: Option<Instant>,
}

impl CtrlC {
    pub fn new(session: &Session) -> Result<Self> {
        Ok(Self { catcher: Catcher::interrupts()?, interrupter: session.interrupter(), last: None })
    }

    /// Runs a cell, unless the user loses patience.
    pub async fn run(
        &mut self,
        session: &mut Session,
        cell: &Cell,
        show: &Show<'_>,
    ) -> Option<Outcome> {
        let mut events = |event| show.event(event);
        tokio::select! {
            outcome = session.run(cell, &mut events) => Some(outcome),
            () = self.pass_on(show.printer) => None,
        }
    }

    /// Forgets any Ctrl-C so far.
    pub fn reset(&mut self) -> Result<()> {
        (self.catcher, self.last) = (Catcher::interrupts()?, None);
        Ok(())
    }

    async fn pass_on(&mut self, printer: &Printer) {
        loop {
            self.catcher.next().await;
            if self.last.replace(Instant::now()).is_some_and(|last| last.elapsed() < IMPATIENCE) {
                return;
            }
            printer.say("interrupting the cell; press Ctrl-C again to quit");
            self.interrupter.interrupt();
        }
    }
}
