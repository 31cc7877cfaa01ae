//! A connection's sessions, by the names that the model gives them.

use std::sync::Arc;

use rung_scheduler::Thaw;
use rung_server::{App, Entry, Fault, Key, NewSession, token};
use tokio::sync::Mutex;

use crate::answer::Answer;
use crate::in_background;

const DEFAULT: &str = "default";
const MAX_SESSIONS: usize = 16;
/// All of a key's stateless clients share these.
const MAX_STATELESS_SESSIONS: usize = 256;
const MAX_NAME: usize = 64;

/// Dropping them removes them.
pub struct Sessions {
    has_default: bool,
    /// The one that was used last is last. A call holds a copy of its session's `Arc`.
    all: Mutex<Vec<Arc<Named>>>,
}

pub struct Named {
    name: String,
    pub entry: Arc<Entry>,
}

impl Sessions {
    pub fn new(has_default: bool) -> Self {
        Self { has_default, all: Mutex::default() }
    }

    /// Finds or opens a session, and tells the model if it is not the one that it may expect.
    pub async fn get(
        &self,
        app: &Arc<App>,
        key: &Arc<Key>,
        name: Option<String>,
        answer: &mut Answer,
    ) -> Result<Arc<Named>, Fault> {
        let (name, mut news) = self.choose(name)?;
        let mut all = self.all.lock().await;
        if let Some(at) = all.iter().position(|it| it.name == name) {
            let found = all[at].clone();
            if found.entry.is_paused() {
                found.entry.resume(Thaw::Whole, Vec::new()).await?;
            }
            if found.entry.live().is_ok() {
                all[at..].rotate_left(1);
                return Ok(found);
            }
            news = Some(
                "The session had expired or been removed, so this is a new one. Its variables, \
                 files and installed packages are gone: make again what you need."
                    .into(),
            );
        } else {
            self.make_room(&mut all, answer).await?;
        }
        let notes = [("mcp".into(), name.clone().into())].into_iter().collect();
        let entry = app.open(key, NewSession { notes, ..NewSession::default() }).await?;
        let named = Arc::new(Named { name, entry });
        all.retain(|it| it.name != named.name);
        all.push(named.clone());
        news.into_iter().for_each(|news| answer.note(news));
        Ok(named)
    }

    /// The name, and what to say if it turns out to be new.
    fn choose(&self, name: Option<String>) -> Result<(String, Option<String>), Fault> {
        match name.filter(|name| !name.is_empty()) {
            Some(name) if name.len() > MAX_NAME => {
                Err(Fault::invalid(format!("a session's name can have {MAX_NAME} bytes")))
            }
            Some(name) => {
                let news = format!("The session {name:?} is new, and started empty.");
                Ok((name, Some(news)))
            }
            None if self.has_default => Ok((DEFAULT.into(), None)),
            None => {
                let name: String = token().chars().take(12).collect();
                let news = format!(
                    "This call got a new session. To go on with its variables and files, pass \
                     \"session\": \"{name}\" in later calls."
                );
                Ok((name, Some(news)))
            }
        }
    }

    async fn make_room(&self, all: &mut Vec<Arc<Named>>, answer: &mut Answer) -> Result<(), Fault> {
        let most = if self.has_default { MAX_SESSIONS } else { MAX_STATELESS_SESSIONS };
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
        if was_there && self.has_default {
            let name = &oldest.name;
            answer.note(format!("There can be {most} sessions, so {name:?} was removed."));
        }
        Ok(())
    }

    pub async fn close(&self) {
        remove(std::mem::take(&mut *self.all.lock().await)).await;
    }
}

impl Drop for Sessions {
    fn drop(&mut self) {
        in_background(remove(std::mem::take(self.all.get_mut())));
    }
}

async fn remove(all: Vec<Arc<Named>>) {
    for named in all {
        // One that has expired is gone already.
        let _ = named.entry.remove().await;
    }
}
