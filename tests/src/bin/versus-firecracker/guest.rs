//! The machine that both monitors run: one vCPU, one read-only disk, entropy and a serial port.

use std::fs::{self, File};
use std::path::Path;
use std::time::Duration;

use rung_image::{Initramfs, Kernel};
use rung_store::{Silent, Store};
use rung_tests::lab::{self, Lab};

use crate::Result;

pub const MEMORY_MIB: u64 = 256;
// Paths in the lab.
pub const KERNEL: &str = "/guest/vmlinux";
pub const INITRAMFS: &str = "/guest/initramfs";
pub const DISK: &str = "/guest/disk";

/// How long `init.sh` sleeps between ticks.
pub const TICK: Duration = Duration::from_secs(2);

/// rung's own, and the words with which Firecracker's default spares a probe of its keyboard.
pub fn cmdline() -> String {
    format!("{} i8042.noaux i8042.nomux i8042.dumbkbd", rung_image::COMMAND_LINE)
}

/// Makes the guest's files in `folder`, and gives them to `lab`.
pub fn add_to(lab: Lab, folder: &Path) -> Result<Lab> {
    let store = Store::from_env()?;
    let kernel = Kernel::ensure(&store, &Silent)?;
    let initramfs = folder.join("initramfs");
    let disk = folder.join("disk");
    let mut archive = Initramfs::new(File::create(&initramfs)?);
    archive.file("init", 0o755, include_bytes!("init.sh"))?;
    archive.file("bin/busybox", 0o755, &fs::read(lab::busybox(&store)?)?)?;
    let modules = kernel.modules(&["virtio_mmio", "virtio_blk", "virtio_rng"])?;
    for (index, module) in modules.iter().enumerate() {
        archive.file(&format!("modules/{index:02}.ko"), 0o644, &fs::read(module)?)?;
    }
    archive.finish()?;
    File::create(&disk)?.set_len(1 << 20)?;
    Ok(lab.file(kernel.elf(), KERNEL).file(initramfs, INITRAMFS).file(disk, DISK))
}
