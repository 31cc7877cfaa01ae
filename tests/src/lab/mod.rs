//! A Linux host with a working KVM, on a machine that need not have one.
//!
//! QEMU's software emulation provides an AMD CPU with SVM and nested paging, and Debian's kernel loads
//! `kvm_amd` on it. The real machine's KVM is never opened, and nothing needs root.

mod disk;
mod error;
mod qemu;

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

use rung_image::{Initramfs, Kernel};
use rung_store::{Debian, PathContext, Recipe, SUITE, Silent, Store};

use disk::Disk;
pub use error::{Error, Result};

/// The lab's own files, on its disk. The scripts know this path too.
const OWN: &str = "/.lab";

/// Whether this process is in a lab.
pub fn inside() -> bool {
    Path::new(OWN).is_dir()
}

/// A statically linked BusyBox, which is downloaded first if the cache lacks it.
pub fn busybox(store: &Store) -> Result<PathBuf> {
    const PACKAGE: &str = "busybox-static";
    let recipe = Recipe::new("busybox", "BusyBox", 200).input(SUITE).input(PACKAGE);
    let entry = store.ensure(&recipe, &Silent, |build| {
        let tree = build.work().join("tree");
        Debian::open(build, false)?.unpack("downloading BusyBox", &[PACKAGE], false, &tree)?;
        let program = tree.join("usr/bin/busybox");
        fs::rename(&program, build.out().join("busybox")).at("move", &program)
    })?;
    Ok(entry.join("busybox"))
}

/// What a command did in the lab.
#[derive(Debug)]
pub struct Output {
    /// The command's exit status, or 128 plus the signal that killed it.
    pub status: u8,
    /// The command's standard output and error, in the order written.
    pub text: String,
}

/// One boot of the lab, to run one command.
///
/// The command runs as user 1000 in `/home/user`, with BusyBox on its `PATH` and no input. That user
/// owns every file on the disk and the cgroup above its own, and may open `/dev/kvm`. The only network
/// is loopback. Nothing that the command writes reaches the real machine.
#[must_use]
pub struct Lab {
    store: Store,
    kernel: Kernel,
    busybox: PathBuf,
    copies: Vec<(PathBuf, PathBuf)>,
    programs: Vec<PathBuf>,
    env: BTreeMap<OsString, OsString>,
    cpus: u8,
    memory_mib: u32,
}

impl Lab {
    /// A lab with one CPU and 4 GiB. Its kernel and BusyBox come from the cache, or go into it.
    pub fn new() -> Result<Self> {
        let store = Store::from_env()?;
        let kernel = Kernel::ensure(&store, &Silent)?;
        let busybox = busybox(&store)?;
        let lab = Self {
            store,
            kernel,
            busybox,
            copies: Default::default(),
            programs: Default::default(),
            env: Default::default(),
            cpus: 1,
            memory_mib: 4096,
        };
        Ok(lab.env("PATH", "/usr/bin:/bin:/usr/sbin:/sbin").env("HOME", "/home/user"))
    }

    /// Puts a copy of the file `host` at the absolute path `lab`.
    pub fn file(mut self, host: impl AsRef<Path>, lab: impl AsRef<Path>) -> Self {
        self.copies.push((host.as_ref().into(), lab.as_ref().into()));
        self
    }

    /// Puts a copy of the tree `host` at the absolute path `lab`. Links inside it stay links.
    pub fn folder(self, host: impl AsRef<Path>, lab: impl AsRef<Path>) -> Self {
        self.file(host, lab)
    }

    /// Puts a program and its shared libraries at the absolute paths that they have here.
    pub fn program(mut self, path: impl AsRef<Path>) -> Self {
        self.programs.push(path.as_ref().into());
        self
    }

    /// Puts one entry of this machine's cache in the cache of the lab's user.
    pub fn cached(self, entry: &Path) -> Self {
        let name = entry.file_name().unwrap_or_default();
        self.folder(entry, Path::new("/home/user/.cache/rung/entries").join(name))
    }

