//! What a server has done, for Prometheus. Nothing here names a key or a session.

use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use rung_scheduler::{Outcome, Status, TierName};

use crate::admission::Load;

/// The media type of the metrics' text.
pub const METRICS_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Labels<const N: usize> = [(&'static str, &'static str); N];

pub struct Metrics {
    registry: Registry,
    runs: Family<Labels<2>, Counter>,
    seconds: Family<Labels<1>, Histogram, fn() -> Histogram>,
    climbs: Counter,
    responses: Family<[(&'static str, u16); 1], Counter>,
    sessions: Family<Labels<1>, Gauge>,
    running: Gauge,
    waiting: Gauge,
    memory: Gauge,
}

impl Metrics {
    pub fn new() -> Self {
        let histogram: fn() -> Histogram = || Histogram::new(exponential_buckets(0.001, 4.0, 10));
        let mut all = Self {
            registry: Registry::with_prefix("rung"),
            runs: Family::default(),
            seconds: Family::new_with_constructor(histogram),
            climbs: Counter::default(),
            responses: Family::default(),
            sessions: Family::default(),
            running: Gauge::default(),
            waiting: Gauge::default(),
            memory: Gauge::default(),
        };
        let registry = &mut all.registry;
        registry.register("runs", "Jobs and cells that have ended", all.runs.clone());
        registry.register("run_seconds", "Their wall time", all.seconds.clone());
        registry.register("climbs", "Those of them that left wasm", all.climbs.clone());
        registry.register("http_responses", "Answers, by status", all.responses.clone());
        registry.register("sessions", "Sessions, by tier or as paused", all.sessions.clone());
        registry.register("running", "Jobs and sessions that are at work", all.running.clone());
        registry.register("waiting", "Requests in the queue", all.waiting.clone());
        registry.register(
            "memory_reserved_bytes",
            "What admission has given out",
            all.memory.clone(),
        );
        all
    }

    pub fn count_run(&self, outcome: &Outcome) {
        let tier = ("tier", outcome.tier().map_or("none", TierName::as_str));
        self.runs.get_or_create(&[("status", outcome.status.as_str()), tier]).inc();
        self.seconds.get_or_create(&[tier]).observe(outcome.usage.wall.as_secs_f64());
        self.climbs.inc_by(outcome.escalation.is_some().into());
    }

    /// Counts a job or a cell that goes on on another worker.
    pub fn count_handover(&self) {
        let labels = [("status", Status::HandedOver.as_str()), ("tier", TierName::Wasm.as_str())];
        self.runs.get_or_create(&labels).inc();
    }

    pub fn count_response(&self, status: u16) {
        self.responses.get_or_create(&[("status", status)]).inc();
    }

    /// Returns the metrics as text. `states` has the tier of each session, or `paused`.
    pub fn render(&self, load: &Load, states: &[&'static str]) -> String {
        let number = |count: u64| i64::try_from(count).unwrap_or(i64::MAX);
        for state in ["wasm", "vm", "gvisor", "process", "paused"] {
            let count = states.iter().filter(|other| **other == state).count();
            self.sessions.get_or_create(&[("state", state)]).set(number(count as u64));
        }
        self.running.set(number(load.running as u64));
        self.waiting.set(number(load.waiting as u64));
        self.memory.set(number(load.memory));
        let mut text = String::new();
        let _ = encode(&mut text, &self.registry);
        text
    }
}
