//! Limits on a child's memory, threads and CPU, where the host delegates a cgroup v2 subtree.

mod delegation;
mod root;
mod subtree;
#[cfg(test)]
mod tests;

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use delegation::Host;
use parking_lot::Mutex;
pub use root::CgroupRoot;
use subtree::Subtree;

/// The largest `pids.max` that the kernel accepts.
const MAX_THREADS: u32 = 4 << 20;
const CPU_PERIOD_MICROSECONDS: u32 = 100_000;

/// Whether the subtree may hold cgroups that nothing owns.
static MAY_HAVE_LEFTOVERS: AtomicBool = AtomicBool::new(true);

/// The most that one child may use, its own overhead included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Budget {
    /// Bytes of memory, with no swap on top.
    pub memory: u64,
    /// Threads at one time.
    pub threads: u32,
    /// Processors' worth of time; 0 counts as 1.
    pub cpus: u8,
}

/// One child's cgroup. Dropping this value removes the cgroup, so drop it after the child is
/// reaped.
#[derive(Debug)]
pub struct Cgroup {
    folder: PathBuf,
    /// A lock that tells other rungs that this cgroup is no leftover. Unlike a process id, it holds
    /// across namespaces.
    _lock: File,
}

impl Cgroup {
    /// Moves the child `pid`, which must not have been reaped, to a new cgroup under `root` with
    /// `budget`.
    ///
    /// Returns `None` where nothing is delegated, or the kernel refuses. Memory that the child has
    /// already touched is not counted, so call this before giving it work.
    pub fn confine(root: &CgroupRoot, pid: u32, budget: Budget) -> Option<Cgroup> {
        let subtree = prepared_subtree(root)?;
        if MAY_HAVE_LEFTOVERS.swap(false, Relaxed) {
            subtree.remove_leftovers();
        }
        // A name can be taken, and another rung can remove a cgroup that is not yet locked.
        let create = || Self::create(&subtree, pid, budget);
        match create().or_else(|_| create()).or_else(|_| create()) {
            Ok(cgroup) => Some(cgroup),
            Err(error) => {
                tracing::warn!(pid, %error, "cannot put a child in a cgroup");
                None
            }
        }
    }

    /// Returns the folder under which [`confine`](Self::confine) would work, or why there is none.
    /// This changes nothing.
    pub fn check(root: &CgroupRoot) -> Result<PathBuf, String> {
        Ok(Host::real(root)?.subtree()?.folder)
    }

    /// Whether the kernel has killed the child for lack of memory.
    pub fn ran_out_of_memory(&self) -> bool {
        let events = read(&self.folder, "memory.events");
        events.lines().any(|line| line.strip_prefix("oom_kill ").is_some_and(|kills| kills != "0"))
    }

    fn create(subtree: &Subtree, pid: u32, budget: Budget) -> io::Result<Self> {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        // To the kernel, 0 means the writer.
        if pid == 0 {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        let folder = subtree.folder.join(subtree::name(COUNT.fetch_add(1, Relaxed)));
        fs::create_dir(&folder)?;
        let lock = File::open(&folder)?;
        lock.try_lock()?;
        let cgroup = Self { folder, _lock: lock };

        cgroup.set("memory.max", budget.memory)?;
        // This file is absent where the kernel does not account for swap.
        cgroup.set("memory.swap.max", 0).ok();
        if subtree.controllers.contains(&"pids") {
            cgroup.set("pids.max", budget.threads.min(MAX_THREADS))?;
        }
        if subtree.controllers.contains(&"cpu") {
            let quota = u32::from(budget.cpus.max(1)) * CPU_PERIOD_MICROSECONDS;
            cgroup.set("cpu.max", format!("{quota} {CPU_PERIOD_MICROSECONDS}"))?;
        }
        cgroup.set("cgroup.procs", pid)?;
        Ok(cgroup)
    }

    fn set(&self, name: &str, value: impl ToString) -> io::Result<()> {
        fs::write(self.folder.join(name), value.to_string())
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        if let Err(error) = fs::remove_dir(&self.folder) {
            tracing::debug!(folder = ?self.folder, %error, "cannot remove a cgroup yet");
            MAY_HAVE_LEFTOVERS.store(true, Relaxed);
        }
    }
}

/// Returns the subtree for `root`, ready for children. Preparing it moves this process, so that is
/// tried only once for each root.
fn prepared_subtree(root: &CgroupRoot) -> Option<Arc<Subtree>> {
    static PREPARED: Mutex<Vec<(CgroupRoot, Option<Arc<Subtree>>)>> = Mutex::new(Vec::new());
    let mut prepared = PREPARED.lock();
    if let Some((_, subtree)) = prepared.iter().find(|(known, _)| known == root) {
        return subtree.clone();
    }
    let subtree = prepare_subtree(root)
        .inspect_err(|why| tracing::debug!(why, "children run without cgroups"))
        .ok()
        .map(Arc::new);
    prepared.push((root.clone(), subtree.clone()));
    subtree
}

fn prepare_subtree(root: &CgroupRoot) -> Result<Subtree, String> {
    let subtree = Host::real(root)?.subtree()?;
    subtree.prepare().map_err(|error| format!("cannot enable the controllers: {error}"))?;
    Ok(subtree)
}

/// Returns the text of a cgroup's file, or an empty string if it has none of that name.
fn read(folder: &Path, name: &str) -> String {
    fs::read_to_string(folder.join(name)).unwrap_or_default()
}
