//! A sandbox's contexts. Making one starts nothing: its first cell does.

use rung_server::token;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::failure::{Failure, Result};
use crate::record::Note;
use crate::sandbox::{HOME, Sandbox, User};

const MAX_CONTEXTS: usize = 32;
const MAX_PATH: usize = 4096;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Language {
    Python,
    JavaScript,
    TypeScript,
    Bash,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Context {
    /// For a language's default context, the language's name.
    pub id: String,
    pub language: Language,
    pub cwd: String,
    pub cells: u64,
    /// What its kernel is called, and marks the end of a cell with.
    pub nonce: String,
    /// If a cell's end has not been seen, a place in the kernel's output before that end.
    pub unfinished: Option<u64>,
}

#[derive(Serialize, Deserialize)]
struct Contexts(Vec<Context>);

#[derive(Deserialize)]
pub struct Order {
    language: Option<String>,
    cwd: Option<String>,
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
}

impl Language {
    pub fn named(name: Option<&str>) -> Result<Self> {
        match name.unwrap_or_default().trim().to_lowercase().as_str() {
            "" | "python" => Ok(Self::Python),
            "js" | "javascript" => Ok(Self::JavaScript),
            "ts" | "typescript" => Ok(Self::TypeScript),
            "bash" => Ok(Self::Bash),
            other => Err(Failure::unsupported(format!(
                "the language {other:?}: use python, javascript, typescript or bash"
            ))),
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Python => "python",
            Self::JavaScript => "javascript",
            Self::TypeScript => "typescript",
            Self::Bash => "bash",
        }
    }
}

impl Context {
    fn default_for(language: Language) -> Self {
        let (id, cwd) = (language.name().into(), HOME.into());
        Self { id, language, cwd, cells: 0, nonce: token(), unfinished: None }
    }

    pub fn is_session(&self) -> bool {
        self.id == Language::Python.name()
    }

    pub fn edit<T>(sandbox: &Sandbox, id: &str, change: impl FnOnce(&mut Self) -> T) -> Result<T> {
        Contexts::edit(&sandbox.entry, |all| all.0.iter_mut().find(|it| it.id == id).map(change))
            .ok_or_else(|| Failure::not_found(format!("context {id} was not found")))
    }

    pub fn next_cell(sandbox: &Sandbox, id: &str) -> Result<Self> {
        Self::edit(sandbox, id, |context| {
            context.cells += 1;
            context.clone()
        })
    }

    pub fn next_default_cell(sandbox: &Sandbox, language: Language) -> Result<Self> {
        Contexts::edit(&sandbox.entry, |all| {
            let is_there = all.0.iter().any(|it| it.id == language.name());
            if is_there { Ok(()) } else { all.add(Self::default_for(language)) }
        })?;
        Self::next_cell(sandbox, language.name())
    }

    fn show(&self) -> Value {
        json!({ "id": self.id, "language": self.language, "cwd": self.cwd })
    }
}

pub fn list(sandbox: &Sandbox) -> Value {
    Contexts::read(&sandbox.entry).unwrap_or_default().0.iter().map(Context::show).collect()
}

pub fn create(sandbox: &Sandbox, order: Order) -> Result<Value> {
    let language = Language::named(order.language.as_deref())?;
    let cwd = User::Plain.resolve(&order.cwd.unwrap_or_default());
    if cwd.len() > MAX_PATH {
        return Err(Failure::invalid(format!("`cwd` is longer than {MAX_PATH} bytes")));
    }
    let context = Context { id: token(), cwd, ..Context::default_for(language) };
    let shown = context.show();
    Contexts::edit(&sandbox.entry, |all| all.add(context))?;
    Ok(shown)
}

pub async fn restart(sandbox: &Sandbox, id: &str) -> Result<()> {
    // With a new name, so that no cell can go to the old kernel while it ends.
    let old = Context::edit(sandbox, id, |context| {
        let old = context.clone();
        (context.cells, context.nonce, context.unfinished) = (0, token(), None);
        old
    })?;
    if old.is_session() {
        let restarted = sandbox.admit().await?.restart().await;
        return restarted.map_err(|error| Failure::inside(error.into()));
    }
    sandbox.end_helper(&old.nonce).await
}

pub async fn remove(sandbox: &Sandbox, id: &str) -> Result<()> {
    restart(sandbox, id).await?;
    Contexts::edit(&sandbox.entry, |all| all.0.retain(|it| it.id != id));
    Ok(())
}
