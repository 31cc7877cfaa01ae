//! Whether this host's KVM can be used. This is the only module that opens the device.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use kvm_bindings::KVM_API_VERSION;
use kvm_ioctls::{Cap, Kvm};
use rung_api::Hint;

const PVM_MODULE: &str = "/sys/module/kvm_pvm";
const CPU_INFO: &str = "/proc/cpuinfo";

const CAPABILITIES: [(Cap, &str); 9] = [
    (Cap::UserMemory, "KVM_CAP_USER_MEMORY"),
    (Cap::SetTssAddr, "KVM_CAP_SET_TSS_ADDR"),
    (Cap::Irqchip, "KVM_CAP_IRQCHIP"),
    (Cap::Pit2, "KVM_CAP_PIT2"),
    (Cap::Irqfd, "KVM_CAP_IRQFD"),
    (Cap::Ioeventfd, "KVM_CAP_IOEVENTFD"),
    (Cap::ExtCpuid, "KVM_CAP_EXT_CPUID"),
    (Cap::TscDeadlineTimer, "KVM_CAP_TSC_DEADLINE_TIMER"),
    (Cap::ImmediateExit, "KVM_CAP_IMMEDIATE_EXIT"),
];

/// Why KVM cannot be used on this host.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each message shows its fields")]
pub enum Unusable {
    #[error("this host's KVM is backed by PVM, which cannot boot a stock kernel")]
    Pvm,
    #[error("this CPU offers no hardware virtualisation (neither vmx nor svm)")]
    NoVirtualisation,
    #[error("cannot tell what backs this host's KVM: cannot read {path}: {source}")]
    UnknownBacking { path: &'static str, source: io::Error },
    #[error("/dev/kvm does not exist, or has no driver")]
    NoDevice,
    #[error("this user may not open /dev/kvm")]
    NoPermission,
    #[error("cannot open /dev/kvm: {0}")]
    Open(io::Error),
    #[error("/dev/kvm speaks API version {0}, not {KVM_API_VERSION}")]
    ApiVersion(i32),
    #[error("this host's KVM lacks {0}")]
    MissingCapability(&'static str),
}

impl Unusable {
    /// Returns what the user can do about the problem.
    pub fn hint(&self) -> Hint {
        match self {
            Self::Pvm => {
                Hint::operator("use a bare-metal host, or a VM with nested virtualisation")
            }
            Self::NoVirtualisation => Hint::operator(
                "turn on VT-x or AMD-V in the firmware, or nested virtualisation if this is a VM",
            ),
            Self::UnknownBacking { .. } => {
                Hint::operator("mount /proc and /sys, and let this user read them")
            }
            Self::NoDevice => Hint::operator(
                "load the kvm_intel or kvm_amd module; in a container, pass /dev/kvm through",
            ),
            Self::NoPermission => {
                Hint::operator("run `sudo usermod -aG kvm $USER`, then log in again")
            }
            Self::Open(_) => Hint::operator("look for KVM's own message in `dmesg`"),
            Self::ApiVersion(_) | Self::MissingCapability(_) => {
                Hint::operator("use Linux 5.15 or later")
            }
        }
    }
}

/// Checks that KVM can be used. A device that PVM may back is never opened.
pub fn probe() -> Result<(), Unusable> {
    open().map(drop)
}

/// Opens the device, if the host passes every check.
pub(crate) fn open() -> Result<Kvm, Unusable> {
    let kvm = Host::observe()?.admit(|| Ok(Kvm::new()?))?;
    let version = kvm.get_api_version();
    if version != KVM_API_VERSION.cast_signed() {
        return Err(Unusable::ApiVersion(version));
    }
    match CAPABILITIES.iter().find(|(capability, _)| !kvm.check_extension(*capability)) {
        Some((_, name)) => Err(Unusable::MissingCapability(name)),
        None => Ok(kvm),
    }
}

/// What can be learnt about KVM without touching it.
struct Host {
    pvm_module: bool,
    cpu_flags: String,
}

impl Host {
    fn observe() -> Result<Self, Unusable> {
        let unknown = |path| move |source| Unusable::UnknownBacking { path, source };
        let cpu_flags = File::open(CPU_INFO).map(BufReader::new).and_then(cpu_flags);
        Ok(Self {
            pvm_module: Path::new(PVM_MODULE).try_exists().map_err(unknown(PVM_MODULE))?,
            cpu_flags: cpu_flags.map_err(unknown(CPU_INFO))?,
        })
    }

    /// Calls `open` only if hardware backs the device. Booting a stock kernel on PVM can take the
    /// host down, and a KVM without vmx or svm is PVM or its like, whatever its module is called.
    fn admit<T>(&self, open: impl FnOnce() -> io::Result<T>) -> Result<T, Unusable> {
        if self.pvm_module {
            return Err(Unusable::Pvm);
        }
        if !self.cpu_flags.split_whitespace().any(|flag| matches!(flag, "vmx" | "svm")) {
            return Err(Unusable::NoVirtualisation);
        }
        open().map_err(|error| match error.raw_os_error() {
            Some(libc::ENOENT | libc::ENODEV | libc::ENXIO) => Unusable::NoDevice,
            Some(libc::EACCES | libc::EPERM) => Unusable::NoPermission,
            _ => Unusable::Open(error),
        })
    }
}

/// Returns the first CPU's flags. Reading on would cost milliseconds on a large host.
fn cpu_flags(cpu_info: impl BufRead) -> io::Result<String> {
    for line in cpu_info.lines() {
        if let Some((key, flags)) = line?.split_once(':')
            && key.trim() == "flags"
        {
            return Ok(flags.to_owned());
        }
    }
    Ok(String::new())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn host(pvm_module: bool, cpu_info: &str) -> Host {
        Host { pvm_module, cpu_flags: cpu_flags(cpu_info.as_bytes()).unwrap() }
    }

    #[test]
    fn the_device_is_opened_only_when_hardware_backs_it() {
        for (pvm_module, cpu_info, expected) in [
            (false, "processor\t: 0\nflags\t\t: fpu vmx sse\n", "Ok(())"),
            (false, "flags\t\t: fpu svm\n", "Ok(())"),
            (true, "flags\t\t: fpu hypervisor\n", "Err(Pvm)"),
            (true, "flags\t\t: fpu vmx\n", "Err(Pvm)"),
            (true, "flags\t\t: fpu svm\n", "Err(Pvm)"),
            (false, "flags\t\t: fpu hypervisor\n", "Err(NoVirtualisation)"),
            (false, "flags\t\t: svm_lock v_vmsave_vmload\n", "Err(NoVirtualisation)"),
            (false, "model name\t: vmx\nvmx flags\t: vmx\nflags\t: fpu\n", "Err(NoVirtualisation)"),
            (false, "", "Err(NoVirtualisation)"),
        ] {
            let mut opened = false;
            let verdict = host(pvm_module, cpu_info).admit(|| {
                opened = true;
                Ok(())
            });
            assert_eq!(format!("{verdict:?}"), expected, "{cpu_info:?}");
            assert_eq!(opened, verdict.is_ok(), "{cpu_info:?}");
        }
    }

    #[test]
    fn a_failed_open_names_its_cause_and_a_remedy() {
        for (errno, message, hint) in [
            (libc::ENOENT, "does not exist", "kvm_intel"),
            (libc::ENODEV, "no driver", "kvm_amd"),
            (libc::EACCES, "may not open", "usermod"),
            (libc::EBUSY, "busy", "dmesg"),
        ] {
            let open = || Err::<(), _>(io::Error::from_raw_os_error(errno));
            let error = host(false, "flags: vmx").admit(open).unwrap_err();
            assert!(error.to_string().contains(message), "{error}");
            assert!(error.hint().to_string().contains(hint), "{error}");
        }
    }
}
