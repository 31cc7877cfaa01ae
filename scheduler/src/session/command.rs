//! Placing a command, a port or a file outside the workspace, each of which needs the session's VM.

use async_trait::async_trait;
use rung_tiers::{Language, Need, Result, Stdin, UnmetNeed};

use super::{Session, Turn};
use crate::attempt::Attempts;
use crate::escalation::{Attempted, Placeable, Rung};

const REASON: &str = "a command, a port or a file outside the workspace needs Linux";

/// A command's placement. It ends when the VM takes requests: the agent runs the command itself.
struct CommandPlacement<'a, 'b> {
    session: &'a Session,
    turn: &'a mut Turn<'b>,
}

impl Session {
    /// Makes sure that the session's VM takes requests. It moves no context.
    pub(crate) async fn place_command(&self, turn: &mut Turn<'_>) -> Result<()> {
        self.check_expiry(turn)?;
        let mut stdin = Stdin::empty();
        let mut events = drop;
        let mut attempts =
            Attempts::unlogged(&self.settings, &mut stdin, &mut events, &self.job_context);
        let need = UnmetNeed::new(Need::Process, REASON);
        let ladder = self.scheduler.tiers.ladder(&self.settings, Language::Bash, Some(need));
        let mut placement = CommandPlacement { session: self, turn };
        self.scheduler.escalate(&mut placement, &ladder, None, &mut attempts).await?.into_result()
    }
}

#[async_trait]
impl Placeable for CommandPlacement<'_, '_> {
    fn is_in_linux(&self) -> bool {
        self.turn.sandboxes.vm.is_some()
    }

    async fn attempt(&mut self, rung: Rung<'_>, attempts: &mut Attempts<'_>) -> Result<Attempted> {
        self.session.move_database_users(self.turn, rung.tier(), None).await?;
        self.session.ensure_vm(self.turn, rung.tier(), attempts).await?;
        Ok(Attempted::Finished)
    }
}
