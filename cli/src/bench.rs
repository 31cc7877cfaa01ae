//! `rung bench`.

use indicatif::ProgressBar;
use rung_scheduler::{Error, Result, Scheduler, TierName};

use crate::{args, words};

pub async fn run(scheduler: &Scheduler, bench: &args::Bench) -> Result<u8> {
    scheduler.set_up(TierName::Wasm).await?;
    if !bench.no_vm {
        scheduler.set_up(TierName::Vm).await?;
    }
    let rung = std::env::current_exe()
        .map_err(|error| Error::failed(format!("cannot find rung's own program: {error}")))?;
    let scope = rung_bench::Scope { with_vm: !bench.no_vm, with_native: bench.native };
    let bar = ProgressBar::new(bench.rounds.into());
    bar.tick();
    let report = rung_bench::run(scheduler, &rung, bench.rounds.into(), scope, || bar.inc(1)).await;
    bar.finish_and_clear();
    let report = report?;
    let printed = match bench.json {
        true => words::print_json(&report),
        false => words::print(report.to_string().trim_end()),
    };
    Ok(if printed { 0 } else { 125 })
}
