//! `rung doctor`: what this host can do, found by doing it. It builds nothing.

use rung_scheduler::{
    Cgroup, Ecosystem, Error, Job, NumpyPack, Result, Scheduler, Script, Store, TierName, Work,
};
use serde::Serialize;

use crate::{args, words};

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
            Err(error) => (if_not, error.message, error.hint),
        };
        Self { check, level, detail, hint, gives_up: None }
    }
}

pub async fn run(scheduler: &Scheduler, doctor: &args::Doctor) -> Result<u8> {
    let store = Store::from_env()?;
    let cache = store.scratch().map(|_| store.root().display().to_string()).map_err(Error::from);
    let kvm =
        scheduler.check_kvm().map(|()| "VMs run on rung's own monitor".into()).map_err(|why| {
            Error { message: format!("VMs are emulated, and so far slower, because {why}"), ..why }
        });
    let jail = scheduler.check_jail().await.and_then(|missing| match &missing[..] {
        [] => Ok("namespaces, Landlock and seccomp".into()),
        _ => {
            let missing: Vec<_> = missing.iter().map(ToString::to_string).collect();
            Err(Error::failed(format!("weakened: {}", missing.join("; "))).hint("see docs/jail.md"))
        }
    });
    let cgroup = match Cgroup::check() {
        Ok(folder) => format!("children are limited under {}", folder.display()),
        Err(why) => format!("not used, because {why}"),
    };
    let mut findings = vec![
        Finding::new("cache", cache, Level::Error),
        Finding::new("jail", jail, Level::Warning),
        Finding::new("cgroup", Ok(cgroup), Level::Warning),
        Finding::new("kvm", kvm, Level::Warning),
    ];
    for ecosystem in [Ecosystem::Pip, Ecosystem::Npm, Ecosystem::Apt] {
        let index = scheduler.check_index(ecosystem).await;
        let index = index.map(|origin| format!("installs come from {origin}"));
        findings.push(Finding::new(ecosystem.as_str(), index, Level::Warning));
    }
    for tier in [TierName::Wasm, TierName::Vm] {
        findings.push(try_tier(scheduler, tier).await);
    }
    let numpy = match NumpyPack(&store) {
        pack if pack.is_ready() => Ok("jobs that use it stay in wasm".into()),
        pack if pack.is_wanted() => Err(Error::failed("the pack was built by another rung")
            .hint("`rung setup` builds it again; until then such jobs use the VM")),
        _ => Ok("jobs that use it go to the VM; `rung setup --numpy` adds it to wasm".into()),
    };
    findings.push(Finding::new("numpy", numpy, Level::Warning));
    for (tier, price) in CHOICES {
        findings.push(try_choice(scheduler, tier, price).await);
    }

    if doctor.json {
        words::print_json(&serde_json::json!({ "findings": findings }));
    } else {
        findings.iter().for_each(show);
    }
    Ok(findings.iter().any(|finding| finding.level == Level::Error).into())
}

/// No job needs such a tier unless it asks, so nothing about it is an error.
async fn try_choice(scheduler: &Scheduler, tier: TierName, price: &str) -> Finding {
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
    finding.gives_up = Some(format!("{price}; no --apt, pausing, forking or template layers"));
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
                hint: outcome.hint.filter(|hint| !hint.contains("doctor")),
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
    words::print(format_args!("{level:<8} {:<9} {}", finding.check, finding.detail));
    if let Some(price) = &finding.gives_up {
        words::print(format_args!("{:<18} gives up: {price}", ""));
    }
    if let Some(hint) = &finding.hint {
        words::print(format_args!("{:<18} hint: {hint}", ""));
    }
}
