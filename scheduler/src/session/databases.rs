//! SQLite databases that are open in wasm, whose file locks nobody else can see.
//!
//! Two users of one database must therefore both be in the VM. A context that has one open climbs
//! before anything else runs there, and from then on a wasm cell that uses a database climbs.

use std::sync::Arc;

use rung_tiers::{Ending, Language, Limits, Program, Result, Stdin, Tier};

use super::context::Context;
use super::{ContextId, Session, Turn};
use crate::moving::step_time;

const REASON: &str = "an open database needs file locks";

impl Session {
    /// Returns the contexts in wasm that may have a database open, apart from `except`.
    pub(super) async fn find_database_users(
        &self,
        turn: &mut Turn<'_>,
        except: Option<&ContextId>,
    ) -> Vec<Arc<Context>> {
        let others = turn.sandboxes.wasm.iter_mut().filter(|(id, _)| Some(*id) != except);
        let mut users = Vec::new();
        for (id, wasm) in others {
            let Some(context) = self.contexts.get(id) else { continue };
            if context.state.lock().language != Language::Python {
                continue;
            }
            let Some(mut sandbox) = wasm.sandbox.take() else { continue };
            let limits = Limits::new(step_time(&self.settings, &sandbox), &self.settings.policy);
            let workspace = &mut turn.files.workspace;
            let mut stdin = Stdin::empty();
            let ran =
                sandbox.run_unseen(Program::FindDatabases, limits, workspace, &mut stdin).await;
            // If the sandbox has broken, its context's next cell finds that out.
            wasm.sandbox = Some(sandbox);
            if ran.is_ok_and(|(ran, _)| ran.ending == Ending::Returned(1)) {
                users.push(context);
            }
        }
        users
    }

    /// Before the session's first use of Linux, moves there the contexts that have a database open,
    /// apart from `except`.
    pub(super) async fn move_database_users(
        &self,
        turn: &mut Turn<'_>,
        linux: &dyn Tier,
        except: Option<&ContextId>,
    ) -> Result<()> {
        if self.status.borrow().has_used_linux() {
            return Ok(());
        }
        for context in self.find_database_users(turn, except).await {
            Box::pin(self.climb_between_cells(turn, &context, linux, REASON)).await?;
        }
        Ok(())
    }
}
