//! `rung setup`.

use rung_api::{Result, TierName};
use rung_scheduler::{PackageSelection, Scheduler};

use crate::{args, console};

/// The native package that `--numpy` and `--no-numpy` name.
const NUMPY: &str = "numpy";

pub async fn run(scheduler: &Scheduler, setup: &args::Setup) -> Result<()> {
    let selection = PackageSelection::new(scheduler.store());
    if setup.no_numpy {
        selection.remove(NUMPY)?;
    }
    match setup.tier {
        Some(only) => set_up(scheduler, only).await?,
        None if !scheduler.has_tier(TierName::Vm) => set_up(scheduler, TierName::Wasm).await?,
        None => {
            // Each spends minutes on one processor, so they go side by side.
            tokio::try_join!(set_up(scheduler, TierName::Wasm), set_up(scheduler, TierName::Vm))?;
        }
    }
    let mut packages = Vec::new();
    if setup.tier.is_none_or(|tier| tier == TierName::Wasm) {
        packages.extend(selection.wanted().iter().map(|package| package.name));
    }
    if setup.numpy && !packages.contains(&NUMPY) {
        packages.push(NUMPY);
    }
    if !packages.is_empty() {
        scheduler.add_wasm_packages(&packages).await?;
    }
    for name in packages {
        console::say(format_args!("{name} is ready in wasm; restart any server to use it"));
    }
    Ok(())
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
