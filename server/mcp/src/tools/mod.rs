//! The tools: their arguments, and the steps that they all take.

mod cell;
mod command;
mod files;
mod install;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use rung_scheduler::TierName;
use rung_server::{App, Ask, Entry, Fault, Key, Settings};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, timeout};

use crate::answer::{Answer, MAX_TEXT};
use crate::approval::Approval;
use crate::sessions::Sessions;

pub const DESCRIPTIONS: &str = include_str!("tools.json");
/// Most clients give up on a call after 60 s.
const SET_UP_PATIENCE: Duration = Duration::from_secs(40);
/// How many long outputs a session keeps in files.
const SAVED_OUTPUTS: u64 = 8;
/// A session's note. Its one interpreter is JavaScript's only until the first Python call.
const HAS_RUN_PYTHON: &str = "mcp_has_run_python";

pub struct Request {
    session: Option<String>,
    tool: Tool,
}

enum Tool {
    Code(Code),
    Command(command::Line),
    Install(install::Wanted),
    Read(files::Read),
    Write(files::Write),
    List(files::List),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Code {
    code: String,
    #[serde(default)]
    language: Language,
    timeout: Option<f64>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Language {
    #[default]
    Python,
    #[serde(alias = "javascript")]
    Js,
    Bash,
}

/// Who calls, and the ways back to them.
pub struct Caller {
    pub app: Arc<App>,
    pub key: Arc<Key>,
    pub asks: mpsc::Sender<Approval>,
    pub doing: watch::Sender<String>,
}

/// What a tool works with.
struct Work<'a> {
    caller: Caller,
    entry: &'a Arc<Entry>,
    answer: &'a mut Answer,
    began: Instant,
}

#[derive(Default)]
struct SavedOutputs(AtomicU64);

impl Request {
    /// `None` if there is no such tool.
    pub fn parse(name: &str, mut arguments: Map<String, Value>) -> Option<Result<Self, Fault>> {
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
            "read_file" => read(arguments).map(Tool::Read),
            "write_file" => read(arguments).map(Tool::Write),
            "list_files" => read(arguments).map(Tool::List),
            _ => return None,
        };
        Some(tool.and_then(|tool| Ok(Self { session: session?, tool })).map_err(|error| {
            Fault::invalid(format!("the arguments do not fit {name}: {error}"))
                .hint("call it again, with the arguments that its schema has")
        }))
    }

    pub async fn perform(self, sessions: &Sessions, caller: Caller) -> Answer {
        let mut answer = Answer::default();
        let result = match sessions.get(&caller.app, &caller.key, self.session, &mut answer).await {
            Ok(session) => {
                let (entry, began) = (&session.entry, Instant::now());
                let _not_idle = entry.in_use();
                Work { caller, entry, answer: &mut answer, began }.perform(self.tool).await
            }
            Err(fault) => Err(fault),
        };
        if let Err(fault) = result {
            answer.fail(fault);
        }
        answer
    }
}

impl Work<'_> {
    async fn perform(&mut self, tool: Tool) -> Result<(), Fault> {
        let result = match tool {
            Tool::Code(Code { code, language, timeout }) => {
                let timeout = self.timeout(timeout)?;
                let is_taken = self.entry.edit_notes(|notes| {
                    if matches!(language, Language::Python) {
                        notes.insert(HAS_RUN_PYTHON.into(), true.into());
                    }
                    notes.contains_key(HAS_RUN_PYTHON)
                });
                match language {
                    Language::Python => self.run_cell("python", code, timeout).await,
                    Language::Js if !is_taken => self.run_cell("js", code, timeout).await,
                    Language::Js => self.run_script(&command::NODE, code, timeout).await,
                    Language::Bash => self.run_script(&command::BASH, code, timeout).await,
                }
            }
            Tool::Command(line) => {
                self.run_script(&command::BASH, line.command, self.timeout(line.timeout)?).await
            }
            Tool::Install(wanted) => self.install(wanted).await,
            Tool::Read(read) => return self.read(read).await,
            Tool::Write(write) => return self.write(write).await,
            Tool::List(list) => return self.list(list).await,
        };
        if self.answer.text.len() > MAX_TEXT {
            let saved = self.save_output().await.ok();
            self.answer.shorten(saved.as_deref());
        }
        result
    }

    fn timeout(&self, seconds: Option<f64>) -> Result<Option<Duration>, Fault> {
        let Some(seconds) = seconds else { return Ok(None) };
        let most = self.caller.key.ceiling().timeout.unwrap_or(Duration::MAX);
        match Duration::try_from_secs_f64(seconds) {
            Ok(time) if !time.is_zero() && time <= most => Ok(Some(time)),
            _ => Err(Fault::invalid(format!(
                "`timeout` must be above 0 and at most {} seconds",
                most.as_secs_f64()
            ))
            .hint("pass one in that range, and split longer work into several calls")),
        }
    }

    /// Waits for a tier's first-time set-up, but not until the client gives up.
    async fn set_up(&self, tier: TierName) -> Result<(), Fault> {
        let app = &self.caller.app;
        while let Some(step) = app.set_up_progress(tier) {
            if self.began.elapsed() > SET_UP_PATIENCE {
                return Err(Fault::conflict(format!(
                    "rung's first-time set-up goes on, and takes some minutes: {step}"
                ))
                .hint("nothing was done, so make the same call again; each one waits for it"));
            }
            self.tell(format!("first-time set-up: {step}"));
            if let Ok(ready) = timeout(Duration::from_secs(1), app.ready(tier)).await {
                ready?;
                break;
            }
        }
        self.tell("running");
        Ok(())
    }

    /// The same, for the highest tier that the session may climb to.
    async fn set_up_to_climb(&self) -> Result<(), Fault> {
        let job = self.caller.app.job(&self.caller.key, Settings::default())?;
        self.set_up(job.tier.unwrap_or(job.native)).await
    }

    fn tell(&self, doing: impl Into<String>) {
        self.caller.doing.send_replace(doing.into());
    }

    async fn ask(&self, ask: Arc<Ask>) {
        if let Some(approval) = Approval::of(self.entry, &ask) {
            let _ = self.caller.asks.send(approval).await;
        }
    }

    /// An earlier call's question, once this one has taken long enough to be waiting behind it.
    async fn left_over(&self) -> Arc<Ask> {
        loop {
            tokio::time::sleep(Duration::from_secs(2)).await;
            if let Some(ask) = Approval::left_over(self.entry) {
                return ask;
            }
        }
    }

    async fn save_output(&self) -> Result<String, Fault> {
        let path = |number| format!("/tmp/rung-output-{number}.txt");
        let number = self.entry.attached::<SavedOutputs>().0.fetch_add(1, Ordering::Relaxed) + 1;
        let live = self.entry.admit().await?;
        if number > SAVED_OUTPUTS {
            // The code may have removed it.
            let _ = live.files().remove(&path(number - SAVED_OUTPUTS)).await;
        }
        live.files().write(&path(number), self.answer.text.as_bytes()).await?;
        Ok(path(number))
    }
}
