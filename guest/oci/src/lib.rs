//! Reads a container image, and writes its merged file system as one tar.
//!
//! The image is an OCI layout or the output of `docker save` (1.10 or later): a folder, or a tar
//! that may be compressed. Archives and layers may be plain, gzip or zstd. Digests are SHA-256.
//!
//! Nothing in an image is trusted. Nothing is extracted or written on the host, and no symlink
//! leads out of an image's folder.
//!
//! # Limits
//!
//! | | At most |
//! |---|---|
//! | layers | 256 |
//! | an archive, or all layers together, uncompressed | 32 GiB |
//! | entries in all layers, or in the merged file system | 2,000,000 |
//! | their paths and link targets together | 256 MiB |
//! | one path or link target | 4,095 bytes |
//! | symlinks on the way to one entry | 40 |
//! | steps along paths whose folder is a symlink or has no entry | 50,000,000 |
//! | one entry's tar headers | 1 MiB |
//! | members of an archive | 10,000 |
//! | indexes and manifests that are read | 256 |
//! | one JSON document | 4 MiB |
//! | a zstd window | 128 MiB |
//!
//! Extended attributes, and so file capabilities, are dropped, as are fractions of a second.
//! A sparse file is written in full; one in the PAX form is refused.

#![forbid(unsafe_code)]

mod compression;
mod digest;
mod entries;
mod error;
mod flat;
mod layer;
mod limits;
mod manifest;
mod path;
mod source;
mod tree;

use std::io::Write;
use std::path::Path;

pub use error::Error;
use manifest::Manifest;
use source::Source;

/// The one linux/amd64 image in a folder or an archive.
#[derive(Debug)]
pub struct Image {
    source: Source,
    manifest: Manifest,
}

impl Image {
    /// Finds the image and verifies its configuration. A compressed archive is read to its end.
    pub fn open(path: &Path) -> Result<Image, Error> {
        let source = Source::open(path)?;
        let manifest = manifest::choose(&source)?;
        for layer in &manifest.layers {
            source.position(&layer.name)?;
        }
        Ok(Self { source, manifest })
    }

    /// `sha256:` and the digest of the configuration, which names every layer's content.
    pub fn id(&self) -> &str {
        self.manifest.id.as_str()
    }

    /// The variables that the image sets, in its order.
    pub fn env(&self) -> Vec<(String, String)> {
        let pairs = self.manifest.env.iter().filter_map(|pair| {
            pair.split_once('=').filter(|(name, _)| !name.is_empty() && !pair.contains('\0'))
        });
        pairs.map(|(name, value)| (name.into(), value.into())).collect()
    }

    /// Writes the merged file system as an uncompressed GNU tar, without devices or the root itself.
    ///
    /// Paths are relative, and none passes through `..` or a symlink. Each folder comes before all
    /// files and once more after them, so that a plain `tar -x` leaves its time right.
    ///
    /// Every layer is verified before the first byte is written, and again as it is copied. After an
    /// error, discard what was written.
    pub fn write_flat(&self, writer: impl Write) -> Result<(), Error> {
        flat::write(&self.source, &self.manifest.layers, writer)
    }
}
