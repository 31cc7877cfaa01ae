//! A session's copy in the data folder. Each step here that reads the disk has a thread of its own.

use std::sync::Arc;

use rung_api::Hint;
use rung_scheduler::{Data, Paused, Slot, TierName, blocking};

use super::{Label, Losses, Phase, ServerSession, State};
use crate::{App, Result};

/// What a server reads of a paused session without opening it.
pub struct StoredMetadata {
    label: Label,
    tier: TierName,
    /// Whether the session has been live since this copy was made.
    was_resumed: bool,
}

impl StoredMetadata {
    /// Returns `None` if no server stored the session. It blocks.
    pub fn read(data: &Data, id: &str) -> Result<Option<Self>> {
        let (label, tier) = Paused::read_metadata(data, id)?;
        let label = Label::parse(&label)?;
        Ok(label.map(|label| Self { label, tier, was_resumed: data.was_resumed(id) }))
    }

    pub async fn load(app: &App, id: &str) -> Result<Self> {
        let data = app.data().clone();
        let id = id.to_owned();
        blocking(move || Self::read(&data, &id)?.ok_or_else(ServerSession::missing)).await
    }
}

impl ServerSession {
    /// Adds a paused session to the server's list, unless it is there already.
    pub(crate) fn list_paused(app: &Arc<App>, id: &str, metadata: StoredMetadata) -> Arc<Self> {
        let session = Self::new(app, id.into(), metadata.label, Phase::Paused(metadata.tier));
        if metadata.was_resumed {
            session.state().roll_back();
        }
        app.sessions.lock().entry(id.into()).or_insert(session).clone()
    }

    /// Records that a paused session was live after its copy was made, on a worker that has died.
    pub async fn mark_rolled_back(&self) -> Result<()> {
        let app = self.app()?;
        set_resumed(&self.claim(&app).await?, true).await?;
        self.state().roll_back();
        Ok(())
    }

    /// Takes the right to change the session's stored copy.
    pub(super) async fn claim(&self, app: &App) -> Result<Slot> {
        let held = self.state().slot.clone();
        match held {
            Some(slot) => Ok(slot),
            None => self.on_disk(app, |data, id| Ok(data.claim(Data::SESSION, id)?)).await,
        }
    }

    pub(super) async fn has_stored_copy(&self, app: &App) -> Result<bool> {
        self.on_disk(app, |data, id| Ok(data.folder(Data::SESSION, id).is_ok())).await
    }

    pub(super) async fn open_stored_copy(&self, app: &App) -> Result<Paused> {
        if !self.has_stored_copy(app).await? {
            let hint = Hint::operator("another server or `rung session remove` removed it");
            return Err(Self::missing().hint(hint));
        }
        self.on_disk(app, Paused::open).await
    }

    /// Catches up with another server on the data folder, which may have used the paused session.
    pub(super) fn update_label(&self, metadata: StoredMetadata) {
        let mut state = self.state();
        if metadata.label.stored != state.label.stored {
            state.label = metadata.label;
            state.is_own = false;
        }
        state.is_rolled_back = false;
        if metadata.was_resumed {
            state.roll_back();
        }
    }

    async fn on_disk<T: Send + 'static>(
        &self,
        app: &App,
        work: fn(&Data, &str) -> Result<T>,
    ) -> Result<T> {
        let data = app.data().clone();
        let id = self.id.clone();
        blocking(move || work(&data, &id)).await
    }
}

/// Records whether a session has been live since its stored copy was made.
pub async fn set_resumed(slot: &Slot, was_resumed: bool) -> Result<()> {
    let slot = slot.clone();
    blocking(move || Ok(slot.set_resumed(was_resumed)?)).await
}

impl State {
    fn roll_back(&mut self) {
        self.is_rolled_back = true;
        self.label.losses.add(Losses::since(self.label.stored));
    }
}
