//! What a server has done, for Prometheus. Nothing here names a key or a session.

use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use rung_scheduler::{Outcome, TierName};

use crate::admission::Load;

/// The media type of their text.
pub const METRICS_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Labels<const N: usize> = [(&'static str, &'static str); N];

pub struct Metrics {
    registry: Registry,
    runs: Family<Labels<2>, Counter>,
    seconds: Family<Labels<1>, Histogram, fn() -> Histogram>,
    climbs: Counter,
    responses: Family<[(&'static str, u16); 1], Counter>,
    sessions: Family<Labels<1>, Gauge>,
    /// Running, waiting, memory.
    load: [Gauge; 3],
}

impl Metrics {
    pub fn new() -> Self {
        let (runs, climbs, responses, sessions, load) = Default::default();
        let seconds = Family::new_with_constructor(
            (|| Histogram::new(exponential_buckets(0.001, 4.0, 10))) as fn() -> _,
        );
        let registry = Registry::with_prefix("rung");
        let mut all = Self { registry, runs, seconds, climbs, responses, sessions, load };
        let (registry, [running, waiting, memory]) = (&mut all.registry, &all.load);
        registry.register("runs", "Jobs and cells that have ended", all.runs.clone());
        registry.register("run_seconds", "Their wall time", all.seconds.clone());
        registry.register("climbs", "Those of them that left wasm", all.climbs.clone());
        registry.register("http_responses", "Answers, by status", all.responses.clone());
        registry.register("sessions", "Sessions, by tier or as paused", all.sessions.clone());
        registry.register("running", "Jobs and sessions that are at work", running.clone());
        registry.register("waiting", "Requests in the queue", waiting.clone());
        registry.register("memory_reserved_bytes", "What admission has given out", memory.clone());
        all
    }

    pub fn count_run(&self, outcome: &Outcome) {
        let tier = ("tier", outcome.tier().map_or("none", TierName::as_str));
        self.runs.get_or_create(&[("status", outcome.status.as_str()), tier]).inc();
        self.seconds.get_or_create(&[tier]).observe(outcome.usage.wall.as_secs_f64());
        self.climbs.inc_by(outcome.escalation.is_some().into());
    }

    pub fn count_response(&self, status: u16) {
        self.responses.get_or_create(&[("status", status)]).inc();
    }

    /// `states` has one for each session.
    pub fn render(&self, load: &Load, states: &[&'static str]) -> String {
        let number = |count: u64| i64::try_from(count).unwrap_or(i64::MAX);
        for state in ["wasm", "vm", "gvisor", "process", "paused"] {
            let count = states.iter().filter(|it| **it == state).count();
            self.sessions.get_or_create(&[("state", state)]).set(number(count as u64));
        }
        for (gauge, value) in
            self.load.iter().zip([load.running as u64, load.waiting as u64, load.memory])
        {
            gauge.set(number(value));
        }
        let mut text = String::new();
        let _ = encode(&mut text, &self.registry);
        text
    }
}
