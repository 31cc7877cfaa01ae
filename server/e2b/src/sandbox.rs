//! A session that was made through E2B's API.

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use rung_api::{Errno, Error};
use rung_scheduler::{Command, Files, Following, Listed, RestoreScope, SessionHandle};
use rung_server::{Admitted, App, CommandRun, SIGKILL, ServerSession, to_the_end};

use crate::failure::{Failure, Result};
use crate::record::{Note, SandboxRecord, StringMap};

pub const HOME: &str = "/home/user";
pub const ROOT_HOME: &str = "/root";
pub const SIGINT: u8 = 2;
pub const SIGTERM: u8 = 15;
/// Starts the label of each internal command, which a client's list leaves out: a watcher, or a
/// legacy kernel.
pub const INTERNAL_LABEL: &str = "e2b helper ";

#[derive(Clone)]
pub struct Sandbox {
    pub session: Arc<ServerSession>,
    pub record: SandboxRecord,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum User {
    Plain,
    Root,
}

/// A sandbox's files, with the admission that allows work on them.
pub struct AdmittedFiles {
    files: Files,
    _admitted: Admitted,
}

impl Sandbox {
    /// Returns the sandbox that `session` is: `None` for a snapshot, and for a session that another API made.
    pub fn of(session: Arc<ServerSession>) -> Option<Self> {
        let record = SandboxRecord::read(&session).filter(|record| record.snapshot.is_none())?;
        Some(Self { session, record })
    }

    /// Finds a sandbox of any key. The caller must check one of its tokens.
    pub fn find_unchecked(app: &App, id: &str) -> Result<Self> {
        app.find_unchecked(id).and_then(Self::of).ok_or_else(Failure::gone)
    }

    /// Makes sure that the sandbox is running, and resumes it if it has auto-resume.
    pub async fn ensure_running(&self) -> Result<()> {
        self.session.resume_if_suspended().await.map_err(Failure::from_sandbox)?;
        let may_resume = !self.record.drops_memory() && !self.session.is_rolled_back();
        let lifetime = self.record.wakes_for.filter(|_| may_resume);
        if let Some(lifetime) = lifetime.filter(|_| self.handle().is_err()) {
            let resumed = self.resume(RestoreScope::Whole, lifetime).await;
            resumed.map_err(|why| if why.is_not_found() { Failure::gone() } else { why })?;
        }
        self.handle().map(drop)
    }

    /// Resumes the sandbox for `lifetime`. Returns false if it was running already.
    pub async fn resume(&self, scope: RestoreScope, lifetime: Duration) -> Result<bool> {
        let session = self.session.clone();
        // A client that hangs up must leave no sandbox without its deadline.
        to_the_end(async move {
            let was_paused = session.resume(scope, Vec::new()).await?;
            if was_paused {
                SandboxRecord::edit(&session, |record| record.pause_drops_memory = None);
                session.set_deadline(lifetime)?;
            }
            Ok(was_paused)
        })
        .await
    }

    pub fn handle(&self) -> Result<SessionHandle> {
        let handle = self.session.handle().map_err(Failure::from_sandbox)?;
        // The server learns of an end last, and the SDKs ask as soon as a stream breaks.
        let has_ended = handle.wait_until_ended().now_or_never().is_some();
        if has_ended { Err(Failure::gone()) } else { Ok(handle) }
    }

    pub async fn admit(&self) -> Result<Admitted> {
        self.session.admit().await.map_err(Failure::from_sandbox)
    }

    pub async fn files(&self, user: User) -> Result<AdmittedFiles> {
        let admitted = self.admit().await?;
        let files = if user == User::Root { admitted.files().as_root() } else { admitted.files() };
        Ok(AdmittedFiles { files, _admitted: admitted })
    }

    /// Starts a command that goes on if its client hangs up.
    pub async fn start(&self, user: User, mut command: Command) -> Result<CommandRun> {
        let mut env = self.record.env.clone();
        if user == User::Root {
            command.as_root = true;
            let own = [("HOME", ROOT_HOME), ("USER", "root"), ("LOGNAME", "root")];
            env.extend(own.map(|(name, value)| (name.into(), value.into())));
        }
        env.extend(command.env);
        command.env = env.into_iter().collect();
        // A request does not say whether its client runs the command in the background.
        let run = self.session.start_command(command, Following::Live).await;
        let run = run.map_err(Failure::from_sandbox)?;
        Ok(run.without_prompts())
    }

    /// Follows a command's output from a position, or else from now.
    pub async fn follow(&self, pid: u32, from: Option<u64>) -> Result<CommandRun> {
        let run = self.session.follow_command(pid, from).await.map_err(about_process(pid))?;
        Ok(run.without_prompts())
    }

    /// Returns the sandbox's environment variables, with `more` on top.
    pub fn env_with(&self, more: StringMap) -> StringMap {
        self.record.env.clone().into_iter().chain(more).collect()
    }

    pub async fn running_commands(&self) -> Result<Vec<Listed>> {
        let mut all = self.handle()?.commands().await?;
        all.retain(|listed| listed.ending.is_none());
        Ok(all)
    }

    /// Returns the process id of a running internal command. Those are known by name, since an id
    /// means something else after a resume without memory.
    pub async fn find_internal_command(&self, name: &str) -> Result<Option<u32>> {
        let is_match =
            |listed: &Listed| listed.command.label.strip_prefix(INTERNAL_LABEL) == Some(name);
        Ok(self.running_commands().await?.into_iter().find(is_match).map(|listed| listed.pid))
    }

    pub async fn kill_internal_command(&self, name: &str) -> Result<()> {
        let Some(pid) = self.find_internal_command(name).await? else { return Ok(()) };
        match self.handle()?.signal(pid, SIGKILL).await {
            Err(error) if error.errno != Some(Errno::ESRCH) => Err(about_process(pid)(error)),
            _ => Ok(()),
        }
    }

    pub async fn write_input(&self, pid: u32, bytes: &[u8]) -> Result<()> {
        let handle = self.handle()?;
        for piece in bytes.chunks(256 << 10) {
            handle.write_input(pid, piece).await.map_err(about_process(pid))?;
        }
        Ok(())
    }
}

/// Returns a function that converts the error of a request about the process `pid`.
pub fn about_process(pid: u32) -> impl FnOnce(Error) -> Failure {
    move |error| Failure::from_sandbox(error.about(format_args!("process {pid}")))
}

impl User {
    pub fn named(name: &str) -> Result<Self> {
        match name {
            "" | "user" => Ok(Self::Plain),
            "root" => Ok(Self::Root),
            _ => Err(Failure::unauthorized("there is no such user: use user or root")),
        }
    }

    /// Makes a path absolute, from the user's home.
    pub fn resolve(self, path: &str) -> String {
        let home = if self == Self::Root { ROOT_HOME } else { HOME };
        let from_home = path.strip_prefix("~/").or((path == "~").then_some(""));
        from_home.map_or_else(|| join(home, path), |rest| join(home, rest.trim_start_matches('/')))
    }
}

/// Joins `path` to `folder`. `..` takes off the name before it, whether or not that is a link, as it does in envd.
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

impl Deref for AdmittedFiles {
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
