//! A record's `plan`: what stood at each path before an application, and what was to stand there.
//! Records outlive upgrades: change nothing in version 1.
//!
//! ```text
//! plan = "rungundo" 1 time token [host-folder [path copy (before: item)? (after: item)?]] checksum
//! item = kind mode modified (user group)? size mark
//! ```
//!
//! The notation and the digest are those of a [stream](crate::stream). A mark is a file's digest or
//! a link's target, and empty for a folder. The bytes of a file that was there before are in
//! `old/COPY`; hard links share a copy. The checksum is the SHA-256 of all that precedes it.

use std::io;
use std::path::{Path, PathBuf};

use rung_wire::file::{Kind, Timestamp};
use sha2::{Digest as _, Sha256};

use super::ApplyError;
use crate::content::Disk;
use crate::leaf::{Attributes, Leaf};
use crate::staging::TempPrefix;
use crate::store::BLOCK;
use crate::stream::decoder::Decoder;
use crate::stream::encoder::Encoder;
use crate::stream::{KINDS, LoadError};

const MAGIC: &[u8; 8] = b"rungundo";
pub(super) const FORMAT: u64 = 1;

pub(super) struct Plan {
    pub time: Timestamp,
    pub prefix: TempPrefix,
    pub folders: Vec<(PathBuf, Vec<Step>)>,
}

pub(super) struct Step {
    pub path: PathBuf,
    pub copy: u64,
    pub before: Option<Item>,
    pub after: Option<Item>,
}

#[derive(Clone)]
pub(super) struct Item {
    pub kind: Kind,
    pub attributes: Attributes,
    pub size: u64,
    pub mark: Vec<u8>,
}

impl Item {
    pub fn folder(attributes: Attributes) -> Self {
        Self { kind: Kind::Directory, attributes, size: 0, mark: Vec::new() }
    }

    pub fn of(leaf: &Leaf, disk: &mut Disk) -> io::Result<Self> {
        let mark = match leaf.target(disk)? {
            Some(target) => target,
            None => leaf.digest(disk)?.into(),
        };
        Ok(Self { kind: leaf.kind(), attributes: leaf.attributes, size: leaf.content.size(), mark })
    }

    pub fn is_folder(&self) -> bool {
        self.kind == Kind::Directory
    }
}

impl Plan {
    pub fn to_bytes(&self) -> io::Result<Vec<u8>> {
        let mut out = Encoder(Vec::new());
        out.raw(MAGIC)?;
        out.number(FORMAT)?;
        out.time(self.time)?;
        out.number(self.prefix.0.into())?;
        out.list(&self.folders, |out, (host, steps)| {
            out.path(host)?;
            out.list(steps, |out, step| {
                out.path(&step.path)?;
                out.number(step.copy)?;
                out.option(step.before.as_ref(), write_item)?;
                out.option(step.after.as_ref(), write_item)
            })
        })?;
        out.raw(&Sha256::digest(&out.0))?;
        Ok(out.0)
    }

    /// Decodes a plan. Errors name the folder `record`.
    pub fn from_bytes(bytes: &[u8], record: &Path) -> Result<Self, ApplyError> {
        Self::parse(bytes).map_err(|error| match error {
            LoadError::Format(version) => ApplyError::Format { path: record.into(), version },
            LoadError::Damaged(why) => ApplyError::Damaged { path: record.into(), why },
            _ => ApplyError::Damaged { path: record.into(), why: "its plan cannot be read" },
        })
    }

    fn parse(bytes: &[u8]) -> Result<Self, LoadError> {
        let rest = bytes.strip_prefix(MAGIC).and_then(|rest| rest.split_first_chunk());
        let (version, rest) = rest.ok_or(LoadError::Damaged("its plan does not start as one"))?;
        match u64::from_le_bytes(*version) {
            FORMAT => {}
            other => return Err(LoadError::Format(other)),
        }
        let is_sound =
            |sum: &[u8; 32]| Sha256::digest(&bytes[..bytes.len() - sum.len()])[..] == *sum;
        let body = rest.split_last_chunk().filter(|(_, sum)| is_sound(sum));
        let mut input = Decoder(body.ok_or(LoadError::Damaged("its plan fails its checksum"))?.0);
        let step = |input: &mut Decoder<&[u8]>| {
            let path = input.path()?;
            let copy = input.number()?;
            if path.as_os_str().is_empty() {
                return Err(LoadError::Damaged("a path is empty"));
            }
            Ok(Step {
                path,
                copy,
                before: input.option(read_item)?,
                after: input.option(read_item)?,
            })
        };
        Ok(Self {
            time: input.time()?,
            prefix: TempPrefix(read_u32(&mut input)?),
            folders: input.list(|input| Ok((input.host_path()?, input.list(step)?)))?,
        })
    }
}

fn write_item(out: &mut Encoder<Vec<u8>>, item: &Item) -> io::Result<()> {
    out.one_of(KINDS, item.kind)?;
    out.number(item.attributes.mode.into())?;
    out.time(item.attributes.modified)?;
    out.option(item.attributes.owner, |out, (user, group)| {
        out.number(user.into())?;
        out.number(group.into())
    })?;
    out.number(item.size)?;
    out.bytes(&item.mark)
}

fn read_item(input: &mut Decoder<&[u8]>) -> Result<Item, LoadError> {
    let kind = input.one_of(&KINDS)?;
    let mode = input.mode()?;
    let modified = input.time()?;
    let owner = input.option(|input| Ok((read_u32(input)?, read_u32(input)?)))?;
    let attributes = Attributes { mode, modified, owner };
    Ok(Item { kind, attributes, size: input.size()?, mark: input.bytes(BLOCK)? })
}

fn read_u32(input: &mut Decoder<&[u8]>) -> Result<u32, LoadError> {
    u32::try_from(input.number()?).map_err(|_| LoadError::Damaged("a number is too large"))
}
