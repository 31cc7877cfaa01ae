//! The tier that a job starts in.

use rung_tiers::{Job, TierName, WasmTier, Work, is_read_at_start};

use crate::imports;

/// Where a job starts, unless it is pinned to a tier.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Route {
    /// The tier.
    pub tier: TierName,
    /// Why, for people.
    pub reason: String,
}

/// Decides from the request and from a parse of its source.
pub fn route(job: &Job) -> Route {
    let from_source = || match &job.work {
        Work::Python(script) => imports::need(&script.source, |name| job.grants.contains(name)),
        _ => None,
    };
    match beyond_wasm(job).or_else(from_source) {
        Some(reason) => Route { tier: job.native, reason },
        None if !matches!(job.work, Work::Python(_)) => Route {
            tier: TierName::Wasm,
            reason: "JavaScript starts there, and climbs if it reaches what only node has".into(),
        },
        None => Route {
            tier: TierName::Wasm,
            reason: "nothing in the source needs a process, a socket, a thread or a native module"
                .into(),
        },
    }
}

/// What the request itself asks for that wasm cannot even begin.
pub(crate) fn beyond_wasm(job: &Job) -> Option<String> {
    if !job.packages.is_empty() {
        let installers = job.packages.installers().join(" and ");
        return Some(format!("installing {} needs {installers}", job.packages));
    } else if job.template.is_some() {
        return Some("a template needs a VM".into());
    }
    match job.work {
        Work::Python(_) => {}
        Work::JavaScript(_) | Work::TypeScript(_) => return beyond_quickjs(job),
        Work::Bash(_) => return Some("a shell script needs processes".into()),
        _ => return Some("a native command needs a process".into()),
    }
    beyond_snapshot(job, is_read_at_start, "Python")
}

fn beyond_quickjs(job: &Job) -> Option<String> {
    if job.terminal.is_some() {
        return Some("a terminal needs node".into());
    }
    let is_read = |name: &str| {
        ["TZ", "FORCE_COLOR"].contains(&name)
            || ["NODE_", "LC_", "LANG"].iter().any(|prefix| name.starts_with(prefix))
    };
    beyond_snapshot(job, is_read, "node")
}

/// What an interpreter that has already started, with 32-bit addresses, cannot give.
fn beyond_snapshot(job: &Job, is_read: fn(&str) -> bool, interpreter: &str) -> Option<String> {
    if job.policy.memory > WasmTier::MAX_MEMORY {
        return Some(format!("{} of memory needs 64-bit addresses", job.policy.memory));
    }
    let name = job.policy.env.keys().find(|name| is_read(name))?;
    Some(format!("the variable {name} needs a newly started {interpreter}"))
}

#[cfg(test)]
mod tests {
    use rung_tiers::{ByteSize, Script};

    use super::*;

    #[test]
    fn the_request_decides_before_the_source() {
        let cases: [(fn(&mut Job), _); 6] = [
            (|job| job.packages.pip = vec!["six".into()], Some("installing six needs pip")),
            (
                |job| job.work = Work::Bash(Script::inline("")),
                Some("a shell script needs processes"),
            ),
            (
                |job| job.policy.memory = ByteSize::mib(8192),
                Some("8G of memory needs 64-bit addresses"),
            ),
            (
                |job| drop(job.policy.env.insert("TZ".into(), "Asia/Tokyo".into())),
                Some("the variable TZ needs a newly started Python"),
            ),
            (|job| drop(job.policy.env.insert("TZAR".into(), "1".into())), None),
            (|_| {}, None),
        ];
        for (change, reason) in cases {
            let mut job = Job::new(Work::Python(Script::inline("print(1)")));
            change(&mut job);
            let route = route(&job);
            assert_eq!((route.tier == TierName::Vm).then_some(&*route.reason), reason);
        }
    }
}
