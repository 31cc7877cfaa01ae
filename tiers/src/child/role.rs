//! The child's side: becoming one of rung's child processes, and entering the jail.

use std::env;
use std::ffi::{CStr, OsString};
use std::os::unix::net::UnixStream;

use rung_jail::Profile;
use rustix::process::{Resource, Rlimit, setrlimit};

use crate::{Result, javascript};

/// The first argument of every child process. The second is its role's name.
pub(super) const MARKER: &str = "--rung-child";

/// A kind of child process. Each tier's crate lists its own for [`run_child`].
#[derive(Debug, Clone, Copy)]
pub struct Role {
    /// The argument that selects the role, which is also the process's name in `ps`.
    pub name: &'static CStr,
    /// What error messages call the process.
    pub title: &'static str,
    /// The process's entry point, which is given the remaining arguments.
    pub main: fn(Vec<OsString>) -> Result<()>,
    /// Whether the process starts others. If so, it must first read a byte from its channel, which
    /// says that it is in its cgroup, and it must end them when it gets `SIGTERM`.
    pub forks: bool,
}

impl Role {
    /// Describes a child that starts no processes.
    pub const fn new(
        name: &'static CStr,
        title: &'static str,
        main: fn(Vec<OsString>) -> Result<()>,
    ) -> Self {
        Self { name, title, main, forks: false }
    }

    /// Marks the child as one that [starts processes](Self::forks).
    #[must_use]
    pub const fn forking(self) -> Self {
        Self { forks: true, ..self }
    }
}

/// Enters a jail, only to show that it can.
pub(super) const PROBE: Role = Role::new(c"rung-probe", "the jail's probe", |_| {
    let [parent] = rung_jail::inherit()?;
    enter_jail(&parent.into(), &Profile::monitor(&[]))
});

/// If this process was started as one of rung's children, runs its role and never returns.
/// `tier_roles` has the roles of each tier's crate.
pub fn run_child(tier_roles: &[&[Role]]) {
    let mut arguments = env::args_os().skip(1);
    if arguments.next().is_none_or(|first| first != MARKER) {
        return;
    }
    let name = arguments.next().unwrap_or_default();
    let mut roles =
        tier_roles.iter().copied().flatten().copied().chain([PROBE, javascript::PARSER]);
    let result = match roles.find(|role| role.name.to_bytes() == name.as_encoded_bytes()) {
        Some(role) => {
            let _ = rustix::thread::set_name(role.name);
            (role.main)(arguments.collect())
        }
        None => Err(rung_jail::Error::NotAChild.into()),
    };
    if let Err(error) = &result {
        eprintln!("{error}");
    }
    std::process::exit(result.is_err().into());
}

/// In a child: enters the jail, and tells the parent how that went.
pub fn enter_jail(parent: &UnixStream, profile: &Profile) -> Result<()> {
    let entered = rung_jail::enter(profile);
    rung_jail::write_report(parent, &entered)?;
    entered?;
    Ok(())
}

/// In a child: caps its private memory, for hosts that give it no cgroup.
pub fn limit_memory(bytes: u64) {
    let _ = setrlimit(Resource::Data, Rlimit { current: Some(bytes), maximum: Some(bytes) });
}
