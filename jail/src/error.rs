//! What can go wrong while starting or confining a child.

use std::io;
use std::path::{Path, PathBuf};

use rung_api::{CommandHint, ErrorCode, Hint};
use serde::{Deserialize, Serialize};

use crate::Layer;

/// The result of this crate's functions.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure to start or confine a child. Each message includes its cause.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The hidden command was not started through [`command`](crate::command).
    #[error("this command is internal, and works only when rung itself starts it")]
    NotAChild,
    /// [`inherit`](crate::inherit) was called twice.
    #[error("the inherited descriptors were already taken")]
    AlreadyInherited,
    /// Parent and child disagree on how many descriptors there are.
    #[error("expected {expected} descriptors from rung, but received {received}")]
    DescriptorCount {
        /// How many the child asked for.
        expected: usize,
        /// How many arrived.
        received: usize,
    },
    /// The parent ended while the child was starting.
    #[error("rung ended before its child process had started")]
    Orphaned,
    /// [`enter`](crate::enter) was called after a thread had been started.
    #[error("cannot enter the jail: the process already has more than one thread")]
    Threads,
    /// [`exec`](crate::exec) was called outside the emulator's jail.
    #[error("refusing to run QEMU outside its jail")]
    NotEntered,
    /// The host lacks layers without which QEMU may not run.
    #[error("this host cannot confine QEMU: {}", list(missing))]
    TooWeak {
        /// Every missing layer.
        missing: Vec<Layer>,
    },
    /// The host lacks something that an [`Enclosure`](crate::Enclosure) requires.
    #[error("{cause}")]
    Unfit {
        /// What the host lacks.
        requirement: Requirement,
        /// The step that failed.
        cause: String,
    },
    /// A system call failed.
    #[error("cannot {step}: {cause}")]
    System {
        /// What was being done.
        step: &'static str,
        /// The kernel's answer.
        cause: io::Error,
    },
    /// A system call on a path failed.
    #[error("cannot {step} {}: {cause}", path.display())]
    Path {
        /// What was being done.
        step: &'static str,
        /// The file or folder.
        path: PathBuf,
        /// The kernel's answer.
        cause: io::Error,
    },
    /// The child reported that it could not enter its jail.
    #[error("{message}")]
    Child {
        /// The child's error.
        message: String,
    },
    /// The child closed its end without a report.
    #[error("the child process ended before it had entered its jail")]
    NoReport,
}

impl Error {
    /// Returns what the user can do about the error, if there is something.
    pub fn hint(&self) -> Option<Hint> {
        match self {
            Self::NotAChild => Some(CommandHint::ListCommands.into()),
            Self::TooWeak { .. } => Some(Hint::operator(
                "emulation needs seccomp, and either Landlock (add `landlock` to the kernel's \
                 `lsm=` list) or user namespaces; in a container, allow those system calls; or \
                 use a host with KVM",
            )),
            Self::Unfit { requirement, .. } => Some(requirement.hint()),
            _ => None,
        }
    }
}

impl From<Error> for rung_api::Error {
    fn from(error: Error) -> Self {
        let code = match error {
            Error::Unfit { .. } => ErrorCode::Unsupported,
            _ => ErrorCode::Failed,
        };
        let hint = error.hint();
        Self { hint, ..Self::wrap(code, error) }
    }
}

/// A feature of the host that an [`Enclosure`](crate::Enclosure) requires.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Requirement {
    /// User namespaces, and the right to mount in them.
    Namespaces,
    /// Filters on system calls.
    Seccomp,
    /// `/dev/fuse`.
    Fuse,
}

impl Requirement {
    pub(crate) fn unmet(self) -> impl Fn(Error) -> Error {
        move |error| Error::Unfit { requirement: self, cause: error.to_string() }
    }

    fn hint(self) -> Hint {
        match self {
            Self::Namespaces => CommandHint::AllowUserNamespaces.into(),
            Self::Seccomp => CommandHint::EnableSeccomp.into(),
            Self::Fuse => CommandHint::EnableFuse.into(),
        }
    }
}

fn list(layers: &[Layer]) -> String {
    layers.iter().map(Layer::to_string).collect::<Vec<_>>().join("; ")
}

/// Names the step at which a system call failed.
pub(crate) trait Step<T> {
    fn step(self, step: &'static str) -> Result<T>;
    fn step_on(self, step: &'static str, path: impl AsRef<Path>) -> Result<T>;
}

impl<T, E: Into<io::Error>> Step<T> for Result<T, E> {
    fn step(self, step: &'static str) -> Result<T> {
        self.map_err(|cause| Error::System { step, cause: cause.into() })
    }

    fn step_on(self, step: &'static str, path: impl AsRef<Path>) -> Result<T> {
        self.map_err(|cause| Error::Path { step, path: path.as_ref().into(), cause: cause.into() })
    }
}

/// Turns the return value of a C function into a result.
pub(crate) fn checked(value: impl Into<i64>) -> io::Result<()> {
    if value.into() < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
