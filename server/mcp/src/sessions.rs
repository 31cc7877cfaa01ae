//! A connection's sessions, by the names that the model gives them.
//!
//! Each session's notes have its name and its connection, so it is found again after a restart.

use std::sync::Arc;

use rung_api::{Error, ErrorCode, Result};
use rung_scheduler::RestoreScope;
use rung_server::{App, InUse, Key, NewSession, ServerSession, UseCounter, errors, token};
use serde_json::{Map, json};
use tokio::sync::Mutex;

use crate::answer::Answer;
use crate::owner::{self, Owner};

const DEFAULT: &str = "default";
const MAX_SESSIONS: usize = 16;
/// All of a key's stateless clients share these.
const MAX_STATELESS_SESSIONS: usize = 256;
const MAX_NAME: usize = 64;
/// The note that has a session's name.
const NAME: &str = "mcp";

/// One owner's sessions. Dropping this lets the server pause them.
pub struct Sessions {
    owner: Owner,
    /// In the order of their last use, with the most recent last.
    all: Mutex<Vec<NamedSession>>,
}

struct NamedSession {
    name: String,
    session: Arc<ServerSession>,
    /// The calls under way in the session, which keep it from being evicted.
    calls: UseCounter,
}

impl NamedSession {
    fn new(name: String, session: Arc<ServerSession>) -> Self {
        Self { name, session, calls: UseCounter::default() }
    }

    fn begin_call(&self) -> (Arc<ServerSession>, InUse) {
        (self.session.clone(), self.calls.enter())
    }
}

impl Sessions {
    pub fn new(owner: Owner) -> Self {
        Self { owner, all: Mutex::default() }
    }

    /// Finds or opens a session, and tells the model if it is not as the model left it. The session
    /// is not evicted while the guard that comes with it is held.
    pub async fn get(
        &self,
        app: &Arc<App>,
        key: &Arc<Key>,
        name: Option<String>,
        answer: &mut Answer,
    ) -> Result<(Arc<ServerSession>, InUse)> {
        let (name, mut notice) = self.choose(name)?;
        let mut all = self.all.lock().await;
        // A worker adopts another's sessions one by one, so more may have been stored since.
        if all.iter().all(|named| named.name != name) {
            let mut found = self.stored(app, key);
            found.retain(|new| all.iter().all(|named| named.name != new.name));
            all.splice(..0, found);
        }
        if let Some(at) = all.iter().position(|named| named.name == name) {
            let (session, call) = all[at].begin_call();
            match ensure_running(&session, answer).await {
                Ok(()) => {
                    all[at..].rotate_left(1);
                    return Ok((session, call));
                }
                Err(error) if error.code != ErrorCode::NotFound => return Err(error),
                // Its stored copy may have been removed behind the server's back.
                Err(_) => session.remove().await?,
            }
            notice = "The session had expired or been removed, so this is a new one. Its \
                      variables, files and installed packages are gone: make again what you need."
                .into();
        } else {
            self.evict_if_full(&mut all, answer).await?;
        }
        let notes =
            Map::from_iter([(NAME.into(), json!(name)), (owner::NOTE.into(), json!(self.owner))]);
        let session = app.open(key, NewSession { notes, ..NewSession::default() }).await?;
        all.retain(|named| named.name != name);
        let named = NamedSession::new(name, session);
        let call = named.begin_call();
        all.push(named);
        answer.note(notice);
        Ok(call)
    }

    /// Returns the sessions that the owner has from before it was last connected.
    fn stored(&self, app: &App, key: &Key) -> Vec<NamedSession> {
        let mut sessions = app.list(key);
        sessions.retain(|session| Owner::of(session).is_some_and(|owner| owner == self.owner));
        sessions.sort_by_key(|session| session.stored_at());
        let named = |session: Arc<ServerSession>| {
            let name = session.notes().get(NAME)?.as_str()?.into();
            Some(NamedSession::new(name, session))
        };
        sessions.into_iter().filter_map(named).collect()
    }

    fn has_default(&self) -> bool {
        self.owner != Owner::Stateless
    }

    /// Returns the session's name, and what to tell the model if that session is new.
    fn choose(&self, name: Option<String>) -> Result<(String, String)> {
        match name.filter(|name| !name.is_empty()) {
            Some(name) if name.len() > MAX_NAME => {
                Err(Error::denied(format!("a session's name can have {MAX_NAME} bytes")))
            }
            Some(name) => {
                let notice = format!("The session {name:?} is new, and started empty.");
                Ok((name, notice))
            }
            // A client may have connected again in mid-conversation, which its model cannot see.
            None if self.has_default() => {
                let notice = "This session is new: it has no variables, files or packages from \
                              earlier calls.";
                Ok((DEFAULT.into(), notice.into()))
            }
            None => {
                let name: String = token().chars().take(12).collect();
                let notice = format!(
                    "This call got a new session. To go on with its variables and files, pass \
                     \"session\": \"{name}\" in later calls."
                );
                Ok((name, notice))
            }
        }
    }

    async fn evict_if_full(&self, all: &mut Vec<NamedSession>, answer: &mut Answer) -> Result<()> {
        let limit = if self.has_default() { MAX_SESSIONS } else { MAX_STATELESS_SESSIONS };
        if all.len() < limit {
            return Ok(());
        }
        let is_spare = |named: &NamedSession| named.name != DEFAULT && named.calls.count() == 0;
        let at = all.iter().position(is_spare).ok_or_else(|| {
            errors::conflict(format!("all {limit} sessions are busy")).hint("use one of those")
        })?;
        let oldest = all.remove(at);
        let removed = oldest.session.remove().await;
        if let Err(error) = &removed
            && error.code != ErrorCode::NotFound
        {
            let session = &oldest.session.id;
            tracing::warn!(session, error = error.message, "cannot remove an evicted session");
        }
        // Without connections, it may be another client's.
        if removed.is_ok() && self.has_default() {
            let name = &oldest.name;
            answer.note(format!("There can be {limit} sessions, so {name:?} was removed."));
        }
        Ok(())
    }
}

impl Drop for Sessions {
    fn drop(&mut self) {
        for named in self.all.get_mut() {
            named.session.set_idle();
        }
    }
}

/// Resumes a session if it is paused, and tells the model what it has lost.
async fn ensure_running(session: &Arc<ServerSession>, answer: &mut Answer) -> Result<()> {
    let whole = async {
        session.resume_if_suspended().await?;
        if session.is_paused() {
            session.resume(RestoreScope::Whole, Vec::new()).await?;
        }
        Ok::<_, Error>(())
    };
    match whole.await {
        // A model has no way to ask for the files alone.
        Err(error) if error.code == ErrorCode::Unsupported => {
            session.resume(RestoreScope::Files, Vec::new()).await?;
            answer.note(format!("The variables are gone, since {error}. The files remain."));
        }
        other => other?,
    }
    session.handle()?;
    for warning in session.take_losses().warnings {
        answer.note(format!("Warning: {warning}."));
    }
    Ok(())
}
