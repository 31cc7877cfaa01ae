//! The tier that a job starts in.

use rung_tiers::{Job, TierName};

use crate::{Scheduler, languages};

/// Where a job starts, unless it is pinned to a tier.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Route {
    /// The tier.
    pub tier: TierName,
    /// Why, for people.
    pub reason: String,
}

impl Scheduler {
    /// Decides from the request and from a parse of its source. It starts and builds nothing.
    pub fn route(&self, job: &Job) -> Route {
        route(job, self.provided(job))
    }

    /// The native packages that the job would find in wasm.
    pub(crate) fn provided(&self, job: &Job) -> &'static [&'static str] {
        self.tier(TierName::Wasm, job).map_or(&[], |tier| tier.provides())
    }
}

fn route(job: &Job, provided: &[&str]) -> Route {
    let language = languages::of(job);
    match beyond_wasm(job).or_else(|| language.need(job, &job.work.code().1, provided)) {
        Some(reason) if language.climbs() => Route { tier: job.native, reason },
        _ if job.packages.is_empty() || !language.takes_pip() => {
            Route { tier: TierName::Wasm, reason: language.why_wasm().into() }
        }
        _ => Route {
            tier: TierName::Wasm,
            reason: format!("if {} is pure Python, which only the install shows", job.packages),
        },
    }
}

/// What the request itself asks for that wasm cannot even begin.
pub(crate) fn beyond_wasm(job: &Job) -> Option<String> {
    let language = languages::of(job);
    let may_be_pure = language.takes_pip() && job.packages.are_pips();
    if !job.packages.is_empty() && !may_be_pure {
        let installers = job.packages.installers().join(" and ");
        return Some(format!("installing {} needs {installers}", job.packages));
    }
    let from_template = job.template.as_ref().and_then(|template| match language.takes_pip() {
        true => template.beyond_wasm(),
        false => Some("a template needs a VM"),
    });
    from_template.map(Into::into).or_else(|| language.beyond_wasm(job))
}

#[cfg(test)]
mod tests {
    use rung_tiers::{ByteSize, Script, Work};

    use super::*;

    #[test]
    fn the_request_decides_before_the_source() {
        let cases: [(fn(&mut Job), _); 7] = [
            (|job| job.packages.npm = vec!["six".into()], Some("installing six needs npm")),
            (|job| job.packages.pip = vec!["six".into()], None),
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
            let route = route(&job, &[]);
            assert_eq!((route.tier == TierName::Vm).then_some(&*route.reason), reason);
        }
    }
}
