//! The most downloaded packages of pip and of npm.
//!
//! Each list has bare names in their normal form, the most downloaded first. `docs/gateway.md` says
//! how they were chosen.

use std::collections::HashSet;
use std::sync::LazyLock;

use crate::ecosystem::Ecosystem;

static PIP: LazyLock<HashSet<&str>> = LazyLock::new(|| names(Ecosystem::Pip).collect());
static NPM: LazyLock<HashSet<&str>> = LazyLock::new(|| names(Ecosystem::Npm).collect());

/// Returns the well-known names, the most downloaded first. Debian vets its own, so apt has no
/// list.
pub(super) fn names(ecosystem: Ecosystem) -> impl Iterator<Item = &'static str> {
    let list = match ecosystem {
        Ecosystem::Pip => include_str!("pip.txt"),
        Ecosystem::Npm => include_str!("npm.txt"),
        Ecosystem::Apt => "",
    };
    list.split_ascii_whitespace()
}

/// Whether a name, in its normal form, is on its ecosystem's list.
pub(crate) fn is_well_known(ecosystem: Ecosystem, name: &str) -> bool {
    match ecosystem {
        Ecosystem::Pip => PIP.contains(name),
        Ecosystem::Npm => NPM.contains(name),
        Ecosystem::Apt => false,
    }
}
