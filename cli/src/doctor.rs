//! `rung doctor`: what this host can do, found by doing it. It builds nothing.

#[cfg(feature = "linux")]
mod image;

use rung_api::{Error, Hint, Result, TierName};
use rung_scheduler::{
    Cgroup, Ecosystem, Job, NativePackage, PackageSelection, PackageState, Scheduler, Script, Work,
};
use serde::Serialize;

use crate::{args, console};

/// The tiers that only `--native` chooses, and what each gives up against a VM.
const CHOICES: [(TierName, &str); 2] = [
    (
        TierName::Gvisor,
        "system calls are slow, and files in /workspace cannot be mapped or executed, which git needs",
    ),
    (TierName::Process, "a job shares the host's kernel, so one kernel bug can let it out"),
];

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Level {
    Ok,
    /// rung works, but more slowly or behind fewer walls than it could.
    Warning,
    Error,
}

#[derive(Serialize)]
struct Finding {
    check: &'static str,
    level: Level,
    detail: String,
    hint: Option<String>,
    /// For a tier that must be chosen, what that costs.
    gives_up: Option<String>,
}

impl Finding {
    fn new(check: &'static str, found: Result<String>, if_not: Level) -> Self {
        let (level, detail, hint) = match found {
            Ok(detail) => (Level::Ok, detail, None),
            Err(error) => (if_not, error.message, error.hint.as_ref().map(Hint::to_string)),
        };
        Self { check, level, detail, hint, gives_up: None }
    }
}

pub async fn run(scheduler: &Scheduler, doctor: &args::Doctor) -> Result<u8> {
    let store = scheduler.store();
    let cache = store.scratch().map(|_| store.root().display().to_string()).map_err(Error::from);
    let jail = scheduler.check_jail().await.and_then(|missing| match &missing[..] {
        [] => Ok("namespaces, Landlock and seccomp".into()),
        _ => {
            let missing: Vec<_> = missing.iter().map(ToString::to_string).collect();
            Err(Error::failed(format!("weakened: {}", missing.join("; "))).hint("see docs/jail.md"))
        }
    });
    let cgroup = match Cgroup::check(&scheduler.config().cgroup_root) {
        Ok(folder) => format!("children are limited under {}", folder.display()),
        Err(why) => format!("not used, because {why}"),
    };
    let mut findings = vec![
        Finding::new("cache", cache, Level::Error),
        Finding::new("jail", jail, Level::Warning),
        Finding::new("cgroup", Ok(cgroup), Level::Warning),
    ];
    let has_linux = scheduler.has_tier(TierName::Vm);
    if has_linux {
        findings.push(Finding::new("kvm", check_kvm(scheduler), Level::Warning));
        for ecosystem in [Ecosystem::Pip, Ecosystem::Npm, Ecosystem::Apt] {
            let index = scheduler.check_index(ecosystem).await;
            let index = index.map(|origin| format!("installs come from {origin}"));
            findings.push(Finding::new(ecosystem.as_str(), index, Level::Warning));
        }
    }
    #[cfg(feature = "linux")]
    findings.extend(image::check(store));
    findings.push(try_tier(scheduler, TierName::Wasm).await);
    findings.push(if has_linux {
        try_tier(scheduler, TierName::Vm).await
    } else {
        let missing = Error::unsupported("this build has no Linux tier, so no job can climb");
        Finding::new("vm", Err(missing), Level::Warning)
    });
    let selection = PackageSelection::new(store);
    for package in NativePackage::buildable() {
        let found = describe_package(package.name, selection.state(package.name));
        findings.push(Finding::new(package.name, found, Level::Warning));
    }
    for (tier, cost) in CHOICES {
        if scheduler.has_tier(tier) {
            findings.push(try_choice(scheduler, tier, cost).await);
        }
    }

    if doctor.json {
        console::print_json(&serde_json::json!({ "findings": findings }));
    } else {
        for finding in &findings {
            show(finding);
        }
    }
    Ok(findings.iter().any(|finding| finding.level == Level::Error).into())
}

fn check_kvm(scheduler: &Scheduler) -> Result<String> {
    match scheduler.check_kvm() {
        Ok(()) => Ok("VMs run on rung's own monitor".into()),
        Err(why) => {
            let message = format!("VMs are emulated, and so far slower, because {why}");
            Err(Error { message, ..why })
        }
    }
}

fn describe_package(name: &str, state: PackageState) -> Result<String> {
    match state {
        PackageState::Ready => Ok("jobs that use it stay in wasm".into()),
        PackageState::Unbuilt => Err(Error::failed("the pack was built by another rung")
            .hint("`rung setup` builds it again; until then such jobs use the VM")),
        PackageState::NotWanted => {
            Ok(format!("jobs that use it go to the VM; `rung setup --{name}` adds it to wasm"))
        }
    }
}

/// Tries a tier that only `--native` chooses. No job needs it unasked, so it has no errors.
async fn try_choice(scheduler: &Scheduler, tier: TierName, cost: &str) -> Finding {
    let check = tier.as_str();
    let mut finding = match (scheduler.check_host(tier).await, scheduler.is_set_up(tier)) {
        (Err(why), _) => Finding::new(check, Err(why), Level::Warning),
        (Ok(()), Ok(false)) => {
            let detail = format!("this host allows it, and `rung setup --tier {check}` builds it");
            Finding::new(check, Ok(detail), Level::Warning)
        }
        (Ok(()), _) => try_tier(scheduler, tier).await,
    };
    if finding.level == Level::Error {
        finding.level = Level::Warning;
    }
    finding.gives_up = Some(format!("{cost}; no --apt, pausing, forking or template layers"));
    finding
}

async fn try_tier(scheduler: &Scheduler, tier: TierName) -> Finding {
    let check = tier.as_str();
    match scheduler.is_set_up(tier) {
        Ok(true) => {}
        Ok(false) => {
            let error = Error::failed("not built yet")
                .hint("`rung setup` builds it, as does its first job");
            return Finding::new(check, Err(error), Level::Warning);
        }
        Err(error) => return Finding::new(check, Err(error), Level::Error),
    }
    let mut job = Job::new(Work::Python(Script::inline(include_str!("version.py"))));
    job.tier = Some(tier);
    let outcome = scheduler.run(&job).await.outcome;
    let found = match (outcome.error, outcome.backend) {
        (None, Some(backend)) if outcome.exit_code == Some(0) => {
            let version = String::from_utf8_lossy(&outcome.stdout);
            let lacks = outcome.weakened.iter().map(|layer| format!(", without {}", layer.name()));
            Ok(format!(
                "ran Python {} on {} in {:.1?}{}",
                version.trim(),
                backend.as_str(),
                outcome.usage.wall,
                lacks.collect::<String>()
            ))
        }
        (error, _) => {
            let cause = error.map_or_else(
                || String::from_utf8_lossy(&outcome.stderr).into(),
                |error| error.message,
            );
            Err(Error {
                hint: outcome.hint.filter(|hint| *hint != Hint::RunDoctor),
                ..Error::failed(cause)
            })
        }
    };
    Finding::new(check, found, Level::Error)
}

fn show(finding: &Finding) {
    let level = match finding.level {
        Level::Ok => "ok",
        Level::Warning => "warning",
        Level::Error => "error",
    };
    console::print(format_args!("{level:<8} {:<9} {}", finding.check, finding.detail));
    if let Some(cost) = &finding.gives_up {
        console::print(format_args!("{:<18} gives up: {cost}", ""));
    }
    if let Some(hint) = &finding.hint {
        console::print(format_args!("{:<18} hint: {hint}", ""));
    }
}
