//! The Landlock layer: everything that the kernel can restrict is denied, but for the grants.

use std::io;
use std::os::fd::OwnedFd;

use landlock::{
    ABI, Access, AccessFs, AccessNet, BitFlags, LandlockStatus, PathBeneath, RestrictionStatus,
    Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetError, RulesetStatus, Scope,
};
use rustix::fs::{Mode, OFlags};

use crate::error::{Result, Step};
use crate::profile::Grant;

/// The newest Landlock ABI that this module was written for. An older kernel enforces the part that
/// it knows.
const NEWEST: ABI = ABI::V10;

pub(crate) fn apply(grants: &[Grant]) -> Result<()> {
    let mut rules = Vec::new();
    for grant in grants {
        let file = rustix::fs::open(&grant.path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())
            .step_on("open", &grant.path)?;
        let mut access = BitFlags::from(AccessFs::ReadFile);
        if grant.is_folder {
            access |= AccessFs::ReadDir;
        }
        if grant.executable {
            access |= AccessFs::Execute;
        }
        rules.push(PathBeneath::new(file, access));
    }
    restrict(rules).map_err(io::Error::other).and_then(enforced).step("apply Landlock")
}

/// Checks that the agent can apply Landlock to a job's programs. It cannot be applied to the agent
/// itself, which has to mount.
pub(crate) fn check_for_programs() -> Result<()> {
    const VERSION: libc::c_long = 1;
    // SAFETY: with these arguments the call only returns Landlock's version.
    let cause = match unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0, 0, VERSION) } {
        2.. => return Ok(()),
        1 => "before Linux 5.19 it forbids moving a file to another folder",
        _ => "the kernel lacks it, it is not in the `lsm=` list, or a container hides it",
    };
    Err(io::Error::other(cause)).step("apply Landlock")
}

fn restrict(rules: Vec<PathBeneath<OwnedFd>>) -> Result<RestrictionStatus, RulesetError> {
    Ruleset::default()
        .handle_access(AccessFs::from_all(NEWEST))?
        .handle_access(AccessNet::from_all(NEWEST))?
        .scope(Scope::from_all(NEWEST))?
        .create()?
        .add_rules(rules.into_iter().map(Ok::<_, RulesetError>))?
        .restrict_self()
}

fn enforced(status: RestrictionStatus) -> io::Result<()> {
    if status.ruleset != RulesetStatus::NotEnforced {
        return Ok(());
    }
    Err(io::Error::other(match status.landlock {
        LandlockStatus::NotEnabled => "it is not in the kernel's `lsm=` list",
        _ => "the kernel lacks it, or a container hides it",
    }))
}
