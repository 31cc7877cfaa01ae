//! The operator's choice of where rung makes cgroups.

use std::path::PathBuf;

pub(super) const VARIABLE: &str = "RUNG_CGROUP";

/// The cgroup under which rung makes one for each child.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum CgroupRoot {
    /// Use the cgroup that the host has delegated to this process, if there is one.
    #[default]
    Discover,
    /// Make no cgroups.
    Off,
    /// Use this folder, an absolute path in `/sys/fs/cgroup`.
    Folder(PathBuf),
}

impl CgroupRoot {
    /// Reads the environment variable `RUNG_CGROUP`, which holds `off` or a folder.
    pub fn from_env() -> Self {
        match std::env::var_os(VARIABLE) {
            Some(value) if value == "off" => Self::Off,
            Some(value) if !value.is_empty() => Self::Folder(value.into()),
            _ => Self::Discover,
        }
    }
}
