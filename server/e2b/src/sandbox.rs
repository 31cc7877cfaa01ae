//! A session that was made through E2B's API.

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use rung_scheduler::{Command, Files, Follower, Listed, RestoreScope, SessionHandle};
use rung_server::{Admitted, App, Entry, to_the_end};

use crate::failure::{About, Failure, Result};
use crate::record::{Names, Note, Record};

pub const HOME: &str = "/home/user";
pub const ROOT_HOME: &str = "/root";
pub const SIGINT: u8 = 2;
pub const SIGKILL: u8 = 9;
pub const SIGTERM: u8 = 15;
/// Starts the label of each kernel and watcher, which are not listed among the commands.
pub const HELPER: &str = "e2b helper ";

#[derive(Clone)]
pub struct Sandbox {
    pub entry: Arc<Entry>,
    pub record: Record,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum User {
    Plain,
    Root,
}

/// A sandbox's files, for as long as there is room to work on them.
pub struct Disk {
    files: Files,
    _room: Admitted,
}

impl Sandbox {
    /// `None` for a snapshot, and for a session that another API made.
    pub fn of(entry: Arc<Entry>) -> Option<Self> {
        let record = Record::read(&entry).filter(|record| record.snapshot.is_none())?;
        Some(Self { entry, record })
    }

    /// The caller checks a token.
    pub fn unchecked(app: &App, id: &str) -> Result<Self> {
        app.find_unchecked(id).and_then(Self::of).ok_or_else(Failure::gone)
    }

    /// Makes sure that it runs, resuming it if requests may.
    pub async fn wake(&self) -> Result<()> {
        self.entry.wake().await.map_err(Failure::inside)?;
        let may_resume = !self.record.drops_memory() && !self.entry.is_rolled_back();
        let life = self.record.wakes_for.filter(|_| may_resume);
        if let Some(life) = life.filter(|_| self.live().is_err()) {
            let resumed = self.resume(RestoreScope::Whole, life).await;
            resumed.map_err(|why| if why.is_not_found() { Failure::gone() } else { why })?;
        }
        self.live().map(drop)
    }

    /// Gives false if it was running.
    pub async fn resume(&self, how: RestoreScope, life: Duration) -> Result<bool> {
        let entry = self.entry.clone();
        // A client that hangs up must leave no sandbox without its deadline.
        to_the_end(async move {
            let was_paused = entry.resume(how, Vec::new()).await?;
            if was_paused {
                Record::edit(&entry, |record| record.pause_drops_memory = None);
                entry.set_deadline(life)?;
            }
            Ok(was_paused)
        })
        .await
    }

    pub fn live(&self) -> Result<SessionHandle> {
        let live = self.entry.live().map_err(Failure::inside)?;
        // Its entry is the last to know, and the SDKs ask as soon as a stream breaks.
        let has_ended = live.ended().now_or_never().is_some();
        if has_ended { Err(Failure::gone()) } else { Ok(live) }
    }

    pub async fn admit(&self) -> Result<Admitted> {
        self.entry.admit().await.map_err(Failure::inside)
    }

    pub async fn disk(&self, user: User) -> Result<Disk> {
        let room = self.admit().await?;
        let files = if user == User::Root { room.files().as_root() } else { room.files() };
        Ok(Disk { files, _room: room })
    }

    pub async fn start(&self, user: User, mut command: Command) -> Result<Follower> {
        let mut env = self.record.env.clone();
        if user == User::Root {
            command.as_root = true;
            let own = [("HOME", ROOT_HOME), ("USER", "root"), ("LOGNAME", "root")];
            env.extend(own.map(|(name, value)| (name.into(), value.into())));
        }
        env.extend(command.env);
        command.env = env.into_iter().collect();
        Ok(self.admit().await?.start(command).await?)
    }

    /// The sandbox's variables with these on top.
    pub fn env_with(&self, more: Names) -> Names {
        self.record.env.clone().into_iter().chain(more).collect()
    }

    pub async fn running(&self) -> Result<Vec<Listed>> {
        let mut all = self.live()?.commands().await?;
        all.retain(|it| it.ending.is_none());
        Ok(all)
    }

    /// By its name, since a process id means something else after a resume without memory.
    pub async fn helper(&self, name: &str) -> Result<Option<u32>> {
        let is_it = |it: &Listed| it.command.label.strip_prefix(HELPER) == Some(name);
        Ok(self.running().await?.into_iter().find(is_it).map(|it| it.pid))
    }

    pub async fn end_helper(&self, name: &str) -> Result<()> {
        let Some(pid) = self.helper(name).await? else { return Ok(()) };
        match self.live()?.signal(pid, SIGKILL).await.about(name) {
            Err(failure) if !failure.is_not_found() => Err(failure),
            _ => Ok(()),
        }
    }

    pub async fn write_input(&self, pid: u32, bytes: &[u8]) -> Result<()> {
        let live = self.live()?;
        for piece in bytes.chunks(256 << 10) {
            live.write_input(pid, piece).await.about(format!("process {pid}"))?;
        }
        Ok(())
    }
}

impl User {
    pub fn named(name: &str) -> Result<Self> {
        match name {
            "" | "user" => Ok(Self::Plain),
            "root" => Ok(Self::Root),
            _ => Err(Failure::unauthorized(format!("there is no user {name:?}: use user or root"))),
        }
    }

    /// Makes a path absolute, from the user's home.
    pub fn resolve(self, path: &str) -> String {
        let home = if self == Self::Root { ROOT_HOME } else { HOME };
        let from_home = path.strip_prefix("~/").or((path == "~").then_some(""));
        from_home.map_or_else(|| join(home, path), |rest| join(home, rest.trim_start_matches('/')))
    }
}

/// `..` takes off the name before it, whether or not that is a link, as it does in envd.
pub fn join(folder: &str, path: &str) -> String {
    let start = if path.starts_with('/') { "" } else { folder };
    let mut names = Vec::new();
    for name in start.split('/').chain(path.split('/')) {
        match name {
            "" | "." => {}
            ".." => drop(names.pop()),
            name => names.push(name),
        }
    }
    format!("/{}", names.join("/"))
}

impl Deref for Disk {
    type Target = Files;

    fn deref(&self) -> &Files {
        &self.files
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_starts_at_the_users_home() {
        for (path, absolute) in [
            ("", "/home/user"),
            ("~", "/home/user"),
            ("~/a/", "/home/user/a"),
            ("~a", "/home/user/~a"),
            ("./a//b/../c", "/home/user/a/c"),
            ("/../tmp", "/tmp"),
        ] {
            assert_eq!(User::Plain.resolve(path), absolute);
        }
        assert_eq!(User::Root.resolve("a"), "/root/a");
    }
}
