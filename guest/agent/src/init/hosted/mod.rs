//! Process 1 where there is no machine to boot: in namespaces of the host's kernel, or in gVisor.
//!
//! The agent is this very process, since no signal from inside a PID namespace can stop its first
//! process. It starts in the read-only image, with the cell runner in `/opt/files`, the channel as
//! standard input, and a layer's archive as standard output.

pub mod landlock;
mod layer;
mod no_root;
mod root;

use std::os::fd::RawFd;
use std::os::unix::fs::lchown;
use std::path::Path;
use std::sync::OnceLock;
use std::{env, process, thread};

use rung_wire::layout::USER_ID;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

pub use self::layer::pack as pack_layer;
use super::{exit_with_error, report_panics, system};
use crate::error::{Doing, Error, Result};
use crate::program::proc_watch;
use crate::workspace;

/// Where code that was written for hosted notebooks keeps its files.
const DATA_FOLDER: &str = "/mnt/data";

static SETTINGS: OnceLock<Settings> = OnceLock::new();

/// Whose system calls these are.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Kernel {
    /// The host's. There is only one user, and the agent differs from a job by its capabilities.
    #[default]
    Host,
    /// gVisor's. The agent is root, as in a VM.
    Gvisor,
}

/// What must be known before the channel opens. The host returns each as an argument.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Settings {
    pub kernel: Kernel,
    /// The bytes that may be written outside the workspace.
    disk: u64,
    /// The bytes that `/dev/shm` holds.
    shared: u64,
    cpus: u8,
    /// Whether the archive is to be unpacked.
    has_layer: bool,
    has_landlock: bool,
    /// An open FUSE device for each mount, where the agent cannot open them itself.
    pub devices: Vec<RawFd>,
}

impl Settings {
    fn parse(words: impl Iterator<Item = String>) -> Result<Self> {
        let mut settings = Self::default();
        for word in words {
            let action = format!("read the argument {word:?}");
            match word.split_once('=').unwrap_or((&word, "")) {
                ("gvisor", "") => settings.kernel = Kernel::Gvisor,
                ("layer", "") => settings.has_layer = true,
                ("landlock", "") => settings.has_landlock = true,
                ("disk", bytes) => settings.disk = bytes.parse().doing(action)?,
                ("shared", bytes) => settings.shared = bytes.parse().doing(action)?,
                ("cpus", count) => settings.cpus = count.parse().doing(action)?,
                ("fuse", number) => settings.devices.push(number.parse().doing(action)?),
                _ => return Err(Error::new(action, "it is unknown")),
            }
        }
        Ok(settings)
    }
}

/// `None` in a VM.
pub fn settings() -> Option<&'static Settings> {
    SETTINGS.get()
}

pub fn is_gvisor() -> bool {
    settings().is_some_and(|settings| settings.kernel == Kernel::Gvisor)
}

/// Runs `agent` on a thread, and ends the sandbox when it returns or anything fails.
pub fn run(agent: fn() -> Result<()>) -> ! {
    report_panics();
    let serve = move || match agent() {
        Ok(()) => process::exit(0),
        Err(error) => exit_with_error(&error),
    };
    let start = || thread::Builder::new().spawn(serve).doing("start the agent");
    if let Err(error) = prepare().and_then(|()| start()) {
        exit_with_error(&error);
    }
    proc_watch::run()
}

fn prepare() -> Result<()> {
    let settings = Settings::parse(env::args().skip(2))?;
    let settings = SETTINGS.get_or_init(|| settings);
    workspace::hosted::keep_devices_from_programs()?;
    if settings.kernel == Kernel::Host {
        system::configure_network()?;
    }
    root::switch(settings)?;
    no_root::cover_sudo()?;
    // As on a Debian host, or as near as this one allows.
    let maximum = getrlimit(Resource::Nofile).maximum.unwrap_or(u64::MAX).min(512 << 10);
    setrlimit(
        Resource::Nofile,
        Rlimit { current: Some(maximum.min(1024)), maximum: Some(maximum) },
    )
    .doing("set the limit on open files")?;
    if settings.has_landlock {
        landlock::prepare()?;
    }
    open_data_folder(settings.kernel)
}

/// Lets the job write to the image's [`DATA_FOLDER`], as it can in a VM.
fn open_data_folder(kernel: Kernel) -> Result<()> {
    match kernel {
        _ if !Path::new(DATA_FOLDER).is_dir() => Ok(()),
        Kernel::Host => landlock::allow_all(DATA_FOLDER),
        Kernel::Gvisor => lchown(DATA_FOLDER, Some(USER_ID), Some(USER_ID))
            .doing(format_args!("give {DATA_FOLDER} to the user")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Result<Settings> {
        Settings::parse(line.split(' ').map(Into::into))
    }

    #[test]
    fn arguments_are_read_and_a_wrong_one_is_named() {
        let expected =
            Settings { disk: 7, has_layer: true, devices: vec![8, 9], ..Settings::default() };
        assert_eq!(parse("disk=7 layer fuse=8 fuse=9").unwrap(), expected);
        for word in ["disk=much", "layer=1", "other"] {
            assert!(parse(word).unwrap_err().to_string().contains(word));
        }
    }
}
