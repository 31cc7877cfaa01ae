//! The operator's settings. They are read from the environment once, at the edge, and passed down.

use std::env;
use std::ffi::OsString;
use std::fmt::Display;
use std::path::PathBuf;
use std::time::Duration;

use rung_jail::CgroupRoot;
use rung_store::Data;

use crate::{ByteSize, Error, Result, parse_duration};

/// The operator's settings for the tiers. The default depends on no environment variable.
#[derive(Clone)]
#[non_exhaustive]
pub struct Config {
    /// The size that rung keeps its cache under.
    pub cache_cap: ByteSize,
    /// Whether VMs are emulated even where KVM works.
    pub emulate: bool,
    /// Whether jobs get the data pack, and whether set-up builds it.
    pub uses_data_pack: bool,
    /// How long a WASI program may take to compile, if that is not the tier's default.
    pub compile_timeout: Option<Duration>,
    /// The folders in which the host's programs are looked up, in the form of `PATH`.
    pub program_path: OsString,
    /// Where the cgroups of child processes are made.
    pub cgroup_root: CgroupRoot,
    /// Where the package gateway and the proxy find their servers.
    pub egress: rung_egress::Settings,
    /// The data folder, or why there is none. Most jobs run without one.
    pub data: Result<Data>,
}

impl Default for Config {
    fn default() -> Self {
        let no_variables: [(OsString, OsString); 0] = [];
        Self {
            cache_cap: ByteSize::mib(16 << 10),
            emulate: false,
            uses_data_pack: true,
            compile_timeout: None,
            program_path: OsString::new(),
            cgroup_root: CgroupRoot::default(),
            egress: rung_egress::Settings::from_vars(no_variables),
            data: Err(Error::failed("no data folder is configured")),
        }
    }
}

impl Config {
    /// Reads the settings from this process's environment variables.
    pub fn from_env() -> Result<Self> {
        let cache_cap = parse_variable("RUNG_CACHE_MAX", str::parse::<ByteSize>)?;
        Ok(Self {
            cache_cap: cache_cap.unwrap_or_else(|| Self::default().cache_cap),
            emulate: env::var_os("RUNG_EMULATE").is_some_and(|value| value == "1"),
            uses_data_pack: parse_variable("RUNG_DATA_PACK", parse_switch)?.unwrap_or(true),
            compile_timeout: parse_variable("RUNG_COMPILE_TIMEOUT", parse_duration)?,
            program_path: env::var_os("PATH").unwrap_or_default(),
            cgroup_root: CgroupRoot::from_env(),
            egress: rung_egress::Settings::from_env(),
            data: Data::from_env().map_err(Error::from),
        })
    }

    /// Returns the data folder, or an error if there is none.
    pub fn data(&self) -> Result<&Data> {
        self.data.as_ref().map_err(Error::clone)
    }

    /// Finds an executable in the absolute folders of `program_path`, or else in `other_folders`.
    pub fn find_program(&self, name: &str, other_folders: &[&str]) -> Option<PathBuf> {
        let own_folders = env::split_paths(&self.program_path).filter(|path| path.is_absolute());
        let folders = env::join_paths(own_folders.chain(other_folders.iter().map(PathBuf::from)));
        which::which_in_global(name, Some(folders.ok()?)).ok()?.next()
    }
}

fn parse_switch(text: &str) -> std::result::Result<bool, &'static str> {
    match text {
        "0" => Ok(false),
        "1" => Ok(true),
        _ => Err("it must be 0 or 1"),
    }
}

/// Parses an environment variable, unless it is unset or empty.
fn parse_variable<T, E: Display>(
    name: &str,
    parse: impl FnOnce(&str) -> std::result::Result<T, E>,
) -> Result<Option<T>> {
    let Some(text) = env::var_os(name).filter(|text| !text.is_empty()) else { return Ok(None) };
    let value = parse(&text.to_string_lossy());
    value.map(Some).map_err(|why| Error::denied(format!("{name} is {text:?}: {why}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_is_never_found_in_a_relative_folder() {
        let config =
            Config { program_path: "../../../../../../../../bin".into(), ..Config::default() };
        assert_eq!(config.find_program("sh", &[]), None);
        assert_eq!(config.find_program("sh", &["/bin"]), Some("/bin/sh".into()));
    }
}
