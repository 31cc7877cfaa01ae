//! What can be wrong with an image.

use std::fmt::Display;
use std::io;
use std::path::PathBuf;

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// A failure to read an image. Text that came from the image is short, and has no control
/// characters.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The path cannot be opened.
    #[error("cannot open {}: {cause}", path.display())]
    Open {
        /// The folder or archive.
        path: PathBuf,
        /// The kernel's answer.
        cause: io::Error,
    },
    /// The path holds something else.
    #[error("not a container image: it has neither index.json nor manifest.json")]
    NotAnImage,
    /// No image is for linux/amd64.
    #[error("there is no image for linux/amd64 (found: {found})")]
    NoImage {
        /// The platforms that there are images for.
        found: String,
    },
    /// More than one image is for linux/amd64.
    #[error("there are {0} images for linux/amd64")]
    SeveralImages(usize),
    /// A part is missing, or breaks its format.
    #[error("cannot read {part} in the image: {cause}")]
    Invalid {
        /// The document, layer or file.
        part: String,
        /// What is wrong with it.
        cause: String,
    },
    /// A part is not what its digest says.
    #[error("{part} in the image does not match its digest {expected}")]
    Mismatch {
        /// The document or layer.
        part: String,
        /// The digest that the image gives for it.
        expected: String,
    },
    /// The image is over one of the crate's limits.
    #[error("the image has more than {most} {what}")]
    TooLarge {
        /// The limit.
        most: u64,
        /// What it counts.
        what: &'static str,
    },
    /// The writer failed.
    #[error("cannot write the image's files: {0}")]
    Write(io::Error),
}

impl Error {
    /// What the user can do about it.
    pub fn hint(&self) -> &'static str {
        match self {
            Self::Open { .. } | Self::NotAnImage => {
                "give an OCI layout, or the archive from `docker save IMAGE -o FILE`"
            }
            Self::NoImage { .. } => "pull or build the image with `--platform linux/amd64`",
            Self::SeveralImages(_) => "save one image alone: `docker save NAME:TAG -o FILE`",
            Self::Invalid { .. } | Self::Mismatch { .. } => {
                "the image may be damaged or incomplete; save it again"
            }
            Self::TooLarge { .. } => "use a smaller image",
            Self::Write(_) => "check that there is room for the image's files",
        }
    }

    pub(crate) fn invalid(part: impl AsRef<[u8]>, cause: impl Display) -> Self {
        Self::Invalid { part: printable(part), cause: printable(cause.to_string()) }
    }
}

/// Names the part of the image that could not be read.
pub(crate) trait Reading<T> {
    fn reading(self, part: impl AsRef<[u8]>) -> Result<T>;
}

impl<T, E: Into<io::Error>> Reading<T> for std::result::Result<T, E> {
    fn reading(self, part: impl AsRef<[u8]>) -> Result<T> {
        // A reader that enforces a limit passes its error up inside an `io::Error`.
        self.map_err(|cause| cause.into().downcast().unwrap_or_else(|io| Error::invalid(part, io)))
    }
}

/// Makes text from an image safe for a terminal.
pub(crate) fn printable(text: impl AsRef<[u8]>) -> String {
    let text = String::from_utf8_lossy(text.as_ref());
    text.chars().take(200).map(|c| if c.is_control() { '\u{fffd}' } else { c }).collect()
}
