//! Where jobs get a native tier: on this host, or on another that they are handed to.

use std::sync::PoisonError;

use rung_tiers::{Error, Job, Result, Status, TierName};

use crate::Scheduler;
use crate::route::beyond_wasm;

/// Where a job that needs more than wasm runs.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Linux {
    /// On this scheduler.
    #[default]
    Here,
    /// On another. It ends here as [`Status::HandedOver`], and its outcome has any attempt that it made.
    Elsewhere,
    /// There is no such scheduler just now, so it is unsupported.
    Nowhere,
}

impl Scheduler {
    /// Holds from the next climb on.
    pub fn set_linux(&self, place: Linux) {
        *self.linux.lock().unwrap_or_else(PoisonError::into_inner) = place;
    }

    /// Refuses or hands over what needs Linux for this `reason`, unless that is here.
    pub fn check_linux(&self, reason: &str) -> Result<()> {
        match *self.linux.lock().unwrap_or_else(PoisonError::into_inner) {
            Linux::Here => Ok(()),
            Linux::Elsewhere => Err(Error { status: Status::HandedOver, ..Error::denied(reason) }),
            Linux::Nowhere => Err(Error::unsupported(format!("{reason}, and no worker has a VM"))
                .hint("start `rung worker` on a host with KVM")),
        }
    }

    /// The same for a job that needs Linux whatever its code does, if only to install.
    pub fn check_start(&self, job: &Job) -> Result<()> {
        let need = match job.tier {
            Some(tier) if tier != TierName::Wasm => Some("the job's tier is native".into()),
            _ if !job.packages.is_empty() => {
                Some(format!("installing {} needs Linux", job.packages))
            }
            None => beyond_wasm(job),
            Some(_) => None,
        };
        need.map_or(Ok(()), |reason| self.check_linux(&reason))
    }
}
