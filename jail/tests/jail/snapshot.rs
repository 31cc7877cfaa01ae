//! Saves a guest from one jailed QEMU, through a second, and restores it in others.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::Path;

use libtest_mimic::Trial;
use rung_jail::Profile;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::child::{CHILD_TIMEOUT, Role, Running, Task};
use crate::host::Host;
use crate::qemu::{QEMU, tiny_kernel};
use crate::qmp::{ask, enable, finish_migration, set, start_migration};
use crate::trial;

const ARGUMENTS: &str = "-M microvm,memory-backend=ram -accel tcg -m 32 -nodefaults \
    -no-user-config -display none -S \
    -chardev socket,id=control,fd=3 -mon chardev=control,mode=control \
    -chardev socket,id=serial,fd=4 -serial chardev:serial \
    -add-fd fd=5,set=5 \
    -blockdev driver=file,node-name=disk,filename=/dev/fdset/5,locking=off,drop-cache=off \
    -device virtio-blk-device,drive=disk";

const MEMORY_SIZE: u64 = 32 << 20;
const SUM_ADDRESS: usize = 0x20_0000;

/// Adds each byte from the serial port to a sum in memory, and prints the sum.
const ADDER: &[&[u8]] = &[
    &[0x66, 0xba, 0xfd, 0x03],       // mov dx, 0x3fd
    &[0xec, 0xa8, 0x01, 0x74, 0xf7], // in al, dx; test al, 1; jz to the start
    &[0xb2, 0xf8, 0xec],             // mov dl, 0xf8; in al, dx
    &[0x02, 0x05, 0, 0, 0x20, 0],    // add al, [SUM_ADDRESS]
    &[0xa2, 0, 0, 0x20, 0],          // mov [SUM_ADDRESS], al
    &[0xee, 0xeb, 0xe6],             // out dx, al; jmp to the start
];

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Memory {
    /// Boots, in anonymous memory.
    Fresh,
    /// Waits for a migration, and writes the guest's memory to the file.
    Shared,
    /// Waits for a migration, with a private copy of the file as the guest's memory.
    Private,
}

pub fn trials() -> Vec<Trial> {
    let hosts = Host::ALL.into_iter().filter(|host| host.can_confine_qemu());
    let name = |host| format!("qemu_saves_and_restores_a_guest::{host:?}");
    hosts.map(|host| trial(name(host), move || round_trip(host))).collect()
}

/// Enters the jail and becomes QEMU, in the child.
pub fn run(kernel: &Path, memory: Memory) -> rung_jail::Result<()> {
    let [control, serial, disk, file] = rung_jail::inherit()?;
    let control = UnixStream::from(control);
    let mut profile = Profile::emulator(QEMU, [kernel]);
    let mut backend = format!("memory-backend-ram,id=ram,size={MEMORY_SIZE}");
    if memory != Memory::Fresh {
        rustix::stdio::dup2_stdin(file).unwrap();
        profile = profile.with_memory_on_stdin();
        let share = if memory == Memory::Shared { "on" } else { "off" };
        backend = format!(
            "memory-backend-file,id=ram,size={MEMORY_SIZE},mem-path=/memory,share={share} \
             -incoming defer"
        );
    }
    let entered = rung_jail::enter(&profile);
    rung_jail::write_report(&control, &entered)?;
    entered?;
    let words = format!("{ARGUMENTS} -object {backend} -kernel");
    let arguments = words.split_whitespace().chain(kernel.to_str());
    Err(rung_jail::exec(arguments, &[control.as_fd(), serial.as_fd(), disk.as_fd()]))
}

struct Guest {
    qemu: Running,
    serial: UnixStream,
}

