//! What a machine gets wrong by being saved: the time, and entropy that its copies share.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::time::Duration;

use rustix::time::{ClockId, Timespec, clock_settime};

use crate::error::{Doing, Result};

const RNDADDENTROPY: libc::Ioctl = 0x4008_5203;
const RNDRESEEDCRNG: libc::Ioctl = 0x5207;

/// Linux's `struct rand_pool_info`.
#[repr(C)]
struct Entropy {
    bits: i32,
    length: i32,
    bytes: [u8; 32],
}

pub fn set_clock(now: Duration) -> Result<()> {
    let now = Timespec::try_from(now).doing("read the host's clock")?;
    clock_settime(ClockId::Realtime, now).doing("set the clock")
}

/// Makes all that the kernel returns from now on depend on `seed`.
pub fn reseed(seed: [u8; 32]) -> Result<()> {
    let device = File::open("/dev/urandom").doing("open /dev/urandom")?;
    let entropy = Entropy { bits: 256, length: 32, bytes: seed };
    for request in [RNDADDENTROPY, RNDRESEEDCRNG] {
        // SAFETY: the first request reads one `Entropy`, which outlives the call; the second, nothing.
        if unsafe { libc::ioctl(device.as_raw_fd(), request, &raw const entropy) } != 0 {
            return Err(io::Error::last_os_error()).doing("reseed the kernel");
        }
    }
    Ok(())
}
