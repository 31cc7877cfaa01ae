//! The user and group ids of an enclosure's processes, inside it and on the host.

use std::{fs, io};

use rustix::process::{Gid, Uid, getegid, geteuid};
use rustix::thread::{
    CapabilitySet, CapabilitySets, UnshareFlags, capabilities, set_capabilities, set_thread_groups,
    set_thread_res_gid, set_thread_res_uid,
};

use crate::error::{Result, Step};
use crate::namespaces::{check_apparmor, unshare};

/// The host id that an enclosure gets when rung runs as root. Debian reserves it and assigns it to
/// no one.
const UNPRIVILEGED_ID: u32 = 65533;

/// The capabilities that the agent keeps: for mounting, for an overlay's own work, for loopback,
/// and for watching programs. Having more than a program also keeps that program from tracing the
/// agent, whose user it shares.
pub(super) const AGENTS_CAPABILITIES: CapabilitySet = CapabilitySet::SYS_ADMIN
    .union(CapabilitySet::SYS_CHROOT)
    .union(CapabilitySet::CHOWN)
    .union(CapabilitySet::DAC_OVERRIDE)
    .union(CapabilitySet::FOWNER)
    .union(CapabilitySet::NET_ADMIN)
    .union(CapabilitySet::SYS_PTRACE);

/// Returns the user and group id that an enclosure has on the host, if that is not this process's.
/// That id must own the enclosure's root.
///
/// An enclosure never runs as root: even without capabilities root may write to `/proc/sys`, and it
/// is exempt from the limit on processes.
pub fn stand_in() -> Option<u32> {
    geteuid().is_root().then_some(UNPRIVILEGED_ID)
}

/// Makes a user namespace whose one id is `user`.
pub(super) fn enter_user_namespace(user: u32) -> Result<()> {
    match stand_in() {
        Some(id) => act_as(id).step("change from root to the user 65533")?,
        None => check_apparmor()?,
    }
    let outer_user = geteuid().as_raw();
    let outer_group = getegid().as_raw();
    unshare(UnshareFlags::NEWUSER).step("create a user namespace")?;
    for (path, text) in [
        ("/proc/self/setgroups", "deny".to_owned()),
        ("/proc/self/uid_map", format!("{user} {outer_user} 1")),
        ("/proc/self/gid_map", format!("{user} {outer_group} 1")),
    ] {
        fs::write(path, text).step_on("write", path)?;
    }
    Ok(())
}

/// Changes the ids that a new namespace can map, and leaves root's for opening files.
fn act_as(id: u32) -> io::Result<()> {
    let user = Uid::from_raw(id);
    let group = Gid::from_raw(id);
    set_thread_groups(&[])?;
    set_thread_res_gid(group, group, group)?;
    set_thread_res_uid(user, user, Uid::ROOT)?;
    // SAFETY: the call takes an integer. It reports no failure, which would show as a refused file.
    unsafe { libc::setfsuid(0) };
    // Some hosts let only a capable process make a user namespace.
    let sets = capabilities(None)?;
    Ok(set_capabilities(None, CapabilitySets { effective: sets.permitted, ..sets })?)
}

/// Drops every id but the namespace's own.
pub(super) fn become_user(user: u32) -> Result<()> {
    let user = Uid::from_raw(user);
    set_thread_res_uid(user, user, user).step("become the sandbox's user")
}
