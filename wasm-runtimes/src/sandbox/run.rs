//! One program of a sandbox, from its start to its ending.

use std::sync::Arc;

use rung_wire::{Ending, Program};
use wasmtime::Trap;

use crate::host::{Climb, Halt};
use crate::instance::Instance;
use crate::kernel::{self, Kernel};
use crate::state::State;

/// Ends the process that an interpreter has been in its program's kernel, if it has been one.
pub fn leave_kernel(slot: &mut Option<Instance<'_>>) {
    if let Some(instance) = slot {
        instance.store.data_mut().set_kernel(None);
    }
}

/// Runs one program, and the processes that it starts.
pub async fn run(
    kernel: &Arc<Kernel>,
    slot: &mut Option<Instance<'_>>,
    program: Program,
    state: &mut Vec<u8>,
) -> Result<Ending, Climb> {
    let result = kernel.run(async {
        if let Program::Command(words) | Program::CommandWithoutInput(words) = program {
            return kernel.run_command(words).await;
        }
        let ending = run_interpreter(kernel, slot, program, state).await?;
        leave_kernel(slot);
        if matches!(ending, Ending::Code(_)) {
            kernel.wait_for_others().await?;
        }
        Ok(ending)
    });
    match result.await.flatten() {
        Ok(ending) => Ok(ending),
        Err(kernel::Error::Climb(climb)) => Err(climb),
        Err(error) => Ok(Ending::Failed(error.to_string())),
    }
}

/// Runs a program of the sandbox's own interpreter. `state` collects the pieces of one that is being
/// loaded.
async fn run_interpreter(
    kernel: &Arc<Kernel>,
    slot: &mut Option<Instance<'_>>,
    program: Program,
    state: &mut Vec<u8>,
) -> Result<Ending, Climb> {
    const DONE: Ending = Ending::Returned(0);
    let changes = kernel.linux_changes.clone();
    let result = async {
        let gone = || wasmtime::format_err!("the interpreter is gone");
        let instance = slot.as_mut().ok_or_else(gone)?;
        if program.is_cell() || matches!(program, Program::Python(_) | Program::JavaScript(..)) {
            instance.store.data_mut().set_no_input(kernel.has_no_input);
            instance.store.data_mut().set_kernel(Some(kernel.clone()));
        }
        match program {
            Program::Python(mut request) | Program::JavaScript(_, mut request) => {
                instance.store.data_mut().readings.replay_from(&mut request);
                return instance.call(request, changes).await.map(Ending::Code);
            }
            Program::Cell(request) | Program::CellOf(_, request) => {
                return instance.call_cell(request, changes).await.map(Ending::Returned);
            }
            Program::Rewind => *slot = Some(slot.take().ok_or_else(gone)?.rewind().await?),
            Program::Save | Program::FindOpenFiles => {}
            Program::FindDatabases => {
                // A file that cannot be read may be one too.
                let has_one = instance.store.data_mut().has_open_database().await.unwrap_or(true);
                return Ok(Ending::Returned(has_one.into()));
            }
            Program::Load(piece) if !piece.is_empty() => state.extend(piece),
            Program::Load(_) => {
                let state = State::decode(std::mem::take(state))?;
                *slot = Some(slot.take().ok_or_else(gone)?.load(state).await?);
            }
            _ => {
                let climb = Climb::other("a native program needs a Linux kernel");
                return Err(Halt::Climb(climb).into());
            }
        }
        Ok(DONE)
    };
    result.await.or_else(|error| explain(&error, slot.as_ref()))
}

/// Returns why the instance stopped without returning.
fn explain(error: &wasmtime::Error, instance: Option<&Instance<'_>>) -> Result<Ending, Climb> {
    match (error.downcast_ref::<Halt>(), error.downcast_ref::<Trap>()) {
        (Some(Halt::Exit(status)), _) => Ok(Ending::Code(*status)),
        (Some(Halt::Climb(climb)), _) => Err(climb.clone()),
        _ if instance.is_some_and(|instance| instance.store.data().memory.was_refused()) => {
            Ok(Ending::OutOfMemory)
        }
        (_, Some(trap)) => Err(Climb::for_trap(*trap)),
        (None, None) => Ok(Ending::Failed(format!("{error:#}"))),
    }
}
