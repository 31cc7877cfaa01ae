//! From a program's bytes to native code, or to the reason why rung will not run it.

use rung_wire::Setup;
use wasmtime::component::Component;
use wasmtime::{Engine, ExternType, Module, Store};
use wasmtime_wasi::p2::bindings::CommandPre;

use super::{Compiled, Linked};
use crate::host::{Command, ParentLink, preview2};

/// What follows the magic number and the version in a component.
const COMPONENT_LAYER: [u8; 2] = [1, 0];
const THREAD_STACK: usize = 16 << 20;
/// The imports that a refusal names.
const MAX_NAMED: usize = 8;

/// What is wrong with a program. Its words may come from the program.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    /// The program is malformed, or uses a proposal that is off.
    #[error("the program is not valid WebAssembly, or needs a proposal that rung lacks: {}", .0.root_cause())]
    Invalid(wasmtime::Error),
    /// The program has no entry point.
    #[error("the program is not a WASI command: it does not export {0}")]
    NotACommand(&'static str),
    /// The program needs more than WASI.
    #[error("the program imports what rung does not offer: {0}")]
    UnknownImports(String),
    /// An import has the wrong type, or the compiler could not start.
    #[error("the program cannot be loaded: {0:#}")]
    Other(wasmtime::Error),
}

impl From<wasmtime::Error> for Refusal {
    fn from(error: wasmtime::Error) -> Self {
        Self::Other(error)
    }
}

/// Returns native code for [`serve`](super::serve), made on `threads` new threads.
pub fn compile(wasm: &[u8], threads: usize) -> Result<Vec<u8>, Refusal> {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).stack_size(THREAD_STACK);
    pool.build().map_err(wasmtime::Error::from)?.install(|| {
        let engine = super::engine()?;
        let compiled = if wasm.get(6..8) == Some(&COMPONENT_LAYER[..]) {
            Component::from_binary(&engine, wasm).map(Compiled::Component)
        } else {
            Module::from_binary(&engine, wasm).map(Compiled::Module)
        };
        let compiled = compiled.map_err(Refusal::Invalid)?;
        compiled.link(&engine)?;
        Ok(match compiled {
            Compiled::Module(module) => module.serialize()?,
            Compiled::Component(component) => component.serialize()?,
        })
    })
}

impl Compiled {
    /// Resolves the program's imports, and runs none of its code.
    pub(super) fn link(&self, engine: &Engine) -> Result<Linked, Refusal> {
        match self {
            Self::Module(module) => link_module(engine, module),
            Self::Component(component) => link_component(engine, component),
        }
    }
}

fn link_module(engine: &Engine, module: &Module) -> Result<Linked, Refusal> {
    match module.get_export("_start") {
        Some(ExternType::Func(start)) if start.params().len() + start.results().len() == 0 => {}
        _ => return Err(Refusal::NotACommand("a function `_start` of type () -> ()")),
    }
    let linker = Command::linker(engine)?;
    let error = match linker.instantiate_pre(module) {
        Ok(linked) => return Ok(Linked::Module(linked)),
        Err(error) => error,
    };
    let detached = Command::new(&Setup::default(), &[], ParentLink::new().0);
    let mut store = Store::new(engine, detached.map_err(wasmtime::Error::from)?);
    let unknown =
        module.imports().filter(|import| linker.get_by_import(&mut store, import).is_none());
    Err(refuse_imports(
        unknown.map(|import| format!("{}::{}", import.module(), import.name())).collect(),
        error,
    ))
}

fn link_component(engine: &Engine, component: &Component) -> Result<Linked, Refusal> {
    let not_a_command = || Refusal::NotACommand("`wasi:cli/run` of version 0.2");
    component.get_export_index(None, "wasi:cli/run@0.2.0").ok_or_else(not_a_command)?;
    let error = match preview2::linker(engine)?.instantiate_pre(component) {
        Ok(linked) => {
            return CommandPre::new(linked).map(Linked::Component).map_err(|_| not_a_command());
        }
        Err(error) => error,
    };
    let is_offered = |name: &str| {
        let package = name.strip_prefix("wasi:").and_then(|rest| rest.split_once('/'));
        package
            .is_some_and(|parts| preview2::PACKAGES.contains(&parts.0) && parts.1.contains("@0.2."))
    };
    let kind = component.component_type();
    let unknown = kind.imports(engine).map(|import| import.0).filter(|name| !is_offered(name));
    Err(refuse_imports(unknown.map(Into::into).collect(), error))
}

/// Names the `unknown` imports, since wasmtime's `error` names only the first that is wrong.
fn refuse_imports(unknown: Vec<String>, error: wasmtime::Error) -> Refusal {
    let named: Vec<_> = unknown.iter().take(MAX_NAMED).map(|name| format!("{name:.100}")).collect();
    match unknown.len() - named.len() {
        _ if named.is_empty() => Refusal::Other(error),
        0 => Refusal::UnknownImports(named.join(", ")),
        more => Refusal::UnknownImports(format!("{} and {more} more", named.join(", "))),
    }
}
