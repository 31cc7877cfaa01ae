//! A sandbox, as the control plane's JSON.

use std::time::SystemTime;

use serde_json::{Value, json};

use super::Caller;
use crate::sandbox::Sandbox;

/// The newest version of envd whose features all work here. The SDKs turn features on by it.
const ENVD_VERSION: &str = "0.6.4";

pub fn time(time: SystemTime) -> String {
    humantime::format_rfc3339_millis(time).to_string()
}

pub fn state(sandbox: &Sandbox) -> &'static str {
    if sandbox.session.awaits_resume() { "paused" } else { "running" }
}

/// Returns a sandbox as a list shows it, with no secret.
pub fn summary(sandbox: &Sandbox) -> Value {
    let Sandbox { session, record } = sandbox;
    let policy = session.policy();
    json!({
        "sandboxID": session.id,
        "templateID": record.template,
        "alias": record.template,
        "clientID": "rung",
        "envdVersion": ENVD_VERSION,
        "state": state(sandbox),
        "startedAt": time(session.created),
        "endAt": humantime::format_rfc3339_seconds(session.deadline()).to_string(),
        "cpuCount": policy.cpus,
        "memoryMB": policy.memory.0 >> 20,
        "diskSizeMB": policy.disk.0 >> 20,
        "metadata": record.metadata,
        "pausedRetentionSeconds": null,
        "expiresAt": null,
    })
}

/// Returns a sandbox's full description, with its tokens.
pub fn detail(caller: &Caller, sandbox: &Sandbox) -> Value {
    caller.api.known.add(sandbox, None);
    let mut view = summary(sandbox);
    let record = &sandbox.record;
    view["domain"] = json!(caller.domain);
    view["envdAccessToken"] = json!(record.tokens.access);
    view["trafficAccessToken"] = json!(record.tokens.traffic);
    let allowed = sandbox.session.policy().network.allow;
    view["network"] = json!({
        "allowPublicTraffic": !record.is_private,
        "allowOut": allowed.iter().map(ToString::to_string).collect::<Vec<_>>(),
        "denyOut": [super::network::EVERYTHING],
    });
    view["lifecycle"] = json!({
        "onTimeout": if record.pauses { "pause" } else { "kill" },
        "autoResume": record.wakes_for.is_some(),
    });
    view
}
