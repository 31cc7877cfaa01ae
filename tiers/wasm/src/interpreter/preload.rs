//! A template's own snapshot: the interpreter's memory once it has imported the template's modules.
//!
//! Their code is as hostile as a job's, so it runs in a worker, and the host takes only bytes.

use std::fs;
use std::io::Read;
use std::path::Path;

use rung_store::{Part, PathContext, Recipe, Store};
use rung_tiers::{
    CacheKind, Ending, Error, Grants, Installed, JobSettings, Need, Program, Request, Result,
    Stdin, UnmetNeed, Workspace, block_in_place, blocking,
};
use rung_wasm_recipes::prepare_failed;
use rung_wasm_runtimes::{ModuleKind, snapshot_of};

use super::saved::{TRANSFER_LIMITS, read_state};
use super::{InterpreterTier, Module, Runtime};

const MEMORY: &str = "python.memory";
const NATIVE_MEMORY: &str = "python.cmemory";
/// The file that an entry has in place of a memory: why the modules cannot be imported in wasm.
const REASON: &str = "obstacle";

/// What came of importing a template's modules.
enum Imported {
    /// The interpreter's state afterwards.
    State(Vec<u8>),
    /// Why the modules need a Linux tier.
    NeedsLinux(String),
}

impl InterpreterTier {
    /// Returns `runtime` with its template's modules imported, or what those need beyond wasm.
    pub(super) async fn preloaded(&self, runtime: Runtime) -> Result<Result<Runtime, UnmetNeed>> {
        let modules = runtime.installed.as_ref().map_or(&[][..], Installed::preload);
        if modules.is_empty() {
            return Ok(Ok(runtime));
        }
        let below = [&runtime.code.native, &runtime.memory.native].into_iter();
        let inputs = below.chain(runtime.bundle()).map(Part::id);
        let inputs = inputs.chain(modules.iter().map(String::as_str));
        let recipe = Recipe::new(CacheKind::PRELOADED, "a template's Python", 800);
        let recipe = inputs.fold(recipe, Recipe::input);
        loop {
            if let Some(entry) = block_in_place(|| self.services.store.find(&recipe))? {
                return block_in_place(|| open(&entry, runtime));
            }
            let Some(draft) = self.services.draft(&recipe).await? else { continue };
            let imported = self.import(&runtime, modules, &recipe).await?;
            let services = self.services.clone();
            let recipe = recipe.clone();
            let before = runtime.memory.portable.clone();
            blocking(move || {
                write(draft.path(), &before, imported)?;
                services.publish(&draft, &recipe)
            })
            .await?;
        }
    }

    async fn import(
        &self,
        runtime: &Runtime,
        modules: &[String],
        recipe: &Recipe,
    ) -> Result<Imported> {
        let mut settings = JobSettings::default();
        // Every tenant gets the snapshot, so no job may have been in this worker.
        settings.tenant = format!("for {}", recipe.key()).into();
        let mut sandbox = self.start(runtime.clone().into(), None, &settings).await?;
        let scratch = self.services.store.scratch_path();
        let mut files = Workspace::new(&Grants::default(), settings.policy.quota(), scratch);
        let program = Program::Cell(Request::preload(modules).into_bytes());
        let (ran, _) =
            sandbox.run_unseen(program, TRANSFER_LIMITS, &mut files, &mut Stdin::empty()).await?;
        let modules = modules.join(", ");
        let reason = match ran.ending {
            Ending::Escalate(reason) => reason,
            Ending::Failed(why) => return Err(Error::failed(format!("cannot preload: {why}"))),
            _ if files.has_temporary_files() => format!("preloading {modules} leaves files"),
            Ending::Returned(0) => return Ok(Imported::State(read_state(&mut sandbox).await?)),
            _ => format!("preloading {modules} needs the VM"),
        };
        tracing::debug!(reason, "a template's modules cannot be preloaded in wasm");
        Ok(Imported::NeedsLinux(reason))
    }
}

/// Fills an entry's `folder`. `before` is the memory that the interpreter started from.
fn write(folder: &Path, before: &Part, imported: Imported) -> Result<()> {
    let put = |name, bytes: &[u8]| -> Result<()> {
        Ok(fs::write(folder.join(name), bytes).at("write", folder)?)
    };
    let state = match imported {
        Imported::State(state) => state,
        Imported::NeedsLinux(reason) => return put(REASON, reason.as_bytes()),
    };
    let mut memory = Vec::new();
    before.reopen()?.read_to_end(&mut memory).at("read the snapshot for", folder)?;
    let memory = snapshot_of(memory, state)
        .map_err(|why| Error::failed(format!("the preloaded interpreter is unsound: {why}")))?;
    put(NATIVE_MEMORY, &ModuleKind::Memory.compile(&memory).map_err(prepare_failed)?)?;
    put(MEMORY, &memory)
}

fn open(entry: &Path, runtime: Runtime) -> Result<Result<Runtime, UnmetNeed>> {
    Store::note_use(entry);
    if let Ok(reason) = fs::read_to_string(entry.join(REASON)) {
        return Ok(Err(UnmetNeed::new(Need::Other, reason)));
    }
    let memory = Module {
        portable: Part::open(entry.join(MEMORY))?,
        native: Part::open(entry.join(NATIVE_MEMORY))?,
    };
    Ok(Ok(Runtime { memory, ..runtime }))
}
