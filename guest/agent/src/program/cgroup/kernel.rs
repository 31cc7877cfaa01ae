//! A VM's real cgroup.

use std::fs::{self, File};
use std::time::Duration;

use rung_wire::agent::Gauges;

use super::{Group, Usage};
use crate::error::{Context, Error, Result};
use crate::program::thrashing::{self, Sample, Watch};

const ROOT: &str = "/sys/fs/cgroup";
const FOLDER: &str = "/sys/fs/cgroup/job";
/// The kernel refuses a larger `pids.max`.
const MOST_PIDS: u32 = 4 << 20;

/// The job's cgroup, which has the limits, and one below it for each [`Group`].
pub struct Cgroup;

impl Cgroup {
    pub fn new() -> Result<Self> {
        // With the `cpu` controller, all of a job's processes together weigh as much as the agent.
        fs::write(format!("{ROOT}/cgroup.subtree_control"), "+cpu +memory +pids")
            .context("enable the cgroup controllers")?;
        for group in ["main", "commands"] {
            fs::create_dir_all(format!("{FOLDER}/{group}")).context("create the job's cgroup")?;
        }
        write("memory.swap.max", 0).map(|()| Self)
    }

    pub fn limit(&self, memory: u64, pids: u32) -> Result<()> {
        write("memory.max", memory)?;
        write("pids.max", pids.min(MOST_PIDS).into())
    }

    /// Keeps every process from running its own code, or lets them again.
    pub fn freeze(&self, frozen: bool) -> Result<()> {
        write("cgroup.freeze", frozen.into())
    }

    /// The file to which a process writes `0` to enter the cgroup.
    pub fn entrance(&self, group: Group) -> Result<File> {
        let group = match group {
            Group::Main => "main",
            Group::Commands => "commands",
        };
        File::create(format!("{FOLDER}/{group}/cgroup.procs")).context("open the job's cgroup")
    }

    pub fn kill(&self) -> Result<()> {
        write("main/cgroup.kill", 1)
    }

    /// Kills every process of the main group, and waits until they are gone.
    pub async fn empty(&self) -> Result<()> {
        while read("main/cgroup.events", "populated ")? != 0 {
            self.kill()?;
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        Ok(())
    }

    /// The ids of the main group's processes.
    pub fn processes(&self) -> Vec<i32> {
        let processes =
            fs::read_to_string(format!("{FOLDER}/main/cgroup.procs")).unwrap_or_default();
        processes.lines().filter_map(|line| line.parse().ok()).collect()
    }

    /// Returns once the programs are [thrashing] at the memory limit.
    pub async fn thrashing(&self) -> Result<()> {
        let mut watch = Watch::default();
        loop {
            tokio::time::sleep(thrashing::PERIOD).await;
            let mut sample = Sample {
                room: read("memory.max", "")?.saturating_sub(read("memory.current", "")?),
                refaulted_pages: 0,
            };
            // `memory.stat` is long, and most programs never come near the limit.
            if sample.is_cramped() {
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
            cpu: Duration::from_micros(read("main/cpu.stat", "usage_usec ")?),
            peak_memory: read("memory.peak", "")?,
            oom_kills: read("memory.events", "oom_kill ")?,
            refused_forks: read("pids.events", "max ")?,
        })
    }
}

fn write(name: &str, value: u64) -> Result<()> {
    fs::write(format!("{FOLDER}/{name}"), value.to_string())
        .context(format_args!("set {name} to {value}"))
}

fn read(name: &str, label: &str) -> Result<u64> {
    read_many(name, [label]).map(|[number]| number)
}

fn read_many<const N: usize>(name: &str, labels: [&str; N]) -> Result<[u64; N]> {
    let text =
        fs::read_to_string(format!("{FOLDER}/{name}")).context(format_args!("read {name}"))?;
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
