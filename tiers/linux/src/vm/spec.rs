//! What a machine is made of, and how its child process is told.

use std::ffi::OsString;
use std::fs::File;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::str::FromStr;

use rung_jail::Budget;
use rung_store::Part;
use rung_tiers::{Backend, Policy, Result, Template};

const _: () = assert!(Policy::MAX_CPUS <= rung_vmm::MAX_VCPUS);

/// A machine, apart from its scratch disk.
#[derive(Debug, Clone)]
pub struct Spec {
    /// The QEMU that emulates it, or `None` for KVM.
    pub qemu: Option<OsString>,
    pub kernel: Part,
    pub initramfs: Part,
    pub template: Template,
    pub memory_mib: u64,
    pub cpus: u8,
}

impl Spec {
    pub fn backend(&self) -> Backend {
        if self.qemu.is_some() { Backend::Emulated } else { Backend::Kvm }
    }

    pub fn parts(&self) -> Vec<Part> {
        [&self.kernel, &self.initramfs].into_iter().chain(&self.template.disks).cloned().collect()
    }

    /// What the machine's process may take of the host. QEMU adds translated code and a pool of threads.
    pub fn budget(&self) -> Budget {
        let (own_mib, own_threads) = if self.qemu.is_some() { (1536, 96) } else { (256, 16) };
        let memory = (self.memory_mib + own_mib) << 20;
        let threads = own_threads + u32::from(self.cpus);
        Budget { memory, threads, cpus: self.cpus + 1 }
    }

    pub fn arguments(&self, start: Start) -> Vec<OsString> {
        let paths = [&self.kernel, &self.initramfs].map(|part| part.path().into());
        let numbers = [start as u64, self.memory_mib, self.cpus.into()];
        let numbers = numbers.into_iter().map(|number| number.to_string().into());
        numbers.chain(paths).chain(self.qemu.clone()).collect()
    }

    /// What follows the channel among the child's descriptors. `saved` is memory and state.
    pub fn descriptors(
        &self,
        control: UnixStream,
        saved: Vec<File>,
        scratch: File,
    ) -> Result<Vec<OwnedFd>> {
        let mut disks =
            self.template.disks.iter().map(Part::reopen).collect::<rung_store::Result<Vec<_>>>()?;
        disks.insert(SCRATCH.min(disks.len()), scratch);
        Ok([control.into()]
            .into_iter()
            .chain(saved.into_iter().chain(disks).map(Into::into))
            .collect())
    }
}

/// The place of the one writable disk, after the root image and before the layers.
pub const SCRATCH: usize = 1;

/// How a child starts its machine.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Start {
    Boot,
    /// From a memory file, which it cannot change, and a state.
    Restore,
    /// Only QEMU: it takes another's machine into an empty memory file, and never runs it.
    Receive,
}

/// The arguments and descriptors that a machine's process starts with.
pub struct Inherited {
    pub start: Start,
    pub memory_mib: u64,
    pub cpus: u8,
    pub kernel: OsString,
    pub initramfs: OsString,
    pub qemu: Option<OsString>,
    pub parent: UnixStream,
    pub control: UnixStream,
    /// Memory and state, unless it boots.
    pub saved: Option<[File; 2]>,
    pub disks: Vec<File>,
}

impl Inherited {
    pub fn take(arguments: Vec<OsString>) -> Result<Self> {
        fn number<T: FromStr>(text: Option<OsString>) -> Option<T> {
            text?.to_str()?.parse().ok()
        }
        let mut words = arguments.into_iter();
        let mut files = rung_jail::inherit_all()?.into_iter();
        let parse = || {
            let starts = [Start::Boot, Start::Restore, Start::Receive];
            let start = *starts.get(number::<usize>(words.next())?)?;
            Some(Self {
                start,
                memory_mib: number(words.next())?,
                cpus: number(words.next())?,
                kernel: words.next()?,
                initramfs: words.next()?,
                qemu: words.next(),
                parent: files.next()?.into(),
                control: files.next()?.into(),
                saved: match start {
                    Start::Boot => None,
                    _ => Some([files.next()?.into(), files.next()?.into()]),
                },
                disks: files.map(Into::into).collect(),
            })
        };
        Ok(parse().ok_or(rung_jail::Error::NotAChild)?)
    }
}
