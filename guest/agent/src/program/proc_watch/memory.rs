//! The memory that a job holds: its processes' own pages, and `/dev/shm`. Cached files are the host's.

use std::fs;
use std::sync::OnceLock;

use super::stat::Stat;
use crate::error::{Doing, Result};
use crate::init::hosted::is_gvisor;

/// What gVisor held before the job began: the agent, and the layer.
static BASELINE: OnceLock<u64> = OnceLock::new();

pub fn note_baseline() -> Result<()> {
    if is_gvisor() {
        let held = held_by_gvisor()?;
        BASELINE.get_or_init(|| held);
    }
    Ok(())
}

/// Returns the bytes that the job holds. The count may be too high, but not if it is above `limit`.
pub fn used(all: &[Stat], limit: u64) -> Result<u64> {
    if let Some(baseline) = BASELINE.get() {
        return Ok(held_by_gvisor()?.saturating_sub(*baseline));
    }
    let files = stored_in("/dev/shm");
    let total = |each: &mut dyn Iterator<Item = [u64; 2]>| {
        let [own, shared] = each.fold([0, 0], |sum, one| [sum[0] + one[0], sum[1] + one[1]]);
        // A file there that is mapped is in both.
        own + shared.max(files)
    };
    let quick = total(&mut all.iter().map(resident));
    // That counts a page for each process that a fork has left it in. Dividing them takes long.
    if quick <= limit || all.len() < 2 {
        return Ok(quick);
    }
    Ok(total(&mut all.iter().filter(|process| !borrows_memory(process)).map(share)))
}

/// Returns a process's own and shared bytes.
fn resident(process: &Stat) -> [u64; 2] {
    let status = read(process, "status");
    [bytes(&status, "RssAnon:") + bytes(&status, "VmPTE:"), bytes(&status, "RssShmem:")]
}

/// Returns a process's own and shared bytes, with each page divided among those that have it.
fn share(process: &Stat) -> [u64; 2] {
    let sums = read(process, "smaps_rollup");
    if sums.is_empty() {
        return resident(process);
    }
    let tables = bytes(&read(process, "status"), "VmPTE:");
    [bytes(&sums, "Pss_Anon:") + tables, bytes(&sums, "Pss_Shmem:")]
}

/// Whether a process runs in its parent's memory, as between `vfork` and `exec`.
fn borrows_memory(process: &Stat) -> bool {
    const KCMP_VM: libc::c_int = 1;
    // SAFETY: this comparison takes only integers.
    let order = unsafe { libc::syscall(libc::SYS_kcmp, process.id, process.parent, KCMP_VM, 0, 0) };
    // Two that have lost their first threads compare as equal too.
    order == 0 && !process.is_headless
}

fn read(process: &Stat, name: &str) -> String {
    let folder = format!("/proc/{}", process.id);
    // A thread that has ended shows no memory, so another is asked.
    let other = || {
        let threads = fs::read_dir(format!("{folder}/task")).ok()?;
        Some(threads.flatten().last()?.path())
    };
    let folder = process.is_headless.then(other).flatten().unwrap_or_else(|| (&folder).into());
    String::from_utf8_lossy(&fs::read(folder.join(name)).unwrap_or_default()).into()
}

/// gVisor counts for the whole sandbox, and takes files in memory for anonymous pages.
fn held_by_gvisor() -> Result<u64> {
    let totals = fs::read_to_string("/proc/meminfo").doing("read /proc/meminfo")?;
    Ok(bytes(&totals, "AnonPages:").saturating_sub(stored_in("/")))
}

fn stored_in(path: &str) -> u64 {
    rustix::fs::statvfs(path)
        .map_or(0, |disk| disk.f_blocks.saturating_sub(disk.f_bfree) * disk.f_frsize)
}

fn bytes(text: &str, label: &str) -> u64 {
    let number = |line: &str| line.strip_prefix(label)?.trim().strip_suffix(" kB")?.parse().ok();
    text.lines().find_map(number).map_or(0, |kib: u64| kib << 10)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_is_found_by_its_whole_label() {
        let status = "Name:\tRssAnon: 1 kB\nPss:\t 9 kB\nRssAnon:\t   12 kB\n";
        assert_eq!((bytes(status, "RssAnon:"), bytes(status, "Pss_Anon:")), (12 << 10, 0));
    }
}