    /// Sets a variable for the command, which inherits none.
    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.env.insert(name.as_ref().into(), value.as_ref().into());
        self
    }

    /// Sets how many CPUs the lab has. With more than one, QEMU 7.2 can crash it.
    pub fn cpus(self, cpus: u8) -> Self {
        Self { cpus, ..self }
    }

    /// Sets how much memory the lab has.
    pub fn memory_mib(self, memory_mib: u32) -> Self {
        Self { memory_mib, ..self }
    }

    /// Boots the lab and runs `argv` in it. `timeout` includes the boot.
    ///
    /// A command that fails is an [`Output`]. A lab that cannot run it to its end is an error.
    pub fn run(
        self,
        argv: impl IntoIterator<Item = impl AsRef<OsStr>>,
        timeout: Duration,
    ) -> Result<Output> {
        let scratch = self.store.scratch()?;
        let mut disk = Disk::default();
        for (host, lab) in &self.copies {
            disk.copy(host, lab)?;
        }
        for program in &self.programs {
            disk.program(program)?;
        }
        let own = Path::new(OWN);
        disk.copy(&self.busybox, Path::new("/bin/busybox"))?;
        disk.write(&own.join("system.sh"), include_bytes!("system.sh"))?;
        disk.write(&own.join("command.sh"), include_bytes!("command.sh"))?;
        // One file for each argument of `env`, so that nothing needs quoting.
        let variables = self.env.iter().map(|(name, value)| [&**name, value].join(OsStr::new("=")));
        let words = variables.chain(argv.into_iter().map(|word| word.as_ref().to_owned()));
        for (index, word) in words.enumerate() {
            disk.write(&own.join(format!("words/{index:06}")), word.as_encoded_bytes())?;
        }
        let machine = qemu::Machine {
            kernel: self.kernel.elf(),
            initramfs: self.initramfs(&scratch)?,
            disk: disk.build(&scratch)?,
            cpus: self.cpus,
            memory_mib: self.memory_mib,
        };
        machine.run(&scratch, timeout)
    }

    /// Runs the test `name` of this test binary in the lab, and fails unless it passes there.
    /// The test tells which side it is on by [`inside`].
    pub fn run_test(self, name: &str, timeout: Duration) -> Result<Output> {
        let program = env::current_exe().at("find", "this test binary")?;
        let argv = [program.as_os_str(), name.as_ref(), "--exact".as_ref(), "--nocapture".as_ref()];
        let output = self.program(&program).run(argv, timeout)?;
        // A name that matches no test also exits with 0.
        if output.status != 0 || !output.text.contains("test result: ok. 1 passed") {
            return Err(Error::Test { name: name.into(), text: output.text });
        }
        Ok(output)
    }

    fn initramfs(&self, scratch: &Path) -> Result<fs::File> {
        let mut files = vec![
            ("init".to_owned(), include_bytes!("init.sh").to_vec()),
            ("bin/busybox".to_owned(), fs::read(&self.busybox).at("read", &self.busybox)?),
        ];
        let modules = self.kernel.modules(&["virtio_pci", "virtio_blk", "ext4", "kvm_amd"])?;
        for (index, module) in modules.iter().enumerate() {
            files.push((format!("modules/{index:02}.ko"), fs::read(module).at("read", module)?));
        }
        let mut archive = Initramfs::new(unnamed_file(scratch)?);
        for (path, bytes) in files {
            archive.file(&path, 0o755, &bytes).at("write in", scratch)?;
        }
        Ok(archive.finish().at("write in", scratch)?)
    }
}

/// A file that takes no room once this process has ended, however it ends.
fn unnamed_file(folder: &Path) -> Result<fs::File> {
    Ok(tempfile::tempfile_in(folder).at("create a file in", folder)?)
}

/// A path by which a child process can open `file`.
fn path_of(file: &fs::File) -> String {
    format!("/proc/{}/fd/{}", std::process::id(), std::os::fd::AsRawFd::as_raw_fd(file))
}

/// Finds `program` on the `PATH`, or in the folders that an ordinary user's `PATH` leaves out.
fn tool(program: &str, package: &str) -> Result<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = env::split_paths(&path).chain(["/usr/sbin", "/sbin"].map(PathBuf::from));
    let found = folders.map(|folder| folder.join(program)).find(|path| path.is_file());
    let missing =
        || rung_store::Error::MissingTool { program: program.into(), package: package.into() };
    Ok(found.ok_or_else(missing)?)
}
