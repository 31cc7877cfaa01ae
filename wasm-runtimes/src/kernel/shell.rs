//! The programs that a worker's commands can run. Each is loaded when it is first needed.

use std::collections::HashMap;
use std::fs::File;
use std::sync::{Arc, OnceLock};

use wasmtime::{Engine, InstancePre, Linker, Module};

use super::program::{self, Running};
use super::{Error, MAX_RUNNING, Result};
use crate::engine;
use crate::linked::Linked;
use crate::pack::Pack;
use crate::ticker::Ticker;

/// The files with which a worker runs commands.
pub struct ShellFiles {
    /// The shell's programs.
    pub programs: Vec<ProgramFile>,
    /// The system tree, which has the names of the image's files.
    pub system: File,
    /// The interpreter that runs as `node`.
    pub javascript: InterpreterFiles,
}

/// One module of the shell.
pub struct ProgramFile {
    /// The image's files that it stands for, with every link resolved.
    pub paths: Vec<String>,
    /// Its code, [compiled](crate::ModuleKind::compile).
    pub code: File,
}

/// The files of an interpreter that is not the worker's own.
pub struct InterpreterFiles {
    /// Its code, [compiled](crate::ModuleKind::compile).
    pub code: File,
    /// Its memory after start-up, compiled.
    pub memory: File,
    /// The pack of its own files.
    pub stdlib: File,
}

/// An interpreter that is ready to be instantiated.
pub struct Runtime {
    pub linked: Linked,
    pub pack: Arc<Pack>,
}

/// A module whose imports have been resolved.
pub struct LoadedProgram {
    pub module: InstancePre<Running>,
    /// The address of the word that tells it of a signal, once an instance has been asked.
    pub signal_word: OnceLock<u64>,
}

pub struct Shell {
    files: ShellFiles,
    /// The sandboxes that the worker holds.
    capacity: u32,
    /// The engine of the worker's interpreters.
    interpreters: Engine,
    by_path: HashMap<Vec<u8>, usize>,
    /// The programs' imports, on an engine of their own.
    linker: OnceLock<Linker<Running>>,
    programs: Vec<OnceLock<LoadedProgram>>,
    javascript: OnceLock<Runtime>,
}

impl Shell {
    pub fn new(files: ShellFiles, capacity: u32, interpreters: Engine) -> Self {
        let by_path = (files.programs.iter().enumerate())
            .flat_map(|(index, file)| file.paths.iter().map(move |it| (it.clone().into(), index)))
            .collect();
        let programs = files.programs.iter().map(|_| OnceLock::new()).collect();
        let linker = OnceLock::new();
        Self {
            files,
            capacity,
            interpreters,
            by_path,
            linker,
            programs,
            javascript: OnceLock::new(),
        }
    }

    /// Returns the number of the module that stands for a file of the image.
    pub(super) fn find(&self, system_path: &[u8]) -> Option<usize> {
        self.by_path.get(system_path).copied()
    }

    pub(super) fn program(&self, index: usize, ticker: &Ticker) -> Result<&LoadedProgram> {
        let linker = load_once(&self.linker, || {
            let engine = engine::for_programs(self.capacity * MAX_RUNNING)?;
            ticker.add(engine.clone());
            program::linker(&engine)
        })?;
        load_once(&self.programs[index], || {
            let module = map(linker.engine(), &self.files.programs[index].code)?;
            Ok(LoadedProgram {
                module: linker.instantiate_pre(&module)?,
                signal_word: OnceLock::new(),
            })
        })
    }

    pub fn javascript(&self) -> Result<&Runtime> {
        load_once(&self.javascript, || {
            let InterpreterFiles { code, memory, stdlib } = &self.files.javascript;
            let engine = &self.interpreters;
            let linked = Linked::new(map(engine, code)?, map(engine, memory)?)?;
            let pack = Pack::map(stdlib, &[])?.with_system(&self.files.system)?;
            Ok(Runtime { linked, pack: pack.into() })
        })
    }
}

fn map(engine: &Engine, file: &File) -> wasmtime::Result<Module> {
    // SAFETY: the file is wasmtime's own output, from a cache that only this user can write and whose
    // entries are never changed.
    unsafe { Module::deserialize_open_file(engine, file.try_clone()?) }
}

fn load_once<T>(cell: &OnceLock<T>, load: impl FnOnce() -> wasmtime::Result<T>) -> Result<&T> {
    if let Some(loaded) = cell.get() {
        return Ok(loaded);
    }
    let loaded =
        load().map_err(|error| Error::Failed(format!("cannot load a program: {error:#}")))?;
    Ok(cell.get_or_init(|| loaded))
}
