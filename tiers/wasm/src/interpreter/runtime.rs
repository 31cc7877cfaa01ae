//! The open files of one build of an interpreter.

use rung_store::Part;
use rung_tiers::{Installed, Result};
use rung_wasm_recipes::{BuiltRuntime, RuntimeFile};

/// One build of an interpreter, with any packages that a job has declared. A paused session may need
/// an older one than new jobs get.
#[derive(Clone)]
pub struct Runtime {
    pub code: Module,
    /// The interpreter's memory after start-up.
    pub memory: Module,
    /// The pack of the interpreter's own files.
    pub stdlib: Part,
    /// The pack of Python's default packages. An interpreter that an earlier rung paused has none.
    pub environment: Option<Part>,
    pub installed: Option<Installed>,
    /// Whether new jobs that declare no packages may get this runtime.
    pub is_default: bool,
}

/// One of an interpreter's two modules, in both its forms.
#[derive(Clone)]
pub struct Module {
    /// What a paused session keeps, for any host and any later wasmtime.
    pub portable: Part,
    /// What a worker maps.
    pub native: Part,
}

impl Runtime {
    /// Opens a cache entry as a default runtime.
    pub fn open(built: &BuiltRuntime) -> Result<Self> {
        let open = |file| Part::open(built.path(file));
        Ok(Self {
            code: Module {
                portable: open(RuntimeFile::Code)?,
                native: open(RuntimeFile::NativeCode)?,
            },
            memory: Module {
                portable: open(RuntimeFile::Memory)?,
                native: open(RuntimeFile::NativeMemory)?,
            },
            stdlib: open(RuntimeFile::Stdlib)?,
            environment: built.environment().map(Part::open).transpose()?,
            installed: None,
            is_default: true,
        })
    }

    /// Returns the pack of the job's pure packages, if it has any.
    pub fn bundle(&self) -> Option<&Part> {
        self.installed.as_ref()?.bundle.pack.as_ref()
    }

    /// Returns the packs of Python's packages, the uppermost first.
    pub fn packages(&self) -> impl Iterator<Item = &Part> {
        self.bundle().into_iter().chain(&self.environment)
    }

    /// Whether one worker can serve both runtimes. A memory goes with one code and one `stdlib`.
    pub fn maps_the_same(&self, other: &Self) -> bool {
        self.memory.portable.id() == other.memory.portable.id()
            && self.packages().map(Part::id).eq(other.packages().map(Part::id))
    }
}
