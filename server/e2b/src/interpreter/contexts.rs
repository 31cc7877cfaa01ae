//! The list of a sandbox's contexts. Making one starts nothing: its first cell does.

use std::path::Path;
use std::time::Duration;

use rung_api::{Error, Language};
use rung_scheduler::{Cell, ContextId, MAX_CONTEXTS};
use rung_server::{log, token};
use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::failure::{Failure, Result};
use crate::record::Note;
use crate::sandbox::{HOME, ROOT_HOME, Sandbox, User};

const MAX_PATH: usize = 4096;
/// How long a client waits for an interpreter to end in good order.
const END_TIMEOUT: Duration = Duration::from_secs(5);

/// What E2B's API knows about one of the session's contexts.
#[derive(Clone, Serialize, Deserialize)]
pub struct Context {
    /// The id, here and in the session. For a language's default context, the language's name.
    pub id: String,
    #[serde(serialize_with = "serialize_long_name")]
    pub language: Language,
    cwd: String,
    /// The cells that it has been sent since it was made or restarted.
    pub cells: u64,
    /// The name of a [legacy kernel](super::legacy) that may still hold the context's variables.
    #[serde(rename = "nonce", skip_serializing_if = "Option::is_none")]
    pub legacy_kernel: Option<String>,
    /// If the end of that kernel's last cell has not been seen, a position in its output before it.
    pub unfinished: Option<u64>,
}

#[derive(Serialize, Deserialize)]
struct Contexts(Vec<Context>);

#[derive(Deserialize)]
pub struct CreateContextRequest {
    language: Option<String>,
    cwd: Option<String>,
}

/// What becomes of a context whose interpreter has been ended.
#[derive(Clone, Copy)]
enum Afterwards {
    Keep,
    Remove,
}

impl Note for Contexts {
    const KEY: &str = "e2b_contexts";
}

impl Default for Contexts {
    fn default() -> Self {
        Self([Language::Python, Language::JavaScript].map(Context::default_for).into())
    }
}

impl Contexts {
    fn add(&mut self, context: Context) -> Result<()> {
        if self.0.len() >= MAX_CONTEXTS {
            return Err(Failure::invalid(format!("a sandbox has at most {MAX_CONTEXTS} contexts")));
        }
        self.0.push(context);
        Ok(())
    }

    fn find(&mut self, id: &str) -> Result<&mut Context> {
        let found = self.0.iter_mut().find(|context| context.id == id);
        found.ok_or_else(|| Failure::not_found(format!("context {id} was not found")))
    }
}

/// Reads the language that a request names, which is Python if it names none.
pub fn parse_language(name: Option<&str>) -> Result<Language> {
    let name = name.unwrap_or_default().trim().to_lowercase();
    match name.parse() {
        _ if name.is_empty() => Ok(Language::Python),
        Ok(Language::Wasi) | Err(_) => Err(Failure::unsupported(format!(
            "the language {name:?}: use python, javascript, typescript or bash"
        ))),
        Ok(language) => Ok(language),
    }
}

#[expect(clippy::trivially_copy_pass_by_ref, reason = "serde passes a reference")]
fn serialize_long_name<S: Serializer>(language: &Language, output: S) -> Result<S::Ok, S::Error> {
    output.serialize_str(language.long_name())
}

impl Context {
    fn default_for(language: Language) -> Self {
        Self {
            id: language.long_name().into(),
            language,
            cwd: HOME.into(),
            cells: 0,
            legacy_kernel: None,
            unfinished: None,
        }
    }

    pub fn edit<T>(sandbox: &Sandbox, id: &str, change: impl FnOnce(&mut Self) -> T) -> Result<T> {
        Contexts::edit(&sandbox.session, |all| all.find(id).map(change))
    }

    /// Counts a new cell of the context `id`, and returns that context.
    pub fn count_cell(sandbox: &Sandbox, id: &str) -> Result<Self> {
        Self::edit(sandbox, id, |context| {
            context.cells += 1;
            context.clone()
        })
    }

    /// Counts a new cell of a language's default context, which is made if need be, and returns it.
    pub fn count_default_cell(sandbox: &Sandbox, language: Language) -> Result<Self> {
        let id = language.long_name();
        Contexts::edit(&sandbox.session, |all| {
            if all.find(id).is_ok() { Ok(()) } else { all.add(Self::default_for(language)) }
        })?;
        Self::count_cell(sandbox, id)
    }

    /// Returns a cell that runs `code` in this context.
    pub fn cell(&self, code: String) -> Result<Cell> {
        let mut cell = Cell::new(code);
        cell.context = Some(ContextId::new(&self.id)?);
        cell.language = Some(self.language);
        cell.cwd = (self.cwd != HOME).then(|| self.cwd.clone());
        // On E2B every context is root's. Here one is only if it could not enter its folder otherwise.
        cell.as_root = Path::new(&self.cwd).starts_with(ROOT_HOME);
        Ok(cell)
    }

