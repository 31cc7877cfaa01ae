//! Asking a wasm interpreter for its state, in a way that can be undone.

use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use rung_tiers::{
    Action, Doing, ExportStep, Field, JobSettings, Limits, Program, Report, Request, Result,
    Sandbox, Stdin, Workspace, block_in_place,
};
use rung_wasm_runtimes::MAX_MEMORY;
use tracing::warn;

use super::{rewind, step_time};
use crate::languages::CellDriver;

/// How many times the policy's memory the interpreter may have while it packs, and its report.
const ROOM: u64 = 4;

const LOADER: &str = include_str!("../../../wasm-runtimes/python/load_packer.py");

macro_rules! modules {
    ($($folder:literal $package:literal $name:literal),+ $(,)?) => {
        &[$(concat!(
            $package, ".", $name, "\n",
            include_str!(concat!("../../../", $folder, "/python/", $package, "/", $name, ".py")),
        )),+]
    };
}

/// Python's packer, for an interpreter that has an earlier one: each module's name and source,
/// after those that it imports.
const MODULES: &[&str] = modules![
    "guest" "rung_cell" "sets",
    "guest" "rung_cell" "shapes",
    "guest" "rung_cell" "movable",
    "guest" "rung_cell" "large_arrays",
    "guest" "rung_cell" "arrays",
    "guest" "rung_cell" "layouts",
    "guest" "rung_cell" "package_settings",
    "guest" "rung_cell" "databases",
    "guest" "rung_cell" "open_files",
    "guest" "rung_cell" "unpack",
    "wasm-runtimes" "rung_wasm" "marks",
    "wasm-runtimes" "rung_wasm" "package_baseline",
    "wasm-runtimes" "rung_wasm" "pickler",
    "wasm-runtimes" "rung_wasm" "describer",
    "wasm-runtimes" "rung_wasm" "packing",
];

/// Gets the variables out of one wasm interpreter.
pub struct Packer<'a> {
    wasm: &'a mut Sandbox,
    settings: &'a JobSettings,
    driver: &'static dyn CellDriver,
    /// A copy of the session's files, since looking at an open file or database may change it.
    files: Workspace,
    /// Whether the interpreter has had to be sent the packer.
    is_loaded_late: bool,
}

/// Whether the runner got to the end of a state.
pub fn is_complete(driver: &dyn CellDriver, packed: &Report) -> bool {
    // Python's state comes in pieces, and its outline after the last.
    if driver.packs_whole() { packed.outline.is_some() } else { packed.state.is_some() }
}

/// Returns what Linux's runner unpacks.
pub fn parts<'a>(driver: &dyn CellDriver, packed: &'a Report) -> [&'a [u8]; 3] {
    let outline = packed.outline.as_deref().filter(|_| driver.packs_whole());
    [Some(&packed.bulk[..]), outline, packed.state.as_deref()].map(Option::unwrap_or_default)
}

impl<'a> Packer<'a> {
    pub fn new(
        wasm: &'a mut Sandbox,
        settings: &'a JobSettings,
        driver: &'static dyn CellDriver,
        files: &mut Workspace,
    ) -> Result<Self> {
        let files = block_in_place(|| files.fork()).doing("copy the session's files")?;
        wasm.limit_memory((settings.policy.memory.0 * ROOM).min(MAX_MEMORY))?;
        Ok(Self { wasm, settings, driver, files, is_loaded_late: false })
    }

    /// Returns what the runner got as far as saying, and the bytes of memory that it has taken.
    pub async fn pack(&mut self) -> (Report, u64) {
        if !self.driver.packs_whole() {
            return self.run(Request::action(Action::Pack)).await;
        }
        let mut request = Request::default().with(Field::Step(ExportStep::Pack));
        for file in self.files.open_files() {
            if let Some(path) = file.path {
                let entry =
                    [format!("{} ", file.inode).as_bytes(), path.as_os_str().as_bytes()].concat();
                request = request.with(Field::Open(&entry));
            }
        }
        let (report, memory) = self.export(request.clone()).await;
        if report.names.is_some() || !rewind(self.wasm, self.settings, &mut self.files).await {
            return (report, memory);
        }
        self.is_loaded_late = true;
        let modules = MODULES.iter().map(|module| Field::Module(module));
        self.export(modules.fold(request, Request::with)).await
    }

    /// After [`pack`](Self::pack), returns what Linux's runner checks a replay against. `digests` are
    /// those of the variables there.
    pub async fn describe(&mut self, digests: &[u8]) -> Report {
        let request = Request::default().with(Field::Step(ExportStep::Describe));
        self.export(request.with(Field::Digests(digests))).await.0
    }

    /// Takes the interpreter back to how its last cell left it, and returns whether it could.
    pub async fn undo(mut self) -> bool {
        rewind(self.wasm, self.settings, &mut self.files).await
            && self.wasm.limit_memory(self.settings.policy.memory.0).is_ok()
    }

    async fn export(&mut self, request: Request) -> (Report, u64) {
        // As a cell, so that an interpreter that does not know the action lives on.
        let request = request.with(Field::Cell(0));
        if !self.is_loaded_late {
            return self.run(request.with(Field::Action(Action::Export))).await;
        }
        let loader = [Field::Head(b""), Field::Line(0), Field::Source(LOADER.as_bytes())];
        self.run(loader.into_iter().fold(request, Request::with)).await
    }

    async fn run(&mut self, request: Request) -> (Report, u64) {
        // Unlike a cell, this kind of program is not one that a rewind goes back to.
        let program = Program::Python(request.into_bytes());
        let limits = Limits {
            time: step_time(self.settings, self.wasm),
            cpu: Duration::MAX,
            report: self.settings.policy.memory.0 * ROOM,
        };
        match self.wasm.run_unseen(program, limits, &mut self.files, &mut Stdin::empty()).await {
            Ok((ran, _)) => (ran.report, ran.peak_memory),
            Err(error) => {
                warn!(error = error.message, "cannot pack a context's variables");
                (Report::default(), 0)
            }
        }
    }
}
