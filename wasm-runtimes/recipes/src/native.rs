//! Compiles an interpreter's modules to native code, as a step of a build.

use std::fs;
use std::path::{Path, PathBuf};

use rung_api::Hint;
use rung_store::{Build, Error, Part, PathContext, Progress, Recipe, Result, Store};
use rung_wasm_runtimes::{ModuleKind, PrepareError, compiler_fingerprint};

/// The one file in an entry of [`ensure_native`].
const NATIVE: &str = "native";

/// Returns the native form of a module that another build of rung made, and that a paused session
/// has kept. It is compiled first, unless the cache has it in an entry of `entry_kind`.
pub fn ensure_native(
    store: &Store,
    progress: &dyn Progress,
    entry_kind: &'static str,
    kind: ModuleKind,
    part: &Part,
) -> Result<PathBuf> {
    let recipe = Recipe::new(entry_kind, "a paused session's interpreter", 200)
        .input(part.id())
        .input(compiler_fingerprint().map_err(prepare_failed)?);
    let make = |build: &Build<'_>| compile(build, kind, part.path(), &build.out().join(NATIVE));
    Ok(store.ensure(&recipe, progress, make)?.join(NATIVE))
}

/// Compiles the module at `portable`, and writes the result to `native`.
pub fn compile(build: &Build<'_>, kind: ModuleKind, portable: &Path, native: &Path) -> Result<()> {
    if kind == ModuleKind::Code {
        build.step("compiling to native code")?;
    }
    compile_quietly(build, kind, portable, native)
}

/// Does what [`compile`] does, as part of the current step.
pub fn compile_quietly(
    build: &Build<'_>,
    kind: ModuleKind,
    portable: &Path,
    native: &Path,
) -> Result<()> {
    let portable = fs::read(portable).at("read", portable)?;
    build.write(native, build.compute(move || kind.compile(&portable))?.map_err(prepare_failed)?)
}

/// Words a failure to split, compile or start an interpreter.
pub fn prepare_failed(error: PrepareError) -> Error {
    Error::Recipe {
        message: format!("cannot prepare the wasm tier: {error}"),
        hint: Hint::AvoidWasm,
    }
}