    /// Removes this context from the session if the client removed it while a cell was on its way
    /// there, since that cell has made it again.
    pub async fn release_if_removed(&self, sandbox: &Sandbox) {
        // A default context may be back already, and there are only four of those.
        let is_default = self.id == self.language.long_name();
        if is_default || Self::edit(sandbox, &self.id, |_| ()).is_ok() {
            return;
        }
        if let Err(failure) = end_interpreter(sandbox, &self.id, Afterwards::Remove).await {
            tracing::debug!(error = failure.message, "cannot release a removed context");
        }
    }

    fn to_json(&self) -> Value {
        json!({ "id": self.id, "language": self.language.long_name(), "cwd": self.cwd })
    }
}

pub fn list(sandbox: &Sandbox) -> Value {
    Contexts::read(&sandbox.session).unwrap_or_default().0.iter().map(Context::to_json).collect()
}

pub fn create(sandbox: &Sandbox, request: CreateContextRequest) -> Result<Value> {
    let language = parse_language(request.language.as_deref())?;
    let cwd = User::Plain.resolve(&request.cwd.unwrap_or_default());
    if cwd.len() > MAX_PATH {
        return Err(Failure::invalid(format!("`cwd` is longer than {MAX_PATH} bytes")));
    }
    let context = Context { id: token(), cwd, ..Context::default_for(language) };
    let answer = context.to_json();
    Contexts::edit(&sandbox.session, |all| all.add(context))?;
    Ok(answer)
}

pub async fn restart(sandbox: &Sandbox, id: &str) -> Result<()> {
    reset(sandbox, id).await?;
    end_interpreter(sandbox, id, Afterwards::Keep).await
}

pub async fn remove(sandbox: &Sandbox, id: &str) -> Result<()> {
    reset(sandbox, id).await?;
    end_interpreter(sandbox, id, Afterwards::Remove).await?;
    Contexts::edit(&sandbox.session, |all| all.0.retain(|context| context.id != id));
    Ok(())
}

/// Starts a context's count of cells again, and kills any legacy kernel that it has.
async fn reset(sandbox: &Sandbox, id: &str) -> Result<()> {
    // The name is taken first, so that no cell can go to the kernel while it ends.
    let legacy_kernel = Context::edit(sandbox, id, |context| {
        context.cells = 0;
        context.unfinished = None;
        context.legacy_kernel.take()
    })?;
    match legacy_kernel {
        Some(name) => sandbox.kill_internal_command(&name).await,
        None => Ok(()),
    }
}

/// Ends a context's interpreter, and stops its cells.
///
/// That waits for any cell that another context is running in wasm, which may take as long as it
/// likes. So after [`END_TIMEOUT`] it goes on without the client. Later cells queue behind it.
async fn end_interpreter(sandbox: &Sandbox, id: &str, afterwards: Afterwards) -> Result<()> {
    let id = ContextId::new(id)?;
    let admitted = sandbox.admit().await?;
    let ending = log::spawn(async move {
        match afterwards {
            Afterwards::Keep => admitted.restart_context(&id).await,
            Afterwards::Remove => admitted.remove_context(&id).await,
        }
    });
    let Ok(ended) = timeout(END_TIMEOUT, ending).await else { return Ok(()) };
    ended.map_err(Error::failed)?.map_err(Failure::from_sandbox)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_context_that_an_earlier_release_stored_keeps_its_kernel_and_its_form() {
        let stored = json!({
            "id": "javascript", "language": "javascript", "cwd": "/tmp", "cells": 2,
            "nonce": "5eed", "unfinished": 7,
        });
        let context = Context::deserialize(&stored).unwrap();
        assert_eq!(context.language, Language::JavaScript);
        assert_eq!(context.legacy_kernel.as_deref(), Some("5eed"));
        assert_eq!(serde_json::to_value(context).unwrap(), stored);
    }

    #[test]
    fn a_new_context_has_no_kernel() {
        let stored = serde_json::to_value(Context::default_for(Language::Bash)).unwrap();
        assert_eq!(Context::deserialize(stored).unwrap().legacy_kernel, None);
    }

    #[test]
    fn only_languages_with_cells_are_accepted() {
        assert_eq!(parse_language(None).unwrap(), Language::Python);
        assert_eq!(parse_language(Some(" TS ")).unwrap(), Language::TypeScript);
        assert!(parse_language(Some("wasi")).is_err() && parse_language(Some("r")).is_err());
    }
}
