//! The host's tools, and answering a rerun's calls without making them again.
//!
//! The guest's side is `guest/python/rung_cell/tools.py`.

use std::fmt;
use std::future::ready;
use std::pin::Pin;
use std::sync::Arc;

use parking_lot::Mutex;
use rung_wire::{Caller, MAX_CALL};
use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_json::value::RawValue;

use crate::job_context::callers;
use crate::{Error, NewCalls, Result, ToolCalls};

const MAX_TOOLS: usize = 256;
/// Names that Python code could not call.
const KEYWORDS: &str = "False None True and as assert async await break class continue def del \
    elif else except finally for from global if import in is lambda nonlocal not or pass raise \
    return try while with yield";

/// Functions of the host's that a job's code finds among its global names.
#[derive(Clone)]
pub struct Tools {
    /// The tools' names, each a plain identifier.
    pub names: Vec<String>,
    /// Carries out each call.
    pub handler: Arc<dyn ToolHandler>,
}

/// A job's call to one of its [`Tools`]. The arguments are the job's own, so treat them as hostile.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ToolCall {
    /// The tool's name.
    pub name: String,
    /// The positional arguments, as a JSON array.
    pub args: Box<RawValue>,
    /// The keyword arguments, as a JSON object.
    #[serde(default = "no_keywords")]
    pub kwargs: Box<RawValue>,
}

fn no_keywords() -> Box<RawValue> {
    RawValue::from_string("{}".into()).unwrap_or_default()
}

/// A tool's value, or the words of the `ToolError` that the job gets.
pub type ToolResult = std::result::Result<Box<RawValue>, String>;

/// Carries out the calls to a job's [`Tools`].
pub trait ToolHandler: Send + Sync {
    /// Answers a call, whose time counts as the job's. The future is dropped if the job ends first.
    fn call(&self, call: ToolCall) -> Pin<Box<dyn Future<Output = ToolResult> + Send + '_>>;
}

impl fmt::Debug for Tools {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.names.fmt(f)
    }
}

impl Tools {
    pub(crate) fn check(&self) -> Result<()> {
        let is_name = |name: &str| {
            name.len() <= 64
                && name.starts_with(|c: char| !c.is_ascii_digit())
                && name.chars().all(|c| c == '_' || c.is_ascii_alphanumeric())
                && KEYWORDS.split(' ').all(|word| word != name)
        };
        match self.names.iter().find(|name| !is_name(name)) {
            Some(name) => Err(Error::denied(format!("{name:?} cannot be a tool's name"))
                .hint("use a Python identifier of up to 64 ASCII characters")),
            None if self.names.len() > MAX_TOOLS => {
                Err(Error::denied(format!("a job can have only {MAX_TOOLS} tools")))
            }
            None => Ok(()),
        }
    }
}

/// Carries out one job's tool calls, or answers them from the record of an earlier attempt.
#[derive(Default)]
pub(crate) struct ToolDispatcher {
    tools: Option<Tools>,
    /// Each replay, after the context that it is for. A one-shot job's is for every caller.
    replays: Mutex<Vec<(Option<Arc<str>>, Replay)>>,
}

/// The recorded calls that the present attempt has not made again yet.
pub(crate) struct Replay {
    pub calls: ToolCalls,
    pub new_calls: NewCalls,
    /// The last of `calls`, if the recorded attempt was abandoned while it waited for the answer.
    pub open_call: Option<OpenCall>,
}

/// The answer to a tool call, which is yet to come.
pub(crate) type Answer = Pin<Box<dyn Future<Output = Vec<u8>> + Send>>;

/// A tool call that has been made, and has no answer yet.
pub(crate) struct OpenCall {
    pub request: Vec<u8>,
    pub answer: Answer,
}

impl Replay {
    /// Returns the answer to a recorded call that was made with `request`, which is then used up.
    fn take_answer(&mut self, request: &[u8]) -> Option<Answer> {
        let made = &mut self.calls.made;
        let index = made.iter().position(|(_, earlier, _)| earlier == request)?;
        let (_, _, recorded) = made.remove(index)?;
        match self.open_call.take_if(|open| index == made.len() && open.request == request) {
            Some(open) => Some(open.answer),
            None => Some(Box::pin(ready(recorded))),
        }
    }

    /// Whether a call that was not recorded is refused. It may be a recorded call to the same tool
    /// with other arguments.
    fn refuses(&self, name: &str) -> bool {
        self.new_calls == NewCalls::Refuse || self.calls.made.iter().any(|(tool, ..)| tool == name)
    }
}

/// Whether the replay for `context` concerns a call by `caller`. An unknown caller may be any context.
fn concerns(context: Option<&str>, caller: Option<&Caller>) -> bool {
    match (context, caller) {
        (None, _) | (_, None) => true,
        (Some(context), Some(Caller::Context(id))) => context == id,
        (Some(_), Some(Caller::Other)) => false,
    }
}

/// Returns the answer that raises a `ToolError` in the guest.
pub(crate) fn refusal(why: &str) -> Vec<u8> {
    json!({ "error": why }).to_string().into()
}

