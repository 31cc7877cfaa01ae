//! The open files of the shell, and how they reach a worker.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileTypeExt;
use std::os::unix::net::UnixStream;
use std::path::Path;

use rung_store::{Part, PathContext};
use rung_tiers::{Doing, Error, Result};
use rung_wasm_recipes::shell::ShellPrograms;
use rung_wasm_recipes::{BuiltRuntime, RuntimeFile};
use rung_wasm_runtimes::pack::SystemPrograms;
use rung_wasm_runtimes::{InterpreterFiles, ProgramFile, ShellFiles};

/// The image's interpreters that wasm has as snapshots, by the start of their paths.
const INTERPRETERS: [&str; 2] = ["/usr/bin/python3", "/usr/bin/node"];
/// The scripts for those interpreters that are run for what only Linux does.
const INSTALLERS: [&str; 6] = ["corepack", "npm", "npx", "pip", "pip3", "yarn"];

/// All that a worker maps in order to run commands.
pub struct MappedShell {
    /// The native code of each module, after the paths in the image that it stands for.
    programs: Vec<(Vec<String>, Part)>,
    system: Part,
    /// JavaScript's native code, its native memory, and its library.
    javascript: [Part; 3],
    in_image: SystemPrograms,
    /// The release and the version of the VM's kernel, if that has been downloaded.
    pub kernel_names: Option<[String; 2]>,
}

impl MappedShell {
    pub fn open(
        programs: &ShellPrograms,
        system: &Path,
        javascript: &BuiltRuntime,
        kernel_names: Option<[String; 2]>,
    ) -> rung_store::Result<Self> {
        let modules = programs.modules.iter();
        let programs = modules.map(|module| Ok((module.paths.clone(), Part::open(&module.code)?)));
        let system = Part::open(system)?;
        let open = |file| Part::open(javascript.path(file));
        Ok(Self {
            programs: programs.collect::<rung_store::Result<_>>()?,
            in_image: SystemPrograms::open(&system.reopen()?).at("read", system.path())?,
            system,
            kernel_names,
            javascript: [
                open(RuntimeFile::NativeCode)?,
                open(RuntimeFile::NativeMemory)?,
                open(RuntimeFile::Stdlib)?,
            ],
        })
    }

    /// Whether the image has a program `name` on its default `PATH` that wasm cannot run.
    pub fn lacks(&self, name: &str) -> bool {
        let Some(found) = self.in_image.find(name) else { return false };
        let path = found.interpreter.unwrap_or(found.path);
        let mut own = self.programs.iter().flat_map(|(paths, _)| paths);
        let is_in_wasm =
            own.any(|own| *own == path) || INTERPRETERS.iter().any(|start| path.starts_with(start));
        !is_in_wasm || INSTALLERS.contains(&name)
    }

    /// Whether one worker can serve both shells.
    pub fn maps_the_same(&self, other: &Self) -> bool {
        self.parts().map(Part::id).eq(other.parts().map(Part::id))
    }

    /// Returns what [`inherit`] takes: the files, and then a socket with a line of paths for each module.
    pub fn descriptors(&self) -> Result<Vec<OwnedFd>> {
        let files = self.parts().map(|part| Ok(part.reopen()?.into()));
        let mut descriptors = files.collect::<Result<Vec<_>>>()?;
        let table: String = self.programs.iter().map(|(paths, _)| paths.join(" ") + "\n").collect();
        let send = || -> io::Result<_> {
            let (mut ours, theirs) = UnixStream::pair()?;
            ours.set_nonblocking(true)?;
            ours.write_all(table.as_bytes())?;
            Ok(theirs)
        };
        descriptors.push(send().doing("list the shell's programs for a worker")?.into());
        Ok(descriptors)
    }

    fn parts(&self) -> impl Iterator<Item = &Part> {
        let programs = self.programs.iter().map(|(_, code)| code);
        programs.chain([&self.system]).chain(&self.javascript)
    }
}

/// In a worker: takes the [descriptors](MappedShell::descriptors) of any shell off the end of `files`.
pub fn inherit(files: &mut Vec<File>) -> Result<Option<ShellFiles>> {
    let is_socket = |file: &mut File| file.metadata().is_ok_and(|it| it.file_type().is_socket());
    let Some(table) = files.pop_if(is_socket) else { return Ok(None) };
    let table = io::read_to_string(table).doing("read the list of the shell's programs")?;
    let mut last = || files.pop().ok_or_else(|| Error::from(rung_jail::Error::NotAChild));
    let stdlib = last()?;
    let memory = last()?;
    let code = last()?;
    let system = last()?;
    let mut programs = Vec::new();
    for line in table.lines().rev() {
        let paths = line.split(' ').map(String::from).collect();
        programs.push(ProgramFile { paths, code: last()? });
    }
    Ok(Some(ShellFiles { programs, system, javascript: InterpreterFiles { code, memory, stdlib } }))
}
