//! What a context has while it is in wasm.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use rung_tiers::agent::Action;
use rung_tiers::{Errno, Mount, PathError, Sandbox, WORKSPACE, Workspace};

use super::{ContextId, Turn};
use crate::history::History;

/// The most files of other writers that a history takes before one cell.
const MAX_FOREIGN_FILES: usize = 256;
/// The most bytes that a history may have when it takes another writer's file.
const ROOM_FOR_FOREIGN_FILES: u64 = 8 << 20;

/// A context's interpreter in wasm, and what a climb needs to know about it.
#[derive(Default)]
pub(super) struct WasmContext {
    pub sandbox: Option<Sandbox>,
    pub history: History,
    /// Whether the context has ever had a sandbox.
    pub has_started: bool,
    /// Whether the interpreter is new, and has finished no cell.
    pub is_unused: bool,
    /// Whether a climb has been refused for the variables' sake since a cell last ran here.
    pub has_failed_to_move: bool,
    /// The most bytes of memory that the interpreter has had.
    pub peak_memory: u64,
    /// Whether the interpreter has been limited to less than the policy's memory.
    pub shares_memory: bool,
    /// The paths that commands and other contexts have changed since the last cell. A relative one
    /// starts at the working directory.
    pub foreign_changes: BTreeSet<PathBuf>,
}

impl WasmContext {
    /// Returns a context that joins a session whose files may already differ from its grants.
    pub fn joining(workspace: &mut Workspace) -> Self {
        let mut context = Self::default();
        for change in workspace.changes() {
            context.note_foreign_change(&change.path);
        }
        context
    }

    /// Takes note of a path that a command or another context has changed.
    pub fn note_foreign_change(&mut self, path: &Path) {
        if !self.history.has_gap && self.foreign_changes.len() < MAX_FOREIGN_FILES {
            self.foreign_changes.insert(path.into());
        }
    }

    /// Returns the bytes of the interpreter's memory, which in wasm never shrinks.
    pub fn heap(&self) -> u64 {
        if self.sandbox.is_some() { self.peak_memory } else { 0 }
    }

    /// Returns the bytes of the host's memory that the context takes.
    pub fn memory(&self) -> u64 {
        self.heap() + self.history.bytes as u64
    }

    /// Forgets an interpreter that has ended.
    pub fn end_interpreter(&mut self) {
        *self = Self { has_started: self.has_started, ..Self::default() };
    }

    /// Adds the files that others have changed to the history, so that a replay of the next cell finds
    /// them. Large ones are left out: a replay that misses a file is mended, or names what it lost.
    pub fn record_foreign_changes(&mut self, workspace: &mut Workspace, mounts: &[Mount]) {
        for path in std::mem::take(&mut self.foreign_changes) {
            let room = ROOM_FOR_FOREIGN_FILES.saturating_sub(self.history.bytes as u64);
            if self.history.has_gap || room == 0 {
                return;
            }
            let path = Path::new(WORKSPACE).join(path);
            let Some(path) = path.to_str() else { continue };
            match workspace.snapshot_file(mounts, path) {
                Ok(mut file) if file.size() <= room => self.history.add_file(path, &mut file),
                Err(PathError::Os(errno)) if Errno(errno) == Errno::ENOENT => {
                    self.history.add_upload(path.into(), Action::Remove);
                }
                _ => {}
            }
        }
    }
}

impl Turn<'_> {
    /// Returns the state in wasm of the context `id`, which gets one if it has none.
    pub(super) fn wasm_context(&mut self, id: &ContextId) -> &mut WasmContext {
        let workspace = &mut self.files.workspace;
        self.sandboxes.wasm.entry(id.clone()).or_insert_with(|| WasmContext::joining(workspace))
    }
}
