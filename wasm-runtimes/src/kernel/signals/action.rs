//! What a process does on a signal, and what its handler is told.

use rung_wire::layout::USER_ID;

/// Linux's `struct sigaction`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Action {
    pub handler: u64,
    pub flags: u64,
    pub restorer: u64,
    pub mask: u64,
}

impl Action {
    pub const DEFAULT: Self = Self { handler: 0, flags: 0, restorer: 0, mask: 0 };
    pub const IGNORE: Self = Self { handler: 1, ..Self::DEFAULT };
    /// For a process that finds its handlers by itself.
    pub const CAUGHT: Self = Self { handler: 2, ..Self::DEFAULT };

    pub fn is_ignored(&self) -> bool {
        self.handler == Self::IGNORE.handler
    }

    pub fn is_caught(&self) -> bool {
        self.handler > Self::IGNORE.handler
    }

    pub fn has_flag(&self, flag: i32) -> bool {
        self.flags & u64::from(flag.cast_unsigned()) != 0
    }
}

/// A signal, and where it comes from.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct SignalInfo {
    pub signal: i32,
    /// `si_code`.
    pub code: i32,
    /// The sender or the child, or else a timer's number.
    pub source: i32,
    /// A child's status, or a timer's value.
    pub value: u64,
}

impl SignalInfo {
    /// Returns Linux's `siginfo_t`.
    pub fn encode(&self) -> [u8; 128] {
        let has_user = !matches!(self.code, libc::SI_KERNEL | libc::SI_TIMER);
        let mut bytes = [0; 128];
        bytes[..4].copy_from_slice(&self.signal.to_le_bytes());
        bytes[8..12].copy_from_slice(&self.code.to_le_bytes());
        bytes[16..20].copy_from_slice(&self.source.to_le_bytes());
        bytes[20..24].copy_from_slice(&(if has_user { USER_ID } else { 0 }).to_le_bytes());
        bytes[24..32].copy_from_slice(&self.value.to_le_bytes());
        bytes
    }
}

/// A signal whose handler is to run now.
pub struct Delivery {
    pub info: SignalInfo,
    pub action: Action,
    /// The mask to restore after the handler.
    pub old_mask: u64,
}
