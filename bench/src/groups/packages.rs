//! Jobs that need more than the standard library.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::time::Duration;
use std::{env, fs, io};

use rung_scheduler::{Blueprint, Error, Job, Result, TierName};

use super::start::javascript;
use crate::figure::Table;
use crate::stage::{Stage, TIERS, UNSANDBOXED, job};
use crate::subject::Subject;
use crate::way::Way;

const PACKAGE: &str = "tabulate==0.9.0";
const REFILL: Duration = Duration::from_secs(6);
const USE_PACKAGE: &str = include_str!("../jobs/use_package.py");
const CHART: &str = include_str!("../jobs/chart.py");
const SYMPY: &str = include_str!("../jobs/algebra.py");
const NUMPY: &str = include_str!("../jobs/arrays.py");

pub async fn install(stage: &Stage<'_>) -> Table {
    let name = |place: &str, what: &str| format!("{place}, {what}");
    let bare = |arguments: &[&str]| {
        let mut command = stage.bare(arguments)?;
        // pip takes its index from the host's settings, as the gateway does.
        let is_for_python = |name: &std::ffi::OsStr| name.as_encoded_bytes().starts_with(b"PYTHON");
        command.envs(env::vars_os().filter(|(name, _)| !is_for_python(name)));
        command.env("PYTHONPATH", stage.scratch.path().join("site"));
        Ok(Way::process(command))
    };
    let cold = [include_str!("../jobs/pip_install.py"), USE_PACKAGE].concat();
    let mut subjects = vec![
        Subject::new(name(UNSANDBOXED, "cold"), bare(&["-c", &cold, PACKAGE])).optional().warm(),
        Subject::new(name(UNSANDBOXED, "cached"), bare(&["-c", USE_PACKAGE])).optional().warm(),
    ];
    for tier in TIERS {
        let installer = if tier == TierName::Wasm { stage.plan.native } else { tier };
        for (what, refresh) in [("cold", true), ("cached", false)] {
            let mut job = job(USE_PACKAGE);
            (job.packages.pip, job.packages.refresh) = (vec![PACKAGE.into()], refresh);
            job.native = installer;
            let way = stage.has(installer).and_then(|()| stage.fresh(job, tier));
            let subject = Subject::new(name(tier.as_str(), what), way);
            let subject = subject.against(&name(UNSANDBOXED, what));
            subjects.push(match refresh {
                true => subject.warm().rare(true).emulated(stage.emulates(installer)),
                // The cold run before it has filled the cache.
                false => subject.warm(),
            });
        }
    }
    let title = format!(
        "Installing and using {PACKAGE}; for wasm, the {} tier installs",
        stage.plan.native.as_str()
    );
    stage.time(("install", &title), stage.fewer_rounds(), subjects).await
}

pub async fn chart(stage: &Stage<'_>) -> Result<Table> {
    let row = |day: u32| format!("{},r{},{}\n", day % 12 + 1, day % 5, day * 37 % 101);
    let sales: String =
        ["month,region,units\n".into()].into_iter().chain((0..5000).map(row)).collect();
    fs::write(stage.scratch.path().join("sales.csv"), &sales).map_err(Error::failed)?;
    let mut cold = job(CHART);
    cold.grants.add_bytes("sales.csv", sales)?;

    let bare = stage.image.clone().and_then(|image| {
        let (mut command, folder) = (stage.bare(&["-c", CHART])?, stage.scratch.path().join("mpl"));
        link_matplotlib(image.root(), &folder.join("matplotlib")).map_err(Error::failed)?;
        command.env("PYTHONPATH", &folder).env("MPLCONFIGDIR", folder).env("MPLBACKEND", "Agg");
        command.env("MATPLOTLIBRC", image.root().join("etc/matplotlibrc"));
        Ok(Way::process(command))
    });
    let mut subjects = vec![Subject::new(UNSANDBOXED, bare)];
    for tier in [TierName::Process, TierName::Gvisor] {
        subjects.push(Subject::new(tier.as_str(), stage.fresh(cold.clone(), tier)));
    }
    let mut blueprint = Blueprint::default();
    blueprint.preload = vec!["pandas".into(), "matplotlib.pyplot".into()];
    for tier in [TierName::Process, TierName::Gvisor, TierName::Vm] {
        let way = from_template(stage, ("charts", &blueprint), cold.clone(), tier).await;
        let subject = Subject::new(format!("{}, from a template", tier.as_str()), way);
        // There a pool refills by importing the modules.
        subjects.push(subject.resting(if tier == TierName::Vm { Duration::ZERO } else { REFILL }));
    }
    let subjects =
        subjects.into_iter().map(|it| it.answering(CHART).against(UNSANDBOXED)).collect();
    Ok(stage.time(("chart", "From a CSV file to a chart"), stage.fewer_rounds(), subjects).await)
}

/// Debian's matplotlib looks for its data beside itself, and then in the host's `/usr/share`.
fn link_matplotlib(root: &Path, package: &Path) -> io::Result<()> {
    fs::create_dir_all(package)?;
    for entry in fs::read_dir(root.join("usr/lib/python3/dist-packages/matplotlib"))? {
        let entry = entry?;
        symlink(entry.path(), package.join(entry.file_name()))?;
    }
    symlink(root.join("usr/share/matplotlib/mpl-data"), package.join("mpl-data"))
}

pub async fn libraries(stage: &Stage<'_>) -> Table {
    let mut blueprint = Blueprint::default();
    (blueprint.packages.pip, blueprint.preload) = (vec!["sympy".into()], vec!["sympy".into()]);
    let sympy = from_template(stage, ("sympy", &blueprint), job(SYMPY), TierName::Wasm).await;
    let mut numpy = job(NUMPY);
    if stage.has(TierName::Process).is_ok() {
        // Without the pack, that is the quickest way to find out.
        numpy.native = TierName::Process;
    }
    let mut numpy = stage.fresh(numpy, TierName::Wasm);
    if let Ok(way) = &mut numpy
        && let Err(error) = way.once(b"2\n").await
        && error.message.starts_with("it left wasm")
    {
        numpy = Err(Error::unsupported(format!("{}; `rung setup --numpy` adds it", error.message)));
    }

    let mut subjects = Vec::from(javascript(stage));
    for (library, code, way) in [("sympy", SYMPY, sympy), ("numpy", NUMPY, numpy)] {
        let bare = format!("{library}, {UNSANDBOXED}");
        subjects.push(Subject::new(&bare, stage.unsandboxed(code)));
        subjects.push(Subject::new(format!("{library}, wasm"), way).per_turn(10).against(&bare));
    }
    let heading = ("libraries", "A fresh sandbox: JavaScript, a sympy template, and numpy");
    stage.time(heading, stage.plan.rounds, subjects).await
}

async fn from_template(
    stage: &Stage<'_>,
    (name, blueprint): (&str, &Blueprint),
    mut job: Job,
    tier: TierName,
) -> Result<Way> {
    stage.has(tier)?;
    job.template = Some(stage.template(name, blueprint).await?);
    stage.fresh(job, tier)
}
