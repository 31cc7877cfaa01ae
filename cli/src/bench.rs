//! `rung bench`.

use std::path::PathBuf;

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use rung_api::{Error, Result, TierName};
use rung_bench::{Group, Plan};
use rung_scheduler::Scheduler;

use crate::console;
use crate::progress::ProgressDisplay;

#[derive(Args)]
pub struct Bench {
    /// How many turns each way of running gets
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u16).range(1..))]
    pub rounds: u16,
    /// Leave the VM out
    #[arg(long)]
    pub no_vm: bool,
    /// Leave these tiers out
    #[arg(long, value_name = "TIERS", value_delimiter = ',', value_parser = linux_tier())]
    pub without: Vec<TierName>,
    /// Run the whole comparison, in place of the short run
    #[arg(long, conflicts_with = "only")]
    pub all: bool,
    /// Run these groups, in place of the short run
    #[arg(long, value_name = "GROUPS", value_delimiter = ',', value_parser = one_of(&Group::NAMED))]
    pub only: Vec<Group>,
    /// What the mix climbs to, in place of vm [default: process]. The short run also times the process tier and the proxy
    #[arg(long, value_name = "TIER", num_args = 0..=1, default_missing_value = "process", value_parser = linux_tier())]
    pub native: Option<TierName>,
    /// The folder that `make peers` has filled
    #[arg(long, value_name = "DIR")]
    pub peers: Option<PathBuf>,
    /// Also write the charts, the JSON and the Markdown into this folder
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Print the tables as Markdown
    #[arg(long, conflicts_with = "json")]
    pub markdown: bool,
    /// Instead, put `rung serve` under load, with a long run of so many jobs [default: 200000]
    #[arg(long, value_name = "JOBS", num_args = 0..=1, default_missing_value = "200000")]
    #[arg(value_parser = clap::value_parser!(u32).range(160..=100_000_000), conflicts_with_all = ["native", "rounds", "without", "all", "only", "peers", "out", "markdown"])]
    pub serve: Option<u32>,
    /// Print the figures as one line of JSON
    #[arg(long)]
    pub json: bool,
}

fn linux_tier() -> impl TypedValueParser<Value = TierName> {
    one_of(&[("vm", TierName::Vm), ("gvisor", TierName::Gvisor), ("process", TierName::Process)])
}

fn one_of<T: Copy + Send + Sync>(
    named: &'static [(&'static str, T)],
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(named.iter().map(|(name, _)| *name)).try_map(move |word| {
        named.iter().find(|(name, _)| *name == word).map(|(_, value)| *value).ok_or("unknown")
    })
}

pub async fn run(scheduler: &Scheduler, progress: &ProgressDisplay, bench: &Bench) -> Result<u8> {
    if let Some(folder) = bench.peers.as_ref().filter(|folder| !folder.is_dir()) {
        return Err(Error::denied(format!("{} is not a folder", folder.display()))
            .hint("`make peers` installs the peers into target/peers"));
    }
    // Before the run, which is too long to lose.
    if let Some(folder) = &bench.out {
        std::fs::create_dir_all(folder)
            .map_err(|error| Error::denied(format!("cannot make {}: {error}", folder.display())))?;
    }
    scheduler.set_up_languages().await?;
    let rung = std::env::current_exe()
        .map_err(|error| Error::failed(format!("cannot find rung's own program: {error}")))?;
    if let Some(jobs) = bench.serve {
        let report = rung_bench::serve::run(&rung, jobs, |step| progress.spin(step)).await;
        progress.clear();
        return Ok(show(&report?, bench.json));
    }
    let report = rung_bench::run(scheduler, &rung, &plan(bench), &|step| progress.spin(step)).await;
    progress.clear();
    let report = report?;
    let status =
        if bench.markdown { show(&report.markdown(), false) } else { show(&report, bench.json) };
    bench.out.iter().try_for_each(|folder| report.save(folder))?;
    let faults = report.faults();
    for fault in &faults {
        console::say(fault);
    }
    Ok(if faults.is_empty() { status } else { 125 })
}

fn plan(bench: &Bench) -> Plan {
    let groups = match (bench.all, &bench.only[..]) {
        (true, _) => Group::comparison(),
        (false, []) => {
            [Group::Basics].into_iter().chain(bench.native.map(|_| Group::Proxy)).collect()
        }
        (false, only) => only.into(),
    };
    Plan {
        groups,
        rounds: bench.rounds.into(),
        left_out: bench
            .without
            .iter()
            .copied()
            .chain(bench.no_vm.then_some(TierName::Vm))
            .collect(),
        native: bench.native.unwrap_or(TierName::Vm),
        peers: bench.peers.clone(),
    }
}

/// Prints the report, and returns the exit status.
fn show(report: &(impl serde::Serialize + ToString), as_json: bool) -> u8 {
    let printed = if as_json {
        console::print_json(report)
    } else {
        console::print(report.to_string().trim_end())
    };
    if printed { 0 } else { 125 }
}
