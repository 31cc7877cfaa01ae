//! What goes wrong on disk and during set-up, and what to do about it.

use std::io;
use std::path::{Path, PathBuf};

use rung_api::{CommandHint, Errno, ErrorCode, Hint};

/// The result of a set-up step.
pub type Result<T> = std::result::Result<T, Error>;

/// A failure that has left the cache and the data folder as they were.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each message shows its fields")]
pub enum Error {
    #[error("there is no folder for rung's cache")]
    NoHome,
    #[error("there is no folder for rung's data")]
    NoData,
    #[error("{name:?} cannot be the name of a {kind}")]
    BadName { kind: &'static str, name: String },
    #[error("there is no {kind} named {name}")]
    NotStored { kind: &'static str, name: String },
    #[error("another rung is using the {kind} {name}")]
    InUse { kind: &'static str, name: String },
    #[error("the {kind} at {} is damaged: {why}", path.display())]
    Damaged { kind: &'static str, path: PathBuf, why: String },
    #[error("the {kind} at {} has format {version}, which only a later rung reads", path.display())]
    Later { kind: &'static str, path: PathBuf, version: u32 },
    #[error("the folder {} belongs to another user, or others can write to it", path.display())]
    NotPrivate { path: PathBuf },
    #[error("cannot {action} {}: {source}", path.display())]
    Io { action: &'static str, path: PathBuf, source: io::Error },
    #[error("the disk that holds {} has {free_mib} MiB free, and set-up needs {needed_mib}", path.display())]
    NoRoom { path: PathBuf, free_mib: u64, needed_mib: u64 },
    #[error("set-up needs `{program}`, which is not installed")]
    MissingTool { program: String, package: String },
    #[error("cannot download from Debian's archive at {mirror}:\n{tail}")]
    Download { mirror: String, tail: String },
    #[error("{step} failed:\n{tail}")]
    Step { step: String, tail: String, log: PathBuf },
    #[error("set-up was interrupted")]
    Interrupted,
    /// A failure that is particular to one recipe.
    #[error("{message}")]
    Recipe { message: String, hint: Hint },
}

impl Error {
    /// Whether the request was wrong, as opposed to rung or its host failing.
    pub fn is_refusal(&self) -> bool {
        matches!(self, Self::BadName { .. } | Self::NotStored { .. } | Self::InUse { .. })
    }

    /// Returns what the user can do about the error.
    pub fn hint(&self) -> Hint {
        const MAKE_ROOM: &str = "free some space, or point RUNG_HOME or RUNG_DATA at a larger disk";
        match self {
            Self::NoHome | Self::NoData | Self::NotPrivate { .. } => {
                Hint::operator("set RUNG_HOME, for the cache, and RUNG_DATA to folders of your own")
            }
            Self::BadName { .. } => {
                "use up to 64 letters, digits, `.`, `_` and `-`, with a letter or digit first"
                    .into()
            }
            Self::NotStored { kind, .. } => CommandHint::ListStored(kind).into(),
            Self::InUse { .. } => "wait until it has finished".into(),
            Self::Damaged { .. } => {
                Hint::operator("it was left as it is; restore it from a backup")
            }
            Self::Later { .. } => Hint::operator("update rung"),
            Self::NoRoom { .. } => Hint::operator(MAKE_ROOM),
            Self::Io { source, .. } => match source.kind() {
                io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                    Hint::operator(MAKE_ROOM)
                }
                _ => Hint::operator(
                    "check that RUNG_HOME and RUNG_DATA name folders that you can write to",
                ),
            },
            Self::Download { tail, .. } | Self::Step { tail, .. }
                if tail.contains("No space left on device") =>
            {
                Hint::operator(MAKE_ROOM)
            }
            Self::MissingTool { package, .. } => {
                Hint::operator(format!("sudo apt-get install {package}"))
            }
            Self::Download { .. } => Hint::operator(
                "check the network, or set RUNG_DEBIAN_MIRROR to a mirror that you can reach",
            ),
            Self::Step { log, .. } => {
                Hint::operator(format!("the whole log is in {}", log.display()))
            }
            Self::Interrupted => CommandHint::RunSetup.into(),
            Self::Recipe { hint, .. } => hint.clone(),
        }
    }

    /// Returns the error number of the file operation that failed, if there was one.
    pub fn errno(&self) -> Option<Errno> {
        match self {
            Self::Io { source, .. } => source.raw_os_error().map(Errno),
            _ => None,
        }
    }
}

impl From<Error> for rung_api::Error {
    fn from(error: Error) -> Self {
        let code = if error.is_refusal() { ErrorCode::Invalid } else { ErrorCode::Failed };
        let hint = error.hint();
        Self::wrap(code, error).hint(hint)
    }
}

/// Names the path in an I/O error.
pub trait PathContext<T> {
    /// Words the error as "cannot `action` `path`".
    fn at(self, action: &'static str, path: impl AsRef<Path>) -> Result<T>;
}

impl<T, E: Into<io::Error>> PathContext<T> for std::result::Result<T, E> {
    fn at(self, action: &'static str, path: impl AsRef<Path>) -> Result<T> {
        self.map_err(|source| Error::Io {
            action,
            path: path.as_ref().to_owned(),
            source: source.into(),
        })
    }
}
