//! A connection's sessions, by the names that the model gives them.
//!
//! Each session's notes have its name and its connection, so it is found again after a restart.

use std::sync::Arc;

use rung_scheduler::RestoreScope;
use rung_server::{App, Entry, Fault, Key, NewSession, token};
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

/// Dropping them lets them be paused.
pub struct Sessions {
    owner: Owner,
    /// The one that was used last is last. A call holds a copy of its session's `Arc`.
    all: Mutex<Vec<Arc<Named>>>,
}

pub struct Named {
    name: String,
    pub entry: Arc<Entry>,
}

impl Sessions {
    pub fn new(owner: Owner) -> Self {
        Self { owner, all: Mutex::default() }
    }

    /// Finds or opens a session, and tells the model if it is not as the model left it.
    pub async fn get(
        &self,
        app: &Arc<App>,
        key: &Arc<Key>,
        name: Option<String>,
        answer: &mut Answer,
    ) -> Result<Arc<Named>, Fault> {
        let (name, mut news) = self.choose(name)?;
        let mut all = self.all.lock().await;
        // A worker adopts another's sessions one by one, so more may have been stored since.
        if all.iter().all(|it| it.name != name) {
            let mut found = self.stored(app, key);
            found.retain(|new| all.iter().all(|it| it.name != new.name));
            all.splice(..0, found);
        }
        if let Some(at) = all.iter().position(|it| it.name == name) {
            let found = all[at].clone();
            match make_live(&found.entry, answer).await {
                Ok(()) => {
                    all[at..].rotate_left(1);
                    return Ok(found);
                }
                Err(fault) if fault.code != "not_found" => return Err(fault),
                // Its stored copy may have been removed behind the server's back.
                Err(_) => found.entry.remove().await?,
            }
            news = "The session had expired or been removed, so this is a new one. Its variables, \
                    files and installed packages are gone: make again what you need."
                .into();
        } else {
            self.make_room(&mut all, answer).await?;
        }
        let notes =
            Map::from_iter([(NAME.into(), json!(name)), (owner::NOTE.into(), json!(self.owner))]);
        let entry = app.open(key, NewSession { notes, ..NewSession::default() }).await?;
        let named = Arc::new(Named { name, entry });
        all.retain(|it| it.name != named.name);
        all.push(named.clone());
        answer.note(news);
        Ok(named)
    }

    /// Those that the owner has from before it was last connected.
    fn stored(&self, app: &App, key: &Key) -> Vec<Arc<Named>> {
        let mut entries = app.list(key);
        entries.retain(|entry| Owner::of(entry).is_some_and(|owner| owner == self.owner));
        entries.sort_by_key(|entry| entry.stored_at());
        let named = |entry: Arc<Entry>| {
            let name = entry.notes().get(NAME)?.as_str()?.into();
            Some(Arc::new(Named { name, entry }))
        };
        entries.into_iter().filter_map(named).collect()
    }

    fn has_default(&self) -> bool {
        self.owner != Owner::Stateless
    }

    /// The name, and what to say if it turns out to be new.
    fn choose(&self, name: Option<String>) -> Result<(String, String), Fault> {
        match name.filter(|name| !name.is_empty()) {
            Some(name) if name.len() > MAX_NAME => {
                Err(Fault::invalid(format!("a session's name can have {MAX_NAME} bytes")))
            }
            Some(name) => {
                let news = format!("The session {name:?} is new, and started empty.");
                Ok((name, news))
            }
            // A client may have connected again in mid-conversation, which its model cannot see.
            None if self.has_default() => {
                let news = "This session is new: it has no variables, files or packages from \
                            earlier calls.";
                Ok((DEFAULT.into(), news.into()))
            }
            None => {
                let name: String = token().chars().take(12).collect();
                let news = format!(
                    "This call got a new session. To go on with its variables and files, pass \
                     \"session\": \"{name}\" in later calls."
                );
                Ok((name, news))
            }
        }
    }

    async fn make_room(&self, all: &mut Vec<Arc<Named>>, answer: &mut Answer) -> Result<(), Fault> {
        let most = if self.has_default() { MAX_SESSIONS } else { MAX_STATELESS_SESSIONS };
        if all.len() < most {
            return Ok(());
        }
        let is_spare = |it: &Arc<Named>| it.name != DEFAULT && Arc::strong_count(it) == 1;
        let at = all.iter().position(is_spare).ok_or_else(|| {
            Fault::conflict(format!("all {most} sessions are busy")).hint("use one of those")
        })?;
        let oldest = all.remove(at);
        let was_there = oldest.entry.remove().await.is_ok();
        // Without connections, it may be another client's.
        if was_there && self.has_default() {
            let name = &oldest.name;
            answer.note(format!("There can be {most} sessions, so {name:?} was removed."));
        }
        Ok(())
    }
}

impl Drop for Sessions {
    fn drop(&mut self) {
        for named in self.all.get_mut() {
            named.entry.set_idle();
        }
    }
}

/// Wakes or resumes a session, and tells the model what it has lost.
async fn make_live(entry: &Arc<Entry>, answer: &mut Answer) -> Result<(), Fault> {
    let whole = async {
        entry.wake().await?;
        if entry.is_paused() {
            entry.resume(RestoreScope::Whole, Vec::new()).await?;
        }
        Ok::<_, Fault>(())
    };
    match whole.await {
        // A model has no way to ask for the files alone.
        Err(fault) if fault.code == "unsupported" => {
            entry.resume(RestoreScope::Files, Vec::new()).await?;
            answer.note(format!("The variables are gone, since {fault}. The files remain."));
        }
        other => other?,
    }
    entry.live()?;
    for warning in entry.take_losses().warnings {
        answer.note(format!("Warning: {warning}."));
    }
    Ok(())
}
