//! `rung setup`.

use std::pin::pin;
use std::time::Duration;

use rung_api::{Error, Result, TierName};
use rung_scheduler::{DataPack, DataPackState, Scheduler};

use crate::progress::ProgressDisplay;
use crate::{args, console};

/// How often the estimate of the data pack's build is made again.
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
        Some(only) => set_up(scheduler, only).await?,
        None if !scheduler.has_tier(TierName::Vm) => set_up(scheduler, TierName::Wasm).await?,
        None => {
            // Each spends minutes on one processor, so they go side by side.
            tokio::try_join!(set_up(scheduler, TierName::Wasm), set_up(scheduler, TierName::Vm))?;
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
        DataPackState::Unbuilt => build(&pack, progress).await.map_err(without_the_pack)?,
    }
    console::say("the data pack is ready");
    Ok(())
}

/// Builds the data pack, and says how long that will take: first, and after each of its parts.
async fn build(pack: &DataPack, progress: &ProgressDisplay) -> Result<()> {
    let mut said = in_minutes(pack.time_to_build()?);
    console::say(format_args!(
        "building the data pack, which takes about {said}. Jobs can run meanwhile, and those that \
         import numpy, pandas or matplotlib use Linux"
    ));
    console::say(
        "Ctrl-C keeps each finished package; `rung setup --no-data-pack` leaves the pack out",
    );
    let mut building = pin!(pack.build());
    loop {
        if let Ok(built) = tokio::time::timeout(ESTIMATE_INTERVAL, &mut building).await {
            return built;
        }
        let left = pack.time_to_build()?;
        if !left.is_zero() && in_minutes(left) != said {
            said = in_minutes(left);
            progress.say(format_args!("the data pack needs about {said} more"));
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

async fn set_up(scheduler: &Scheduler, tier: TierName) -> Result<()> {
    if tier == TierName::Wasm {
        scheduler.set_up_languages().await?;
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
