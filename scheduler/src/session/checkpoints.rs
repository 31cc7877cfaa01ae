//! Checkpoints of a session's files, and the cells that ask for them.

use rung_tiers::{Error, Result};

use super::{Session, Turn};

const DEFAULT_NAME: &str = "last";

/// A cell that the host carries out itself, so that no job can take or undo a checkpoint.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum CheckpointCommand<'a> {
    Save(&'a str),
    RollBack(&'a str),
}

impl<'a> CheckpointCommand<'a> {
    pub fn parse(source: &'a [u8]) -> Option<Self> {
        let line = str::from_utf8(source.trim_ascii().strip_prefix(b"%")?).ok()?;
        let mut words = line.split([' ', '\t']).filter(|word| !word.is_empty());
        let verb = words.next()?;
        let name = words.next().unwrap_or(DEFAULT_NAME);
        match verb {
            _ if words.next().is_some() || line.contains('\n') => None,
            "checkpoint" => Some(Self::Save(name)),
            "rollback" => Some(Self::RollBack(name)),
            _ => None,
        }
    }
}

impl Session {
    /// Remembers the session's files as they are, in place of any checkpoint of that name.
    pub fn checkpoint(&mut self, name: &str) -> Result<()> {
        self.turns.take_now().ok_or_else(Error::ended)?.apply(CheckpointCommand::Save(name))
    }

    /// Takes the session's files back to a checkpoint. Every context keeps its variables.
    pub fn roll_back(&mut self, name: &str) -> Result<()> {
        self.turns.take_now().ok_or_else(Error::ended)?.apply(CheckpointCommand::RollBack(name))
    }
}

impl Turn<'_> {
    pub(super) fn apply(&mut self, command: CheckpointCommand<'_>) -> Result<()> {
        let workspace = &mut self.files.workspace;
        workspace.keep_changes();
        match command {
            CheckpointCommand::Save(name) => workspace.save_checkpoint(name)?,
            CheckpointCommand::RollBack(name) => {
                workspace.restore_checkpoint(name)?;
                self.files.is_stale_in_vm = true;
                // The cells after this would find other files in a replay.
                for context in self.sandboxes.wasm.values_mut() {
                    context.history.start_over();
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_cell_of_one_line_is_a_checkpoint_command() {
        for (source, command) in [
            ("%checkpoint\r\n\r\n", Some(CheckpointCommand::Save("last"))),
            ("\n%rollback  one ", Some(CheckpointCommand::RollBack("one"))),
            ("%checkpoint a\nb", None),
            ("%checkpoint a b", None),
            ("%checkpoints", None),
        ] {
            assert_eq!(CheckpointCommand::parse(source.as_bytes()), command, "{source:?}");
        }
    }
}
