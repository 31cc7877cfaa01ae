//! The kernel's drivers and settings.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;

use rung_wire::layout::HOSTNAME;
use rustix::net::{AddressFamily, SocketType, socket};
use rustix::process::{Resource, Rlimit, setrlimit};
use rustix::system::{finit_module, sethostname};

use crate::error::{Doing, Result};

/// Loads the initramfs's modules in the order of their names, and frees their files.
pub fn load_modules() -> Result<()> {
    let mut modules = fs::read_dir("/modules")
        .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>())
        .doing("list /modules")?;
    modules.sort();
    for path in modules {
        File::open(&path)
            .and_then(|module| Ok(finit_module(module, c"", 0)?))
            .and_then(|()| fs::remove_file(&path))
            .doing(format_args!("load {}", path.display()))?;
    }
    Ok(())
}

/// Sets what the agent and its programs inherit.
pub fn configure() -> Result<()> {
    configure_network()?;
    fs::write("/proc/self/oom_score_adj", "-1000").doing("exempt init from the OOM killer")?;
    // As on a Debian host.
    setrlimit(Resource::Nofile, Rlimit { current: Some(1024), maximum: Some(512 << 10) })
        .doing("set the limit on open files")?;
    // The kernel derives this one from the size of memory, but the job's cgroup is what counts.
    setrlimit(Resource::Nproc, Rlimit { current: None, maximum: None })
        .doing("lift the limit on processes")
}

pub fn configure_network() -> Result<()> {
    sethostname(HOSTNAME.as_bytes()).doing("set the host name")?;
    raise_loopback().doing("bring up the loopback interface")
}

fn raise_loopback() -> io::Result<()> {
    let socket = socket(AddressFamily::INET, SocketType::DGRAM, None)?;
    let mut name = [0; libc::IFNAMSIZ];
    name[..2].copy_from_slice(&b"lo".map(u8::cast_signed));
    let flags = i16::try_from(libc::IFF_UP).map_err(io::Error::other)?;
    let request = libc::ifreq {
        ifr_name: name,
        ifr_ifru: libc::__c_anonymous_ifr_ifru { ifru_flags: flags },
    };
    // SAFETY: this request reads one `ifreq`, which outlives the call.
    match unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS, &raw const request) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
