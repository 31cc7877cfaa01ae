//! The host's tools, and the record that keeps a rerun from calling one again.
//!
//! The guest's side is `guest/python/rung_cell/tools.py`.

use std::collections::VecDeque;
use std::fmt;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rung_wire::MAX_CALL;
use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_json::value::RawValue;

use crate::{Error, Result};

const MAX_TOOLS: usize = 256;
/// The bytes of calls and answers that are kept of one attempt.
const MAX_RECORD: usize = 32 << 20;
/// Names that Python code could not call.
const KEYWORDS: &str = "False None True and as assert async await break class continue def del \
    elif else except finally for from global if import in is lambda nonlocal not or pass raise \
    return try while with yield";

/// Functions of the host's that a job's code finds among its global names.
#[derive(Clone)]
pub struct Tools {
    /// Each a plain identifier.
    pub names: Vec<String>,
    /// What carries a call out.
    pub handler: Arc<dyn ToolHandler>,
}

/// A job's call to one of its [`Tools`]. The arguments are the job's own, so treat them as hostile.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ToolCall {
    /// One of the names.
    pub name: String,
    /// A JSON array.
    pub args: Box<RawValue>,
    /// A JSON object.
    #[serde(default = "no_keywords")]
    pub kwargs: Box<RawValue>,
}

fn no_keywords() -> Box<RawValue> {
    RawValue::from_string("{}".into()).unwrap_or_default()
}

/// A tool's value, or the words of the `ToolError` that the job gets.
pub type ToolResult = std::result::Result<Box<RawValue>, String>;

/// See [`Tools`].
pub trait ToolHandler: Send + Sync {
    /// The time that it takes counts as the job's. The future is dropped if the job ends first.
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

/// The calls that one attempt made: each tool's name, the request and the answer.
#[derive(Debug, Clone, Default, PartialEq, Eq, bincode::Encode, bincode::Decode)]
pub struct Calls {
    /// In their order. Paused sessions store them.
    pub made: VecDeque<(String, Vec<u8>, Vec<u8>)>,
    /// Their size.
    pub bytes: usize,
}

impl Calls {
    /// Notes a call before it has an answer, which it may never get.
    pub(crate) fn begin(&mut self, name: String, request: Vec<u8>) {
        self.bytes += name.len() + request.len() + size_of::<[Vec<u8>; 3]>();
        if self.bytes <= MAX_RECORD {
            self.made.push_back((name, request, refusal("the call was interrupted")));
        } else if self.made.iter().rfind(|it| it.0 == name).is_none_or(|it| !it.1.is_empty()) {
            // No request matches this, so a rerun is refused from here on.
            self.made.push_back((name, Vec::new(), Vec::new()));
        }
    }

    pub(crate) fn end(&mut self, answer: &[u8]) {
        if let Some(last) = self.made.back_mut().filter(|_| self.bytes <= MAX_RECORD) {
            last.2 = answer.into();
            self.bytes += answer.len();
        }
    }
}

/// One job's tools, and the answers that its present attempt is owed.
#[derive(Default)]
pub(crate) struct Switchboard {
    pub tools: Option<Tools>,
    owed: Mutex<(Calls, bool)>,
}

fn refusal(why: &str) -> Vec<u8> {
    json!({ "error": why }).to_string().into()
}

impl Switchboard {
    fn owed(&self) -> MutexGuard<'_, (Calls, bool)> {
        self.owed.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn owe(&self, calls: Calls, allows_new: bool) {
        *self.owed() = (calls, !allows_new);
    }

    /// A guest's request as a call to one of the tools, or else the answer to it.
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

    pub async fn answer(&self, call: ToolCall, request: &[u8]) -> Vec<u8> {
        let tools = match (self.recall(&call.name, request), &self.tools) {
            (None, Some(tools)) => tools,
            (answer, _) => return answer.unwrap_or_default(),
        };
        match tools.handler.call(call).await {
            Ok(value) if value.get().len() <= MAX_CALL => format!(r#"{{"value":{value}}}"#).into(),
            Ok(_) => refusal("its value is over 4 MiB"),
            Err(why) => refusal(&why.chars().take(10_000).collect::<String>()),
        }
    }

    /// The answer, unless the call is new. One that only differs from an earlier one is not.
    fn recall(&self, name: &str, request: &[u8]) -> Option<Vec<u8>> {
        let (Calls { made, .. }, is_closed) = &mut *self.owed();
        if let Some(at) = made.iter().position(|(_, earlier, _)| earlier == request) {
            return made.remove(at).map(|(_, _, answer)| answer);
        }
        (*is_closed || made.iter().any(|(earlier, ..)| earlier == name)).then(|| {
            refusal(
                "the job called it with other arguments before it climbed, or made over 32 MiB of \
                 calls, and a call is never repeated; start the job in the vm tier",
            )
        })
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
        let board = Switchboard { tools: Some(tools), ..Switchboard::default() };
        let request =
            |name, number| json!({"name": name, "args": [number]}).to_string().into_bytes();
        let ask = async |name, number| {
            let request = request(name, number);
            let answer = match board.parse(&request) {
                Ok(call) => board.answer(call, &request).await,
                Err(answer) => answer,
            };
            serde_json::from_slice::<serde_json::Value>(&answer).unwrap()["value"].to_string()
        };
        let mut calls = Calls::default();
        calls.begin("f".into(), request("f", 1));
        calls.end(br#"{"value": 7}"#);

        board.owe(calls.clone(), true);
        for (name, number, expected) in
            [("f", 2, "null"), ("g", 2, "[2]"), ("f", 1, "7"), ("f", 1, "[1]"), ("h", 1, "null")]
        {
            assert_eq!(ask(name, number).await, expected, "{name}({number})");
        }
        board.owe(calls, false);
        assert_eq!(
            [ask("f", 1).await, ask("f", 1).await, ask("g", 1).await],
            ["7", "null", "null"]
        );
    }
}
