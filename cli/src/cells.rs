//! `rung run --cells`, and notebooks.

use std::time::{Duration, Instant};

use rung_api::{DisplayDetails, Event, Result, Status, TierName};
use rung_scheduler::{Cell, Interrupter, Outcome, Session};

use crate::notebook::Notebook;
use crate::printer::Printer;
use crate::reporter::Reporter;
use crate::session_store::SessionStore;
use crate::signals::{self, SignalListener};
use crate::stdin::Stdin;
use crate::stop::Cause;

/// A second Ctrl-C within this time ends rung.
const QUIT_INTERVAL: Duration = Duration::from_secs(2);
/// How long a cell has to end on an interrupt, once the command must end.
const INTERRUPT_TIMEOUT: Duration = Duration::from_secs(5);

/// Runs the cells, and returns the exit status of the first cell that failed.
pub async fn run(
    reporter: &mut Reporter<'_>,
    cells: &[Cell],
    mut notebook: Option<Notebook>,
    mut store: SessionStore,
) -> Result<u8> {
    let stdin = Stdin::new();
    let opened = reporter.stop.unless_raised(store.open(reporter, stdin.input())).await;
    let Some(mut session) = opened.transpose()? else { return Ok(0) };
    let mut ctrl_c = CtrlC::new(&session)?;
    let mut status = 0;
    let mut has_values = false;
    for cell in cells {
        if reporter.stop.is_raised() {
            store.ending.is_cut_short = true;
            break;
        }
        // As in Jupyter, a blank cell gets no execution count. The JSON has a result for every cell.
        if let Some(notebook) = &mut notebook
            && cell.source.trim_ascii().is_empty()
            && !reporter.json
        {
            notebook.skip_cell();
            continue;
        }
        let outcome = ctrl_c.run(&mut session, cell, reporter).await;
        store.note(outcome.as_ref(), &mut session, reporter);
        let Some(mut outcome) = outcome else { break };
        // A paused wasm session keeps what is left of the last piece that it read from.
        let keeps_rest = store.is_named() && outcome.tier() == Some(TierName::Wasm);
        stdin.take_first(if keeps_rest && outcome.input_read > 0 {
            u64::MAX
        } else {
            outcome.input_read
        });
        if let Some(notebook) = notebook.as_mut().filter(|_| store.writer.has_out()) {
            notebook.add_cell(&outcome);
            DisplayDetails::remove_positions(&mut outcome.outputs);
        }
        has_values |= outcome.value.is_some();
        store.writer.describe(session.workspace(), &mut outcome, reporter);
        reporter.outcome(&outcome, Some(cell));
        if status == 0 {
            status = outcome.process_status();
        }
        if is_over(&session, &outcome) {
            break;
        }
    }
    if notebook.is_some() && has_values && !reporter.json && !store.writer.has_out() {
        reporter.printer.say(
            "the cells' values were not shown; --out DIR writes the executed notebook, and \
             --json prints them",
        );
    }
    store.ending.notebook = notebook;
    store.ending.has_failed = status != 0 || store.ending.is_cut_short;
    store.close(session, reporter).await.map(|()| status)
}

/// Returns whether the next cell would only fail as this one did.
pub fn is_over(session: &Session, outcome: &Outcome) -> bool {
    outcome.status != Status::Ok && (!session.has_started() || session.has_expired())
}

/// Passes Ctrl-C on to a session's cells.
pub struct CtrlC {
    listener: SignalListener,
    interrupter: Interrupter,
    last: Option<Instant>,
}

impl CtrlC {
    pub fn new(session: &Session) -> Result<Self> {
        Ok(Self {
            listener: SignalListener::interrupts()?,
            interrupter: session.interrupter(),
            last: None,
        })
    }

    /// Runs a cell, and interrupts it if the command must end. Returns `None` if the cell does not
    /// end then, or if the user presses Ctrl-C twice.
    pub async fn run(
        &mut self,
        session: &mut Session,
        cell: &Cell,
        reporter: &Reporter<'_>,
    ) -> Option<Outcome> {
        let mut events = |event| {
            // The traceback of an interrupt that rung has sent is not worth showing.
            if !(matches!(event, Event::Stderr(_)) && reporter.stop.is_raised()) {
                reporter.event(event);
            }
        };
        let interrupter = self.interrupter.clone();
        let stopped = async {
            reporter.stop.raised().await;
            interrupter.interrupt();
            tokio::time::sleep(INTERRUPT_TIMEOUT).await;
        };
        tokio::select! {
            outcome = session.run(cell, &mut events) => Some(outcome),
            () = stopped => None,
            () = self.pass_on(reporter.printer) => {
                reporter.stop.raise(Cause::Signal(signals::INTERRUPT));
                None
            }
        }
    }

    /// Forgets any Ctrl-C so far.
    pub fn reset(&mut self) -> Result<()> {
        self.listener = SignalListener::interrupts()?;
        self.last = None;
        Ok(())
    }

    async fn pass_on(&mut self, printer: &Printer) {
        loop {
            self.listener.next().await;
            if self.last.replace(Instant::now()).is_some_and(|last| last.elapsed() < QUIT_INTERVAL)
            {
                return;
            }
            printer.say("interrupting the cell; press Ctrl-C again to quit");
            self.interrupter.interrupt();
        }
    }
}
