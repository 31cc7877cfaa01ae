//! `rung doctor`: what this host can do, found by doing it. It builds nothing.

#[cfg(feature = "linux")]
mod image;

use rung_api::{Error, Hint, Result, TierName};
use rung_scheduler::{Cgroup, DataPackState, Ecosystem, Job, Scheduler, Script, Work};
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
    findings.push(try_shell(scheduler).await);
    let pack = describe_data_pack(scheduler.data_pack().state());
    findings.push(Finding::new("data-pack", pack, Level::Warning));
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

fn describe_data_pack(state: DataPackState) -> Result<String> {
    let detail = match state {
        DataPackState::Ready => "numpy, pandas and matplotlib run in wasm",
        DataPackState::LeftOut => "left out; `rung setup --data-pack` builds it",
        DataPackState::Ignored => "not used, because RUNG_DATA_PACK is 0",
        DataPackState::Unbuilt => {
            let error = Error::failed("not built yet, so numpy, pandas and matplotlib need Linux");
            return Err(error.hint("`rung setup` builds it"));
        }
    };
    Ok(detail.into())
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
    let work = Work::Python(Script::inline(include_str!("version.py")));
    Finding::new(check, report_version(scheduler, tier, "Python", work).await, Level::Error)
}

async fn try_shell(scheduler: &Scheduler) -> Finding {
    if !scheduler.shell().is_ready() || !scheduler.is_set_up(TierName::Wasm).unwrap_or(false) {
        let error = Error::failed("not built yet, so every command needs Linux");
        return Finding::new("shell", Err(error.hint("`rung setup` builds it")), Level::Warning);
    }
    let work = Work::Bash(Script::inline(include_str!("version.sh")));
    let found = report_version(scheduler, TierName::Wasm, "bash", work).await;
    Finding::new("shell", found, Level::Error)
}

/// Runs `work`, which prints the version of the program `name`, and says how that went.
async fn report_version(
    scheduler: &Scheduler,
    tier: TierName,
    name: &str,
    work: Work,
) -> Result<String> {
    let mut job = Job::new(work);
    job.tier = Some(tier);
    let outcome = scheduler.run(&job).await.outcome;
    match (outcome.error, outcome.backend) {
        (None, Some(backend)) if outcome.exit_code == Some(0) => {
            let version = String::from_utf8_lossy(&outcome.stdout);
            let lacks = outcome.weakened.iter().map(|layer| format!(", without {}", layer.name()));
            Ok(format!(
                "ran {name} {} on {} in {:.1?}{}",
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
    }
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
