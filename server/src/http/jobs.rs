//! One-shot jobs, and a session's cells.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Extension;
use axum::extract::State;
use axum::response::Response;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rung_scheduler::{Cell, Error, OutputUse, Script, Work};
use serde::Deserialize;
use utoipa::ToSchema;

use super::Result;
use super::events::{Decoder, Line, Source, stream, whole};
use super::extract::{Body, Caller, Id, Own};
use super::result::RunResult;
use crate::{App, Done, Fault, HandoverSlot, Key, Run, Secret, Settings, Step, Time};

/// A one-shot job.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewRun {
    /// For `wasi`, the program in base64.
    #[schema(example = "print(1 + 1)")]
    code: String,
    #[serde(default)]
    lang: Language,
    #[serde(default)]
    args: Vec<String>,
    #[serde(default)]
    stdin: String,
    /// What the working directory starts with.
    #[serde(default)]
    files: Vec<NewFile>,
    /// Whether the result has the contents of the files that the job made or changed.
    #[serde(default)]
    collect: bool,
    #[serde(default)]
    policy: Settings,
    /// The names of functions that the job can call, and that the caller answers.
    #[serde(default)]
    tools: Vec<String>,
    /// Whether the answer is a line for each event.
    #[serde(default)]
    stream: bool,
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum Language {
    #[default]
    Python,
    Js,
    Ts,
    Bash,
    Wasi,
}

/// It has either `content` or `content_base64`.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewFile {
    /// Without a slash.
    name: String,
    content: Option<String>,
    content_base64: Option<String>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewCell {
    /// In the session's language. Python may have a notebook's `!` and `%` lines.
    #[schema(example = "x = 1")]
    code: String,
    /// Variables for this cell alone.
    #[serde(default)]
    env: BTreeMap<String, String>,
    timeout: Option<Time>,
    /// Whether the answer is a line for each event.
    #[serde(default)]
    stream: bool,
}

/// Run a job in a fresh sandbox
///
/// Hanging up ends it.
#[utoipa::path(post, path = "/v1/run", request_body = NewRun, responses((status = OK,
    description = "It has ended, well or not.",
    content((RunResult = "application/json"), (Line = "application/x-ndjson")))))]
pub async fn run(
    State(app): State<Arc<App>>,
    Caller(key): Caller,
    Body(new, _room): Body<NewRun>,
) -> Result<Response> {
    new.start(&app, &key, HandoverSlot::default()).await
}

impl NewRun {
    /// Whether its answer is a line for each event.
    pub fn is_streamed(&self) -> bool {
        self.stream
    }

    /// Its secrets, to take away or to give back.
    pub fn secrets(&mut self) -> &mut Vec<Secret> {
        &mut self.policy.secrets
    }

    /// Whether running it could have any effect but its answer.
    pub fn may_have_effects(&self, key: &Key) -> bool {
        !self.tools.is_empty() || key.reaches_out(&self.policy)
    }

    /// Runs it. One that is handed over gets 421, or a stream with no last line.
    pub async fn start(
        self,
        app: &Arc<App>,
        key: &Arc<Key>,
        baton: HandoverSlot,
    ) -> Result<Response> {
        app.admission.check_room(key)?;
        let code = match self.lang {
            Language::Wasi => STANDARD.decode(self.code).map_err(|why| {
                Fault::invalid(format!("a WASI program's code must be base64: {why}"))
            })?,
            _ => check_source(&self.code).map(|()| self.code.into())?,
        };
        let mut job = app.job(key, self.policy)?;
        let script = Script {
            args: self.args.into_iter().map(Into::into).collect(),
            ..Script::inline(code)
        };
        job.work = match self.lang {
            Language::Python => Work::Python(script),
            Language::Js => Work::JavaScript(script),
            Language::Ts => Work::TypeScript(script),
            Language::Bash => Work::Bash(script),
            Language::Wasi => Work::Wasi(script),
        };
        for NewFile { name, content, content_base64 } in self.files {
            let bytes = match (content, content_base64) {
                (Some(text), None) => text.into_bytes(),
                (None, Some(coded)) => STANDARD
                    .decode(coded)
                    .map_err(|why| Fault::invalid(format!("{name:.255}: {why}")))?,
                _ => {
                    return Err(Fault::invalid(format!(
                        "{name:.255} needs either content or content_base64"
                    )));
                }
            };
            job.grants.add_bytes(name, bytes).map_err(Error::from)?;
        }
        job.abandoned = baton.brought();
        if self.stream {
            job.output = OutputUse::Shown;
        }
        let run = app.run(key, job, self.tools, self.stdin.into(), self.collect).await?;
        answer(key, run, self.stream, baton).await
    }
}

/// Run a cell
///
/// A session's cells run in turn. Hanging up interrupts it.
#[utoipa::path(post, path = "/v1/sessions/{id}/run", params(Id), request_body = NewCell,
    responses((status = OK, description = "It has ended, well or not.",
    content((RunResult = "application/json"), (Line = "application/x-ndjson")))))]
pub async fn run_cell(
    Caller(key): Caller,
    Own(entry): Own,
    baton: Option<Extension<HandoverSlot>>,
    Body(new, _room): Body<NewCell>,
) -> Result<Response> {
    check_source(&new.code)?;
    let mut cell = Cell::new(new.code);
    (cell.env, cell.timeout) = (new.env.into_iter().collect(), new.timeout.map(|it| it.0));
    let baton = baton.map(|it| it.0).unwrap_or_default();
    cell.abandoned = baton.brought();
    cell.is_streamed = new.stream;
    answer(&key, entry.run(cell).await?, new.stream, baton).await
}

fn check_source(code: &str) -> Result<()> {
    Script::check_size(code.as_bytes())
        .map_err(|why| Fault::too_large(why).hint("send data as files"))
}

async fn answer(key: &Key, run: Run, is_streamed: bool, baton: HandoverSlot) -> Result<Response> {
    if is_streamed {
        return Ok(stream(key, (run, Decoder::default(), baton)));
    }
    let mut done = run.finish().await;
    match baton.passes(&mut done.outcome) {
        true => Err(Fault::misdirected("the job needs a VM")),
        false => whole(key, &reworded(done)),
    }
}

fn reworded(mut done: Done) -> Done {
    done.outcome.hint = done.outcome.hint.as_deref().map(super::hints::reword);
    done
}

impl Source for (Run, Decoder, HandoverSlot) {
    async fn lines(&mut self) -> Vec<Line> {
        let (run, decoder, baton) = self;
        loop {
            let line = match run.next().await {
                Step::Event(event) => Line::of_event(event, decoder),
                Step::Ask(ask) => Line::of_ask(&ask),
                Step::Done(mut done) => {
                    if baton.passes(&mut done.outcome) {
                        return Vec::new();
                    }
                    return decoder.finish(Line::Result { result: reworded(*done).into() });
                }
            };
            if let Some(line) = line {
                return vec![line];
            }
        }
    }
}
