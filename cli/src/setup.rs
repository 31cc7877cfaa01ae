//! `rung setup`.

use std::pin::pin;
use std::time::Duration;

use rung_api::{Error, Result, TierName};
use rung_scheduler::{DataPack, DataPackState, Scheduler};

use crate::progress::ProgressDisplay;
use crate::{args, console};

/// How often the estimate of a long build is made again.
const ESTIMATE_INTERVAL: Duration = Duration::from_secs(2);

pub async fn run(
    scheduler: &Scheduler,
    progress: &ProgressDisplay,
    setup: &args::Setup,
) -> Result<()> {
    let pack = scheduler.data_pack();
    if setup.no_data_pack {
        pack.leave_out()?;
    } else if setup.data_pack {
        pack.take_in()?;
    }
    match setup.tier {
        Some(only) => set_up(scheduler, progress, only).await?,
        None if !scheduler.has_tier(TierName::Vm) => {
            set_up(scheduler, progress, TierName::Wasm).await?;
        }
        None => {
            // Each spends minutes on one processor, so they go side by side.
            let wasm = set_up(scheduler, progress, TierName::Wasm);
            tokio::try_join!(wasm, set_up(scheduler, progress, TierName::Vm))?;
        }
    }
    if !setup.data_pack && setup.tier.is_some_and(|tier| tier != TierName::Wasm) {
        return Ok(());
    }
    match pack.state() {
        DataPackState::Ignored => return Ok(()),
        DataPackState::LeftOut => {
            console::say("the data pack is left out; `rung setup --data-pack` builds it");
            return Ok(());
        }
        // A release's pack is unpacked here, so that no job has to.
        DataPackState::Ready => pack.build().await?,
        DataPackState::Unbuilt => build_pack(&pack, progress).await.map_err(without_the_pack)?,
    }
    console::say("the data pack is ready");
    Ok(())
}

async fn build_pack(pack: &DataPack, progress: &ProgressDisplay) -> Result<()> {
    let said = in_minutes(pack.time_to_build()?);
    console::say(format_args!(
        "building the data pack, which takes about {said}. Jobs can run meanwhile, and those that \
         import numpy, pandas or matplotlib use Linux"
    ));
    console::say(
        "Ctrl-C keeps each finished package; `rung setup --no-data-pack` leaves the pack out",
    );
    with_estimates("the data pack", pack.build(), || pack.time_to_build(), progress).await
}

/// Builds the interpreters and the shell, side by side.
async fn build_wasm(scheduler: &Scheduler, progress: &ProgressDisplay) -> Result<()> {
    let shell = scheduler.shell();
    if !shell.is_built() {
        progress.say(format_args!(
            "building bash and the GNU tools for wasm, which takes about {} beside the rest. Until \
             then commands use Linux; Ctrl-C keeps each finished package",
            in_minutes(shell.time_to_build())
        ));
    }
    let building = scheduler.set_up_languages();
    with_estimates("the shell", building, || Ok(shell.time_to_build()), progress).await?;
    shell.build_base().await
}

/// Waits for `building`, and says how long it will take whenever that estimate changes.
async fn with_estimates(
    name: &str,
    building: impl Future<Output = Result<()>>,
    time_left: impl Fn() -> Result<Duration>,
    progress: &ProgressDisplay,
) -> Result<()> {
    let mut said = in_minutes(time_left()?);
    let mut building = pin!(building);
    loop {
        if let Ok(built) = tokio::time::timeout(ESTIMATE_INTERVAL, &mut building).await {
            return built;
        }
        let left = time_left()?;
        if !left.is_zero() && in_minutes(left) != said {
            said = in_minutes(left);
            progress.say(format_args!("{name} needs about {said} more"));
        }
    }
}

fn in_minutes(time: Duration) -> String {
    match time.as_secs().div_ceil(60) {
        0 | 1 => "a minute".into(),
        minutes => format!("{minutes} minutes"),
    }
}

fn without_the_pack(error: Error) -> Error {
    let advice = "jobs run without the data pack, and `rung setup --no-data-pack` leaves it out";
    let hint = error.hint.clone().map_or(advice.into(), |hint| hint.and(advice));
    error.hint(hint)
}

async fn set_up(scheduler: &Scheduler, progress: &ProgressDisplay, tier: TierName) -> Result<()> {
    if tier == TierName::Wasm {
        build_wasm(scheduler, progress).await?;
    } else {
        scheduler.set_up(tier).await?;
    }
    if tier == TierName::Vm
        && let Err(why) = scheduler.make_snapshot().await
    {
        console::say(format_args!("each VM will boot, for want of a snapshot: {why}"));
    }
    console::say(format_args!("the {tier} tier is ready"));
    Ok(())
}
