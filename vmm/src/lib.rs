//! A small KVM monitor: it boots a stock Linux kernel with disks, entropy, a serial log and one
//! byte stream to the host. It knows nothing of jobs.
//!
//! It trusts the host's KVM and the files in its [`Config`]. It trusts nothing that the guest
//! writes: every address, length and count is checked, and a guest that breaks a device's rules is
//! stopped. Nor does it trust a saved state, which a compromised monitor may have written.
//!
//! [`Machine::new`] and [`Machine::restore`] do all that needs a path and start no thread, so the
//! caller can jail the process before [`Machine::run`] lets the guest execute.

mod acpi;
mod boot;
mod bus;
mod config;
mod cpuid;
mod error;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzzing;
mod ioctls;
mod layout;
mod machine;
mod memory;
mod probe;
mod run;
mod serial;
mod snapshot;
mod tsc;
mod vcpu;
mod virtio;

pub use config::{CMDLINE, Config, Disk, MAX_DISKS, MAX_VCPUS, MEMORY_BYTES, Ports};
pub use cpuid::host_key;
pub use error::{BadState, Error, Fault, Result, Stop};
pub use ioctls::JAILED_IOCTLS;
pub use machine::Machine;
pub use probe::{Unusable, probe};
pub use serial::SERIAL_CAP_BYTES;
pub use snapshot::MAX_STATE_BYTES;
pub use tsc::tsc_khz;
