//! Placing a port, a terminal or a file outside the workspace, each of which needs the session's VM.

use async_trait::async_trait;
use rung_tiers::{Language, Need, Result, Stdin, UnmetNeed};

use super::Activity;
use crate::Placed;
use crate::attempt::Attempts;
use crate::escalation::{Attempted, Placeable, Rung};
use crate::session::{Session, Turn};

const REASON: &str = "a terminal, root, a port or a file outside the workspace needs Linux";

/// An agent request's placement. It ends when the VM takes requests: the agent does the rest.
struct RequestPlacement<'a, 'b> {
    session: &'a Session,
    turn: &'a mut Turn<'b>,
}

impl Session {
    /// Waits for the turn, for work that may start the VM. A cell that is idle in wasm meanwhile climbs.
    pub(crate) async fn take_turn_for_vm(&self) -> Turn<'_> {
        let can_start = matches!(self.scheduler.check_linux(REASON), Ok(Placed::Here(())));
        let _waiting = can_start.then(|| self.activity.begin(Activity::WaitForVm));
        self.take_turn().await
    }

    /// Makes sure that the session's VM takes requests. It moves no context.
    pub(crate) async fn place_agent_request(&self, turn: &mut Turn<'_>) -> Result<()> {
        self.check_expiry(turn)?;
        let mut stdin = Stdin::empty();
        let mut events = drop;
        let mut attempts =
            Attempts::unlogged(&self.settings, &mut stdin, &mut events, &self.job_context);
        let need = UnmetNeed::new(Need::Linux, REASON);
        let ladder = self.scheduler.tiers.ladder(&self.settings, Language::Bash, Some(need));
        let mut placement = RequestPlacement { session: self, turn };
        self.scheduler.escalate(&mut placement, &ladder, None, &mut attempts).await?.into_result()
    }
}

#[async_trait]
impl Placeable for RequestPlacement<'_, '_> {
    fn is_in_linux(&self) -> bool {
        self.turn.sandboxes.vm.is_some()
    }

    async fn attempt(&mut self, rung: Rung<'_>, attempts: &mut Attempts<'_>) -> Result<Attempted> {
        self.session.make_way_for_vm(self.turn, rung.tier(), None).await?;
        self.session.ensure_vm(self.turn, rung.tier(), attempts).await?;
        Ok(Attempted::Finished)
    }
}
