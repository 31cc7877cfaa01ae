//! Saving a session's sandboxes, which pausing and forking both begin with, and restoring them.

mod fork;
mod paused;
mod restore;

use std::path::{Path, PathBuf};

use rung_store::PathContext;
use rung_tiers::{ByteSize, Error, Language, Result, SavedSandbox, block_in_place};
use serde::{Deserialize, Serialize};
use tracing::warn;

pub use self::paused::Paused;
use super::cell::BashState;
use super::command::CommandTable;
use super::context::{Context, Interpreter, Place};
use super::status::VmStatus;
use super::wasm_context::WasmContext;
use super::{ContextId, Session, Turn, Vm};
use crate::history::History;

/// All of a session but its settings and its workspace.
struct SavedSession {
    vm: Option<SavedSandbox>,
    /// Whether the session has ever had a VM, saved or not.
    has_used_linux: bool,
    linux_memory: Option<ByteSize>,
    /// The session's own context is the first.
    contexts: Vec<SavedContext>,
    commands: CommandTable,
}

struct SavedContext {
    record: ContextRecord,
    /// The interpreter, if it is in wasm.
    sandbox: Option<SavedSandbox>,
    history: History,
}

/// What a paused session stores about one context. A new field needs a default.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct ContextRecord {
    id: ContextId,
    language: Language,
    cells: usize,
    /// Whether the context is a fork whose random generators have not been reseeded yet.
    is_copy: bool,
    has_lost_variables: bool,
    /// The bytes of the memory of an interpreter in wasm.
    wasm_memory: u64,
    /// `None` unless the context has climbed.
    linux: Option<LinuxRecord>,
    /// `None` before version 5.
    #[serde(default)]
    bash: Option<BashState>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
struct LinuxRecord {
    interpreter: Interpreter,
    is_on_vm_stream: bool,
}

/// Returns the folder for the files of a saved session's context with this index.
fn context_folder(top: &Path, index: usize) -> PathBuf {
    top.join("contexts").join(index.to_string())
}

