//! A guest is saved, continued and restored, with a shell on its channel to say how it is.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::os::unix::net::UnixStream;
use std::thread;
use std::time::{Duration, Instant};

use rung_tests::lab;
use rung_vmm::{
    BadState, CMDLINE, Config, Disk, Error, JAILED_IOCTLS, MAX_DISKS, Machine, Ports, Stop,
};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule, TargetArch,
};
use tempfile::{NamedTempFile, tempfile};

const SECTOR: usize = 512;

#[test]
fn a_saved_machine_goes_on_wherever_it_is_restored() {
    if !lab::inside() {
        return crate::in_the_lab("snapshots::a_saved_machine_goes_on_wherever_it_is_restored");
    }
    let mut first = Guest::boot();
    first.check("booted", "first");
    let snapshot = first.save();
    assert!(snapshot.memory.as_file().metadata().unwrap().blocks() * 512 < 128 << 20);

    let unwritable = NamedTempFile::new().unwrap();
    let failure = jailed(|| first.machine.save(&File::open(&unwritable).unwrap()));
    assert!(matches!(failure, Err(Error::Os { .. })), "{failure:?}");
    first.check("first", "continued");

    let [mut second, mut third] = [(); 2].map(|()| snapshot.restore());
    second.check("first", "second");
    third.check("first", "third");
    let mut fourth = second.save().restore();
    drop(second);
    fourth.check("second", "fourth");

    writeln!(fourth.host.channel, "poweroff -nf").unwrap();
    assert_eq!(fourth.machine.run().unwrap(), Stop::PowerOff);
    assert!(matches!(fourth.machine.save(&tempfile().unwrap()), Err(Error::Ended)));

    let (_host, mut ports) = Host::new(&snapshot.disk);
    ports.disks.pop();
    let refusal = Machine::restore(File::open(&snapshot.memory).unwrap(), &snapshot.state, ports);
    assert!(matches!(refusal, Err(Error::BadState(BadState::OtherDevices))));
}

struct Guest {
    machine: Machine,
    host: Host,
}

/// The host's ends of a machine's ports.
struct Host {
    channel: UnixStream,
    control: UnixStream,
    /// A copy of the machine's own end.
    orders: UnixStream,
    /// The last disk, which alone is writable.
    disk: File,
}

struct Snapshot {
    memory: NamedTempFile,
    state: Vec<u8>,
    disk: [u8; SECTOR],
    uptime: f64,
    /// From before `uptime` was read until after the save.
    saving: Duration,
}

impl Host {
    fn new(last_disk: &[u8; SECTOR]) -> (Self, Ports) {
        let disk = |bytes: &[u8], writable| {
            let file = tempfile().unwrap();
            file.write_all_at(bytes, 0).unwrap();
            file.set_len(4096).unwrap();
            Disk { file, writable }
        };
        let mut disks: Vec<_> = (1..MAX_DISKS).map(|_| disk(b"constant\n", false)).collect();
        disks.push(disk(last_disk, true));
        let disk = disks.last().unwrap().file.try_clone().unwrap();
        let [(channel, its_channel), (control, orders)] =
            [(); 2].map(|()| UnixStream::pair().unwrap());
        channel.set_read_timeout(Some(Duration::from_secs(240))).unwrap();
        let ports = Ports {
            disks,
            channel: its_channel,
            serial: File::create("/dev/stdout").unwrap(),
            control: orders.try_clone().unwrap().into(),
        };
        (Self { channel, control, orders, disk }, ports)
    }

    fn sector(&self) -> [u8; SECTOR] {
        let mut sector = [0; SECTOR];
        self.disk.read_exact_at(&mut sector, 0).unwrap();
        sector
    }
}

impl Guest {
    fn boot() -> Self {
        let (host, ports) = Host::new(&sector("booted"));
        let cmdline = format!("{CMDLINE} quiet ending=shell");
        let config = Config { cmdline, vcpus: 2, ..crate::config(ports) };
        let mut guest = Self { machine: Machine::new(config).unwrap(), host };
        guest.ask("word=booted");
        guest
    }

    /// Runs the machine until its shell has answered, and pauses it.
    fn ask(&mut self, command: &str) -> Vec<String> {
        let Self { machine, host } = self;
        writeln!(host.channel, "{command}; echo .").unwrap();
        let answer = thread::scope(|scope| {
            let listener = scope.spawn(|| {
                let lines = BufReader::new(&host.channel).lines().map_while(Result::ok);
                let answer = lines.take_while(|line| line != ".").collect();
                (&host.control).write_all(&[1]).unwrap();
                answer
            });
            assert_eq!(jailed(|| machine.run()).unwrap(), Stop::Paused);
            listener.join().unwrap()
        });
        host.orders.read_exact(&mut [0]).unwrap();
        answer
    }

    fn uptime(&mut self) -> f64 {
        self.ask("read up idle </proc/uptime; echo $up")[0].parse().unwrap()
    }

    /// The guest must have `old` in its memory and on its last disk, where it then puts `new`.
    fn check(&mut self, old: &str, new: &str) {
        let answer = self.ask(&format!("old=$word word={new}; . /check.sh"));
        assert_eq!(answer, [old, old, "constant", "entropy 512"]);
        assert_eq!(self.host.sector(), sector(new));
    }

    /// Saves the machine with a timer pending on each vCPU, which the next check waits for.
    fn save(&mut self) -> Snapshot {
        self.ask("for cpu in 1 2; do taskset $cpu sleep 2 & done");
        let start = Instant::now();
        let uptime = self.uptime();
        let memory = NamedTempFile::new().unwrap();
        let state = jailed(|| self.machine.save(memory.as_file())).unwrap();
        Snapshot { memory, state, disk: self.host.sector(), uptime, saving: start.elapsed() }
    }
}

impl Snapshot {
    fn restore(&self) -> Guest {
        let start = Instant::now();
        let (host, ports) = Host::new(&self.disk);
        let machine = Machine::restore(File::open(&self.memory).unwrap(), &self.state, ports);
        let mut guest = Guest { machine: machine.unwrap(), host };
        // The guest may count only the time for which it existed, to within its clock's last digit.
        let passed = guest.uptime() - self.uptime;
        let existed = (self.saving + start.elapsed()).as_secs_f64();
        assert!((0.0..existed + 0.01).contains(&passed), "{passed} of {existed}");
        guest
    }
}

fn sector(word: &str) -> [u8; SECTOR] {
    let mut sector = [0; SECTOR];
    writeln!(&mut sector[..], "{word}").unwrap();
    sector
}

/// Does `work` on a thread that is killed, with its process, for any ioctl that is not listed.
fn jailed<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    let other = |&request| {
        SeccompCondition::new(1, SeccompCmpArgLen::Dword, SeccompCmpOp::Ne, request).unwrap()
    };
    let unlisted = SeccompRule::new(JAILED_IOCTLS.iter().map(other).collect()).unwrap();
    let rules = [(libc::SYS_ioctl, vec![unlisted])].into();
    let filter = SeccompFilter::new(
        rules,
        SeccompAction::Allow,
        SeccompAction::KillProcess,
        TargetArch::x86_64,
    );
    let filter = BpfProgram::try_from(filter.unwrap()).unwrap();
    thread::scope(|scope| {
        let thread = scope.spawn(|| {
            seccompiler::apply_filter(&filter).unwrap();
            work()
        });
        thread.join().unwrap()
    })
}
