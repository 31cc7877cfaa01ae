//! `rung bench`.

use rung_bench::{Group, Plan};
use rung_scheduler::{Error, Result, Scheduler, TierName};

use crate::progress::Meter;
use crate::{args, words};

pub async fn run(scheduler: &Scheduler, meter: &Meter, bench: &args::Bench) -> Result<u8> {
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
        let report = rung_bench::serve::run(&rung, jobs, |step| meter.spin(step)).await;
        meter.clear();
        return Ok(show(&report?, bench.json));
    }
    let report = rung_bench::run(scheduler, &rung, &plan(bench), &|step| meter.spin(step)).await;
    meter.clear();
    let report = report?;
    let status = match bench.markdown {
        true => show(&report.markdown(), false),
        false => show(&report, bench.json),
    };
    bench.out.iter().try_for_each(|folder| report.save(folder))?;
    let faults = report.faults();
    faults.iter().for_each(words::say);
    Ok(if faults.is_empty() { status } else { 125 })
}

fn plan(bench: &args::Bench) -> Plan {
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

/// Gives the exit status.
fn show(report: &(impl serde::Serialize + ToString), as_json: bool) -> u8 {
    let printed = match as_json {
        true => words::print_json(report),
        false => words::print(report.to_string().trim_end()),
    };
    if printed { 0 } else { 125 }
}
