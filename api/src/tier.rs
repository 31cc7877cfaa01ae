//! The names of the tiers, and of what they run on.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, EnumString, IntoStaticStr};
use utoipa::ToSchema;

/// A kind of sandbox. Paused sessions store this name.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    ToSchema,
    Display,
    EnumIter,
    EnumString,
    IntoStaticStr,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum TierName {
    /// CPython, QuickJS or a WASI program, on wasmtime.
    Wasm,
    /// A microVM.
    Vm,
    /// gVisor's kernel, in a host process.
    Gvisor,
    /// Host processes, in a jail.
    Process,
}

impl TierName {
    /// Returns the name in results and options.
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

/// What a tier really ran on.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    ToSchema,
    Display,
    IntoStaticStr,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Backend {
    /// The wasm tier's runtime.
    Wasmtime,
    /// rung's own monitor.
    Kvm,
    /// QEMU's software emulation.
    Emulated,
    /// gVisor's `runsc`.
    Runsc,
    /// The host's kernel, behind namespaces and seccomp.
    Namespaces,
}

impl Backend {
    /// Returns the name in results.
    pub fn as_str(self) -> &'static str {
        self.into()
    }

    /// Returns the tier that this backend serves.
    pub fn tier(self) -> TierName {
        match self {
            Self::Wasmtime => TierName::Wasm,
            Self::Kvm | Self::Emulated => TierName::Vm,
            Self::Runsc => TierName::Gvisor,
            Self::Namespaces => TierName::Process,
        }
    }

    /// Returns one of rung's default time limits, made ten times longer under emulation.
    pub fn stretch(self, limit: Duration) -> Duration {
        if self == Self::Emulated { limit * 10 } else { limit }
    }
}
