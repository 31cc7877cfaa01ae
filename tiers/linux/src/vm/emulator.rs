//! The child process that becomes QEMU, on a host with no usable KVM.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd};

use rung_jail::Profile;
use rung_tiers::{Config, Doing, Error, Hint, Result, Role, enter_jail};

use super::spec::{Inherited, SCRATCH, Start};

pub const EMULATOR: Role = Role::new(c"rung-emulator", "the emulated VM", main);

const QEMU: &str = "qemu-system-x86_64";
/// QEMU 7.2 gets some of AVX2 wrong, and numpy's `argsort` with it. Without `svm` the extended CPUID
/// leaves would end before the one that gives the L2 cache's size, and OpenBLAS would warn of that.
pub const PROCESSOR: &str =
    "max,-avx2,-la57,-erms,-pku,-pks,-smap,-smep,-mpx,-svm,xlevel=0x80000008";

/// Returns QEMU's path. `no_kvm` is why it is wanted.
pub fn find(config: &Config, no_kvm: &Error) -> Result<OsString> {
    config.find_program(QEMU, &["/usr/bin"]).map(Into::into).ok_or_else(|| {
        Error::unsupported(format!("the job needs a VM, but {no_kvm}, and QEMU is not installed"))
            .hint(Hint::operator("sudo apt-get install qemu-system-x86"))
    })
}

fn main(arguments: Vec<OsString>) -> Result<()> {
    let given = Inherited::take(arguments)?;
    let qemu = given.qemu.as_ref().ok_or(rung_jail::Error::NotAChild)?;
    let serial = io::stderr().as_fd().try_clone_to_owned().doing("copy stderr")?;
    let mut profile = Profile::emulator(qemu, [&given.kernel, &given.initramfs]);
    if let Some([memory, _]) = &given.saved {
        rustix::stdio::dup2_stdin(memory).doing("pass the memory file")?;
        profile = profile.with_memory_on_stdin();
    }
    let options = options(&given, serial.as_raw_fd());
    enter_jail(&given.parent, &profile)?;
    let sockets = [given.parent.as_fd(), given.control.as_fd(), serial.as_fd()];
    let kept: Vec<_> = sockets.into_iter().chain(given.disks.iter().map(AsFd::as_fd)).collect();
    Err(rung_jail::exec(options, &kept).into())
}

/// Returns QEMU's options for the devices that rung's monitor has. The jail lets QEMU open nothing
/// for writing, and take no lock, so the disks and the log are passed as descriptors.
///
/// A paused session's state fits only these very devices.
fn options(given: &Inherited, serial: i32) -> Vec<OsString> {
    let Inherited { memory_mib, cpus, .. } = given;
    let channel = given.parent.as_raw_fd();
    let control = given.control.as_raw_fd();
    let (memory, start) = match given.start {
        Start::Boot => ("ram", ""),
        Start::Restore => ("file,mem-path=/memory,share=off", "-incoming defer -S"),
        Start::Receive => ("file,mem-path=/memory,share=on", "-incoming defer -S"),
    };
    let disk = |(place, file): (usize, &File)| {
        let number = file.as_raw_fd();
        let set = place + 1;
        let access = if place == SCRATCH { "cache.no-flush=on" } else { "read-only=on" };
        format!(
            "-add-fd fd={number},set={set} -device virtio-blk-device,drive=disk{place} \
             -blockdev driver=file,node-name=disk{place},filename=/dev/fdset/{set},\
             locking=off,drop-cache=off,{access} "
        )
    };
    let disks: String = given.disks.iter().enumerate().map(disk).collect();
    let words = format!(
        "-M microvm,acpi=on,pcie=off,usb=off,pic=off,pit=off,rtc=on,memory-backend=ram -accel tcg \
         -cpu {PROCESSOR} -smp {cpus} \
         -m {memory_mib}M -object memory-backend-{memory},id=ram,size={memory_mib}M {start} \
         -nodefaults -no-user-config -display none -no-reboot \
         -global virtio-mmio.force-legacy=false \
         -chardev socket,id=control,fd={control} -mon chardev=control,mode=control \
         -add-fd fd={serial},set=0 -chardev file,id=log,path=/dev/fdset/0,append=on \
         -serial chardev:log {disks} \
         -device virtio-rng-device -device virtio-serial-device,max_ports=2 \
         -chardev socket,id=rung,fd={channel} -device virtserialport,chardev=rung,nr=1,name=rung"
    );
    // Under emulation the guest reads the host's TSC, and its attempts to time it can hang the boot.
    let mut command_line = rung_image::COMMAND_LINE.to_owned();
    if given.start == Start::Boot {
        command_line += &format!(" tsc=reliable tsc_early_khz={}", rung_vmm::tsc_khz());
    }
    let files = [("-kernel", given.kernel.clone()), ("-initrd", given.initramfs.clone())];
    let pairs = files.into_iter().chain([("-append", command_line.into())]);
    let pairs = pairs.flat_map(|(option, value)| [option.into(), value]);
    words.split_whitespace().map(Into::into).chain(pairs).collect()
}
