//! `rung setup`.

use rung_scheduler::{NumpyPack, Result, Scheduler, Store, TierName};

use crate::{args, words};

pub async fn run(scheduler: &Scheduler, setup: &args::Setup) -> Result<()> {
    let store = Store::from_env()?;
    if setup.no_numpy {
        NumpyPack(&store).remove()?;
    }
    match setup.tier {
        Some(only) => set_up(scheduler, only).await?,
        None => {
            // Each spends minutes on one processor, so they go side by side.
            let [wasm, vm] = [TierName::Wasm, TierName::Vm].map(|tier| set_up(scheduler, tier));
            tokio::try_join!(wasm, vm)?;
        }
    }
    let has_wasm = setup.tier.is_none_or(|tier| tier == TierName::Wasm);
    if setup.numpy || (has_wasm && NumpyPack(&store).is_wanted()) {
        scheduler.add_numpy().await?;
        words::say(format_args!("numpy is ready in wasm; restart any server to use it"));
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
        words::say(format_args!("each VM will boot, for want of a snapshot: {why}"));
    }
    words::say(format_args!("the {} tier is ready", tier.as_str()));
    Ok(())
}
