//! Descriptors, pipes, and the system calls on files.
//!
//! Paths are followed by the same [`Tree`] that interpreters use, with the system tree in place of
//! their pack. Each answer is the one that the VM gives, in which the workspace and the mounts are
//! FUSE file systems, and `/tmp` and the image are an overlay on ext4. What cannot be known climbs.

mod attributes;
mod calls;
mod control;
mod entries;
mod errors;
mod handover;
mod listing;
mod open_file;
mod paths;
mod pipe;
mod poll;
mod queries;
mod shown;
mod status;
mod table;
#[cfg(test)]
mod tests;
mod transfer;
mod vectors;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rung_wire::layout::SOFT_OPEN_FILES;
use tokio::sync::{Mutex, MutexGuard};

pub use self::calls::syscall;
pub use self::handover::Handover;
use self::open_file::OpenFile;
pub use self::paths::ExecutableFile;
use self::shown::Shown;
use self::table::Table;
use super::{Errno, Error, Kernel, MemoryBudget, Process, Result};
use crate::host::ParentLink;
use crate::host::tree::{Device, Node, Trail, Tree};

/// The programs that may have the status of a file whose size and times are unknown. They ask for it to
/// search for a program, also before the image has been built.
const SHELLS: [&[u8]; 2] = [b"/usr/bin/bash", b"/usr/bin/dash"];

/// The files of one command, which all its processes share.
#[derive(Clone)]
pub struct FileSystem(Arc<Common>);

struct Common {
    /// A call holds this lock for as long as it waits for the workspace, and so is atomic.
    tree: Mutex<Tree>,
    /// The same tree, for what needs no request.
    view: Tree,
    budget: Arc<MemoryBudget>,
    pipes_made: AtomicU64,
}

impl FileSystem {
    /// Returns the files of the kernel's job, or climbs if its worker has no system tree.
    pub fn new(kernel: &Kernel) -> Result<Self> {
        kernel.shell()?;
        let pack = kernel.worker.pack.clone();
        let mut tree = Tree::new(pack, kernel.link.share(), &kernel.setup.mounts);
        tree.has_no_input = kernel.has_no_input;
        tree.linux_changes = kernel.linux_changes.clone();
        Ok(Self::of(&tree, kernel.memory.clone()))
    }

    fn of(tree: &Tree, budget: Arc<MemoryBudget>) -> Self {
        Self(Arc::new(Common {
            tree: Mutex::new(tree.share().for_commands()),
            view: tree.share().for_commands(),
            budget,
            pipes_made: AtomicU64::new(0),
        }))
    }

    async fn tree(&self) -> MutexGuard<'_, Tree> {
        self.0.tree.lock().await
    }

    fn link(&self) -> &ParentLink {
        &self.0.view.link
    }

    /// Returns the number of a new pipe.
    fn count_pipe(&self) -> u64 {
        self.0.pipes_made.fetch_add(1, Relaxed)
    }
}

/// One process's descriptors, working directory and umask. Dropping it closes all
/// that no other process has open.
pub struct ProcessFiles {
    system: FileSystem,
    table: Table,
    folder: Arc<OpenFile>,
    pub umask: u16,
    /// The soft value of `RLIMIT_NOFILE`.
    open_files_limit: u32,
    is_shell: bool,
    shown: Shown,
}

impl ProcessFiles {
    /// Returns the files of a command's first process, which has the job's streams.
    pub async fn first(kernel: &Arc<Kernel>) -> Result<Self> {
        Self::in_folder(kernel.files()?, kernel.folder().as_bytes()).await
    }

    async fn in_folder(system: &FileSystem, folder: &[u8]) -> Result<Self> {
        let mut files = Self::empty(system, &vec![Tree::ROOT], 0o022)?;
        let trail = files.find_folder(&mut *system.tree().await, folder).await?;
        files.folder = OpenFile::working_folder(system, trail)?;
        let streams = [
            (Device::Stdin, libc::O_RDONLY),
            (Device::Stdout, libc::O_WRONLY),
            (Device::Stderr, libc::O_WRONLY),
        ];
        for (fd, (device, flags)) in (0..).zip(streams) {
            let file = OpenFile::on_node(system, Node::Device(device), Vec::new(), flags, 0)?;
            files.table.set(fd, file, false)?;
        }
        Ok(files)
    }

    /// Returns files without any descriptor, in the folder at the end of an interpreter's `trail`.
    pub fn empty(system: &FileSystem, trail: &Trail, umask: u16) -> Result<Self> {
        Ok(Self {
            system: system.clone(),
            table: Table::default(),
            folder: OpenFile::working_folder(system, system.0.view.trail_in_system(trail)?)?,
            umask,
            open_files_limit: SOFT_OPEN_FILES,
            is_shell: false,
            shown: Shown::default(),
        })
    }

    /// Returns the files of a child.
    pub fn fork(&self) -> Result<Self> {
        // What is open at a fork tends to stay open for as long as the child runs.
        self.link().confirm_opens();
        Ok(Self {
            system: self.system.clone(),
            table: self.table.clone(),
            folder: self.folder.clone(),
            ..*self
        })
    }

    /// Closes the descriptors that an `exec` does. `program` is the real path of the new program.
    pub fn close_on_exec(&mut self, program: &[u8]) {
        self.table.close_on_exec();
        self.is_shell = SHELLS.contains(&program);
    }

    pub fn link(&self) -> &ParentLink {
        self.system.link()
    }

    /// Returns what a descriptor stands for, which may be a mere path.
    fn any_file(&self, fd: u64) -> Result<&Arc<OpenFile>> {
        Ok(&self.table.get(table::number(fd))?.file)
    }

    /// Returns the file that a descriptor has open.
    fn file(&self, fd: u64) -> Result<&Arc<OpenFile>> {
        let file = self.any_file(fd)?;
        if file.flags() & libc::O_PATH != 0 { Err(Errno::BADF.into()) } else { Ok(file) }
    }
}

/// Finds the file that `execve` would, or fails as that would.
pub async fn find_executable(process: &mut Process, path: &[u8]) -> Result<ExecutableFile> {
    process.files.find_executable(path).await
}

/// Climbs if `flags` has any bit beside the `known` ones.
fn check_flags(call: &str, flags: i32, known: i32) -> Result<()> {
    match flags & !known {
        0 => Ok(()),
        others => Err(Error::unsupported(format_args!("{call} with the flags {others:#x}"))),
    }
}
