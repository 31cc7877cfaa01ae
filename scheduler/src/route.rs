//! The tier that a job starts in.

use rung_tiers::{Job, TierName};

use crate::languages;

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
    let language = languages::of(job);
    match beyond_wasm(job).or_else(|| language.need(job, &job.work.code().1)) {
        Some(reason) if language.climbs() => Route { tier: job.native, reason },
        _ => Route { tier: TierName::Wasm, reason: language.why_wasm().into() },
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
    languages::of(job).beyond_wasm(job)
}

#[cfg(test)]
mod tests {
    use rung_tiers::{ByteSize, Script, Work};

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
