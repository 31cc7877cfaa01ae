//! The cell `%restart`, which the host carries out itself.

use rung_tiers::Result;

use super::CellRun;
use crate::attempt::Attempts;
use crate::{Cell, Placed};

impl Cell {
    /// Whether the cell asks for its context to be restarted, and for nothing else.
    pub fn is_restart(&self) -> bool {
        self.source.trim_ascii() == b"%restart"
    }
}

impl CellRun<'_> {
    pub(super) fn is_restart(&self) -> bool {
        self.cell.is_restart()
    }

    pub(super) async fn restart(&mut self, attempts: &mut Attempts<'_>) -> Result<Placed<()>> {
        let session = self.session;
        let context = self.context;
        let turn = self.turn().await;
        session.reset_context(turn, context, attempts.streams.stdin).await;
        attempts.outcome.restarted = true;
        // An empty cell starts the new interpreter, and reports the files that the old one wrote out.
        let empty = Cell { source: Vec::new(), ..self.cell.clone() };
        self.escalate_source(&empty, attempts).await
    }
}
