//! The tools: their arguments, and the steps that they all take.

mod cell;
mod command;
pub mod descriptions;
mod files;
mod install;
mod restart;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use rung_api::{Error, Language, PolicyPatch, Result, TierName};
use rung_server::{App, Key, Prompt, ServerSession, errors};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, timeout};

use crate::answer::{Answer, MAX_TEXT};
use crate::approval::Approval;
use crate::sessions::Sessions;

/// How long a call waits for first-time set-up. Most clients give up on a call after 60 s.
const SET_UP_TIMEOUT: Duration = Duration::from_secs(40);
/// How many long outputs a session keeps in files.
const SAVED_OUTPUTS: u64 = 8;

/// A tool call's arguments.
pub struct Request {
    /// The tool's name.
    pub name: String,
    session: Option<String>,
    tool: Tool,
}

enum Tool {
    Code(CodeArguments),
    Command(command::CommandArguments),
    Install(install::InstallArguments),
    Restart(restart::RestartArguments),
    Read(files::Read),
    Write(files::Write),
    List(files::List),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CodeArguments {
    code: String,
    language: Option<String>,
    timeout: Option<f64>,
}

/// The client that made a call, and the channels for its approvals and its progress.
pub struct Caller {
    pub app: Arc<App>,
    pub key: Arc<Key>,
    pub approvals: mpsc::Sender<Approval>,
    pub progress: watch::Sender<String>,
}

/// One run of a tool, in its session.
struct ToolRun<'a> {
    caller: Caller,
    session: &'a Arc<ServerSession>,
    answer: &'a mut Answer,
    began: Instant,
}

#[derive(Default)]
struct SavedOutputs(AtomicU64);

impl Request {
    /// Reads the arguments of the tool `name`. Returns `None` if there is no such tool.
    pub fn parse(name: &str, mut arguments: Map<String, Value>) -> Option<Result<Self>> {
        fn read<T: DeserializeOwned>(value: impl Into<Value>) -> serde_json::Result<T> {
            serde_json::from_value(value.into())
        }
        // Some models fill in every argument.
        arguments.retain(|_, value| !value.is_null());
        let session = arguments.remove("session").map(read).transpose();
        let tool = match name {
            "run_code" => read(arguments).map(Tool::Code),
            "run_command" => read(arguments).map(Tool::Command),
            "install_packages" => read(arguments).map(Tool::Install),
            "restart_interpreter" => read(arguments).map(Tool::Restart),
            "read_file" => read(arguments).map(Tool::Read),
            "write_file" => read(arguments).map(Tool::Write),
            "list_files" => read(arguments).map(Tool::List),
            _ => return None,
        };
        Some(tool.and_then(|tool| Ok(Self { name: name.into(), session: session?, tool })).map_err(
            |error| {
                Error::denied(format!("the arguments do not fit {name}: {error}"))
                    .hint("call it again, with the arguments that its schema has")
            },
        ))
    }

    pub async fn perform(self, sessions: &Sessions, caller: Caller) -> Answer {
        let mut answer = Answer::default();
        let result = match sessions.get(&caller.app, &caller.key, self.session, &mut answer).await {
            Ok((session, _call)) => {
                let session = &session;
                answer.details.set_session(&session.id);
                let began = Instant::now();
                let _not_idle = session.in_use();
                ToolRun { caller, session, answer: &mut answer, began }.perform(self.tool).await
            }
            Err(error) => Err(error),
        };
        if let Err(error) = result {
            answer.fail(error);
        }
        answer
    }
}

impl ToolRun<'_> {
    async fn perform(&mut self, tool: Tool) -> Result<()> {
        let result = match tool {
            Tool::Code(CodeArguments { code, language, timeout }) => {
                let timeout = self.timeout(timeout)?;
                let language = language.map_or(Ok(Language::Python), |name| name.parse());
                match language {
                    Ok(Language::Bash) => self.run_bash(code, timeout).await,
                    Ok(Language::Wasi) | Err(_) => {
                        Err(Error::denied("`language` must be python, js, ts or bash"))
                    }
                    Ok(language) => self.run_cell(language, code, timeout).await,
                }
            }
            Tool::Command(command::CommandArguments { command, timeout }) => {
                self.run_bash(command, self.timeout(timeout)?).await
            }
            Tool::Install(packages) => self.install(packages).await,
            Tool::Restart(arguments) => return self.restart(arguments).await,
            Tool::Read(read) => return self.read(read).await,
            Tool::Write(write) => return self.write(write).await,
            Tool::List(list) => return self.list(list).await,
        };
        if self.answer.text.len() > MAX_TEXT {
            let saved = self.save_output().await.inspect_err(|error| {
                tracing::debug!(error = error.message, "cannot save a long output");
            });
            self.answer.shorten(saved.ok().as_deref());
        }
        result
    }

    fn timeout(&self, seconds: Option<f64>) -> Result<Option<Duration>> {
        let Some(seconds) = seconds else { return Ok(None) };
        let limit = self.caller.key.ceiling().timeout.unwrap_or(Duration::MAX);
        match Duration::try_from_secs_f64(seconds) {
            Ok(time) if !time.is_zero() && time <= limit => Ok(Some(time)),
            _ => Err(Error::denied(format!(
                "`timeout` must be above 0 and at most {} seconds",
                limit.as_secs_f64()
            ))
            .hint("pass one in that range, and split longer work into several calls")),
        }
    }

    /// Waits for a tier's first-time set-up, but not until the client gives up.
    async fn set_up(&self, tier: TierName) -> Result<()> {
        let app = &self.caller.app;
        while let Some(step) = app.set_up_progress(tier).await {
            if self.began.elapsed() > SET_UP_TIMEOUT {
                return Err(errors::conflict(format!(
                    "rung's first-time set-up goes on, and takes some minutes: {step}"
                ))
                .hint("nothing was done, so make the same call again; each one waits for it"));
            }
            self.set_progress(format!("first-time set-up: {step}"));
            if let Ok(ready) = timeout(Duration::from_secs(1), app.ready(tier)).await {
                ready?;
                break;
            }
        }
        self.set_progress("running");
        Ok(())
    }

    /// Waits for the set-up of the highest tier that the session may climb to.
    async fn set_up_to_climb(&self) -> Result<()> {
        let settings = self.caller.app.job(&self.caller.key, PolicyPatch::default()).await?;
        self.set_up(settings.tier.unwrap_or(settings.native)).await
    }

    fn set_progress(&self, progress: impl Into<String>) {
        self.caller.progress.send_replace(progress.into());
    }

    async fn forward_prompt(&self, prompt: Arc<Prompt>) {
        if let Some(approval) = Approval::of(self.session, &prompt) {
            let _ = self.caller.approvals.send(approval).await;
        }
    }

    /// Returns an earlier call's question, once this one has taken long enough to be waiting behind it.
    async fn unanswered_prompt(&self) -> Arc<Prompt> {
        loop {
            tokio::time::sleep(Duration::from_secs(2)).await;
            if let Some(prompt) = Approval::unanswered(self.session) {
                return prompt;
            }
        }
    }

    async fn save_output(&self) -> Result<String> {
        let path = |number| format!("/tmp/rung-output-{number}.txt");
        let number = self.session.attached::<SavedOutputs>().0.fetch_add(1, Ordering::Relaxed) + 1;
        let handle = self.session.admit().await?;
        if number > SAVED_OUTPUTS {
            // The code may have removed it.
            let _ = handle.files().remove(&path(number - SAVED_OUTPUTS)).await;
        }
        handle.files().write(&path(number), self.answer.text.as_bytes()).await?;
        Ok(path(number))
    }
}
