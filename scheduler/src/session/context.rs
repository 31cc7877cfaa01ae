//! A session's contexts. Each is one interpreter and its variables, in wasm or in the session's VM.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;
use rung_tiers::{Error, Escalation, Language, Moved, Result, Sandbox, Stdin, TierName};
use serde::{Deserialize, Serialize};

use super::cell::BashState;
use crate::languages;

/// The most contexts that one session can have.
pub const MAX_CONTEXTS: usize = 32;
/// The most bytes of a context's id.
const MAX_ID: usize = 64;

/// Names one of a session's contexts.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct ContextId(String);

/// One of a session's contexts, and where it is.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct ContextStatus {
    /// The context's id.
    pub id: ContextId,
    /// The language of its last cell.
    pub language: Language,
    /// The tier that it is on, or will start on.
    pub tier: TierName,
}

/// The table of a session's contexts.
pub(crate) struct Contexts {
    /// The default context of the session's own language, which is always there.
    own: Arc<Context>,
    all: Mutex<BTreeMap<ContextId, Arc<Context>>>,
}

pub(super) struct Context {
    pub id: ContextId,
    /// The tier on which a new interpreter starts, unless its cell has a need.
    first_tier: TierName,
    /// The standard input. Whoever uses the context holds it, so cells run in the order of asking.
    pub input: Arc<tokio::sync::Mutex<Stdin>>,
    pub state: Mutex<ContextState>,
}

pub(super) struct ContextState {
    /// The language of the last cell, which the next has unless it names one.
    pub language: Language,
    pub place: Place,
    /// What a bash context's cells have left in wasm, until a bash in the VM has it.
    pub bash: Option<BashState>,
    /// How many cells have begun.
    pub cells: usize,
    /// From a restore until the next cell: a seed for the random generators, or no bytes to leave them.
    pub restored: Option<Vec<u8>>,
    /// Whether the interpreter has died since the last cell.
    pub has_lost_variables: bool,
    /// Whether the context's cell runs on without a stream, while the session is [at rest](super::rest).
    pub is_detached: bool,
    /// A climb between cells, which the next cell's result reports.
    pub unreported_climb: Option<(Escalation, Option<Moved>)>,
}

/// Where a context is.
pub(super) enum Place {
    /// The context has not climbed. Its sandbox, if it has one, is in its
    /// [`WasmContext`](super::wasm_context::WasmContext).
    Wasm,
    /// The context is in the session's VM, until it is restarted.
    Linux(LinuxContext),
}

pub(super) struct LinuxContext {
    pub tier: TierName,
    pub interpreter: Interpreter,
    /// The [number](super::SessionStatus::vm_number) of the VM that the interpreter is in.
    pub vm_number: u64,
    /// Whether the context runs on the VM's own stream, as the one context of a session from before there
    /// were several does.
    pub is_on_vm_stream: bool,
    /// The context's own stream, which is kept open between cells.
    pub connection: Option<Box<Sandbox>>,
}

/// The life of an interpreter in a VM.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Interpreter {
    /// The next cell starts an interpreter.
    Absent,
    /// The interpreter waits for a cell.
    Idle,
    /// The interpreter runs a cell. If another cell finds it so, the first was dropped, and it must be ended.
    Busy,
}

impl ContextId {
    /// Checks an id, which has 1 to 64 bytes and no control characters.
    pub fn new(id: &str) -> Result<Self> {
        if id.is_empty() || id.len() > MAX_ID || id.contains(char::is_control) {
            let message =
                format!("a context's id has 1 to {MAX_ID} bytes, and no control characters");
            return Err(Error::denied(message));
        }
        Ok(Self(id.into()))
    }

    /// Returns the context of cells in `language` that name none. TypeScript shares JavaScript's.
    pub fn default_for(language: Language) -> Self {
        Self(interpreter_of(language).long_name().into())
    }

    /// Returns the id as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for ContextId {
    type Error = Error;

    fn try_from(id: String) -> Result<Self> {
        Self::new(&id)
    }
}

impl fmt::Display for ContextId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

/// Returns the language of the interpreter that runs `language`.
fn interpreter_of(language: Language) -> Language {
    if language == Language::TypeScript { Language::JavaScript } else { language }
}

impl Contexts {
    pub(super) fn new(language: Language, first_tier: TierName, stdin: Stdin) -> Self {
        let own = Context::new(ContextId::default_for(language), language, first_tier, stdin);
        Self { all: Mutex::new([(own.id.clone(), own.clone())].into()), own }
    }

    pub(super) fn own(&self) -> &Arc<Context> {
        &self.own
    }

