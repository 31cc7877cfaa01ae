//! Runs a cell in the sandbox's session, and turns its outcome into E2B's result.

use rung_api::{DisplayDetails, Event, Hint, Language, Status};
use rung_scheduler::Outcome;
use rung_server::Step;

use super::contexts::Context;
use super::lines::{CUT, Lines, LinesEvent};
use super::results::{CellError, CellResult};
use crate::failure::{Failure, Result};
use crate::hints::{render, with_hint};
use crate::record::StringMap;
use crate::sandbox::Sandbox;

pub async fn run(
    sandbox: &Sandbox,
    context: &Context,
    code: String,
    env: StringMap,
    lines: &mut Lines,
) -> Result<CellResult> {
    let mut cell = context.cell(code)?;
    cell.env = env.into_iter().collect();
    cell.wants_charts = true;
    cell.is_streamed = true;
    cell.is_notebook = true;
    cell.outlasts_saves = true;
    for warning in sandbox.session.losses().warnings {
        lines.warn(&warning).await;
    }
    let mut run = sandbox.session.run(cell).await.map_err(Failure::from_sandbox)?;
    let outcome = loop {
        tokio::select! {
            biased;
            event = lines.next_event() => match event {
                LinesEvent::FlushIsDue => lines.flush().await,
                // Dropping the run interrupts the cell.
                LinesEvent::ClientLeft => return Ok(CellResult::default()),
            },
            step = run.next() => match step {
                Step::Event(Event::Stdout(bytes)) => lines.write(false, &bytes).await,
                Step::Event(Event::Stderr(bytes)) => lines.write(true, &bytes).await,
                Step::Done(end) => break end.outcome,
                Step::Event(_) | Step::Prompt(_) => {}
            },
        }
    };
    if outcome.status == Status::Failed {
        // The SDKs have their own exception for a sandbox that ended under its cell.
        sandbox.handle()?;
    }
    if let Some(traceback) = outcome.error.as_ref().and_then(|error| error.traceback.as_ref()) {
        lines.remove_traceback(traceback);
    }
    for warning in warnings(&outcome) {
        lines.warn(&warning).await;
    }
    let error = cell_error(&outcome, context.language);
    let mut outputs = outcome.outputs;
    outputs.retain_mut(|output| !DisplayDetails::take(output).clear);
    Ok(CellResult { error, value: outcome.value, outputs })
}

/// Returns what the outcome says and E2B's answer has no field for.
fn warnings(outcome: &Outcome) -> Vec<String> {
    let mut warnings = Vec::new();
    if let Some(moved) = outcome.moved.as_ref().filter(|moved| !moved.whole) {
        warnings.push(format!("the move to the VM left these behind: {}", moved.lost.join(", ")));
    }
    if outcome.restarted {
        warnings.push("the context has restarted, without its variables".into());
    }
    if outcome.truncated {
        warnings.push(CUT.into());
    }
    let hints = outcome.hint.iter().flat_map(Hint::parts);
    let is_warning = |hint: &&Hint| matches!(hint, Hint::RestartContext(_) | Hint::BuildDataPack);
    warnings.extend(hints.filter(is_warning).map(render));
    warnings
}

fn cell_error(outcome: &Outcome, language: Language) -> Option<CellError> {
    if let Some(error) = outcome.error.clone() {
        // An exception's message stays as the code raised it.
        let hint = outcome.hint.as_ref().filter(|_| error.traceback.is_none());
        let message = with_hint(error.message, hint);
        return Some(CellError { name: error.name, message, traceback: error.traceback });
    }
    let status = outcome.exit_code.filter(|status| *status != 0)?;
    Some(if language == Language::Bash {
        CellError::new("ExitStatus", format!("the cell ended with status {status}"))
    } else if outcome.restarted {
        CellError::context_died(&format!("exited with status {status}"))
    } else {
        CellError::new("SystemExit", status.to_string())
    })
}
