//! How a machine ends: by the guest's or the host's doing ([`Stop`]), or by a failure ([`Error`]).

use std::{fmt, io};

use crate::Unusable;

/// The result of a call into the monitor.
pub type Result<T> = std::result::Result<T, Error>;

/// A failure of the monitor or its host.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each message shows its fields")]
pub enum Error {
    #[error(transparent)]
    Unusable(#[from] Unusable),
    #[error("{what} must be from {min} to {max}, not {value}")]
    OutOfRange { what: &'static str, min: u64, max: u64, value: u64 },
    #[error("the kernel command line holds a NUL byte")]
    NulInCmdline,
    #[error("cannot map {bytes} bytes of guest memory: {source}")]
    MapMemory { bytes: u64, source: vm_memory::mmap::FromRangesError },
    #[error("cannot load the kernel, which must be an uncompressed ELF file: {0}")]
    Kernel(linux_loader::loader::Error),
    #[error("the kernel has no PVH entry point")]
    NoPvhEntry,
    #[error("an initramfs of {bytes} bytes does not fit in guest memory beside the kernel")]
    InitramfsTooLarge { bytes: u64 },
    #[error("cannot put {what} in guest memory: {source}")]
    Load { what: &'static str, source: vm_memory::GuestMemoryError },
    #[error("{call} failed: {source}")]
    Os { call: &'static str, source: io::Error },
    #[error("KVM_SET_MSRS refused register {0:#x}")]
    MsrRefused(u32),
    #[error("KVM could not go on running vCPU {vcpu}: {exit}")]
    VcpuExit { vcpu: u8, exit: String },
    #[error("a vCPU's thread panicked")]
    VcpuPanicked,
    #[error("the machine has stopped for good, so it can neither run nor be saved")]
    Ended,
    #[error("the file to save memory in is not empty")]
    MemoryFileNotEmpty,
    #[error("the saved machine has {expected} bytes of RAM, but its memory file has {found}")]
    MemoryFileLength { expected: u64, found: u64 },
    #[error(transparent)]
    BadState(#[from] BadState),
    #[error(
        "the machine was saved on another kind of host: \
         CPUID leaf {leaf:#x}.{subleaf} differs in bits {bits:#x}"
    )]
    CpuDiffers { leaf: u32, subleaf: u32, bits: u32 },
}

/// Why a saved state is refused.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it")]
pub enum BadState {
    #[error("this is not a machine's saved state")]
    Magic,
    #[error("the saved state is in format {0}, which this version of rung cannot read")]
    Version(u32),
    #[error("the saved state is damaged: its checksum is wrong")]
    Checksum,
    #[error("the saved state is too short or too long")]
    Length,
    #[error("the saved state has an invalid {0}")]
    Invalid(&'static str),
    #[error("the machine was saved with disks of another number, size or writability")]
    OtherDevices,
}

/// Names the system call or ioctl in an error.
pub(crate) trait Call<T> {
    fn call(self, call: &'static str) -> Result<T>;
}

impl<T, E: Into<io::Error>> Call<T> for std::result::Result<T, E> {
    fn call(self, call: &'static str) -> Result<T> {
        self.map_err(|source| Error::Os { call, source: source.into() })
    }
}

/// Why a machine stopped.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stop {
    /// The control descriptor is readable. Only after this can the machine be saved, or run again.
    Paused,
    /// The guest powered off.
    PowerOff,
    /// The guest rebooted or triple-faulted. A kernel panic ends in a reboot.
    Reset,
    /// The host closed its end of the channel, or shut it down for writing.
    ChannelClosed,
    /// The guest broke a device's rules.
    GuestFault {
        /// The device: `block`, `console` or `rng`.
        device: &'static str,
        /// The rule that was broken.
        fault: Fault,
    },
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Paused => f.write_str("the host paused the machine"),
            Self::PowerOff => f.write_str("the guest powered off"),
            Self::Reset => f.write_str("the guest rebooted, or its kernel panicked"),
            Self::ChannelClosed => f.write_str("the host closed the channel"),
            Self::GuestFault { device, fault } => {
                write!(f, "the guest gave its {device} device {fault}")
            }
        }
    }
}

/// Something that no working virtio driver sends.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it")]
pub enum Fault {
    #[error("a ring that is outside RAM or overfull")]
    BadRing,
    #[error("a descriptor chain with no end")]
    BrokenChain,
    #[error("a descriptor chain with too many segments or bytes")]
    ChainTooLarge,
    #[error("a readable buffer after a writable one")]
    BufferOrder,
    #[error("a buffer outside RAM")]
    BufferOutsideRam,
    #[error("a buffer too short for its message")]
    ShortBuffer,
}
