//! The kinds of child, and the files that each may see.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use crate::error::{Result, Step};

/// What QEMU may read and execute, where the host has it.
const LIBRARIES: &[&str] = &["/usr/lib", "/usr/lib64", "/usr/local/lib", "/lib", "/lib64"];

/// What QEMU may read, where the host has it.
const DATA: &[&str] =
    &["/usr/share/qemu", "/usr/share/seabios", "/etc/ld.so.cache", "/dev/null", "/dev/urandom"];

/// What a confined process may do.
#[derive(Clone, Debug)]
pub struct Profile(pub(crate) Role);

#[derive(Clone, Debug)]
pub(crate) enum Role {
    Worker,
    Monitor { ioctls: Vec<u64> },
    Emulator { qemu: PathBuf, files: Vec<PathBuf>, memory_on_stdin: bool },
}

/// A file or folder that stays readable in the jail, under the same path.
pub(crate) struct Grant {
    pub path: PathBuf,
    pub is_folder: bool,
    pub executable: bool,
}

impl Profile {
    /// Returns the profile of a wasm worker: threads, tokio and wasmtime, on descriptors that are
    /// already open.
    pub fn worker() -> Self {
        Self(Role::Worker)
    }

    /// Returns the profile of a KVM monitor: threads, disk I/O and `ioctls`, on descriptors that
    /// are already open.
    pub fn monitor(ioctls: &[u64]) -> Self {
        Self(Role::Monitor { ioctls: ioctls.to_vec() })
    }

    /// Returns the profile of the QEMU at the path `qemu`, to be started with
    /// [`exec`](crate::exec).
    ///
    /// QEMU may read `files`, which are absolute paths: the kernel and the initramfs, which it
    /// takes only by path. It can open nothing for writing.
    pub fn emulator(
        qemu: impl Into<PathBuf>,
        files: impl IntoIterator<Item = impl Into<PathBuf>>,
    ) -> Self {
        let files = files.into_iter().map(Into::into).collect();
        Self(Role::Emulator { qemu: qemu.into(), files, memory_on_stdin: false })
    }

    /// Makes QEMU's `memory-backend-file` use descriptor 0, whatever its `mem-path`.
    ///
    /// That object takes only a path, and opens it for writing even to map it privately. The filter
    /// answers this one call with 0 and opens nothing. Make the memory file stdin beforehand:
    /// read-only for `share=off`, writable for `share=on`. Other profiles stay as they are.
    #[must_use]
    pub fn with_memory_on_stdin(mut self) -> Self {
        if let Role::Emulator { memory_on_stdin, .. } = &mut self.0 {
            *memory_on_stdin = true;
        }
        self
    }

    /// Whether the child gets a network namespace. A worker does not: it would nearly double what
    /// its jail costs on every run, and its filter lets it create no socket that could reach a
    /// network.
    pub(crate) fn wants_network_namespace(&self) -> bool {
        !matches!(self.0, Role::Worker)
    }

    /// Returns QEMU's real path, from which it finds its modules and firmware.
    pub(crate) fn program(&self) -> Result<Option<PathBuf>> {
        match &self.0 {
            Role::Emulator { qemu, .. } => fs::canonicalize(qemu).step_on("find", qemu).map(Some),
            Role::Worker | Role::Monitor { .. } => Ok(None),
        }
    }

    pub(crate) fn grants(&self, program: Option<&Path>) -> Result<Vec<Grant>> {
        let (Role::Emulator { files, .. }, Some(program)) = (&self.0, program) else {
            return Ok(Vec::new());
        };
        let mut grants = Vec::new();
        grants.extend(LIBRARIES.iter().filter_map(|path| Grant::new(path, true).ok()));
        grants.extend(DATA.iter().filter_map(|path| Grant::new(path, false).ok()));
        if let Some(prefix) = program.ancestors().nth(2).filter(|&prefix| prefix != "/usr") {
            grants.extend(Grant::new(prefix.join("lib/qemu"), true).ok());
            grants.extend(Grant::new(prefix.join("share/qemu"), false).ok());
        }
        grants.push(Grant::new(program, true).step_on("find", program)?);
        for file in files {
            grants.push(Grant::file(file).step_on("let QEMU read", file)?);
        }
        Ok(grants)
    }
}

impl Grant {
    fn new(path: impl Into<PathBuf>, executable: bool) -> io::Result<Self> {
        let path = path.into();
        Ok(Self { is_folder: fs::metadata(&path)?.is_dir(), path, executable })
    }

    fn file(path: &Path) -> io::Result<Self> {
        if !path.is_absolute() || !fs::metadata(path)?.is_file() {
            return Err(io::Error::other("not the absolute path of a regular file"));
        }
        Ok(Self { path: path.into(), is_folder: false, executable: false })
    }
}
