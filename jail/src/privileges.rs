//! The part of the jail that every kernel provides: no capabilities, no way to gain any, no cores.

use rustix::process::{DumpableBehavior, Resource, Rlimit};
use rustix::thread::{CapabilitySet, CapabilitySets};

use crate::error::{Result, Step};

pub(crate) fn drop_all() -> Result<()> {
    keep_only(CapabilitySet::empty())?;
    forbid_cores()?;
    rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable).step("forbid core dumps")
}

/// Drops every capability but `kept`, which also survive an `exec`.
pub(crate) fn keep_only(kept: CapabilitySet) -> Result<()> {
    // This also keeps root from getting its capabilities back at `exec`.
    rustix::thread::set_no_new_privs(true).step("set no_new_privs")?;
    let sets = CapabilitySets { effective: kept, permitted: kept, inheritable: kept };
    rustix::thread::set_capabilities(None, sets).step("drop capabilities")?;
    let pass_on = |one| rustix::thread::configure_capability_in_ambient_set(one, true);
    kept.iter().try_for_each(pass_on).step("keep a capability across exec")
}

pub(crate) fn forbid_cores() -> Result<()> {
    // `exec` makes a process dumpable again, so the limit is needed too. One byte is too small for
    // a core file, and is the only limit that also stops a core from being piped to a handler.
    let ceiling = rustix::process::getrlimit(Resource::Core).maximum;
    let limit = Some(ceiling.map_or(1, |ceiling| ceiling.min(1)));
    rustix::process::setrlimit(Resource::Core, Rlimit { current: limit, maximum: limit })
        .step("limit core dumps")
}
