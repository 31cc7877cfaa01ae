//! The real QEMU in the emulator's jail, with every file but the kernel given as a descriptor.

use std::fs::{self, File};
use std::io::Read;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::Path;

use libtest_mimic::Trial;
use rung_jail::Profile;
use serde_json::json;

use crate::child::{CHILD_TIMEOUT, Role, Running, Task};
use crate::host::Host;
use crate::qmp::{ask, monitor};
use crate::trial;

pub const QEMU: &str = "/usr/bin/qemu-system-x86_64";

const ARGUMENTS: &str = "-M microvm -accel tcg -m 32 -nodefaults -no-user-config -display none \
    -chardev socket,id=control,fd=3 -mon chardev=control,mode=control \
    -add-fd fd=4,set=4 -chardev file,id=log,path=/dev/fdset/4,append=on -serial chardev:log \
    -add-fd fd=5,set=5 \
    -drive if=none,id=image,format=raw,file=/dev/fdset/5,file.locking=off,readonly=on \
    -device virtio-blk-device,drive=image \
    -add-fd fd=6,set=6 \
    -drive if=none,id=scratch,format=raw,file=/dev/fdset/6,file.locking=off,auto-read-only=off \
    -device virtio-blk-device,drive=scratch -kernel";

const HALT: &[u8] = &[0xf4, 0xeb, 0xfd]; // hlt, for ever

pub fn trials() -> Vec<Trial> {
    let hosts = Host::ALL.into_iter().filter(|host| host.can_confine_qemu());
    let mut trials: Vec<_> = hosts
        .map(|host| trial(format!("qemu_runs_a_guest::{host:?}"), move || boots(host)))
        .collect();
    trials.push(trial("only_regular_files_can_be_granted", bad_grants));
    trials
}

/// Enters the jail and becomes QEMU, in the child.
pub fn run(kernel: &Path) -> rung_jail::Result<()> {
    let [control, serial, image, scratch] = rung_jail::inherit()?;
    let control = UnixStream::from(control);
    let entered = rung_jail::enter(&Profile::emulator(QEMU, [kernel]));
    rung_jail::write_report(&control, &entered)?;
    entered?;
    let arguments = ARGUMENTS.split_whitespace().chain(kernel.to_str());
    let descriptors = [control.as_fd(), serial.as_fd(), image.as_fd(), scratch.as_fd()];
    Err(rung_jail::exec(arguments, &descriptors))
}

/// A Multiboot kernel that prints `!` on the serial port, and then runs `code`.
pub fn tiny_kernel(code: &[u8]) -> Vec<u8> {
    const MAGIC: u32 = 0x1bad_b002;
    const HAS_ADDRESSES: u32 = 1 << 16;
    const BASE: u32 = 0x10_0000;
    let checksum = (MAGIC + HAS_ADDRESSES).wrapping_neg();
    let header = [MAGIC, HAS_ADDRESSES, checksum, BASE, BASE, 0, 0, BASE + 32];
    let mut kernel: Vec<u8> = header.into_iter().flat_map(u32::to_le_bytes).collect();
    kernel.extend([0x66, 0xba, 0xf8, 0x03]); // mov dx, 0x3f8
    kernel.extend([0xb0, b'!', 0xee]); // mov al, '!'; out dx, al
    kernel.extend(code);
    kernel.resize(8192, 0);
    kernel
}

fn start(host: Host, folder: &Path, kernel: &Path) -> (Running, UnixStream) {
    let image = folder.join("image");
    let scratch = folder.join("scratch");
    fs::write(&image, [0; 4096]).unwrap();
    fs::write(&scratch, [0; 4096]).unwrap();
    let (serial, theirs) = UnixStream::pair().unwrap();
    serial.set_read_timeout(Some(CHILD_TIMEOUT)).unwrap();
    // QEMU wants a write-only descriptor for its log, and only a socket has a read timeout.
    let (mut reader, writer) = std::io::pipe().unwrap();
    std::thread::spawn(move || std::io::copy(&mut reader, &mut &theirs));
    let scratch = File::options().read(true).write(true).open(scratch).unwrap();
    let files = vec![writer.into(), File::open(image).unwrap().into(), scratch.into()];
    (Running::with_files(Role::Emulator, host, Task::Qemu { kernel: kernel.into() }, files), serial)
}

fn boots(host: Host) {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("detour")).unwrap();
    let kernel = folder.path().join("detour/../kernel");
    fs::write(&kernel, tiny_kernel(HALT)).unwrap();
    let (mut qemu, mut serial) = start(host, folder.path(), &kernel);
    let missing: Vec<_> = qemu.report().unwrap().iter().map(|layer| layer.kind).collect();
    assert_eq!(missing, host.missing());

    let mut printed = [0];
    assert!(serial.read_exact(&mut printed).is_ok(), "{}", qemu.stderr());
    assert_eq!(&printed, b"!");

    ask(&mut qemu, "qmp_capabilities", json!({}));
    monitor(&mut qemu, "qemu-io scratch \"write -P 7 0 4096\"");
    assert_eq!(fs::read(folder.path().join("scratch")).unwrap(), [7; 4096]);
    // QEMU's own monitor stands in for a guest that has taken QEMU over.
    let image = folder.path().join("image");
    let refusal = monitor(
        &mut qemu,
        &format!(
            "drive_add 0 if=none,format=raw,file.locking=off,readonly=on,file={}",
            image.display()
        ),
    );
    assert!(refusal.contains("Could not open"), "{refusal}");

    ask(&mut qemu, "quit", json!({}));
    assert!(qemu.status().success());
    assert_eq!(qemu.stderr(), "");
}

fn bad_grants() {
    let folder = tempfile::tempdir().unwrap();
    for kernel in [folder.path(), &folder.path().join("absent"), Path::new("relative")] {
        let error = start(Host::Real, folder.path(), kernel).0.report().unwrap_err().to_string();
        assert!(
            error.starts_with(&format!("cannot let QEMU read {}: ", kernel.display())),
            "{error}"
        );
    }
}
