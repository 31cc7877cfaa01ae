//! What a machine is made of, and the limits on it.

use std::fs::File;
use std::ops::RangeInclusive;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use crate::{Error, Result};

/// The words that this monitor wants on the kernel command line, before the caller's own.
///
/// Without `reboot=acpi`, Linux on hardware-reduced ACPI asks firmware that is not there to reset
/// it. `panic=-1` turns a panic into that reset. The rest spare the kernel a search for absent
/// hardware, and a 64 MiB bounce buffer that virtio does not use.
pub const CMDLINE: &str =
    "console=ttyS0 reboot=acpi panic=-1 pci=off 8250.nr_uarts=1 swiotlb=noforce";

/// The most vCPUs that a machine can have.
pub const MAX_VCPUS: u8 = 32;
/// The most disks that a machine can have. Each takes one of the I/O APIC's 24 pins.
pub const MAX_DISKS: u8 = 16;
/// How much RAM a machine can have. The top fits in the 39 address bits of Intel's desktop CPUs.
pub const MEMORY_BYTES: RangeInclusive<u64> = 128 << 20..=256 << 30;

/// The longest kernel command line. Linux keeps 2048 bytes, with the final NUL.
const MAX_CMDLINE_BYTES: u64 = 2047;

/// A machine to build.
#[derive(Debug)]
pub struct Config {
    /// An uncompressed ELF kernel with a PVH entry point. Loading moves its file offset.
    pub kernel: File,
    /// The initramfs. Loading moves its file offset.
    pub initramfs: File,
    /// The whole kernel command line; start it with [`CMDLINE`].
    pub cmdline: String,
    /// The size of RAM, which is rounded up to a multiple of 2 MiB.
    pub memory_bytes: u64,
    /// How many vCPUs: the cores of one package, with one thread each.
    pub vcpus: u8,
    /// The machine's disks and channels to the host.
    pub ports: Ports,
}

/// A machine's disks and channels to the host. A restored machine gets new ones.
#[derive(Debug)]
pub struct Ports {
    /// The disks, which the guest sees as `vda`, `vdb` and so on.
    pub disks: Vec<Disk>,
    /// The other end of the guest's port `rung`. The machine stops when its peer closes.
    pub channel: UnixStream,
    /// The file for the serial port's output. A pipe must be drained, or the guest waits for it.
    pub serial: File,
    /// A socket, pipe or eventfd. The machine pauses when it is readable, and never reads it.
    pub control: OwnedFd,
}

/// A raw disk image. Bytes after its last whole sector are not shown.
#[derive(Debug)]
pub struct Disk {
    /// The image's file.
    pub file: File,
    /// Whether the guest may write to the image. It can never grow the image.
    pub writable: bool,
}

impl Config {
    pub(crate) fn check(&self) -> Result<()> {
        within("the number of vCPUs", self.vcpus.into(), 1..=MAX_VCPUS.into())?;
        within("guest memory in bytes", self.memory_bytes, MEMORY_BYTES)?;
        within("the command line's length", self.cmdline.len() as u64, 0..=MAX_CMDLINE_BYTES)?;
        if self.cmdline.contains('\0') {
            return Err(Error::NulInCmdline);
        }
        self.ports.check()
    }
}

impl Ports {
    pub(crate) fn check(&self) -> Result<()> {
        within("the number of disks", self.disks.len() as u64, 0..=MAX_DISKS.into())
    }
}

fn within(what: &'static str, value: u64, range: RangeInclusive<u64>) -> Result<()> {
    if range.contains(&value) {
        Ok(())
    } else {
        Err(Error::OutOfRange { what, min: *range.start(), max: *range.end(), value })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file() -> File {
        tempfile::tempfile().unwrap()
    }

    #[test]
    fn a_setting_out_of_range_is_named() {
        let refusal = |change: fn(&mut Config)| {
            let mut config = Config {
                kernel: file(),
                initramfs: file(),
                cmdline: CMDLINE.into(),
                memory_bytes: 256 << 20,
                vcpus: 1,
                ports: Ports {
                    disks: Vec::new(),
                    channel: UnixStream::pair().unwrap().0,
                    serial: file(),
                    control: file().into(),
                },
            };
            config.check().unwrap();
            change(&mut config);
            config.check().unwrap_err().to_string()
        };
        assert_eq!(refusal(|c| c.vcpus = 0), "the number of vCPUs must be from 1 to 32, not 0");
        assert!(refusal(|c| c.vcpus = 33).contains("vCPUs"));
        assert!(refusal(|c| c.memory_bytes = 1 << 20).contains("memory"));
        assert!(refusal(|c| c.memory_bytes = u64::MAX).contains("memory"));
        assert!(refusal(|c| c.cmdline = "x".repeat(2048)).contains("command line"));
        assert!(refusal(|c| c.cmdline.push('\0')).contains("NUL"));
        let too_many = |c: &mut Config| {
            c.ports.disks.resize_with(17, || Disk { file: file(), writable: false });
        };
        assert!(refusal(too_many).contains("disks"));
    }
}
