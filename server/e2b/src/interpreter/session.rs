//! A cell of the default Python context.

use rung_scheduler::{Cell, Event, Outcome, Status};
use rung_server::Step;

use super::lines::{CUT, Lines, Need};
use super::results::{Fate, Trouble};
use crate::failure::{Failure, Result};
use crate::record::Names;
use crate::sandbox::Sandbox;

pub async fn run(sandbox: &Sandbox, code: String, env: Names, lines: &mut Lines) -> Result<Fate> {
    let mut cell = Cell::new(code);
    (cell.env, cell.wants_charts) = (env.into_iter().collect(), true);
    cell.is_streamed = true;
    for warning in sandbox.entry.losses().warnings {
        lines.write(true, format!("rung: {warning}\n").as_bytes()).await;
    }
    let mut run = sandbox.entry.run(cell).await.map_err(Failure::inside)?;
    let outcome = loop {
        tokio::select! {
            biased;
            need = lines.need() => match need {
                Need::Flush => lines.flush().await,
                // Dropping the run does it.
                Need::Interrupt => return Ok(Fate::default()),
            },
            step = run.next() => match step {
                Step::Event(Event::Stdout(bytes)) => lines.write(false, &bytes).await,
                Step::Event(Event::Stderr(bytes)) => lines.write(true, &bytes).await,
                Step::Done(done) => break done.outcome,
                Step::Event(_) | Step::Ask(_) => {}
            },
        }
    };
    if outcome.status == Status::Failed {
        sandbox.live()?;
    }
    if let Some(traceback) = outcome.error.as_ref().and_then(|error| error.traceback.as_ref()) {
        lines.take_back(traceback);
    }
    for warning in warnings(&outcome) {
        lines.write(true, format!("rung: {warning}\n").as_bytes()).await;
    }
    Ok(Fate { error: trouble(&outcome), value: outcome.value, outputs: outcome.outputs })
}

/// What E2B's answer has no field for.
fn warnings(outcome: &Outcome) -> impl Iterator<Item = String> + use<> {
    let lost =
        outcome.moved.as_ref().filter(|moved| !moved.whole).map(|moved| {
            format!("the move to the VM left these behind: {}", moved.lost.join(", "))
        });
    let restarted = outcome.restarted.then(|| "Python has restarted, without its variables".into());
    let cut = outcome.truncated.then(|| CUT.into());
    [lost, restarted, cut].into_iter().flatten()
}

fn trouble(outcome: &Outcome) -> Option<Trouble> {
    let Some(error) = outcome.error.clone() else {
        let code = outcome.exit_code.filter(|code| *code != 0)?;
        return Some(Trouble::new("SystemExit", code.to_string()));
    };
    Some(Trouble { name: error.name, message: error.message, traceback: error.traceback })
}
