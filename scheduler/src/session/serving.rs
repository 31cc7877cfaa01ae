//! Looking after a session's sandboxes while no other work holds the turn.

use std::convert::Infallible;
use std::future::pending;

use futures_util::future::select_all;
use rung_tiers::{Error, Result, Sandbox, Visit};
use tokio::sync::mpsc;
use tracing::warn;

use super::turn::{Sandboxes, SessionFiles};
use super::{ContextId, Session, Turn, Vm};
use crate::moving::memory_for;

/// The cause of a death that is noticed only when the sandbox is next needed.
pub(super) const STOPPED_BETWEEN_CELLS: &str = "the sandbox stopped between cells";

impl Session {
    /// Serves the VM's file requests and other tasks' visits, and notices sandboxes that die. It
    /// gives way to any work that wants the turn. It is cancel-safe.
    pub(crate) async fn serve(&self) -> Infallible {
        loop {
            let mut turn = self.turns.take_unclaimed().await;
            let Sandboxes { vm, wasm } = &mut *turn.sandboxes;
            let idle_in_wasm =
                wasm.iter_mut().filter_map(|(id, context)| Some((id, context.sandbox.as_mut()?)));
            let (context, cause) = tokio::select! {
                biased;
                () = self.turns.claimed() => continue,
                cause = serve_files(&mut turn.files, vm.as_mut()) => (None, cause),
                (id, cause) = first_death(idle_in_wasm.collect()) => (Some(id), cause),
            };
            match context {
                Some(id) => self.lose_wasm_sandbox(&mut turn, &id, &cause.message),
                None => self.lose_vm(&mut turn, &cause.message),
            }
        }
    }

    /// Takes note that a context's wasm sandbox has died between cells.
    pub(super) fn lose_wasm_sandbox(&self, turn: &mut Turn<'_>, id: &ContextId, cause: &str) {
        warn!(context = id.as_str(), error = cause, "a session has lost a wasm sandbox");
        if let Some(context) = turn.sandboxes.wasm.get_mut(id) {
            context.end_interpreter();
        }
        if let Some(context) = self.contexts.get(id) {
            context.state.lock().has_lost_variables = true;
        }
        self.report_death(cause);
    }

    /// Has the next cell's result, and whoever asks the status, hear of a death between cells.
    pub(super) fn report_death(&self, cause: &str) {
        self.status.send_modify(|status| status.has_lost_sandbox = true);
        let warning = format!("{cause}, and its variables and processes are gone");
        self.job_context.record().warnings.push(warning);
    }

    /// Fails if the session has expired, and then frees its sandboxes.
    pub(super) fn check_expiry(&self, turn: &mut Turn<'_>) -> Result<()> {
        let Some(expired) = self.lease.expired() else { return Ok(()) };
        turn.sandboxes.clear();
        self.job_context.record().limits_hit.insert(expired.limit);
        Err(expired.into())
    }

    /// Publishes how much memory the contexts in wasm take.
    pub(super) fn count_memory(&self, turn: &Turn<'_>) {
        let bytes = turn.sandboxes.wasm.values().map(|context| context.memory()).sum::<u64>()
            + self.ended_commands.memory();
        let for_vm = memory_for(&self.settings, turn.sandboxes.wasm_heaps(None));
        // Nobody waits for this to change.
        self.status.send_if_modified(|status| {
            status.wasm_memory = Some(bytes);
            status.memory_for_vm = Some(for_vm);
            false
        });
    }
}

/// Serves the workspace until the VM breaks, and returns why it did.
async fn serve_files(files: &mut SessionFiles, mut vm: Option<&mut Vm>) -> Error {
    loop {
        let request = async {
            match &mut vm {
                Some(vm) => vm.sandbox.next_file_request().await,
                None => pending().await,
            }
        };
        let request = tokio::select! {
            Some(visit) = files.visits.recv() => {
                rung_tiers::block_in_place(|| visit(&mut files.workspace));
                continue;
            }
            request = request => request,
        };
        if let Some(vm) = &mut vm
            && let Err(cause) = request.and_then(|request| vm.answer(&mut files.workspace, request))
        {
            return cause;
        }
    }
}

/// Waits until one of these idle wasm sandboxes dies, or makes a request that it should not.
async fn first_death(sandboxes: Vec<(&ContextId, &mut Sandbox)>) -> (ContextId, Error) {
    if sandboxes.is_empty() {
        return pending().await;
    }
    let deaths = sandboxes.into_iter().map(|(id, sandbox)| {
        Box::pin(async move {
            let cause = sandbox.next_file_request().await.err();
            (id.clone(), cause.unwrap_or_else(|| Error::failed("the sandbox spoke out of turn")))
        })
    });
    select_all(deaths).await.0
}

/// Passes the session's visits on to the driver of the program that is using the workspace.
pub(super) async fn forward_visits(
    visits: &mut mpsc::UnboundedReceiver<Visit>,
    driver: &mpsc::UnboundedSender<Visit>,
) -> Infallible {
    while let Some(visit) = visits.recv().await {
        // The driver's end outlives this future.
        drop(driver.send(visit));
    }
    pending().await
}
