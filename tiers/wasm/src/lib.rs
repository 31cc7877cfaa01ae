//! The wasm tier: Python, JavaScript, commands and anyone's WASI program, on wasmtime in jailed
//! processes.
//!
//! This crate is the parent's side. It has `rung-wasm-recipes` build the interpreters, starts the
//! child processes in which `rung-wasm-runtimes` runs them, and saves and restores their state.
//!
//! The caller and the cache are trusted. A worker, and all that it sends, is not: a saved
//! interpreter or a compiled program is only bytes here.

#![forbid(unsafe_code)]

mod data_pack;
mod interpreter;
mod shell;
mod wasi;

use std::path::PathBuf;
use std::sync::Arc;

use rung_store::Store;
use rung_tiers::{Role, Tier, TierServices};
use rung_wasm_recipes::Engine;
pub use rung_wasm_recipes::native_needs;

pub use crate::data_pack::{DataPack, DataPackState};
use crate::interpreter::InterpreterTier;
pub use crate::shell::Shell;
use crate::shell::ShellTier;
pub use crate::wasi::{WasiTier, wasi_program};

/// The kinds of child process that this tier starts, for [`rung_tiers::run_child`].
pub const ROLES: &[Role] = &[interpreter::WORKER, wasi::COMPILER, wasi::RUNNER];

/// Returns the root disk of this rung's Linux image, if the cache has that.
pub type RootDisk = fn(&Store) -> Option<PathBuf>;

/// Returns the release and the version of the kernel of this rung's VM, if the cache has that.
pub type KernelNames = fn(&Store) -> Option<[String; 2]>;

/// Returns the wasm tier of each language, Python's first. Nothing is started until the first job.
pub fn tiers(
    services: &TierServices,
    find_root: RootDisk,
    find_kernel: KernelNames,
) -> Vec<Arc<dyn Tier>> {
    let shell = Shell::new(services, find_root, find_kernel);
    let tier = |engine| InterpreterTier::new(services.clone(), engine, shell.clone(), find_root);
    let python = Arc::new(tier(Engine::Python));
    vec![
        python.clone(),
        Arc::new(tier(Engine::JavaScript)),
        Arc::new(ShellTier::new(shell.clone(), python)),
        Arc::new(WasiTier::new(services.clone())),
    ]
}
