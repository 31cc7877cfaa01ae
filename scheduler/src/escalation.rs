//! The escalation loop, which takes every script, cell and command to a tier that can run it.

use async_trait::async_trait;
use rung_tiers::{
    Continuation, EffectLog, Error, Hint, Need, Rerun, Result, Tier, UnmetNeed, When,
};
use tracing::{Instrument, debug, info_span};

use crate::attempt::{Attempts, step};
use crate::handover::{Handover, PINNED_TO_LINUX};
use crate::placement::{Ladder, Start};
use crate::{Placed, Scheduler};

/// Says whether a tier supports a need.
pub(crate) type Supports<'a> = &'a dyn Fn(&Need) -> bool;

/// A piece of work, as the escalation loop sees it.
#[async_trait]
pub(crate) trait Placeable: Send {
    /// Whether the work's state is already in Linux, so that it cannot run anywhere else.
    fn is_in_linux(&self) -> bool {
        false
    }

    /// Whether the work has no state from before, so that it can be run again in an
    /// [upgraded](Tier::upgrade) sandbox of the same tier.
    fn can_start_over(&self) -> bool {
        false
    }

    /// Returns what the work's source plainly needs that a tier does not support.
    fn source_need(&self, _supports: Supports<'_>) -> Option<UnmetNeed> {
        None
    }

    /// Returns further Python modules that a Linux sandbox, if one is started for the work, should
    /// have ready.
    fn expected_imports(&self) -> Vec<String> {
        Vec::new()
    }

    /// Runs the work on one tier. An attempt that is abandoned must leave no trace in the files.
    async fn attempt(&mut self, rung: Rung<'_>, attempts: &mut Attempts<'_>) -> Result<Attempted>;

    /// Moves the work's state to `linux`. After an error the state is where it was.
    async fn climb(&mut self, _linux: &dyn Tier, _attempts: &mut Attempts<'_>) -> Result<()> {
        Ok(())
    }
}

