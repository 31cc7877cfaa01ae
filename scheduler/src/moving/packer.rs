//! Asking a wasm interpreter for its state, in a way that can be undone.

use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use rung_tiers::{
    Error, Job, Limits, Program, Report, Request, Result, Sandbox, Stdin, WasmTier, Workspace,
};

use super::{rewind, step_time};
use crate::languages::Cells;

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
    "guest" "rung_cell" "databases",
    "guest" "rung_cell" "open_files",
    "guest" "rung_cell" "unpack",
    "wasm-runtimes" "rung_wasm" "marks",
    "wasm-runtimes" "rung_wasm" "pickler",
    "wasm-runtimes" "rung_wasm" "describer",
    "wasm-runtimes" "rung_wasm" "packing",
];

pub struct Packer<'a> {
    wasm: &'a mut Sandbox,
    job: &'a Job,
    cells: &'static dyn Cells,
    /// A copy of the session's, since looking at an open file or database may change it.
    files: Workspace,
    /// Whether the interpreter has had to be sent the packer.
    is_loaded_late: bool,
}

/// Whether the runner got to the end of a state.
pub fn is_complete(cells: &dyn Cells, packed: &Report) -> bool {
    // Python's comes in pieces, and its outline after the last.
    packed.get(if cells.packs_whole() { "outline" } else { "state" }).is_some()
}

/// What Linux's runner unpacks.
pub fn parts<'a>(cells: &dyn Cells, packed: &'a Report) -> [&'a [u8]; 2] {
    let outline = packed.get("outline").filter(|_| cells.packs_whole());
    [outline, packed.get("state")].map(Option::unwrap_or_default)
}

impl<'a> Packer<'a> {
    pub fn new(
        wasm: &'a mut Sandbox,
        job: &'a Job,
        cells: &'static dyn Cells,
        files: &mut Workspace,
    ) -> Result<Self> {
        let files = files
            .fork()
            .map_err(|cause| Error::failed(format!("cannot copy the session's files: {cause}")))?;
        wasm.limit_wasm_memory((job.policy.memory.0 * ROOM).min(WasmTier::MAX_MEMORY.0))?;
        Ok(Self { wasm, job, cells, files, is_loaded_late: false })
    }

    /// What the runner got as far as saying, and the bytes of memory that it has taken.
    pub async fn pack(&mut self) -> (Report, u64) {
        if !self.cells.packs_whole() {
            return self.run(Request::default().with("action", "pack")).await;
        }
        let mut request = Request::default().with("step", "pack");
        for file in self.files.open_files() {
            if let Some(path) = file.path {
                let inode = format!("{} ", file.inode);
                request =
                    request.with("open", [inode.as_bytes(), path.as_os_str().as_bytes()].concat());
            }
        }
        let answer = self.export(request.clone()).await;
        if answer.0.get("names").is_some() || !rewind(self.wasm, self.job, &mut self.files).await {
            return answer;
        }
        self.is_loaded_late = true;
        self.export(MODULES.iter().fold(request, |request, it| request.with("module", it))).await
    }

    /// After [`pack`](Self::pack): what Linux's runner checks a replay against. `digests` are those
    /// of its variables there.
    pub async fn describe(&mut self, digests: &[u8]) -> Report {
        self.export(Request::default().with("step", "describe").with("digests", digests)).await.0
    }

    /// Gives whether the interpreter is again as its last cell left it.
    pub async fn undo(mut self) -> bool {
        rewind(self.wasm, self.job, &mut self.files).await
            && self.wasm.limit_wasm_memory(self.job.policy.memory.0).is_ok()
    }

    async fn export(&mut self, request: Request) -> (Report, u64) {
        // As a cell, so that an interpreter that does not know the action lives on.
        let request = request.with("cell", "0");
        if self.is_loaded_late {
            self.run(request.with("head", "").with("line", "0").with("source", LOADER)).await
        } else {
            self.run(request.with("action", "export")).await
        }
    }

    async fn run(&mut self, request: Request) -> (Report, u64) {
        // Unlike a cell, such a program is not one that a rewind goes back to.
        let program = Program::Python(request.into_bytes());
        let limits = Limits {
            time: step_time(self.job, self.wasm),
            cpu: Duration::MAX,
            report: self.job.policy.memory.0 * ROOM,
        };
        match self.wasm.run_unseen(program, limits, &mut self.files, &mut Stdin::empty()).await {
            Ok((ran, _)) => (ran.report, ran.peak_memory),
            Err(_) => Default::default(),
        }
    }
}
