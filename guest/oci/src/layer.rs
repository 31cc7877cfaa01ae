//! Reads one layer: verifies it, and turns its tar entries into changes.

use std::cell::Cell;
use std::io::{self, Read};

use tar::{Entry, EntryType};

use crate::compression::decompress;
use crate::digest::{Digest, Hashing};
use crate::entries::{self, Metered};
use crate::error::{Error, Reading, Result};
use crate::limits;
use crate::path::{self, ImagePath};
use crate::source::Reader;

const WHITEOUT: &[u8] = b".wh.";
const OPAQUE: &[u8] = b".wh..wh..opq";

#[derive(Debug)]
pub(crate) struct Layer {
    /// The file in the source.
    pub name: String,
    /// The digest of that file, which the old form of `docker save` does not give.
    pub stored: Option<Digest>,
    /// The digest of the uncompressed tar.
    pub content: Digest,
}

#[derive(Clone, Copy)]
pub(crate) struct Metadata {
    pub mode: u32,
    pub user: u32,
    pub group: u32,
    pub modified: u64,
}

/// Which entry of which layer, both counted from 0.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Origin {
    pub layer: usize,
    pub entry: usize,
}

/// Anything but a folder. Hard links share one.
pub(crate) struct Inode {
    pub origin: Origin,
    pub metadata: Metadata,
    pub kind: Kind,
}

pub(crate) enum Kind {
    File,
    Symlink(Vec<u8>),
    Fifo,
    Device,
}

/// What an entry does at its path.
pub(crate) enum Change {
    /// Removes what lower layers have there.
    Whiteout,
    /// Removes what lower layers have below.
    Opaque,
    Folder(Metadata),
    Create(Inode),
    HardLink(ImagePath),
}

/// What all of an image's layers have used so far.
#[derive(Default)]
pub(crate) struct Totals {
    uncompressed: Cell<u64>,
    /// Unlike `uncompressed`, this counts the holes in sparse files.
    content: u64,
    entries: u64,
    names: u64,
}

impl Layer {
    /// The changes that this layer, which is number `layer`, makes.
    pub fn changes(
        &self,
        layer: usize,
        source: &mut Reader,
        totals: &mut Totals,
    ) -> Result<Vec<(ImagePath, Change)>> {
        let Totals { uncompressed, content, entries: count, names } = totals;
        let mut changes = Vec::new();
        let mut origin = Origin { layer, entry: 0 };
        self.read(source, uncompressed, |tar| {
            entries::stream(&self.name, tar, |entry| {
                let target = entry.link_name_bytes().map_or(0, |target| target.len());
                limits::NAMES.add(names, (entry.path_bytes().len() + target) as u64)?;
                limits::ENTRIES.add(count, 1)?;
                limits::BYTES.add(content, entry.size())?;
                changes.extend(change(entry, origin)?);
                origin.entry += 1;
                Ok(())
            })
        })?;
        Ok(changes)
    }

    /// Gives `consume` the uncompressed tar, and then verifies the digests.
    pub fn read(
        &self,
        source: &mut Reader,
        total: &Cell<u64>,
        consume: impl FnOnce(&mut dyn Read) -> Result<()>,
    ) -> Result<()> {
        let name = &self.name;
        let unpack = |file: &mut dyn Read| {
            let (_, reader) = decompress(file).reading(name)?;
            let mut tar = Hashing::new(Metered { reader, total, limit: limits::BYTES });
            consume(&mut tar)?;
            tar.finish().reading(name)
        };
        let mut file = source.open(name)?;
        let content = match &self.stored {
            Some(stored) if *stored != self.content => {
                let mut file = Hashing::new(file);
                let content = unpack(&mut file)?;
                stored.verify(&file.finish().reading(name)?, name)?;
                content
            }
            _ => unpack(&mut file)?,
        };
        self.content.verify(&content, name)
    }
}

fn change(entry: &mut Entry<impl Read>, origin: Origin) -> Result<Option<(ImagePath, Change)>> {
    let kind = entry.header().entry_type();
    if kind == EntryType::XGlobalHeader {
        return Ok(None);
    }
    let text = entry.path_bytes().into_owned();
    let mut path = ImagePath::parse(&text)?;
    let name = path.pop();
    // The root is the destination's own, and what lies in a whiteout is aufs's bookkeeping.
    if name.is_empty() || path.names().any(|name| name.starts_with(WHITEOUT)) {
        return Ok(None);
    }
    if name == OPAQUE {
        return Ok(Some((path, Change::Opaque)));
    }
    if let Some(hidden) = name.strip_prefix(WHITEOUT) {
        if matches!(hidden, b"" | b"." | b"..") {
            return Err(Error::invalid(text, "a whiteout must name a file"));
        }
        path.push(hidden);
        return Ok(Some((path, Change::Whiteout)));
    }
    path.push(&name);

    let metadata = metadata(entry).reading(&text)?;
    let target = entry.link_name_bytes().unwrap_or_default();
    let create = |kind| Change::Create(Inode { origin, metadata, kind });
    let change = match kind {
        EntryType::Directory => Change::Folder(metadata),
        EntryType::Regular if text.ends_with(b"/") => Change::Folder(metadata),
        EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => create(Kind::File),
        EntryType::Link => Change::HardLink(ImagePath::parse(&target)?),
        EntryType::Symlink if !target.is_empty() => {
            path::check(&target)?;
            create(Kind::Symlink(target.into_owned()))
        }
        EntryType::Fifo => create(Kind::Fifo),
        EntryType::Char | EntryType::Block => create(Kind::Device),
        _ => return Err(Error::invalid(text, "not a kind of file that Linux has")),
    };
    Ok(Some((path, change)))
}

fn metadata(entry: &mut Entry<impl Read>) -> io::Result<Metadata> {
    // Some tools leave a field blank for 0.
    let number = |field: &[u8], parsed: io::Result<u64>| {
        if field.iter().all(|byte| matches!(byte, 0 | b' ')) { Ok(0) } else { parsed }
    };
    let id = |id| u32::try_from(id).map_err(|_| io::Error::other("its owner is out of range"));
    let header = entry.header();
    let fields = entry.header().as_old();
    let mut metadata = Metadata {
        mode: id(number(&fields.mode, header.mode().map(Into::into))?)? & 0o7777,
        user: id(number(&fields.uid, header.uid())?)?,
        group: id(number(&fields.gid, header.gid())?)?,
        modified: number(&fields.mtime, header.mtime())?,
    };
    // The crate cannot parse a value with a newline, such as a binary attribute's.
    for extension in entry.pax_extensions()?.into_iter().flatten().flatten() {
        if extension.key_bytes().starts_with(b"GNU.sparse.") {
            return Err(io::Error::other("sparse files in the PAX form are not supported"));
        }
        if extension.key_bytes() == b"mtime" {
            let seconds = extension.value().ok().and_then(|value| value.split('.').next());
            metadata.modified = seconds.and_then(|seconds| seconds.parse().ok()).unwrap_or(0);
        }
    }
    // A time before 1970 arrives as a huge one.
    if i64::try_from(metadata.modified).is_err() {
        metadata.modified = 0;
    }
    Ok(metadata)
}