    pub(super) fn own_id(&self) -> &ContextId {
        &self.own.id
    }

    pub(super) fn get(&self, id: &ContextId) -> Option<Arc<Context>> {
        self.all.lock().get(id).cloned()
    }

    /// Returns every context, the session's own first.
    pub(super) fn all(&self) -> Vec<Arc<Context>> {
        let mut all: Vec<_> = self.all.lock().values().cloned().collect();
        all.sort_by_key(|context| context.id != self.own.id);
        all
    }

    /// Returns the context `id`, which is made for `language` if it is new.
    pub(super) fn get_or_add(
        &self,
        id: &ContextId,
        language: Language,
        first_tier: impl FnOnce() -> TierName,
    ) -> Result<Arc<Context>> {
        let mut all = self.all.lock();
        if let Some(context) = all.get(id) {
            return Ok(context.clone());
        }
        languages::cell_driver(language)?;
        if all.len() >= MAX_CONTEXTS {
            return Err(Error::quota(format!("a session has at most {MAX_CONTEXTS} contexts")));
        }
        let context = Context::new(id.clone(), language, first_tier(), Stdin::absent());
        all.insert(id.clone(), context.clone());
        Ok(context)
    }

    /// Takes a context out of the table. The session's own stays, and only counts its cells anew.
    pub(super) fn remove(&self, id: &ContextId) {
        if *id == self.own.id {
            self.own.state.lock().cells = 0;
        } else {
            self.all.lock().remove(id);
        }
    }

    /// Returns how many cells have begun in all contexts together.
    pub(super) fn count_cells(&self) -> usize {
        self.all.lock().values().map(|context| context.state.lock().cells).sum()
    }

    pub fn statuses(&self) -> Vec<ContextStatus> {
        let used = self.all().into_iter().filter(|context| context.state.lock().cells > 0);
        used.map(|context| context.status()).collect()
    }

    /// Returns the tier that the context `id` is on or will start on, if there is such a context.
    pub fn tier_of(&self, id: &ContextId) -> Option<TierName> {
        Some(self.get(id)?.status().tier)
    }
}

impl Context {
    fn new(id: ContextId, language: Language, first_tier: TierName, stdin: Stdin) -> Arc<Self> {
        let state = ContextState {
            language,
            place: Place::Wasm,
            bash: None,
            cells: 0,
            restored: None,
            has_lost_variables: false,
            is_detached: false,
            unreported_climb: None,
        };
        Arc::new(Self { id, first_tier, input: Arc::new(stdin.into()), state: state.into() })
    }

    pub fn status(&self) -> ContextStatus {
        let state = self.state.lock();
        let tier = match &state.place {
            Place::Wasm => self.first_tier,
            Place::Linux(linux) => linux.tier,
        };
        ContextStatus { id: self.id.clone(), language: state.language, tier }
    }

    /// Refuses a cell in a language that the context's interpreter does not run.
    pub fn check_language(&self, language: Language) -> Result<()> {
        let own = self.state.lock().language;
        if interpreter_of(own) == interpreter_of(language) {
            return Ok(());
        }
        let id = self.id.as_str();
        let message = format!("the context {id:?} runs {}", own.long_name());
        Err(Error::denied(format!("{message}, and not {}", language.long_name())))
    }

    /// Calls `visit` with the context's state in Linux, if it is there.
    pub fn in_linux<T>(&self, visit: impl FnOnce(&mut LinuxContext) -> T) -> Option<T> {
        match &mut self.state.lock().place {
            Place::Wasm => None,
            Place::Linux(linux) => Some(visit(linux)),
        }
    }

    pub fn is_in_linux(&self) -> bool {
        self.in_linux(|_| ()).is_some()
    }

    pub fn is_on_vm_stream(&self) -> bool {
        self.in_linux(|linux| linux.is_on_vm_stream).unwrap_or(false)
    }
}

impl LinuxContext {
    /// Returns the state of a context that has no interpreter on `tier` yet.
    pub fn new(tier: TierName) -> Self {
        Self {
            tier,
            interpreter: Interpreter::Absent,
            vm_number: 0,
            is_on_vm_stream: false,
            connection: None,
        }
    }

    /// Takes note that the session's VM is now the one with this number. Returns whether the
    /// context's variables were in an earlier one.
    pub fn follow_vm(&mut self, vm_number: u64) -> bool {
        if self.vm_number == vm_number {
            return false;
        }
        let had_variables = self.interpreter == Interpreter::Idle;
        *self = Self { vm_number, ..Self::new(self.tier) };
        had_variables
    }
}