impl Guest {
    fn start(host: Host, kernel: &Path, memory: Memory, file: File) -> Self {
        let (serial, theirs) = UnixStream::pair().unwrap();
        serial.set_read_timeout(Some(CHILD_TIMEOUT)).unwrap();
        let disk = tempfile::tempfile().unwrap();
        disk.set_len(4096).unwrap();
        let task = Task::Migrate { kernel: kernel.into(), memory };
        let files = vec![theirs.into(), disk.into(), file.into()];
        let mut qemu = Running::with_files(Role::Emulator, host, task, files).entered();
        ask(&mut qemu, "qmp_capabilities", json!({}));
        enable(&mut qemu, "events");
        Self { qemu, serial }
    }

    fn order(&mut self, command: &str) {
        ask(&mut self.qemu, command, json!({}));
    }

    fn migrate(&mut self, command: &str, stream: impl AsFd) {
        start_migration(&mut self.qemu, command, stream);
        finish_migration(&mut self.qemu);
    }

    fn read(&mut self) -> u8 {
        let mut byte = [0];
        assert!(self.serial.read_exact(&mut byte).is_ok(), "{}", self.qemu.stderr());
        byte[0]
    }

    fn add(&mut self, number: u8) -> u8 {
        self.serial.write_all(&[number]).unwrap();
        self.read()
    }

    fn quit(mut self) {
        self.order("quit");
        assert!(self.qemu.status().success());
        assert_eq!(self.qemu.stderr(), "");
    }
}

fn round_trip(host: Host) {
    let folder = tempfile::tempdir().unwrap();
    let [kernel, memory, state] = ["kernel", "memory", "state"].map(|n| folder.path().join(n));
    fs::write(&kernel, tiny_kernel(&ADDER.concat())).unwrap();

    let mut first = Guest::start(host, &kernel, Memory::Fresh, tempfile::tempfile().unwrap());
    first.order("cont");
    assert_eq!(first.read(), b'!');
    assert_eq!(first.add(40), 40);
    save(host, &kernel, first, &memory, &state, 40);

    let saved = fs::read(&memory).unwrap();
    assert_eq!(saved[SUM_ADDRESS], 40);
    assert!(fs::metadata(&state).unwrap().len() < MEMORY_SIZE / 32);
    let mut clones = [(); 2].map(|()| restore(host, &kernel, &memory, &state));
    assert_eq!(clones[0].add(2), 42);
    assert_eq!(clones[1].add(5), 45);

    let [clone, other] = clones;
    other.quit();
    let [next_memory, next_state] = ["memory2", "state2"].map(|name| folder.path().join(name));
    save(host, &kernel, clone, &next_memory, &next_state, 42);
    assert_eq!(restore(host, &kernel, &next_memory, &next_state).add(7), 49);
    assert!(fs::read(&memory).unwrap() == saved, "a restored guest changed its snapshot");
}

/// Saves `guest`, whose sum is `sum`, and checks that it runs on afterwards.
fn save(host: Host, kernel: &Path, mut guest: Guest, memory: &Path, state: &Path, sum: u8) {
    let file = File::create_new(memory).unwrap();
    file.set_len(MEMORY_SIZE).unwrap();
    let mut saver = Guest::start(host, kernel, Memory::Shared, file);
    let (sender, receiver) = UnixStream::pair().unwrap();
    guest.order("stop");
    // A restored guest still has it on.
    set(&mut guest.qemu, "x-ignore-shared", false);
    ask(&mut guest.qemu, "migrate-set-parameters", json!({"max-bandwidth": 1_u64 << 40}));
    start_migration(&mut saver.qemu, "migrate-incoming", receiver);
    guest.migrate("migrate", sender);
    finish_migration(&mut saver.qemu);
    guest.order("cont");
    assert_eq!(guest.add(1), sum + 1);
    guest.quit();

    enable(&mut saver.qemu, "x-ignore-shared");
    saver.migrate("migrate", File::create_new(state).unwrap());
    saver.quit();
}

fn restore(host: Host, kernel: &Path, memory: &Path, state: &Path) -> Guest {
    let mut guest = Guest::start(host, kernel, Memory::Private, File::open(memory).unwrap());
    enable(&mut guest.qemu, "x-ignore-shared");
    guest.migrate("migrate-incoming", File::open(state).unwrap());
    guest.order("cont");
    guest
}