/// The tier of one attempt.
#[derive(Clone, Copy)]
pub(crate) enum Rung<'a> {
    Lower { tier: &'a dyn Tier, may_climb: bool },
    Linux(&'a dyn Tier),
}

/// How an attempt ended.
pub(crate) enum Attempted {
    /// The work ran to its end, and the outcome says how that went.
    Finished,
    /// The work met a need, after it had these effects.
    Abandoned(UnmetNeed, EffectLog),
}

/// What the loop does next.
enum Next<'a> {
    /// Looks for needs that are known beforehand, and gets the packages ready for this tier.
    Prepare(&'a dyn Tier),
    /// Makes an attempt on this tier, which sees the effects of any before it again.
    RunLower(&'a dyn Tier, Option<EffectLog>),
    /// Finds out whether, and on which host, the work may climb. An abandoned attempt has effects.
    Escalate(UnmetNeed, Option<EffectLog>),
    /// Moves the work's state to Linux.
    Climb(Option<EffectLog>),
    /// Makes the last attempt, which sees the effects of the one before it again.
    RunLinux(Option<EffectLog>),
}

impl Rung<'_> {
    pub fn tier(&self) -> &dyn Tier {
        match *self {
            Self::Lower { tier, .. } | Self::Linux(tier) => tier,
        }
    }

    /// Whether another attempt may follow this one.
    pub fn may_climb(&self) -> bool {
        matches!(self, Self::Lower { may_climb: true, .. })
    }
}

impl Scheduler {
    /// Takes `work` up its ladder until a tier sees it to its end. `continuation` is an attempt that
    /// another cluster worker has made.
    pub(crate) async fn escalate(
        &self,
        work: &mut dyn Placeable,
        ladder: &Ladder<'_>,
        continuation: Option<&Continuation>,
        attempts: &mut Attempts<'_>,
    ) -> Result<Placed<()>> {
        let taken_over = continuation.map(|earlier| attempts.take_over(earlier));
        let mut next = match &ladder.start {
            start if work.is_in_linux() || matches!(start, Start::Linux) => {
                attempts.expected_imports.extend(work.expected_imports());
                Next::RunLinux(taken_over)
            }
            Start::Climb(unmet) if taken_over.is_none() => Next::Escalate(unmet.clone(), None),
            Start::Lower(tier) if taken_over.is_none() => Next::Prepare(*tier),
            _ => Next::Climb(taken_over),
        };
        loop {
            next = match next {
                Next::Prepare(tier) => {
                    // For work that may not climb, what the source only seems to need is left to run time.
                    let supports = |need: &Need| tier.supports_under(need, attempts.settings);
                    let source_need = || work.source_need(&supports);
                    let mut unmet = ladder.may_climb().then(source_need).flatten();
                    if unmet.is_none() {
                        if let Placed::HandedOver(handover) = self.check_install(attempts)? {
                            return Ok(Placed::HandedOver(handover));
                        }
                        unmet = self.prepare_packages(tier, ladder, attempts).await?;
                    }
                    unmet.map_or(Next::RunLower(tier, None), |unmet| Next::Escalate(unmet, None))
                }
                Next::RunLower(tier, earlier) => {
                    if let Some(earlier) = &earlier {
                        attempts.prepare_rerun(earlier.clone())?;
                    }
                    attempts.streams.begin_attempt(self.rerun(work, ladder));
                    let rung = Rung::Lower { tier, may_climb: ladder.may_climb() };
                    let Attempted::Abandoned(unmet, mut effects) =
                        attempt(work, rung, attempts).await?
                    else {
                        return Ok(Placed::Here(()));
                    };
                    if let Some(earlier) = earlier {
                        effects.add_unrepeated(earlier);
                    }
                    attempts.streams.rewind_input(&effects)?;
                    attempts.check_interrupts()?;
                    let job_context = &attempts.streams.job_context;
                    if work.can_start_over()
                        && tier.upgrade(&unmet.need, attempts.settings, job_context).await?
                    {
                        debug!(reason = unmet.reason, "the work starts over on the same tier");
                        Next::RunLower(tier, Some(effects))
                    } else {
                        Next::Escalate(unmet, Some(effects))
                    }
                }
                Next::Escalate(UnmetNeed { need, reason }, effects) => {
                    debug!(?need, reason, "the work needs a Linux tier");
                    attempts.remedy = remedy(work, ladder, &need);
                    ladder.check_climb(&reason)?;
                    if let Placed::HandedOver(_) = self.check_linux(&reason)? {
                        let continuation = effects.map(|seen| attempts.hand_over(&reason, seen));
                        return Ok(Placed::HandedOver(Handover { reason, continuation }));
                    }
                    let when = if effects.is_some() { When::During } else { When::Before };
                    attempts.note_climb(when, reason);
                    if let Need::Package(name) = need {
                        attempts.expected_imports.push(name);
                    }
                    Next::Climb(effects)
                }
                Next::Climb(effects) => {
                    let linux = self.tiers.named(ladder.linux)?;
                    attempts.expected_imports.extend(work.expected_imports());
                    work.climb(linux, attempts).instrument(attempt_span(linux)).await?;
                    Next::RunLinux(effects)
                }
                Next::RunLinux(effects) => {
                    if let Placed::HandedOver(handover) = self.check_linux(PINNED_TO_LINUX)? {
                        return Ok(Placed::HandedOver(handover));
                    }
                    let rung = Rung::Linux(self.tiers.named(ladder.linux)?);
                    if let Some(effects) = effects {
                        attempts.prepare_rerun(effects)?;
                    }
                    attempts.streams.begin_attempt(Rerun::Never);
                    attempts.streams.stdin.stop_recording();
                    return match attempt(work, rung, attempts).await? {
                        Attempted::Finished => Ok(Placed::Here(())),
                        Attempted::Abandoned(unmet, _) => Err(Error::failed(unmet.reason)),
                    };
                }
            };
        }
    }

    /// Returns where an attempt on a lower tier would be made again.
    fn rerun(&self, work: &dyn Placeable, ladder: &Ladder<'_>) -> Rerun {
        if ladder.may_climb() && self.check_linux("").is_ok() {
            Rerun::InLinux
        } else if work.can_start_over() {
            Rerun::OnSameTier
        } else {
            Rerun::Never
        }
    }

    /// Returns where the work's packages can be installed.
    fn check_install(&self, attempts: &Attempts<'_>) -> Result<Placed<()>> {
        let packages = &attempts.settings.packages;
        if !attempts.settings.needs_install() {
            return Ok(Placed::Here(()));
        }
        self.check_linux(&format!("installing {packages} needs Linux"))
    }

    /// Gets the work's packages ready for a lower tier, and returns any need that they turn out to have.
    async fn prepare_packages(
        &self,
        tier: &dyn Tier,
        ladder: &Ladder<'_>,
        attempts: &mut Attempts<'_>,
    ) -> Result<Option<UnmetNeed>> {
        attempts.streams.warn();
        let settings = attempts.settings;
        if settings.packages.is_empty() && settings.template.is_none() {
            return Ok(None);
        }
        let installer = self.tiers.named(ladder.linux).ok().and_then(|linux| linux.installer());
        let settings = attempts.expecting_imports(settings);
        let preparing = tier.prepare_packages(&settings, installer, &mut attempts.streams);
        async { step(info_span!("install"), preparing).await }.instrument(attempt_span(tier)).await
    }
}

/// Returns what would let the work's first tier meet `need`, unless the source has other needs too.
fn remedy(work: &dyn Placeable, ladder: &Ladder<'_>, need: &Need) -> Option<Hint> {
    let Start::Lower(tier) = ladder.start else { return None };
    let remedy = tier.remedy(need)?;
    let would_support = |need: &Need| tier.supports(need) || tier.remedy(need).is_some();
    work.source_need(&would_support).is_none().then_some(remedy)
}

async fn attempt(
    work: &mut dyn Placeable,
    rung: Rung<'_>,
    attempts: &mut Attempts<'_>,
) -> Result<Attempted> {
    work.attempt(rung, attempts).instrument(attempt_span(rung.tier())).await
}

fn attempt_span(tier: &dyn Tier) -> tracing::Span {
    info_span!("attempt", tier = tier.name().as_str())
}
