//! What takes the place of the Linux tiers in a build without the feature `linux`.

#![expect(clippy::unused_async, reason = "the signatures are those of a build with the feature")]

use std::path::PathBuf;
use std::sync::Arc;

use rung_store::{Slot, Store};
use rung_tiers::{Blueprint, Ecosystem, Error, Event, Policy, Result, Role, Tier, TierServices};

use crate::Scheduler;

pub(crate) const ROLES: &[Role] = &[];

/// The shell script that installs Debian packages in a Linux sandbox.
pub const APT_SCRIPT: &str = include_str!("../../../tiers/linux/src/install/apt.sh");
/// The shell script that installs npm packages in a Linux sandbox.
pub const NPM_SCRIPT: &str = include_str!("../../../tiers/linux/src/install/npm.sh");

#[derive(Clone, Default)]
pub(crate) struct LinuxTiers;

impl LinuxTiers {
    pub fn add_to(_tiers: &mut [Arc<dyn Tier>], _services: &TierServices) -> Self {
        Self
    }

    pub fn kernel_names(_store: &Store) -> Option<[String; 2]> {
        None
    }

    pub fn root_disk(_store: &Store) -> Option<PathBuf> {
        None
    }

    fn refuse<T>(&self) -> Result<T> {
        Err(Error::unsupported("this rung was built without the Linux tiers"))
    }
}

impl Scheduler {
    /// Fails, since this build has no VM tier.
    pub fn check_kvm(&self) -> Result<()> {
        self.builtin_linux.refuse()
    }

    /// Fails, since this build has no VM tier.
    pub async fn make_snapshot(&self) -> Result<()> {
        self.builtin_linux.refuse()
    }

    /// Fails, since this build has no tier that installs packages.
    pub async fn check_index(&self, _ecosystem: Ecosystem) -> Result<String> {
        self.builtin_linux.refuse()
    }

    /// Fails, since this build has no VM tier.
    pub async fn build_template(
        &self,
        _slot: &Slot,
        _blueprint: &Blueprint,
        _policy: &Policy,
        _events: &mut (dyn FnMut(Event) + Send),
    ) -> Result<()> {
        self.builtin_linux.refuse()
    }
}
