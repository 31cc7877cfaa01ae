//! What a sandbox uses. It is measured when a client asks, so that an idle sandbox costs nothing.

use std::collections::VecDeque;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use axum::Json;
use axum::extract::Path;
use axum::http::Uri;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::{Caller, view};
use crate::failure::Result;
use crate::input::query;

const MAX_SAMPLES: usize = 720;

#[derive(Default)]
struct History(Mutex<VecDeque<Sample>>);

struct Sample {
    time: SystemTime,
    cpu: Duration,
    /// The processors that were busy, on average, since the sample before.
    load: f64,
    memory: u64,
    disk: u64,
}

#[derive(Deserialize)]
struct Span {
    start: Option<u64>,
    end: Option<u64>,
}

fn seconds(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs()
}

pub async fn read(caller: Caller, Path(id): Path<String>, uri: Uri) -> Result<Json<Value>> {
    let session = caller.find(&id).await?.session;
    let Span { start, end } = query(&uri)?;
    let history = session.attached::<History>();
    let mut samples = history.0.lock().await;
    let time = SystemTime::now();
    let is_due = samples.back().is_none_or(|last| seconds(last.time) != seconds(time));
    if let Some(handle) = session.handle().ok().filter(|_| is_due) {
        let gauges = handle.gauges().await?;
        let disk = handle.disk_used().await?;
        let (then, used) =
            samples.back().map_or((session.created, Duration::ZERO), |last| (last.time, last.cpu));
        let passed = time.duration_since(then).unwrap_or_default().max(Duration::from_millis(1));
        let load = gauges.cpu.saturating_sub(used).div_duration_f64(passed);
        if samples.len() == MAX_SAMPLES {
            samples.pop_front();
        }
        samples.push_back(Sample { time, cpu: gauges.cpu, load, memory: gauges.memory, disk });
    }
    let policy = session.policy();
    let span = start.unwrap_or(0)..=end.unwrap_or(u64::MAX);
    let show = |sample: &Sample| {
        json!({
            "timestamp": view::time(sample.time),
            "timestampUnix": seconds(sample.time),
            "cpuCount": policy.cpus,
            "cpuUsedPct": (100.0 * sample.load / f64::from(policy.cpus)).min(100.0),
            "memUsed": sample.memory,
            "memTotal": policy.memory.0,
            "memCache": 0,
            "diskUsed": sample.disk,
            "diskTotal": policy.disk.0,
        })
    };
    Ok(Json(
        samples.iter().filter(|sample| span.contains(&seconds(sample.time))).map(show).collect(),
    ))
}
