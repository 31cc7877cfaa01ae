//! Handing work that needs a Linux tier over to another cluster worker.

use rung_tiers::{CommandHint, Continuation, Error, Job, Result, Status};

use crate::Scheduler;
use crate::placement::Start;

/// The reason why work that is pinned to a Linux tier needs one.
pub(crate) const PINNED_TO_LINUX: &str = "the job's tier is native";

/// Where work that needs a Linux tier runs.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum LinuxPlacement {
    /// On this scheduler.
    #[default]
    Local,
    /// On another scheduler, to which the caller takes the [`Handover`].
    Remote,
    /// Nowhere just now, so the work is unsupported.
    Unavailable,
}

/// Work that was done here, or else what another cluster worker needs to do it.
#[derive(Debug)]
#[must_use]
#[expect(clippy::large_enum_variant, reason = "`T` is mostly an outcome, which is larger")]
pub enum Placed<T> {
    /// The work ran, or may run, on this scheduler.
    Here(T),
    /// The work needs a [remote](LinuxPlacement::Remote) Linux tier.
    HandedOver(Handover),
}

/// Work that another cluster worker must go on with.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Handover {
    /// Why the work needs Linux.
    pub reason: String,
    /// The attempt that the work made here, if it made one.
    pub continuation: Option<Continuation>,
}

/// What becomes of work whose Linux tier is remote.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum OnHandover {
    /// The caller gets a [`Handover`].
    Return,
    /// The caller could do nothing with a [`Handover`], so the work is unsupported.
    Refuse,
}

impl<T> Placed<T> {
    /// Turns a hand-over into an error with [`Status::HandedOver`], for a request that is simply
    /// made again on another worker.
    pub fn into_result(self) -> Result<T> {
        match self {
            Self::Here(value) => Ok(value),
            Self::HandedOver(handover) => Err(handover.to_error()),
        }
    }
}

impl Handover {
    /// Returns the hand-over of work that has made no attempt.
    pub(crate) fn new(reason: &str) -> Self {
        Self { reason: reason.into(), continuation: None }
    }

    pub(crate) fn to_error(&self) -> Error {
        Error::new(Status::HandedOver, &self.reason)
    }
}

impl Scheduler {
    /// Sets where work that needs a Linux tier runs, from the next climb on.
    pub fn set_linux_placement(&self, placement: LinuxPlacement) {
        *self.linux_placement.lock() = placement;
    }

    /// Returns where work runs that needs Linux for this `reason`, or fails if it can run nowhere.
    pub fn check_linux(&self, reason: &str) -> Result<Placed<()>> {
        match *self.linux_placement.lock() {
            LinuxPlacement::Local if self.tiers.all_lower().count() == self.tiers.all().len() => {
                let message = format!("{reason}, and this rung was built without the Linux tiers");
                Err(Error::unsupported(message))
            }
            LinuxPlacement::Local => Ok(Placed::Here(())),
            LinuxPlacement::Remote => Ok(Placed::HandedOver(Handover::new(reason))),
            LinuxPlacement::Unavailable => {
                let message = format!("{reason}, and no worker has a VM");
                Err(Error::unsupported(message).hint(CommandHint::StartLinuxWorker))
            }
        }
    }

    /// Does as [`check_linux`](Self::check_linux) does for a job that needs Linux whatever its code
    /// is, if only to install its packages. Any other job starts here.
    pub fn check_start(&self, job: &Job) -> Result<Placed<()>> {
        let ladder = self.tiers.ladder_of(job);
        match &ladder.start {
            Start::Linux => self.check_linux(PINNED_TO_LINUX),
            _ if job.needs_install() => {
                self.check_linux(&format!("installing {} needs Linux", job.packages))
            }
            Start::Climb(unmet) if ladder.may_climb() => self.check_linux(&unmet.reason),
            Start::Climb(_) | Start::Lower(_) => Ok(Placed::Here(())),
        }
    }
}
