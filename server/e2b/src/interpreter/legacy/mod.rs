//! Runs a cell in a kernel that an earlier release started. Nothing here starts one.
//!
//! That release ran each context but the default Python as a command in the VM. A sandbox that it
//! paused still has those commands, and they hold the contexts' variables. So a context uses its
//! kernel until that dies or is restarted, and is a context of the session from then on.
//!
//! A kernel takes a cell as a line of JSON on its standard input. [`output`] reads its answer.

mod output;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rung_scheduler::Ending;
use rung_server::{CommandRun, CommandStep, SIGKILL};
use serde_json::json;
use tokio::time::{Instant, sleep_until};

use self::output::KernelOutput;
use super::contexts::Context;
use super::lines::{CUT, Lines, LinesEvent};
use super::results::{CellError, CellResult};
use crate::failure::Result;
use crate::record::StringMap;
use crate::sandbox::{SIGINT, Sandbox};

/// The signals that end a cell, in turn. A kernel ignores an interrupt that comes before the cell.
const SIGNALS: [u8; 7] = [SIGINT, SIGINT, SIGINT, SIGINT, SIGINT, SIGKILL, SIGKILL];
const SIGNAL_INTERVAL: Duration = Duration::from_secs(2);

/// A lock for each kernel, by its name, so that its cells run in the order that they came.
#[derive(Default)]
struct KernelLocks(Mutex<HashMap<String, Arc<tokio::sync::Mutex<()>>>>);

/// Runs a cell in its context's kernel. Returns `None`, having run nothing, if there is no kernel.
pub async fn run(
    sandbox: &Sandbox,
    context: &Context,
    code: &str,
    env: &StringMap,
    lines: &mut Lines,
) -> Result<Option<CellResult>> {
    let Some(name) = &context.legacy_kernel else { return Ok(None) };
    let locks = sandbox.session.attached::<KernelLocks>();
    let lock = locks.0.lock().entry(name.clone()).or_default().clone();
    let _guard = tokio::select! {
        biased;
        _ = lines.next_event() => return Ok(Some(CellResult::default())),
        guard = lock.lock() => guard,
    };
    let Some(pid) = idle_kernel(sandbox, &context.id).await? else {
        Context::edit(sandbox, &context.id, |context| context.legacy_kernel = None)?;
        return Ok(None);
    };
    let kernel = sandbox.follow(pid, None).await?;
    Context::edit(sandbox, &context.id, |context| context.unfinished = Some(kernel.position()))?;
    let request = json!({
        "code": code,
        "env": env,
        "language": context.language.long_name(),
        "sandbox": sandbox.session.id,
        "output_room": sandbox.session.policy().max_output.0,
    });
    let request = format!("{request}\n");
    // If the kernel cannot take the request, its ending says why.
    let (_, result) = tokio::join!(
        sandbox.write_input(pid, request.as_bytes()),
        finish_cell(sandbox, name, kernel, lines)
    );
    let result = result?;
    // This fails only if the context has been removed.
    let _ = Context::edit(sandbox, &context.id, |context| context.unfinished = None);
    Ok(Some(result))
}

/// Returns the process id of the context's kernel, if that still runs, once it has no cell.
async fn idle_kernel(sandbox: &Sandbox, id: &str) -> Result<Option<u32>> {
    let context = Context::edit(sandbox, id, |context| context.clone())?;
    let Some(name) = context.legacy_kernel else { return Ok(None) };
    // A pause or a fork came in the middle of a cell, which has had no client since.
    if let Some(position) = context.unfinished
        && let Some(pid) = sandbox.find_internal_command(&name).await?
    {
        let kernel = sandbox.follow(pid, Some(position)).await?;
        let mut without_client = Lines::open().0;
        finish_cell(sandbox, &name, kernel, &mut without_client).await?;
    }
    sandbox.find_internal_command(&name).await
}

/// Passes a cell's output on until its end. The cell is interrupted at the timeout, or when the
/// client hangs up.
async fn finish_cell(
    sandbox: &Sandbox,
    name: &str,
    mut kernel: CommandRun,
    lines: &mut Lines,
) -> Result<CellResult> {
    let policy = sandbox.session.policy();
    let timeout = policy.timeout.unwrap_or(policy.lifetime);
    let mut output = KernelOutput::new(name, policy.max_output.0);
    let mut signals_sent = 0;
    let mut deadline = Instant::now() + timeout;
    let mut has_timed_out = false;
    let result = loop {
        tokio::select! {
            biased;
            () = sleep_until(deadline) => has_timed_out |= signals_sent == 0,
            event = lines.next_event(), if signals_sent == 0 => {
                if let LinesEvent::FlushIsDue = event {
                    lines.flush().await;
                    continue;
                }
            }
            step = kernel.next() => match step? {
                CommandStep::Exited(ending) => break death(&ending).into(),
                CommandStep::Prompt(_) => continue,
                CommandStep::Output(chunk) => {
                    lines.write(chunk.is_stderr, &output.take(chunk.is_stderr, &chunk.bytes)).await;
                    match output.result() {
                        Some(result) => break result,
                        None => continue,
                    }
                }
            },
        }
        let Some(&signal) = SIGNALS.get(signals_sent) else {
            break CellError::new("KernelDied", "the context does not answer").into();
        };
        // If the kernel has ended meanwhile, its next step says so.
        let _ = sandbox.handle()?.signal(kernel.pid(), signal).await;
        signals_sent += 1;
        deadline = Instant::now() + SIGNAL_INTERVAL;
    };
    if output.is_cut() || result.is_cut() {
        lines.warn(CUT).await;
    }
    if has_timed_out {
        let message = format!("the cell ran for more than {timeout:?}");
        return Ok(CellError::new("Timeout", message).into());
    }
    Ok(result)
}

fn death(ending: &Ending) -> CellError {
    match ending {
        Ending::Code(code) => CellError::context_died(&format!("exited with status {code}")),
        Ending::OutOfMemory => CellError::context_died("was killed at the memory limit"),
        _ => CellError::context_died("was killed"),
    }
}
