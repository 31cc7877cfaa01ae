//! `rung run --cells`, and notebooks.

use std::time::{Duration, Instant};

use rung_scheduler::{Cell, Event, Interrupter, Outcome, Result, Session, Status, TierName};

use crate::keeper::Keeper;
use crate::printer::Printer;
use crate::show::Show;
use crate::signals::{self, Catcher};
use crate::stdin::Stdin;
use crate::stop::Cause;

/// A second Ctrl-C within this time ends rung.
const IMPATIENCE: Duration = Duration::from_secs(2);
/// How long a cell has to end on an interrupt, once the command must end.
const GRACE: Duration = Duration::from_secs(5);

/// Gives the exit status of the first cell that failed.
pub async fn run(show: &mut Show<'_>, cells: &[Cell], mut keeper: Keeper) -> Result<u8> {
    let stdin = Stdin::new();
    let opened = show.stop.unless_raised(keeper.open(show, stdin.input())).await;
    let Some(mut session) = opened.transpose()? else { return Ok(0) };
    let mut ctrl_c = CtrlC::new(&session)?;
    let mut status = 0;
    for cell in cells {
        if show.stop.is_raised() {
            keeper.ending.is_cut_short = true;
            break;
        }
        let outcome = ctrl_c.run(&mut session, cell, show).await;
        keeper.note(outcome.as_ref(), &mut session, show);
        let Some(mut outcome) = outcome else { break };
        // A paused wasm session keeps what is left of the last piece that it read from.
        let keeps_rest = keeper.is_named() && outcome.tier() == Some(TierName::Wasm);
        stdin.take_first(if keeps_rest && outcome.input_read > 0 {
            u64::MAX
        } else {
            outcome.input_read
        });
        keeper.courier.describe(session.workspace(), &mut outcome, show);
        show.outcome(&outcome);
        if status == 0 {
            status = outcome.process_status();
        }
        if is_over(&session, &outcome) {
            break;
        }
    }
    keeper.ending.has_failed = status != 0 || keeper.ending.is_cut_short;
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

    /// Runs a cell, and interrupts it if the command must end. It is given up if it does not end then,
    /// or if the user loses patience.
    pub async fn run(
        &mut self,
        session: &mut Session,
        cell: &Cell,
        show: &Show<'_>,
    ) -> Option<Outcome> {
        let mut events = |event| {
            // The traceback of an interrupt that rung has sent is not worth showing.
            if !(matches!(event, Event::Stderr(_)) && show.stop.is_raised()) {
                show.event(event);
            }
        };
        let interrupter = self.interrupter.clone();
        let stopped = async {
            show.stop.raised().await;
            interrupter.interrupt();
            tokio::time::sleep(GRACE).await;
        };
        tokio::select! {
            outcome = session.run(cell, &mut events) => Some(outcome),
            () = stopped => None,
            () = self.pass_on(show.printer) => {
                show.stop.raise(Cause::Signal(signals::INTERRUPT));
                None
            }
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
