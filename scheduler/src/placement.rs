//! Which tiers a piece of work may use, and which of them it starts on.

use std::sync::Arc;

use rung_tiers::{
    Error, Hint, Job, JobSettings, Language, Need, Result, SavedSandbox, Tier, TierName, UnmetNeed,
};

use crate::{Scheduler, languages};

/// A scheduler's tiers, in the order in which they are tried.
#[derive(Clone)]
pub(crate) struct Tiers(Arc<[Arc<dyn Tier>]>);

/// The tiers that are open to one piece of work.
pub(crate) struct Ladder<'a> {
    pub start: Start<'a>,
    /// The Linux tier that the work runs on, if it gets that far.
    pub linux: TierName,
    ceiling: Option<Ceiling>,
}

/// Where work starts, as far as that can be told without looking at its code.
pub(crate) enum Start<'a> {
    /// On this lower tier.
    Lower(&'a dyn Tier),
    /// With a climb, because of this need.
    Climb(UnmetNeed),
    /// On the Linux tier that it is pinned to.
    Linux,
}

/// Why work may not climb.
#[derive(Clone, Copy)]
enum Ceiling {
    Pinned,
    Language,
}

/// Where a job starts, unless it is pinned to a tier.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Route {
    /// The tier.
    pub tier: TierName,
    /// Why, for people.
    pub reason: String,
}

impl Tiers {
    pub fn new(tiers: Vec<Arc<dyn Tier>>) -> Self {
        Self(tiers.into())
    }

    pub fn all(&self) -> &[Arc<dyn Tier>] {
        &self.0
    }

    pub fn all_lower(&self) -> impl Iterator<Item = &dyn Tier> {
        self.0.iter().map(|tier| &**tier).filter(|tier| !tier.is_linux())
    }

    /// Returns the lower tier that runs `language`.
    pub fn lower(&self, language: Language) -> Option<&dyn Tier> {
        self.all_lower().find(|tier| tier.runs(language))
    }

    /// Whether `name` is that of a Linux tier, which this scheduler need not have.
    pub fn is_linux(&self, name: TierName) -> bool {
        self.all_lower().all(|tier| tier.name() != name)
    }

    /// Returns the first tier of this name.
    pub fn named(&self, name: TierName) -> Result<&dyn Tier> {
        let tier = self.0.iter().find(|tier| tier.name() == name);
        let missing = || format!("this rung was built without the {} tier", name.as_str());
        tier.map(|tier| &**tier).ok_or_else(|| Error::unsupported(missing()))
    }

    /// Returns the tier that can restore a context's sandbox.
    pub fn restoring(&self, saved: &SavedSandbox, language: Language) -> Result<&dyn Tier> {
        let tier = self.lower(language).filter(|tier| tier.name() == saved.description.tier());
        tier.ok_or_else(|| Error::failed(format!("no tier can restore {}", language.long_name())))
    }

    /// Returns the Linux tier of work with these settings.
    pub fn linux_of(&self, settings: &JobSettings) -> TierName {
        settings.tier.filter(|pin| self.is_linux(*pin)).unwrap_or(settings.native)
    }

    /// Returns the ladder of work in `language`. `linux_need` is what such work needs whatever its
    /// code is, as a port needs a Linux kernel.
    pub fn ladder(
        &self,
        settings: &JobSettings,
        language: Language,
        linux_need: Option<UnmetNeed>,
    ) -> Ladder<'_> {
        let linux = self.linux_of(settings);
        if settings.tier == Some(linux) && self.is_linux(linux) {
            return Ladder { start: Start::Linux, linux, ceiling: None };
        }
        let ceiling = if languages::driver(language).climbs() {
            settings.tier.map(|_| Ceiling::Pinned)
        } else {
            Some(Ceiling::Language)
        };
        Ladder { start: self.start(settings, language, linux_need), linux, ceiling }
    }

    fn start(
        &self,
        settings: &JobSettings,
        language: Language,
        linux_need: Option<UnmetNeed>,
    ) -> Start<'_> {
        if let Some(lower) = self.lower(language) {
            let unmet = lower.unmet_need(settings).or(linux_need);
            return unmet.map_or(Start::Lower(lower), Start::Climb);
        }
        let unmet = installer_need(settings).or(linux_need).unwrap_or_else(|| {
            UnmetNeed::new(Need::Other, format!("{} needs Linux", language.long_name()))
        });
        Start::Climb(unmet)
    }

    /// Returns the ladder of a one-shot job.
    pub fn ladder_of(&self, job: &Job) -> Ladder<'_> {
        self.ladder(job, languages::of(&job.work), None)
    }
}

fn installer_need(settings: &JobSettings) -> Option<UnmetNeed> {
    let packages = &settings.packages;
    let reason = if settings.needs_install() {
        format!("installing {packages} needs {}", packages.installers().join(" and "))
    } else if settings.template.is_some() {
        "a template needs a VM".into()
    } else {
        return None;
    };
    Some(UnmetNeed::new(Need::Installer, reason))
}

impl Ladder<'_> {
    /// Returns the tier that the work starts on, unless its code has a need.
    pub fn first_tier(&self) -> TierName {
        match self.start {
            Start::Lower(tier) => tier.name(),
            Start::Climb(_) | Start::Linux => self.linux,
        }
    }

    pub fn may_climb(&self) -> bool {
        self.ceiling.is_none()
    }

    /// Refuses work that must climb for `reason`, and may not.
    pub fn check_climb(&self, reason: &str) -> Result<()> {
        match self.ceiling {
            None => Ok(()),
            Some(Ceiling::Pinned) => {
                let message = format!("{reason}, and the job may not leave its tier");
                Err(Error::unsupported(message).hint(Hint::UnpinTier))
            }
            Some(Ceiling::Language) => {
                Err(Error::unsupported(format!("{reason}, and such a job runs only in wasm")))
            }
        }
    }
}

impl Scheduler {
    /// Returns where a job would start if it were not pinned, from the request and from a parse of its
    /// source. It starts and builds nothing.
    pub fn route(&self, job: &Job) -> Route {
        let language = languages::of(&job.work);
        let driver = languages::driver(language);
        let lower = self.tiers.lower(language);
        let unmet = match self.tiers.start(job, language, None) {
            Start::Lower(tier) => {
                driver.job_need(job, &job.work.code().1, &|need| tier.supports_under(need, job))
            }
            Start::Climb(unmet) => Some(unmet),
            Start::Linux => None,
        };
        let tier = lower.map_or(job.native, |tier| tier.name());
        match unmet {
            Some(unmet) if driver.climbs() => Route { tier: job.native, reason: unmet.reason },
            None if job.needs_install() => {
                let packages = &job.packages;
                let reason = format!("if {packages} is pure Python, which only the install shows");
                Route { tier, reason }
            }
            _ => Route { tier, reason: driver.why_it_starts_low().into() },
        }
    }
}
