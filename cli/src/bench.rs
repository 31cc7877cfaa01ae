//! `rung bench`.

use indicatif::ProgressBar;
use rung_scheduler::{Error, Result, Scheduler, TierName};

use crate::progress::Meter;
use crate::{args, words};

pub async fn run(scheduler: &Scheduler, meter: &Meter, bench: &args::Bench) -> Result<u8> {
    scheduler.set_up_languages().await?;
    let rung = std::env::current_exe()
        .map_err(|error| Error::failed(format!("cannot find rung's own program: {error}")))?;
    if let Some(jobs) = bench.serve {
        let report = rung_bench::serve::run(&rung, jobs, |step| meter.spin(step)).await;
        meter.clear();
        return Ok(show(&report?, bench.json));
    } else if !bench.no_vm {
        scheduler.set_up(TierName::Vm).await?;
    }
    let scope = rung_bench::Scope { with_vm: !bench.no_vm, with_native: bench.native };
    let bar = ProgressBar::new(bench.rounds.into());
    bar.tick();
    let report = rung_bench::run(scheduler, &rung, bench.rounds.into(), scope, || bar.inc(1)).await;
    bar.finish_and_clear();
    Ok(show(&report?, bench.json))
}

/// Gives the exit status.
fn show(report: &(impl serde::Serialize + ToString), as_json: bool) -> u8 {
    let printed = match as_json {
        true => words::print_json(report),
        false => words::print(report.to_string().trim_end()),
    };
    if printed { 0 } else { 125 }
}
