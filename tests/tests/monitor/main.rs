//! The monitor boots Debian's kernel on a real KVM: the lab's, in which this test runs itself again.

#![allow(clippy::unwrap_used, reason = "all of this is test code")]

mod snapshots;

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use rung_image::{Initramfs, Kernel};
use rung_store::{Silent, Store};
use rung_tests::lab::{self, Lab};
use rung_vmm::{CMDLINE, Config, Disk, MAX_VCPUS, Machine, Ports, Stop};

const MIB: usize = 1 << 20;

struct Case {
    vcpus: u8,
    memory_mib: u64,
    echo_bytes: usize,
    /// How the guest's script ends.
    ending: &'static str,
    stop: Stop,
    cpus: &'static str,
    top_of_ram: &'static str,
}

const CASES: [Case; 3] = [
    Case {
        vcpus: 1,
        memory_mib: 256,
        echo_bytes: 6 * MIB,
        ending: "poweroff",
        stop: Stop::PowerOff,
        cpus: "1, siblings 0",
        top_of_ram: "0fffffff",
    },
    // Linux takes its buffers from the RAM above the gap first.
    Case {
        vcpus: 2,
        memory_mib: 3072 + 256,
        echo_bytes: 6 * MIB,
        ending: "spinning",
        stop: Stop::ChannelClosed,
        cpus: "2, siblings 0-1",
        top_of_ram: "10fffffff",
    },
    Case {
        vcpus: 1,
        memory_mib: *rung_vmm::MEMORY_BYTES.start() >> 20,
        echo_bytes: MIB,
        ending: "panic",
        stop: Stop::Reset,
        cpus: "1, siblings 0",
        top_of_ram: "07ffffff",
    },
];

#[test]
fn linux_boots_uses_every_device_and_stops() {
    if lab::inside() {
        rung_vmm::probe().unwrap();
        stop_while_starting();
        for case in &CASES {
            boot(case);
        }
        return;
    }
    in_the_lab("linux_boots_uses_every_device_and_stops");
}

/// Runs the test `name` in a lab that has the guest's files.
fn in_the_lab(name: &str) {
    let store = Store::from_env().unwrap();
    let kernel = Kernel::ensure(&store, &Silent).unwrap();
    let mut initramfs = Initramfs::new(tempfile::NamedTempFile::new().unwrap());
    let mut add = |path: &str, bytes: &[u8]| initramfs.file(path, 0o755, bytes).unwrap();
    add("init", include_bytes!("init.sh"));
    add("check.sh", include_bytes!("check.sh"));
    add("bin/busybox", &fs::read(lab::busybox(&store).unwrap()).unwrap());
    let modules = kernel.modules(&["virtio_mmio", "virtio_console", "virtio_blk", "virtio_rng"]);
    for (index, module) in modules.unwrap().iter().enumerate() {
        add(&format!("modules/{index:02}.ko"), &fs::read(module).unwrap());
    }
    let initramfs = initramfs.finish().unwrap();

    let lab = Lab::new().unwrap().file(kernel.elf(), "/vmlinux").file(&initramfs, "/initramfs");
    let output = lab.run_test(name, Duration::from_secs(900));
    println!("{}", output.unwrap().text);
}

fn config(ports: Ports) -> Config {
    Config {
        kernel: File::open("/vmlinux").unwrap(),
        initramfs: File::open("/initramfs").unwrap(),
        cmdline: CMDLINE.into(),
        memory_bytes: 256 << 20,
        vcpus: 1,
        ports,
    }
}

/// Ports with no disk, whose control is never readable.
fn ports(channel: UnixStream) -> Ports {
    let control = rustix::event::eventfd(0, rustix::event::EventfdFlags::CLOEXEC).unwrap();
    Ports { disks: Vec::new(), channel, serial: tempfile::tempfile().unwrap(), control }
}

/// The order to stop reaches threads that are not yet in the guest, and vCPUs that were never started.
fn stop_while_starting() {
    let (_, channel) = UnixStream::pair().unwrap();
    let mut machine = Machine::new(Config { vcpus: MAX_VCPUS, ..config(ports(channel)) }).unwrap();
    assert_eq!(machine.run().unwrap(), Stop::ChannelClosed);
}

