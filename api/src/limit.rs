//! The limits of a policy, by name.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, IntoStaticStr};

use crate::ByteSize;

/// A limit that a job can reach. It is written as its key in a policy file, such as `max-output`,
/// and sorts by that name.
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
    Display,
    EnumIter,
    IntoStaticStr,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Limit {
    /// The processor time of all the job's processes.
    CpuTime,
    /// The processors of the job's VM.
    Cpus,
    /// The bytes that the job may write to files.
    Disk,
    /// How long a session waits for its next cell.
    IdleTimeout,
    /// The files, folders and links that the job may make.
    Inodes,
    /// How long a session lasts.
    Lifetime,
    /// The bytes that are kept of each output stream.
    MaxOutput,
    /// The requests and tunnels through the proxy.
    MaxRequests,
    /// The bytes through the proxy.
    MaxTraffic,
    /// The job's own memory.
    Memory,
    /// The descriptors of each process.
    OpenFiles,
    /// The job's processes and threads.
    Pids,
    /// The wall time of the job's own code.
    Timeout,
}

impl Limit {
    /// Returns the key in a policy file, which is also the command's option without its dashes.
    pub fn as_str(self) -> &'static str {
        self.into()
    }

    /// Returns the field of a request's `policy` that sets this limit, if a request can set it.
    pub fn request_field(self) -> Option<&'static str> {
        match self {
            Self::CpuTime => Some("cpu_time"),
            Self::IdleTimeout => Some("idle_timeout"),
            Self::MaxOutput => Some("max_output"),
            Self::Cpus
            | Self::Disk
            | Self::Lifetime
            | Self::Memory
            | Self::Pids
            | Self::Timeout => Some(self.as_str()),
            Self::Inodes | Self::MaxRequests | Self::MaxTraffic | Self::OpenFiles => None,
        }
    }

    /// Returns `value` with what this limit counts, such as "256 processes and threads".
    pub fn describe(self, value: LimitValue) -> String {
        match self {
            Self::Inodes => format!("{value} files"),
            Self::OpenFiles => format!("{value} open files"),
            Self::Pids => format!("{value} processes and threads"),
            Self::MaxRequests => format!("{value} requests"),
            Self::MaxTraffic => format!("{value} of traffic"),
            _ => value.to_string(),
        }
    }
}

/// What a [`Limit`] is set to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum LimitValue {
    /// A size.
    Bytes(ByteSize),
    /// A number of things.
    Count(u64),
    /// A length of time.
    Time(Duration),
}

impl fmt::Display for LimitValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bytes(size) => size.fmt(f),
            Self::Count(count) => count.fmt(f),
            Self::Time(time) => write!(f, "{time:?}"),
        }
    }
}

impl From<ByteSize> for LimitValue {
    fn from(size: ByteSize) -> Self {
        Self::Bytes(size)
    }
}

impl From<Duration> for LimitValue {
    fn from(time: Duration) -> Self {
        Self::Time(time)
    }
}

impl From<u64> for LimitValue {
    fn from(count: u64) -> Self {
        Self::Count(count)
    }
}

impl From<u32> for LimitValue {
    fn from(count: u32) -> Self {
        Self::Count(count.into())
    }
}

impl From<u8> for LimitValue {
    fn from(count: u8) -> Self {
        Self::Count(count.into())
    }
}

#[cfg(test)]
mod tests {
    use strum::IntoEnumIterator;

    use super::*;

    #[test]
    fn limits_sort_as_the_audit_log_lists_them() {
        assert!(Limit::iter().map(Limit::as_str).is_sorted());
    }
}
