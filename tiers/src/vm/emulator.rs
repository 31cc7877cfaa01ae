//! The child process that becomes QEMU, on a host with no usable KVM.

use std::env;
use std::ffi::OsString;
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixStream;

use rung_jail::Profile;

use super::{MAX_STREAMS, Machine};
use crate::child::{Role, enter_jail};
use crate::error::Doing;
use crate::{Error, Result};

pub const EMULATOR: Role =
    Role { name: c"rung-emulator", title: "the emulated VM", main, max_streams: MAX_STREAMS };

const QEMU: &str = "qemu-system-x86_64";

/// QEMU's path. `no_kvm` is why it is wanted.
pub fn find(no_kvm: &Error) -> Result<OsString> {
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = env::split_paths(&path).filter(|folder| folder.is_absolute());
    let mut candidates = folders.chain(["/usr/bin".into()]).map(|folder| folder.join(QEMU));
    candidates.find(|path| path.is_file()).map(Into::into).ok_or_else(|| {
        Error::unsupported(format!("the job needs a VM, but {no_kvm}, and QEMU is not installed"))
            .hint("sudo apt-get install qemu-system-x86")
    })
}

fn main(arguments: Vec<OsString>) -> Result<()> {
    let [parent, root, scratch] = rung_jail::inherit()?;
    let parent = UnixStream::from(parent);
    let serial = io::stderr().as_fd().try_clone_to_owned().doing("copy stderr")?;
    let mut arguments = arguments.into_iter();
    let machine = Machine::from_arguments(&mut arguments)?;
    let qemu = arguments.next().ok_or(rung_jail::Error::NotAChild)?;

    let descriptors = [parent.as_fd(), serial.as_fd(), root.as_fd(), scratch.as_fd()];
    let options = options(&machine, descriptors.map(|descriptor| descriptor.as_raw_fd()));
    enter_jail(&parent, &Profile::emulator(qemu, [machine.kernel, machine.initramfs]))?;
    Err(rung_jail::exec(options, &descriptors).into())
}

/// The same devices as on rung's monitor. The jail lets QEMU open nothing for writing, and take no
/// lock, so the disks and the log are passed as descriptors.
fn options(machine: &Machine, [channel, serial, root, scratch]: [i32; 4]) -> Vec<OsString> {
    let Machine { memory_mib, cpus, .. } = machine;
    let words = format!(
        "-M microvm,acpi=on,pcie=off,usb=off,pic=off,pit=off,rtc=on -accel tcg \
         -cpu max,-la57,-erms,-pku,-pks,-smap,-smep,-mpx,-svm \
         -smp {cpus} -m {memory_mib}M -nodefaults -no-user-config -display none -no-reboot \
         -global virtio-mmio.force-legacy=false \
         -add-fd fd={serial},set=0 -add-fd fd={root},set=1 -add-fd fd={scratch},set=2 \
         -chardev file,id=log,path=/dev/fdset/0,append=on -serial chardev:log \
         -blockdev driver=file,node-name=root,filename=/dev/fdset/1,locking=off,read-only=on \
         -blockdev driver=file,node-name=scratch,filename=/dev/fdset/2,locking=off,cache.no-flush=on \
         -device virtio-blk-device,drive=root -device virtio-blk-device,drive=scratch \
         -device virtio-rng-device -device virtio-serial-device,max_ports=2 \
         -chardev socket,id=rung,fd={channel} -device virtserialport,chardev=rung,nr=1,name=rung"
    );
    // Under emulation the guest reads the host's TSC, and its attempts to time it can hang the boot.
    let command_line =
        format!("{} tsc=reliable tsc_early_khz={}", rung_image::COMMAND_LINE, rung_vmm::tsc_khz());
    let files = [("-kernel", machine.kernel.clone()), ("-initrd", machine.initramfs.clone())];
    let pairs = files.into_iter().chain([("-append", command_line.into())]);
    let pairs = pairs.flat_map(|(option, value)| [option.into(), value]);
    words.split_whitespace().map(Into::into).chain(pairs).collect()
}