impl ToolDispatcher {
    pub fn new(tools: Option<Tools>) -> Self {
        Self { tools, ..Self::default() }
    }

    pub fn has_any(&self) -> bool {
        self.tools.is_some()
    }

    /// Answers the next calls of `context` from `replay`, in place of any earlier one.
    pub fn replay(&self, context: Option<Arc<str>>, replay: Replay) {
        let mut replays = self.replays.lock();
        replays.retain(|(other, _)| *other != context);
        replays.push((context, replay));
    }

    /// Lets the calls of `context` reach the tools again.
    pub fn end_replay(&self, context: Option<&str>) {
        self.replays.lock().retain(|(other, _)| other.as_deref() != context);
    }

    /// Returns the answer to a request that has come through the gateway.
    pub async fn call(&self, request: &[u8]) -> Vec<u8> {
        match self.parse(request) {
            Ok(call) => self.answer(call, request, callers::current()).await,
            Err(refusal) => refusal,
        }
    }

    /// Reads a guest's request as a call to one of the tools, or else returns its refusal.
    pub fn parse(&self, request: &[u8]) -> std::result::Result<ToolCall, Vec<u8>> {
        let call = serde_json::from_slice::<ToolCall>(request).ok().filter(|call| {
            request.len() <= MAX_CALL
                && call.args.get().starts_with('[')
                && call.kwargs.get().starts_with('{')
        });
        let mut call =
            call.ok_or_else(|| refusal(r#"a call is JSON: {"name", "args", "kwargs"}"#))?;
        if !self.tools.as_ref().is_some_and(|tools| tools.names.contains(&call.name)) {
            return Err(refusal("the job has no such tool"));
        }
        for text in [&mut call.args, &mut call.kwargs] {
            // A line break is only ever white space, and would split a line of events.
            let flat = RawValue::from_string(text.get().replace(['\n', '\r'], " "));
            *text = flat.unwrap_or_default();
        }
        Ok(call)
    }

    /// Returns the answer to `call`, which was parsed from `request`.
    pub async fn answer(&self, call: ToolCall, request: &[u8], caller: Option<Caller>) -> Vec<u8> {
        if let Some(answer) = self.recall(&call.name, request, caller.as_ref()) {
            return answer.await;
        }
        let Some(tools) = &self.tools else { return refusal("the job has no tools") };
        tracing::debug!(tool = call.name, "calling a tool");
        match tools.handler.call(call).await {
            Ok(value) if value.get().len() <= MAX_CALL => format!(r#"{{"value":{value}}}"#).into(),
            Ok(_) => refusal("its value is over 4 MiB"),
            Err(why) => refusal(&why.chars().take(10_000).collect::<String>()),
        }
    }

    /// Returns the recorded answer or a refusal, unless the call is new.
    fn recall(&self, name: &str, request: &[u8], caller: Option<&Caller>) -> Option<Answer> {
        let mut is_refused = false;
        for (context, replay) in &mut *self.replays.lock() {
            if !concerns(context.as_deref(), caller) {
                continue;
            }
            if let Some(answer) = replay.take_answer(request) {
                return Some(answer);
            }
            is_refused |= replay.refuses(name);
        }
        let why = "the job called it with other arguments before it climbed, or made over 32 MiB of \
                   calls, and a call is never repeated; start the job in the vm tier";
        if is_refused { Some(Box::pin(ready(refusal(why)))) } else { None }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Echo;

    impl ToolHandler for Echo {
        fn call(&self, call: ToolCall) -> Pin<Box<dyn Future<Output = ToolResult> + Send>> {
            Box::pin(async { Ok(call.args) })
        }
    }

    #[tokio::test]
    async fn a_rerun_gets_each_earlier_answer_once_and_repeats_no_call() {
        let tools = Tools { names: vec!["f".into(), "g".into()], handler: Arc::new(Echo) };
        let dispatcher = ToolDispatcher::new(Some(tools));
        let request =
            |name, number| json!({"name": name, "args": [number]}).to_string().into_bytes();
        let ask = async |name, number| {
            let answer = dispatcher.call(&request(name, number)).await;
            serde_json::from_slice::<serde_json::Value>(&answer).unwrap()["value"].to_string()
        };
        let mut calls = ToolCalls::default();
        calls.begin("f".into(), request("f", 1));
        calls.end(br#"{"value": 7}"#);

        let replay = |new_calls| Replay { calls: calls.clone(), new_calls, open_call: None };
        dispatcher.replay(None, replay(NewCalls::Allow));
        for (name, number, expected) in
            [("f", 2, "null"), ("g", 2, "[2]"), ("f", 1, "7"), ("f", 1, "[1]"), ("h", 1, "null")]
        {
            assert_eq!(ask(name, number).await, expected, "{name}({number})");
        }
        // An older agent names no caller, and a replay must repeat no call there either.
        dispatcher.replay(Some("python".into()), replay(NewCalls::Refuse));
        assert_eq!(
            [ask("f", 1).await, ask("f", 1).await, ask("g", 1).await],
            ["7", "null", "null"]
        );
    }
}