fn boot(case: &Case) {
    let folder = tempfile::tempdir().unwrap();
    let [source, target, serial] = ["vda", "vdb", "serial"].map(|name| folder.path().join(name));
    let image = noise(2 * MIB);
    fs::write(&source, &image).unwrap();
    fs::write(&target, vec![0; 4 * MIB]).unwrap();
    let disk = |path: &Path, writable| Disk {
        file: File::options().read(true).write(true).open(path).unwrap(),
        writable,
    };
    let (host, channel) = UnixStream::pair().unwrap();
    let echo_kib = case.echo_bytes / 1024;
    let ending = case.ending;
    let config = Config {
        cmdline: format!("{CMDLINE} quiet echo_kib={echo_kib} ending={ending}"),
        memory_bytes: case.memory_mib << 20,
        vcpus: case.vcpus,
        ..config(Ports {
            disks: vec![disk(&source, false), disk(&target, true)],
            serial: File::create(&serial).unwrap(),
            ..ports(channel)
        })
    };

    let threads = || fs::read_dir("/proc/self/task").unwrap().count();
    let start = Instant::now();
    let threads_before = threads();
    let mut machine = Machine::new(config).unwrap();
    assert!(threads() <= threads_before, "a process with threads cannot enter a user namespace");
    let built = start.elapsed();
    let (stop, heard) = thread::scope(|scope| {
        let talker = scope.spawn(|| talk(host, case));
        let stop = machine.run().unwrap();
        drop(machine);
        (stop, talker.join())
    });
    let log = fs::read_to_string(&serial).unwrap();
    println!(
        "{} vCPUs: built in {built:.2?}; {stop} after {:.2?}\n{log}",
        case.vcpus,
        start.elapsed()
    );

    let expected = [
        "ports vport0p1 rung",
        &format!("cpus {}", case.cpus),
        &format!("top of ram {}", case.top_of_ram),
        "nested virtualisation 0",
        "read-only 1 0",
        "write refused",
        "copied",
        "entropy virtio_rng.0 64",
    ];
    assert_eq!(heard.unwrap(), expected);
    assert_eq!(stop, case.stop);
    assert_eq!(log.contains("Kernel panic"), case.stop == Stop::Reset);
    assert!(fs::read(&source).unwrap() == image);
    assert!(fs::read(&target).unwrap() == [vec![0; MIB], image, vec![0; MIB]].concat());
}

/// Plays the host: returns the guest's report, checks its echo, and hangs up on a guest that goes on.
fn talk(host: UnixStream, case: &Case) -> Vec<String> {
    host.set_read_timeout(Some(Duration::from_secs(240))).unwrap();
    host.set_write_timeout(Some(Duration::from_secs(240))).unwrap();
    let start = Instant::now();
    let data = noise(case.echo_bytes);
    thread::scope(|scope| {
        // This starts long before the guest opens its port.
        scope.spawn(|| (&host).write_all(&data).unwrap());
        let mut reader = BufReader::new(&host);
        let lines = (&mut reader).lines().map(Result::unwrap);
        let report = lines.take_while(|line| !line.is_empty()).collect();
        println!("reported after {:.2?}", start.elapsed());
        let mut echo = vec![0; data.len()];
        reader.read_exact(&mut echo).unwrap();
        assert!(echo == data, "the echo differs");
        if case.stop == Stop::PowerOff {
            (&host).write_all(b"received\n").unwrap();
        }
        if case.stop != Stop::ChannelClosed {
            assert_eq!(reader.read(&mut [0]).unwrap(), 0);
        }
        report
    })
}

/// Bytes in which no block repeats, so that a lost or swapped one shows.
fn noise(bytes: usize) -> Vec<u8> {
    let mut noise = Vec::with_capacity(bytes);
    for word in 0..bytes as u64 / 8 {
        noise.extend_from_slice(&word.wrapping_mul(0x9e37_79b9_7f4a_7c15).to_le_bytes());
    }
    noise
}
