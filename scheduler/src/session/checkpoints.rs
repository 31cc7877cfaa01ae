//! Checkpoints of a session's files, and the cells that ask for them.

use rung_tiers::Result;

use super::{Session, State};

const DEFAULT_NAME: &str = "last";

/// A cell that the host carries out itself, so that no job can take or undo a checkpoint.
#[derive(Debug, PartialEq, Eq)]
pub enum Order<'a> {
    Checkpoint(&'a str),
    RollBack(&'a str),
}

impl<'a> Order<'a> {
    pub fn of(source: &'a [u8]) -> Option<Self> {
        let line = str::from_utf8(source.trim_ascii().strip_prefix(b"%")?).ok()?;
        let mut words = line.split([' ', '\t']).filter(|word| !word.is_empty());
        let (verb, name) = (words.next()?, words.next().unwrap_or(DEFAULT_NAME));
        match verb {
            _ if words.next().is_some() || line.contains('\n') => None,
            "checkpoint" => Some(Self::Checkpoint(name)),
            "rollback" => Some(Self::RollBack(name)),
            _ => None,
        }
    }
}

impl Session {
    /// Remembers its files as they are, in place of any checkpoint of that name.
    pub fn checkpoint(&mut self, name: &str) -> Result<()> {
        self.state.obey(Order::Checkpoint(name))
    }

    /// Takes its files back to a checkpoint. Its variables stay as they are.
    pub fn roll_back(&mut self, name: &str) -> Result<()> {
        self.state.obey(Order::RollBack(name))
    }
}

impl State {
    pub(super) fn obey(&mut self, order: Order<'_>) -> Result<()> {
        self.workspace.keep_changes();
        match order {
            Order::Checkpoint(name) => self.workspace.save_checkpoint(name)?,
            Order::RollBack(name) => {
                self.workspace.restore_checkpoint(name)?;
                self.files_changed = true;
                // The cells after it would find other files in a replay.
                self.history.start_over();
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_cell_of_one_line_is_an_order() {
        for (source, order) in [
            ("%checkpoint\r\n\r\n", Some(Order::Checkpoint("last"))),
            ("\n%rollback  one ", Some(Order::RollBack("one"))),
            ("%checkpoint a\nb", None),
            ("%checkpoint a b", None),
            ("%checkpoints", None),
        ] {
            assert_eq!(Order::of(source.as_bytes()), order, "{source:?}");
        }
    }
}
