//! How many sessions a key may have.

use std::sync::Arc;

use super::{Entry, Phase};
use crate::{App, Fault, Key, lock};

/// One of a key's limits on its sessions.
#[derive(Clone, Copy)]
pub enum Quota {
    SessionHandle,
    /// Those that are kept until they are resumed. Only a request is refused for it.
    Paused,
    /// The other two together, which bounds what the server pauses by itself.
    All,
}

impl Quota {
    /// Refuses `more` sessions than the key may have.
    pub fn check<'a>(
        self,
        all: impl ExactSizeIterator<Item = &'a Arc<Entry>>,
        key: &Key,
        more: usize,
    ) -> Result<(), Fault> {
        let (most, kind) = match self {
            Self::SessionHandle => (key.quotas.sessions, "live"),
            Self::Paused => (key.quotas.paused, "paused"),
            Self::All => (key.quotas.sessions.saturating_add(key.quotas.paused), "live and paused"),
        };
        let counts = |entry: &&Arc<Entry>| entry.key == key.id && self.counts(entry);
        if all.len() + more > most && all.filter(counts).count() + more > most {
            return Err(Fault::quota(format!("the key may have only {most} {kind} sessions"))
                .hint("remove some"));
        }
        Ok(())
    }

    fn counts(self, entry: &Entry) -> bool {
        let state = entry.state();
        let is_paused = matches!(state.phase, Phase::Paused(_));
        match self {
            Self::SessionHandle => !is_paused,
            Self::Paused => is_paused && state.label.suspension.is_none(),
            Self::All => true,
        }
    }
}

/// One of a key's paused sessions, while it is being stored.
pub struct PausedPlace<'a> {
    app: &'a App,
    key: String,
}

impl<'a> PausedPlace<'a> {
    pub fn take(app: &'a App, key: &Key) -> Result<Self, Fault> {
        let mut storing = lock(&app.storing);
        let taken = storing.iter().filter(|it| **it == key.id).count();
        Quota::Paused.check(app.all().iter(), key, taken + 1)?;
        storing.push(key.id.clone());
        Ok(Self { app, key: key.id.clone() })
    }
}

impl Drop for PausedPlace<'_> {
    fn drop(&mut self) {
        let mut storing = lock(&self.app.storing);
        if let Some(at) = storing.iter().position(|it| *it == self.key) {
            storing.swap_remove(at);
        }
    }
}
