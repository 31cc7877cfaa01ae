//! What idle sessions take to open, and to keep.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rung_scheduler::{Backend, Cell, Result, Scheduler, Silent, TierName};

use crate::figure::{Figure, MIB, Table};
use crate::harness::{Harness, TIERS, UNSANDBOXED, session_job};
use crate::memory;
use crate::peers::Peer;
use crate::runner::{self, compare};
use crate::subject::mark_missing;

const FIRST: &str = "one = 1\nprint(one + 1)";
const LATER: &str = "print(one * 2)";

/// One place's sessions: a few, and then ten times as many.
pub struct Idle {
    pub counts: [u32; 2],
    pub millis: [Figure; 2],
    pub mib: [Figure; 2],
}

/// The milliseconds and MiB of both counts.
type Pass = (Vec<(f64, f64)>, Option<Backend>);

pub async fn measure(harness: &Harness<'_>) -> Vec<Idle> {
    let mut all = vec![idle(UNSANDBOXED, 2, unsandboxed(harness, 2).await.map(|pass| vec![pass]))];
    for tier in TIERS {
        (harness.step)(&format!("idle sessions: {}", tier.as_str()));
        let (few, repeats) = match tier {
            TierName::Wasm => (100, harness.fewer_rounds()),
            TierName::Process => (2, harness.plan.rounds.div_ceil(4)),
            _ => (1, 1),
        };
        let passes = async {
            harness.has(tier)?;
            let mut passes = Vec::new();
            for _ in 0..repeats {
                // New workers, whose memory no earlier session has touched.
                let store = harness.scheduler.store().clone();
                let config = Arc::new(harness.scheduler.config().clone());
                let scheduler = Scheduler::new(store, config, Arc::new(Silent));
                scheduler.keep_warm(0);
                let pass = sandboxed(&scheduler, tier, few).await;
                scheduler.shut_down().await;
                passes.push(pass?);
            }
            Ok(passes)
        };
        all.push(idle(tier.as_str(), few, passes.await));
    }
    all
}

pub fn each(all: &[Idle]) -> Table {
    let each = |Idle { counts: [_, many], mib: [_, mib], .. }: &Idle| {
        mib.with(mib.median().map(|mib| mib / f64::from(*many)).into_iter().collect())
    };
    Table::ranked("memory", "Memory for each idle session", MIB, all.iter().map(each).collect())
}

fn idle(name: &str, few: u32, passes: Result<Vec<Pass>>) -> Idle {
    let figure = |count: usize, value: fn((f64, f64)) -> f64| match &passes {
        Ok(passes) => {
            let values = passes.iter().map(|(readings, _)| value(readings[count])).collect();
            Figure::new(name, passes.first().and_then(|(_, backend)| *backend), values)
        }
        Err(error) => mark_missing(Figure::new(name, None, Vec::new()), error, false),
    };
    // After the first pass this process has memory to reuse, so the largest reading is the true one.
    let largest = |figure: Figure| {
        figure.with(figure.summary.map(|summary| summary.max).into_iter().collect())
    };
    Idle {
        counts: [few, few * 10],
        millis: [0, 1].map(|count| figure(count, |(millis, _)| millis)),
        mib: [0, 1].map(|count| largest(figure(count, |(_, mib)| mib))),
    }
}

async fn sandboxed(scheduler: &Scheduler, tier: TierName, few: u32) -> Result<Pass> {
    let job = session_job(tier);
    let mut backend = None;
    let (readings, sessions) = grow(few, async || {
        let (session, outcome) = runner::open(scheduler, &job, tier, FIRST).await?;
        backend = outcome.backend;
        compare(&outcome.stdout, b"2\n").map(|()| session)
    })
    .await?;
    for mut session in sessions {
        compare(&session.run(&Cell::new(LATER), &mut drop).await.stdout, b"2\n")?;
    }
    Ok((readings, backend))
}

async fn unsandboxed(harness: &Harness<'_>, few: u32) -> Result<Pass> {
    let (readings, _) = grow(few, async || {
        let driver = Peer::Unsandboxed.start(harness).await?;
        let (_, stdout) = driver.lock().await.run(FIRST, false).await?;
        compare(stdout.as_bytes(), b"2\n").map(|()| driver)
    })
    .await?;
    Ok((readings, None))
}

/// Opens a session that is not counted, and then more up to each count.
async fn grow<T>(
    few: u32,
    mut open: impl AsyncFnMut() -> Result<T>,
) -> Result<(Vec<(f64, f64)>, Vec<T>)> {
    let held = async || {
        tokio::time::sleep(Duration::from_millis(200)).await;
        memory::of_process_tree(std::process::id())
    };
    let mut all = vec![open().await?];
    let mut time = Duration::ZERO;
    let mut readings = Vec::new();
    let before = held().await;
    for more in [few, few * 9] {
        let start = Instant::now();
        for _ in 0..more {
            all.push(open().await?);
        }
        time += start.elapsed();
        readings.push((time.as_secs_f64() * 1e3, held().await - before));
    }
    Ok((readings, all))
}
