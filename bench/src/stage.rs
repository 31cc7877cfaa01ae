//! What every group has to work with.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;
use std::rc::Rc;
use std::time::Duration;

use rung_scheduler::{
    Blueprint, Data, Error, Job, Policy, Result, Scheduler, Script, Session, Store, Template,
    TierName, Work,
};
use tempfile::TempDir;
use tokio::sync::Mutex;

use crate::figure::{MS, Table};
use crate::host::{self, Python};
use crate::image::Image;
use crate::subject::Subject;
use crate::way::{self, Way};
use crate::{Group, Plan};

pub const TIERS: [TierName; 4] =
    [TierName::Wasm, TierName::Process, TierName::Gvisor, TierName::Vm];
/// The image's own Python.
pub const UNSANDBOXED: &str = "unsandboxed";
pub const CODE: &str = "print(1+1)";

pub struct Stage<'a> {
    pub scheduler: &'a Scheduler,
    pub plan: &'a Plan,
    pub step: &'a dyn Fn(&str),
    pub python: Python,
    pub image: Result<Image>,
    pub scratch: TempDir,
    /// Of what has been run beside rung.
    pub versions: RefCell<BTreeMap<String, String>>,
    rung: &'a Path,
    lacks: Vec<(TierName, Error)>,
}

pub fn job(code: &str) -> Job {
    Job::new(Work::Python(Script::inline(code)))
}

/// What a session on `tier` starts from. It waits for as long as the other subjects take.
pub fn session_job(tier: TierName) -> Job {
    let (mut job, day) = (job(""), Duration::from_secs(86_400));
    job.tier = (tier != TierName::Wasm).then_some(tier);
    (job.policy.lifetime, job.policy.idle_timeout) = (day, day);
    job
}

impl<'a> Stage<'a> {
    /// Sets up the tiers that the plan needs, and notes why any of them cannot be run.
    pub async fn set(
        scheduler: &'a Scheduler,
        rung: &'a Path,
        plan: &'a Plan,
        step: &'a dyn Fn(&str),
    ) -> Result<Self> {
        let is_short = plan.groups == [Group::Basics];
        let mut lacks = Vec::new();
        for tier in TIERS {
            let is_unused = is_short && matches!(tier, TierName::Process | TierName::Gvisor);
            let ready = match is_unused || plan.left_out.contains(&tier) {
                true => Err(Error::unsupported("left out of this run")),
                false => match scheduler.check_host(tier).await {
                    Ok(()) => scheduler.set_up(tier).await,
                    lack => lack,
                },
            };
            lacks.extend(ready.err().map(|error| (tier, Error::unsupported(error.message))));
        }
        let image = match is_short {
            true => Err(Error::unsupported("left out of this run")),
            false => Image::unpack(scheduler).await,
        };
        let scratch = tempfile::tempdir().map_err(|error| {
            Error::failed(format!("cannot make the benchmark's folder: {error}"))
                .hint("set TMPDIR to a folder with room for 100M")
        })?;
        let (python, versions) = (host::fastest_python().await?, RefCell::default());
        let stage = Self { scheduler, plan, step, python, image, scratch, versions, rung, lacks };
        if let Ok(image) = &stage.image {
            stage.note_version("the image's Python", image.python(&["--version"]));
        }
        Ok(stage)
    }

    /// Why `tier` cannot be run, if it cannot.
    pub fn has(&self, tier: TierName) -> Result<()> {
        let lack = self.lacks.iter().find(|(lacking, _)| *lacking == tier);
        lack.map_or(Ok(()), |(_, error)| Err(error.clone()))
    }

    pub fn emulates(&self, tier: TierName) -> bool {
        tier == TierName::Vm && self.has(tier).is_ok() && self.scheduler.check_kvm().is_err()
    }

    /// Records the last word of the first line that `command` prints.
    pub fn note_version(&self, name: &str, mut command: Command) {
        let stdout = command.output().map(|output| output.stdout).unwrap_or_default();
        let text = String::from_utf8_lossy(&stdout);
        let version = text.lines().next().and_then(|line| line.split_whitespace().last());
        self.versions.borrow_mut().extend(version.map(|it| (name.into(), it.into())));
    }

    pub fn rung(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(self.rung);
        command.args(arguments);
        command
    }

    /// `python3 -c`, on the host's Python.
    pub fn host_python(&self, code: &str) -> Way {
        let mut command = Command::new(&self.python.path);
        command.args(["-c", code]);
        Way::process(command)
    }

    /// The image's Python, in the scratch folder.
    pub fn bare(&self, arguments: &[&str]) -> Result<Command> {
        let mut command = self.image.clone()?.python(arguments);
        command.current_dir(self.scratch.path());
        Ok(command)
    }

    pub fn unsandboxed(&self, code: &str) -> Result<Way> {
        self.bare(&["-c", code]).map(Way::process)
    }

    pub fn fresh(&self, job: Job, tier: TierName) -> Result<Way> {
        self.has(tier).map(|()| Way::sandbox(self.scheduler, job, tier))
    }

    pub async fn session(&self, tier: TierName) -> Result<Rc<Mutex<Session>>> {
        self.has(tier)?;
        let (session, _) = way::open(self.scheduler, &session_job(tier), tier, "").await?;
        Ok(Rc::new(Mutex::new(session)))
    }

    /// A template that is built once, and kept under the cache, apart from the user's own.
    pub async fn template(&self, name: &str, blueprint: &Blueprint) -> Result<Template> {
        let data = Data::at(Store::from_env()?.root().join("bench"))?;
        if Template::blueprint_of(&data, name).is_ok_and(|stored| stored == *blueprint)
            && let Ok(template) = Template::open(&data, name)
        {
            return Ok(template);
        }
        self.has(TierName::Vm).map_err(|lack| {
            Error::unsupported(format!("building a template needs the VM: {}", lack.message))
        })?;
        (self.step)(&format!("building the template {name}, once"));
        let slot = data.claim(Data::TEMPLATE, name)?;
        self.scheduler.build_template(&slot, blueprint, &Policy::default(), &mut drop).await?;
        Template::open(&data, name)
    }

    /// Has the subjects take turns. Every other round goes backwards, so that none always follows
    /// the same one.
    pub async fn race(&self, title: &str, rounds: usize, mut subjects: Vec<&mut Subject>) {
        (self.step)(&format!("{title}: warming up"));
        for subject in &mut subjects {
            subject.warm_up().await;
        }
        for round in 0..rounds {
            (self.step)(&format!("{title}: round {} of {rounds}", round + 1));
            for subject in &mut subjects {
                subject.take_turn(round, rounds).await;
            }
            subjects.reverse();
        }
    }

    /// For the groups whose every run is long.
    pub fn fewer_rounds(&self) -> usize {
        self.plan.rounds.div_ceil(2)
    }

    /// The times of subjects that each name the one that they are compared with.
    pub async fn time(
        &self,
        (id, title): (&str, &str),
        rounds: usize,
        mut subjects: Vec<Subject>,
    ) -> Table {
        self.race(id, rounds, subjects.iter_mut().collect()).await;
        Table::new(id, title, MS, subjects.into_iter().map(Subject::finish).collect())
    }
}
