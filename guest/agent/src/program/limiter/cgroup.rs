//! A VM's cgroups: the job's, which has the limits, and below it one for commands and one for each
//! program.

use std::fs::{self, File};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use rung_wire::agent::Gauges;
use rustix::process::Pid;

use super::Usage;
use crate::error::{Doing, Error, Result};
use crate::program::thrashing::{self, Sample, Watch};

const ROOT: &str = crate::init::sudo::WRITABLE_CGROUPS;
const FOLDER: &str = "/proc/self/fd/9/job";
const COMMANDS: &str = "commands";
/// The kernel refuses a larger `pids.max`.
const MOST_PIDS: u32 = 4 << 20;

pub struct JobCgroup {
    programs: AtomicU64,
}

/// One program's cgroup. Dropping it removes it, if it is empty.
pub struct ProgramCgroup {
    name: String,
}

impl JobCgroup {
    pub fn new() -> Result<Self> {
        // With the `cpu` controller, all of a job's processes together weigh as much as the agent.
        fs::write(format!("{ROOT}/cgroup.subtree_control"), "+cpu +memory +pids")
            .doing("enable the cgroup controllers")?;
        fs::create_dir_all(format!("{FOLDER}/{COMMANDS}")).doing("create the job's cgroup")?;
        write("memory.swap.max", 0)?;
        Ok(Self { programs: AtomicU64::new(0) })
    }

    pub fn limit(&self, memory: u64, pids: u32) -> Result<()> {
        write("memory.max", memory)?;
        write("pids.max", pids.min(MOST_PIDS).into())
    }

    /// Keeps every process from running its own code, or lets them again.
    pub fn freeze(&self, frozen: bool) -> Result<()> {
        write("cgroup.freeze", frozen.into())
    }

    pub fn new_program(&self) -> Result<ProgramCgroup> {
        let name = format!("program-{}", self.programs.fetch_add(1, Relaxed));
        fs::create_dir(format!("{FOLDER}/{name}")).doing("create the program's cgroup")?;
        Ok(ProgramCgroup { name })
    }

    pub fn command_entry(&self) -> Result<File> {
        entry(COMMANDS)
    }

    pub fn all_processes(&self) -> Result<Vec<i32>> {
        let entries = fs::read_dir(FOLDER).doing("list the job's cgroups")?.flatten();
        let cgroups = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        Ok(cgroups.flat_map(|cgroup| processes(&cgroup.file_name().to_string_lossy())).collect())
    }

    /// Returns once the programs are [thrashing] at the memory limit.
    pub async fn thrashing(&self) -> Result<()> {
        let mut watch = Watch::default();
        loop {
            tokio::time::sleep(thrashing::SAMPLE_INTERVAL).await;
            let mut sample = Sample {
                room: read("memory.max", "")?.saturating_sub(read("memory.current", "")?),
                refaulted_pages: 0,
            };
            // `memory.stat` is long, and most programs never come near the limit.
            if sample.is_near_limit() {
                let [active, inactive, slab, refaulted_pages] = read_many(
                    "memory.stat",
                    [
                        "active_file ",
                        "inactive_file ",
                        "slab_reclaimable ",
                        "workingset_refault_file ",
                    ],
                )?;
                sample = Sample { room: sample.room + active + inactive + slab, refaulted_pages };
            }
            if watch.is_thrashing(&sample) {
                return Ok(());
            }
        }
    }

    pub fn gauges(&self) -> Result<Gauges> {
        let cpu = Duration::from_micros(read("cpu.stat", "usage_usec ")?);
        Ok(Gauges { cpu, memory: read("memory.current", "")? })
    }

    pub fn usage(&self) -> Result<Usage> {
        Ok(Usage {
            peak_memory: read("memory.peak", "")?,
            oom_kills: read("memory.events", "oom_kill ")?,
            refused_forks: read("pids.events", "max ")?,
        })
    }
}

impl ProgramCgroup {
    pub fn entry(&self) -> Result<File> {
        entry(&self.name)
    }

    /// Moves a process out of the job's cgroup, or back into this one. The memory that it takes
    /// while it is out never counts against the job.
    pub fn exempt(&self, process: Pid, is_exempt: bool) -> Result<()> {
        let folder = if is_exempt { ROOT.into() } else { format!("{FOLDER}/{}", self.name) };
        fs::write(format!("{folder}/cgroup.procs"), process.as_raw_pid().to_string())
            .doing("move the waiting Python to another cgroup")
    }

    pub fn kill(&self) -> Result<()> {
        write(&format!("{}/cgroup.kill", self.name), 1)
    }

    /// Kills every process of the cgroup, and waits until they are gone.
    pub async fn empty(&self) -> Result<()> {
        while read(&format!("{}/cgroup.events", self.name), "populated ")? != 0 {
            self.kill()?;
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        Ok(())
    }

    pub fn processes(&self) -> Vec<i32> {
        processes(&self.name)
    }

    pub fn cpu(&self) -> Result<Duration> {
        read(&format!("{}/cpu.stat", self.name), "usage_usec ").map(Duration::from_micros)
    }
}

impl Drop for ProgramCgroup {
    fn drop(&mut self) {
        let _ = fs::remove_dir(format!("{FOLDER}/{}", self.name));
    }
}

/// Opens the file to which a process writes `0` to enter `cgroup`.
fn entry(cgroup: &str) -> Result<File> {
    File::create(format!("{FOLDER}/{cgroup}/cgroup.procs")).doing("open the job's cgroup")
}

fn processes(cgroup: &str) -> Vec<i32> {
    let ids = fs::read_to_string(format!("{FOLDER}/{cgroup}/cgroup.procs")).unwrap_or_default();
    ids.lines().filter_map(|line| line.parse().ok()).collect()
}

fn write(name: &str, value: u64) -> Result<()> {
    fs::write(format!("{FOLDER}/{name}"), value.to_string())
        .doing(format_args!("set {name} to {value}"))
}

fn read(name: &str, label: &str) -> Result<u64> {
    read_many(name, [label]).map(|[number]| number)
}

fn read_many<const N: usize>(name: &str, labels: [&str; N]) -> Result<[u64; N]> {
    let text = fs::read_to_string(format!("{FOLDER}/{name}")).doing(format_args!("read {name}"))?;
    let mut numbers = [0; N];
    for (number, label) in numbers.iter_mut().zip(labels) {
        let missing = || Error::new(format!("read {name}"), format!("no number follows {label:?}"));
        *number = number_after(label, &text).ok_or_else(missing)?;
    }
    Ok(numbers)
}

fn number_after(label: &str, text: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(label)?.parse().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_counter_is_not_mistaken_for_one_of_a_like_name() {
        let events = "oom 7\noom_group_kill 5\noom_kill 2\n";
        assert_eq!(number_after("oom_kill ", events), Some(2));
        assert_eq!(number_after("max ", events), None);
        assert_eq!(number_after("", "4096\n"), Some(4096));
    }
}
