//! What every group has to work with.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;
use std::rc::Rc;
use std::time::Duration;

use rung_scheduler::{
    Blueprint, Data, DataPackState, Error, Job, Policy, Result, Scheduler, Script, Session,
    Template, TierName, Work,
};
use tempfile::TempDir;
use tokio::sync::Mutex;

use crate::figure::{MS, Table};
use crate::host::{self, Python};
use crate::image::Image;
use crate::runner::{self, Runner};
use crate::serve::Server;
use crate::subject::Subject;
use crate::{Group, Plan};

pub const TIERS: [TierName; 4] =
    [TierName::Wasm, TierName::Process, TierName::Gvisor, TierName::Vm];
/// The name of the subject that is the image's own Python.
pub const UNSANDBOXED: &str = "unsandboxed";
pub const CODE: &str = "print(1+1)";

/// The scheduler, the plan and the host's programs of one run.
pub struct Harness<'a> {
    pub scheduler: &'a Scheduler,
    pub plan: &'a Plan,
    pub step: &'a dyn Fn(&str),
    pub python: Python,
    pub image: Result<Image>,
    pub scratch: TempDir,
    /// The version of each program that has been run beside rung.
    pub versions: RefCell<BTreeMap<String, String>>,
    rung: &'a Path,
    unavailable: Vec<(TierName, Error)>,
}

pub fn job(code: &str) -> Job {
    Job::new(Work::Python(Script::inline(code)))
}

/// Returns the job of a session on `tier`, which can wait for as long as the other subjects take.
pub fn session_job(tier: TierName) -> Job {
    let mut job = job("");
    let day = Duration::from_secs(86_400);
    job.tier = (tier != TierName::Wasm).then_some(tier);
    job.policy.lifetime = day;
    job.policy.idle_timeout = day;
    job
}

impl<'a> Harness<'a> {
    /// Sets up the tiers that the plan needs, and notes why any of them cannot be run.
    pub async fn set_up(
        scheduler: &'a Scheduler,
        rung: &'a Path,
        plan: &'a Plan,
        step: &'a dyn Fn(&str),
    ) -> Result<Self> {
        let is_short = plan.groups.iter().all(|it| matches!(it, Group::Basics | Group::Shell));
        let mut unavailable = Vec::new();
        for tier in TIERS {
            let is_unused = is_short && matches!(tier, TierName::Process | TierName::Gvisor);
            let ready = if is_unused || plan.left_out.contains(&tier) {
                Err(Error::unsupported("left out of this run"))
            } else {
                match scheduler.check_host(tier).await {
                    Ok(()) => scheduler.set_up(tier).await,
                    reason => reason,
                }
            };
            unavailable.extend(ready.err().map(|error| (tier, Error::unsupported(error.message))));
        }
        let image = if is_short {
            Err(Error::unsupported("left out of this run"))
        } else {
            Image::unpack(scheduler).await
        };
        let scratch = tempfile::tempdir().map_err(|error| {
            Error::failed(format!("cannot make the benchmark's folder: {error}"))
                .hint("set TMPDIR to a folder with room for 100M")
        })?;
        let python = host::fastest_python().await?;
        let versions = RefCell::default();
        let harness =
            Self { scheduler, plan, step, python, image, scratch, versions, rung, unavailable };
        if let Ok(image) = &harness.image {
            harness.note_version("the image's Python", image.python(&["--version"]));
        }
        Ok(harness)
    }

    /// Fails with the reason if `tier` cannot be run.
    pub fn has(&self, tier: TierName) -> Result<()> {
        let reason = self.unavailable.iter().find(|(missing, _)| *missing == tier);
        reason.map_or(Ok(()), |(_, error)| Err(error.clone()))
    }

    /// Fails if jobs do not get the data pack.
    pub fn has_data_pack(&self) -> Result<()> {
        if self.scheduler.data_pack().state() == DataPackState::Ready {
            return Ok(());
        }
        Err(Error::unsupported("wasm lacks the data pack; `rung setup --data-pack` builds it"))
    }

    pub fn emulates(&self, tier: TierName) -> bool {
        tier == TierName::Vm && self.has(tier).is_ok() && self.scheduler.check_kvm().is_err()
    }

    /// Records the last word of the first line that `command` prints.
    pub fn note_version(&self, name: &str, mut command: Command) {
        let stdout = command.output().map(|output| output.stdout).unwrap_or_default();
        let text = String::from_utf8_lossy(&stdout);
        let version = text.lines().next().and_then(|line| line.split_whitespace().last());
        self.versions.borrow_mut().extend(version.map(|version| (name.into(), version.into())));
    }

    pub fn rung(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(self.rung);
        command.args(arguments);
        command
    }

    /// Starts a private `rung serve`.
    pub async fn server(&self) -> Result<Server> {
        Server::start(self.rung).await
    }

    /// Returns a runner of `python3 -c`, on the host's Python.
    pub fn host_python(&self, code: &str) -> Runner {
        let mut command = Command::new(&self.python.path);
        command.args(["-c", code]);
        Runner::process(command)
    }

    /// Returns a command for the image's Python, unsandboxed, in the scratch folder.
    pub fn bare(&self, arguments: &[&str]) -> Result<Command> {
        let mut command = self.image.clone()?.python(arguments);
        command.current_dir(self.scratch.path());
        Ok(command)
    }

    pub fn unsandboxed(&self, code: &str) -> Result<Runner> {
        self.bare(&["-c", code]).map(Runner::process)
    }

    pub fn fresh(&self, job: Job, tier: TierName) -> Result<Runner> {
        self.has(tier).map(|()| Runner::sandbox(self.scheduler, job, tier))
    }

    pub async fn session(&self, tier: TierName) -> Result<Rc<Mutex<Session>>> {
        self.has(tier)?;
        let (session, _) = runner::open(self.scheduler, &session_job(tier), tier, "").await?;
        Ok(Rc::new(Mutex::new(session)))
    }

    /// Returns a template that is built once and kept under the cache, apart from the user's own.
    pub async fn template(&self, name: &str, blueprint: &Blueprint) -> Result<Template> {
        let data = Data::at(self.scheduler.store().root().join("bench"))?;
        if Template::blueprint_of(&data, name).is_ok_and(|stored| stored == *blueprint)
            && let Ok(template) = Template::open(&data, name)
        {
            return Ok(template);
        }
        self.has(TierName::Vm).map_err(|reason| {
            Error::unsupported(format!("building a template needs the VM: {}", reason.message))
        })?;
        (self.step)(&format!("building the template {name}, once"));
        let slot = data.claim(Data::TEMPLATE, name)?;
        self.scheduler.build_template(&slot, blueprint, &Policy::default(), &mut drop).await?;
        Template::open(&data, name)
    }

    /// Has the subjects take turns. Every other round goes backwards, so that none always follows
    /// the same one.
    pub async fn take_turns(&self, title: &str, rounds: usize, mut subjects: Vec<&mut Subject>) {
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

    /// Returns the rounds for the groups whose every run is long.
    pub fn fewer_rounds(&self) -> usize {
        self.plan.rounds.div_ceil(2)
    }

    /// Returns the times of subjects that each name the one that they are compared with.
    pub async fn time(
        &self,
        (id, title): (&str, &str),
        rounds: usize,
        mut subjects: Vec<Subject>,
    ) -> Table {
        self.take_turns(id, rounds, subjects.iter_mut().collect()).await;
        Table::new(id, title, MS, subjects.into_iter().map(Subject::finish).collect())
    }
}
