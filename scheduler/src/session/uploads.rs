//! Changing a session's files from the host's side, for as long as it has no VM to do that.

use std::path::Path;

use rung_tiers::agent::{Action, PathReply};
use rung_tiers::{DetachedFile, PathError, block_in_place};

use super::{Session, Turn};
use crate::history::History;

impl Session {
    /// Does `action` at a path. [`PathError::Outside`] means that the VM's agent must do it.
    pub(crate) fn change_file(
        &self,
        turn: &mut Turn<'_>,
        path: &str,
        action: &Action,
    ) -> Result<PathReply, PathError> {
        self.begin_upload(turn)?;
        let mounts = self.settings.mounts();
        let done = block_in_place(|| turn.files.workspace.act(&mounts, path, action));
        let is_in_tmp = is_in_tmp(path) || matches!(action, Action::Rename(to) if is_in_tmp(to));
        self.record_upload(turn, |history| {
            if is_in_tmp {
                // A replay's `/tmp` can be given only whole files.
                history.start_over();
            } else if done.is_ok() {
                history.add_upload(path.into(), action.clone());
            }
        });
        done
    }

    /// Puts a whole file at a path. [`PathError::Outside`] means that the VM's agent must do it.
    pub(crate) fn replace_file(
        &self,
        turn: &mut Turn<'_>,
        path: &str,
        file: &mut DetachedFile,
    ) -> Result<(), PathError> {
        self.begin_upload(turn)?;
        block_in_place(|| {
            turn.files.workspace.replace_file(&self.settings.mounts(), path, file)?;
            self.record_upload(turn, |history| history.add_file(path, file));
            Ok(())
        })
    }

    fn begin_upload(&self, turn: &mut Turn<'_>) -> Result<(), PathError> {
        if self.status.borrow().has_used_linux() {
            return Err(PathError::Outside);
        }
        turn.files.workspace.keep_changes();
        Ok(())
    }

    /// Adds an upload to the history of each context in wasm.
    fn record_upload(&self, turn: &mut Turn<'_>, mut add: impl FnMut(&mut History)) {
        for context in turn.sandboxes.wasm.values_mut() {
            add(&mut context.history);
        }
        if self.status.borrow().wasm_memory.is_some() {
            self.count_memory(turn);
        }
    }
}

fn is_in_tmp(path: &str) -> bool {
    Path::new(path).starts_with("/tmp")
}
