//! How many sessions a key may have.

use std::sync::Arc;

use super::{Phase, ServerSession};
use crate::{App, Error, Key, Result};

/// One of a key's limits on its sessions.
#[derive(Clone, Copy)]
pub enum Quota {
    Live,
    /// Sessions that are kept until they are resumed. Only a pause on request is refused for it.
    Paused,
    /// Live and paused sessions together, which bounds what the server pauses by itself.
    All,
}

impl Quota {
    /// Refuses `more` sessions than the key may have.
    pub fn check<'a>(
        self,
        all: impl ExactSizeIterator<Item = &'a Arc<ServerSession>>,
        key: &Key,
        more: usize,
    ) -> Result<()> {
        let (most, kind) = match self {
            Self::Live => (key.quotas.sessions, "live"),
            Self::Paused => (key.quotas.paused, "paused"),
            Self::All => (key.quotas.sessions.saturating_add(key.quotas.paused), "live and paused"),
        };
        let counts =
            |session: &&Arc<ServerSession>| session.key_id == key.id && self.counts(session);
        if all.len() + more > most && all.filter(counts).count() + more > most {
            return Err(Error::quota(format!("the key may have only {most} {kind} sessions"))
                .hint("remove some"));
        }
        Ok(())
    }

    fn counts(self, session: &ServerSession) -> bool {
        let state = session.state();
        let is_paused = matches!(state.phase, Phase::Paused(_));
        match self {
            Self::Live => !is_paused,
            Self::Paused => is_paused && state.label.suspension.is_none(),
            Self::All => true,
        }
    }
}

/// Counts as one of a key's paused sessions, while a pause is being written.
pub struct PausedPlace<'a> {
    app: &'a App,
    key: String,
}

impl<'a> PausedPlace<'a> {
    pub fn take(app: &'a App, key: &Key) -> Result<Self> {
        let mut pausing = app.pausing.lock();
        let taken = pausing.iter().filter(|id| **id == key.id).count();
        Quota::Paused.check(app.sessions().iter(), key, taken + 1)?;
        pausing.push(key.id.clone());
        Ok(Self { app, key: key.id.clone() })
    }
}

impl Drop for PausedPlace<'_> {
    fn drop(&mut self) {
        let mut pausing = self.app.pausing.lock();
        if let Some(at) = pausing.iter().position(|id| *id == self.key) {
            pausing.swap_remove(at);
        }
    }
}
