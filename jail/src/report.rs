//! The report of missing layers that a child sends its parent, as one line of JSON.

use std::fmt;
use std::io::{self, Read, Write};

use serde::{Deserialize, Serialize};

use crate::error::{Error, Requirement, Result, Step};

/// The most bytes that are read of a report, which is more than any honest one holds.
const MAX_REPORT: usize = 16 * 1024;

/// One of the jail's mechanisms.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LayerKind {
    /// New namespaces, with a root that holds only what the profile grants.
    Namespaces,
    /// Landlock's limits on files, TCP, signals and tracing.
    Landlock,
    /// The allowlist of system calls.
    Seccomp,
    /// The kernel's limits on an enclosure's memory and processors.
    Cgroups,
}

impl LayerKind {
    /// Every layer that [`enter`](crate::enter) applies, in order.
    pub const ALL: [Self; 3] = [Self::Namespaces, Self::Landlock, Self::Seccomp];

    /// Returns the stable name that a result's `weakened` holds.
    pub fn name(self) -> &'static str {
        match self {
            Self::Namespaces => "namespaces",
            Self::Landlock => "landlock",
            Self::Seccomp => "seccomp",
            Self::Cgroups => "cgroups",
        }
    }
}

/// A layer that could not be applied.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layer {
    /// The kind of layer.
    pub kind: LayerKind,
    /// Why the layer could not be applied, for people.
    pub cause: String,
}

impl Layer {
    /// Returns the stable name that a result's `weakened` holds.
    pub fn name(&self) -> &'static str {
        self.kind.name()
    }
}

impl fmt::Display for Layer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "no {} ({})", self.name(), self.cause)
    }
}

#[derive(Serialize, Deserialize)]
enum Report {
    Entered(Vec<Layer>),
    TooWeak(Vec<Layer>),
    Unfit(Requirement, String),
    Failed(String),
}

/// Sends the parent what [`enter`](crate::enter) returned in this child, as one line.
pub fn write_report(mut to: impl Write, entered: &Result<Vec<Layer>>) -> Result<()> {
    let report = match entered {
        Ok(missing) => Report::Entered(missing.clone()),
        Err(Error::TooWeak { missing }) => Report::TooWeak(missing.clone()),
        Err(Error::Unfit { requirement, cause }) => Report::Unfit(*requirement, cause.clone()),
        Err(error) => Report::Failed(error.to_string()),
    };
    let mut line = serde_json::to_vec(&report).step("encode the jail's report")?;
    line.push(b'\n');
    to.write_all(&line).step("send the jail's report")
}

/// Receives what [`enter`](crate::enter) returned in the child.
///
/// Reads nothing past the newline, so the stream can go on to carry other data. An asynchronous
/// caller reads the line itself and passes it as a slice.
pub fn read_report(mut from: impl Read) -> Result<Vec<Layer>> {
    let mut line = Vec::new();
    while line.last() != Some(&b'\n') && line.len() < MAX_REPORT {
        let mut byte = [0];
        match from.read_exact(&mut byte) {
            Ok(()) => line.extend(byte),
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                return Err(Error::NoReport);
            }
            Err(error) => return Err(error).step("receive the jail's report"),
        }
    }
    match serde_json::from_slice(&line).step("decode the jail's report")? {
        Report::Entered(missing) => Ok(missing),
        Report::TooWeak(missing) => Err(Error::TooWeak { missing }),
        Report::Unfit(requirement, cause) => Err(Error::Unfit { requirement, cause }),
        Report::Failed(message) => Err(Error::Child { message }),
    }
}
