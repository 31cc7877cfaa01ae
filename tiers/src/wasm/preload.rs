//! A template's own snapshot: the interpreter's memory once it has imported the template's modules.
//!
//! Their code is as hostile as a job's, so it runs in a worker, and the host takes only bytes.

use std::fs;
use std::path::Path;

use rung_store::{Part, PathContext, Recipe, Store};
use rung_wasm_runtimes::{Half, snapshot_of};

use super::saved::{TRANSFER, transfer};
use super::{Runtime, WasmTier};
use crate::{
    Ending, Error, Grants, Job, Program, Request, Result, Stdin, Work, Workspace, blocking,
};

const MEMORY: &str = "python.memory";
const NATIVE: &str = "python.cmemory";
/// In place of those, why the modules cannot be imported in wasm.
const OBSTACLE: &str = "obstacle";

/// A runtime, or why its jobs need the VM.
pub type Furnished = std::result::Result<Runtime, String>;

impl WasmTier {
    /// `runtime`, with its template's modules imported.
    pub(super) async fn preloaded(&self, runtime: Runtime) -> Result<Furnished> {
        let modules = runtime.installed.as_ref().map_or(&[][..], |it| it.preload());
        if modules.is_empty() {
            return Ok(Ok(runtime));
        }
        let below = runtime.native.iter().chain(runtime.bundle()).map(Part::id);
        let recipe = (below.chain(modules.iter().map(String::as_str)))
            .fold(Recipe::new("preloaded", "a template's Python", 500), Recipe::input);
        loop {
            if let Some(entry) = self.context.store.find(&recipe)? {
                return open(&entry, runtime);
            }
            let Some(draft) = self.context.draft(&recipe).await? else { continue };
            let imported = self.import(&runtime, modules, &recipe).await?;
            let (context, recipe) = (self.context.clone(), recipe.clone());
            let before = runtime.parts[1].reopen()?;
            blocking(move || {
                write(draft.path(), before, imported)?;
                context.publish(&draft, &recipe)
            })
            .await?;
        }
    }

    /// Gives the interpreter's state afterwards, or why it needs the VM.
    async fn import(
        &self,
        runtime: &Runtime,
        modules: &[String],
        recipe: &Recipe,
    ) -> Result<std::result::Result<Vec<u8>, String>> {
        let mut job = Job::new(Work::Command(Vec::new()));
        // Every tenant gets the snapshot, so no job may have been in this worker.
        job.tenant = format!("for {}", recipe.key()).into();
        let mut sandbox = self.start(runtime.clone().into(), &job).await?;
        let request = Request::default().with("action", "preload");
        let request = modules.iter().fold(request, |request, name| request.with("module", name));
        let scratch = self.context.store.scratch_path();
        let mut files = Workspace::new(&Grants::default(), job.policy.quota(), scratch);
        let program = Program::Cell(request.into_bytes());
        let (ran, _) =
            sandbox.run_unseen(program, TRANSFER, &mut files, &mut Stdin::empty()).await?;
        let modules = modules.join(", ");
        Ok(match ran.ending {
            Ending::Escalate(reason) => Err(reason),
            Ending::Failed(why) => return Err(Error::failed(format!("cannot preload: {why}"))),
            _ if files.has_temporary_files() => Err(format!("preloading {modules} leaves files")),
            Ending::Returned(0) => {
                let report = transfer(&mut sandbox, Program::Save, "save").await?;
                Ok(report.get("state").unwrap_or_default().into())
            }
            _ => Err(format!("preloading {modules} needs the VM")),
        })
    }
}

fn write(
    folder: &Path,
    mut before: fs::File,
    imported: std::result::Result<Vec<u8>, String>,
) -> Result<()> {
    let put = |name, bytes: &[u8]| Ok(fs::write(folder.join(name), bytes).at("write", folder)?);
    let state = match imported {
        Ok(state) => state,
        Err(reason) => return put(OBSTACLE, reason.as_bytes()),
    };
    let mut memory = Vec::new();
    std::io::copy(&mut before, &mut memory).at("read the snapshot for", folder)?;
    let memory = snapshot_of(memory, state)
        .map_err(|why| Error::failed(format!("the preloaded interpreter is unsound: {why}")))?;
    put(NATIVE, &Half::Memory.compile(&memory)?)?;
    put(MEMORY, &memory)
}

fn open(entry: &Path, mut runtime: Runtime) -> Result<Furnished> {
    Store::note_use(entry);
    if let Ok(reason) = fs::read_to_string(entry.join(OBSTACLE)) {
        return Ok(Err(reason));
    }
    runtime.parts[1] = Part::open(entry.join(MEMORY))?;
    runtime.native[1] = Part::open(entry.join(NATIVE))?;
    Ok(Ok(runtime))
}