impl Session {
    /// Takes the turn for saving the session, after starting an interpreter if it has no sandbox.
    async fn prepare_to_save(&self) -> Result<Turn<'_>> {
        self.lease.hold_sandboxes();
        let mut turn = self.take_turn().await;
        if self.has_expired() {
            // Its files can still be kept.
            turn.sandboxes.clear();
        }
        self.reach_vm(&mut turn).await;
        self.collect_executed_programs(&mut turn).await;
        let sandboxes = &turn.sandboxes;
        let has_sandbox =
            sandboxes.vm.is_some() || sandboxes.wasm.values().any(|wasm| wasm.sandbox.is_some());
        // A new interpreter would wait for a detached cell whose VM has died.
        if has_sandbox || self.has_detached_cells() || self.is_bash_in_wasm() {
            return Ok(turn);
        }
        drop(turn);
        Box::pin(self.start_interpreter()).await?;
        Ok(self.take_turn().await)
    }

    /// Whether the session's own context is one that keeps no sandbox between its cells.
    fn is_bash_in_wasm(&self) -> bool {
        self.language == Language::Bash
            && !self.scheduler.tiers.is_linux(self.contexts.own().status().tier)
    }

    /// Saves every sandbox. The VM's files go in `folder` itself, or else those of the first wasm
    /// sandbox do. The workspace matches the saved VM for as long as `turn` is held.
    async fn save_sandboxes(&self, turn: &mut Turn<'_>, folder: &Path) -> Result<SavedSession> {
        if let Some(vm) = &turn.sandboxes.vm {
            self.scheduler.check_saving(vm.sandbox.backend().tier())?;
        }
        turn.files.workspace.keep_changes();
        let mut saved = self.describe(turn).await;
        let mut is_top_free = turn.sandboxes.vm.is_none();
        for (index, context) in saved.contexts.iter_mut().enumerate() {
            let id = &context.record.id;
            let wasm = turn.sandboxes.wasm.get_mut(id);
            let Some(sandbox) = wasm.and_then(|wasm| wasm.sandbox.take()) else { continue };
            let own_folder = if std::mem::take(&mut is_top_free) {
                folder.into()
            } else {
                context_folder(folder, index)
            };
            let created = block_in_place(|| std::fs::create_dir_all(&own_folder));
            let (result, sandbox) = match created.at("create", &own_folder) {
                Ok(()) => sandbox.save(&own_folder).await,
                Err(error) => (Err(error.into()), Some(sandbox)),
            };
            match (sandbox, turn.sandboxes.wasm.get_mut(id)) {
                (Some(sandbox), Some(wasm)) => wasm.sandbox = Some(sandbox),
                _ => self.lose_wasm_sandbox(turn, id, "the sandbox broke while it was being saved"),
            }
            context.sandbox = Some(result?);
        }
        saved.vm = self.save_vm(turn, folder).await?;
        if saved.vm.is_none() && is_top_free && !self.is_bash_in_wasm() {
            return Err(Error::failed("the sandbox has ended"));
        }
        Ok(saved)
    }

    async fn save_vm(&self, turn: &mut Turn<'_>, folder: &Path) -> Result<Option<SavedSandbox>> {
        let Some(vm) = turn.sandboxes.vm.take() else { return Ok(None) };
        // Saving a machine closes its streams.
        self.status.send_modify(|status| status.vm = VmStatus::Disconnected);
        for context in self.contexts.all() {
            context.in_linux(|linux| linux.connection = None);
        }
        let (saved, sandbox) = vm.sandbox.save(folder).await;
        match sandbox {
            Some(sandbox) => turn.sandboxes.vm = Some(Vm::new(sandbox)),
            None => self.lose_vm(turn, "the sandbox broke while it was being saved"),
        }
        saved.map(Some)
    }

    /// Returns the session's state without any of its sandboxes.
    async fn describe(&self, turn: &mut Turn<'_>) -> SavedSession {
        let mut contexts = Vec::new();
        for context in self.contexts.all() {
            let mut history = self.history_of(turn, &context.id);
            // A copy has another input, so the cells that read this one cannot be replayed there.
            // In Linux nothing is replayed, and a detached cell holds its context's input.
            let may_replay = !history.is_empty() && !context.is_in_linux();
            if may_replay && context.input.lock().await.position() > 0 {
                history.start_over();
            }
            let record = self.record_of(turn, &context);
            contexts.push(SavedContext { record, sandbox: None, history });
        }
        let status = self.status.borrow();
        SavedSession {
            vm: None,
            has_used_linux: status.has_used_linux(),
            linux_memory: status.linux_memory,
            contexts,
            commands: self.ended_commands.table(),
        }
    }

    fn history_of(&self, turn: &mut Turn<'_>, id: &ContextId) -> History {
        turn.collect_foreign_changes();
        let Some(wasm) = turn.sandboxes.wasm.get_mut(id) else { return History::default() };
        let mounts = self.settings.mounts();
        block_in_place(|| wasm.record_foreign_changes(&mut turn.files.workspace, &mounts));
        let mut history = wasm.history.clone();
        if wasm.has_started && wasm.sandbox.is_none() {
            history.start_over();
        }
        history
    }

    fn record_of(&self, turn: &Turn<'_>, context: &Context) -> ContextRecord {
        let has_vm = turn.sandboxes.vm.is_some();
        let vm_number = if has_vm { self.status.borrow().vm_number } else { 0 };
        let state = &mut *context.state.lock();
        let linux = match &mut state.place {
            Place::Wasm => None,
            Place::Linux(linux) => {
                state.has_lost_variables |= linux.follow_vm(vm_number);
                let is_on_vm_stream = linux.is_on_vm_stream;
                Some(LinuxRecord { interpreter: linux.interpreter, is_on_vm_stream })
            }
        };
        ContextRecord {
            id: context.id.clone(),
            language: state.language,
            cells: state.cells,
            is_copy: state.restored.as_ref().is_some_and(|seed| !seed.is_empty()),
            has_lost_variables: state.has_lost_variables,
            wasm_memory: turn.sandboxes.wasm.get(&context.id).map_or(0, WasmContext::heap),
            linux,
            bash: state.bash.clone(),
        }
    }

    /// Logs a failure to pause or fork, and lets the session be idle again.
    fn finish_saving<T>(&self, what: &str, result: Result<T>) -> Result<T> {
        self.start_idling();
        result.inspect_err(|error| warn!(error = error.message, "cannot {what} a session"))
    }
}
