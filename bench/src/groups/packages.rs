//! Jobs that need more than the standard library.

use std::time::Duration;
use std::{env, fs};

use rung_scheduler::{Blueprint, Error, Job, Result, TierName};

use super::start::javascript;
use crate::figure::Table;
use crate::harness::{Harness, TIERS, UNSANDBOXED, job};
use crate::runner::Runner;
use crate::subject::Subject;

const PACKAGE: &str = "tabulate==0.9.0";
const REFILL: Duration = Duration::from_secs(6);
const USE_PACKAGE: &str = include_str!("../jobs/use_package.py");
const CHART: &str = include_str!("../jobs/chart.py");
const SYMPY: &str = include_str!("../jobs/algebra.py");
const NUMPY: &str = include_str!("../jobs/arrays.py");

pub async fn install(harness: &Harness<'_>) -> Table {
    let name = |place: &str, what: &str| format!("{place}, {what}");
    let bare = |arguments: &[&str]| {
        let mut command = harness.bare(arguments)?;
        // pip takes its index from the host's settings, as the gateway does.
        let is_for_python = |name: &std::ffi::OsStr| name.as_encoded_bytes().starts_with(b"PYTHON");
        command.envs(env::vars_os().filter(|(name, _)| !is_for_python(name)));
        command.env("PYTHONPATH", harness.scratch.path().join("site"));
        Ok(Runner::process(command))
    };
    let cold = [include_str!("../jobs/pip_install.py"), USE_PACKAGE].concat();
    let mut subjects = vec![
        Subject::new(name(UNSANDBOXED, "cold"), bare(&["-c", &cold, PACKAGE])).optional().warm(),
        Subject::new(name(UNSANDBOXED, "cached"), bare(&["-c", USE_PACKAGE])).optional().warm(),
    ];
    for tier in TIERS {
        let installer = if tier == TierName::Wasm { harness.plan.native } else { tier };
        for (what, refresh) in [("cold", true), ("cached", false)] {
            let mut job = job(USE_PACKAGE);
            job.packages.pip = vec![PACKAGE.into()];
            job.packages.refresh = refresh;
            job.native = installer;
            let runner = harness.has(installer).and_then(|()| harness.fresh(job, tier));
            let subject = Subject::new(name(tier.as_str(), what), runner);
            let subject = subject.against(&name(UNSANDBOXED, what));
            subjects.push(if refresh {
                subject.warm().rare(true).emulated(harness.emulates(installer))
            } else {
                // The cold run before it has filled the cache.
                subject.warm()
            });
        }
    }
    let title = format!(
        "Installing and using {PACKAGE}; for wasm, the {} tier installs",
        harness.plan.native.as_str()
    );
    harness.time(("install", &title), harness.fewer_rounds(), subjects).await
}

pub async fn chart(harness: &Harness<'_>) -> Result<Table> {
    let row = |day: u32| format!("{},r{},{}\n", day % 12 + 1, day % 5, day * 37 % 101);
    let sales: String =
        ["month,region,units\n".into()].into_iter().chain((0..5000).map(row)).collect();
    fs::write(harness.scratch.path().join("sales.csv"), &sales).map_err(Error::failed)?;
    let mut cold = job(CHART);
    cold.grants.add_bytes("sales.csv", sales)?;

    let bare = harness.bare(&["-c", CHART]).map(|mut command| {
        // The image's own list of fonts has the guest's paths.
        command.env("MPLCONFIGDIR", harness.scratch.path().join("mpl")).env("MPLBACKEND", "Agg");
        Runner::process(command)
    });
    let tier = if harness.has_data_pack().is_ok() { TierName::Wasm } else { TierName::Vm };
    let whole_command = harness.has(tier).map(|()| {
        let mut command = harness.rung(&["run", "--file", "sales.csv", "-c", CHART]);
        command.current_dir(harness.scratch.path());
        Runner::process(command)
    });
    let mut subjects = vec![
        Subject::new(UNSANDBOXED, bare),
        Subject::new("rung run", whole_command).emulated(harness.emulates(tier)),
        Subject::new(
            "wasm",
            harness.has_data_pack().and(harness.fresh(cold.clone(), TierName::Wasm)),
        ),
        Subject::new("vm", harness.fresh(cold.clone(), TierName::Vm)),
    ];
    for tier in [TierName::Process, TierName::Gvisor] {
        subjects.push(Subject::new(tier.as_str(), harness.fresh(cold.clone(), tier)));
    }
    let mut blueprint = Blueprint::default();
    blueprint.preload = vec!["pandas".into(), "matplotlib.pyplot".into()];
    for tier in [TierName::Process, TierName::Gvisor] {
        let runner = from_template(harness, ("charts", &blueprint), cold.clone(), tier).await;
        let subject = Subject::new(format!("{}, from a template", tier.as_str()), runner);
        // The pool refills by importing the modules.
        subjects.push(subject.resting(REFILL));
    }
    let subjects =
        subjects.into_iter().map(|subject| subject.answering(CHART).against(UNSANDBOXED)).collect();
    Ok(harness
        .time(("chart", "From a CSV file to a chart"), harness.fewer_rounds(), subjects)
        .await)
}

pub async fn libraries(harness: &Harness<'_>) -> Table {
    let mut blueprint = Blueprint::default();
    blueprint.packages.pip = vec!["sympy".into()];
    blueprint.preload = vec!["sympy".into()];
    let sympy = from_template(harness, ("sympy", &blueprint), job(SYMPY), TierName::Wasm).await;
    let numpy = harness.has_data_pack().and(harness.fresh(job(NUMPY), TierName::Wasm));

    let mut subjects = Vec::from(javascript(harness));
    for (library, code, runner) in [("sympy", SYMPY, sympy), ("numpy", NUMPY, numpy)] {
        let bare = format!("{library}, {UNSANDBOXED}");
        subjects.push(Subject::new(&bare, harness.unsandboxed(code)));
        subjects.push(Subject::new(format!("{library}, wasm"), runner).per_turn(10).against(&bare));
    }
    let heading = ("libraries", "A fresh sandbox: JavaScript, a sympy template, and numpy");
    harness.time(heading, harness.plan.rounds, subjects).await
}

async fn from_template(
    harness: &Harness<'_>,
    (name, blueprint): (&str, &Blueprint),
    mut job: Job,
    tier: TierName,
) -> Result<Runner> {
    harness.has(tier)?;
    job.template = Some(harness.template(name, blueprint).await?);
    harness.fresh(job, tier)
}
