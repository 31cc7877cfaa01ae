//! From TypeScript to JavaScript that has the same lines, and from either to a session's cell.
//!
//! A hostile source can make the parser recurse without bound or backtrack for hours, so it runs in
//! a jailed process with a deadline.

mod cell;
mod classes;
mod eraser;
mod modules;
mod text;

use std::ffi::OsString;
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use rung_jail::{Budget, Profile};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::{
    Children, Doing, Error, Result, Role, Script, Status, enter_jail, limit_memory, printable,
};

pub(crate) const PARSER: Role = Role::new(c"rung-parser", "the JavaScript parser", serve);

const PARSE_TIMEOUT: Duration = Duration::from_secs(10);
const STACK: usize = 64 << 20;
const BUDGET: Budget = Budget { memory: 2 << 30, threads: 4, cpus: 1 };
/// An enum's members take more room as JavaScript.
const MAX_ANSWER: u64 = 2 * Script::MAX_SOURCE.0;
/// An answer's last byte. Before it comes the JavaScript, or else what is wrong.
const DONE: u8 = b'+';
const REFUSED: u8 = b'-';
/// The parser's arguments.
const TYPED: &str = "typed";
const CELL: &str = "cell";

/// Returns the JavaScript of a TypeScript source.
pub async fn strip_types(children: &Children, source: &[u8]) -> Result<Vec<u8>> {
    ask(children, &[TYPED.into()], source).await
}

/// Returns what either engine is given for a cell, as JSON. A syntax error is for the engine to throw.
pub async fn plan_cell(children: &Children, source: &[u8], is_typed: bool) -> Result<Vec<u8>> {
    let mut arguments = vec![CELL.into()];
    if is_typed {
        arguments.push(TYPED.into());
    }
    ask(children, &arguments, source).await
}

async fn ask(children: &Children, arguments: &[OsString], source: &[u8]) -> Result<Vec<u8>> {
    let (_child, mut pipe) = children.spawn(PARSER, arguments, Vec::new(), BUDGET).await?;
    let mut answer = Vec::new();
    let exchange = async {
        pipe.write_all(source).await?;
        pipe.shutdown().await?;
        pipe.take(MAX_ANSWER).read_to_end(&mut answer).await
    };
    let read = tokio::time::timeout(PARSE_TIMEOUT, exchange).await;
    let is_whole = matches!(read, Ok(Ok(size)) if (size as u64) < MAX_ANSWER);
    match answer.pop().filter(|_| is_whole) {
        Some(DONE) => Ok(answer),
        Some(REFUSED) => {
            let why = printable(&String::from_utf8_lossy(&answer), 500);
            Err(Error::new(Status::Error, format!("TypeScript: {why}")))
        }
        _ => Err(Error::denied("the source is too large or too deeply nested to parse")),
    }
}

/// The parser's process.
fn serve(arguments: Vec<OsString>) -> Result<()> {
    let [parent] = rung_jail::inherit()?;
    let mut parent = UnixStream::from(parent);
    limit_memory(BUDGET.memory);
    enter_jail(&parent, &Profile::worker())?;
    let mut source = Vec::new();
    parent.read_to_end(&mut source).doing("read the source")?;
    let work = move || match translate(&String::from_utf8_lossy(&source), &arguments) {
        Ok(code) => [code, vec![DONE]].concat(),
        Err(why) => [why.into_bytes(), vec![REFUSED]].concat(),
    };
    let thread =
        std::thread::Builder::new().stack_size(STACK).spawn(work).doing("start a thread")?;
    parent.write_all(&thread.join().unwrap_or_default()).doing("send the JavaScript")
}

fn translate(source: &str, arguments: &[OsString]) -> std::result::Result<Vec<u8>, String> {
    let is_typed = arguments.contains(&TYPED.into());
    let is_cell = arguments.contains(&CELL.into());
    let code = if is_typed { eraser::erase(source, is_cell) } else { Ok(source.into()) };
    if !is_cell {
        return code;
    }
    let plan = code.and_then(|code| cell::plan(&String::from_utf8_lossy(&code)));
    let mut plan = plan.unwrap_or_else(|why| serde_json::json!({ "error": why }));
    plan["isTyped"] = is_typed.into();
    Ok(plan.to_string().into_bytes())
}
