//! The folder or archive that holds an image's documents and layers.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read, Take};
use std::os::unix::fs::FileExt;
use std::path::Path;

use cap_std::fs::Dir;
use tar::{Entry, EntryType};

use crate::compression::{Compression, decompress};
use crate::entries::{self, Metered};
use crate::error::{Error, Reading, Result};
use crate::limits;
use crate::path::{self, ImagePath};

const ARCHIVE: &str = "the archive";

/// How many bytes of a compressed archive's documents are kept, to save reading up to each again.
const KEPT_DOCUMENTS: u64 = 32 << 20;

#[derive(Debug)]
pub(crate) enum Source {
    Folder(Dir),
    Archive(Archive),
}

#[derive(Debug)]
pub(crate) struct Archive {
    file: File,
    compression: Compression,
    members: BTreeMap<ImagePath, Member>,
}

#[derive(Debug)]
enum Member {
    File(Content),
    /// `docker save` stores a repeated layer as a symlink.
    Link(ImagePath),
}

#[derive(Debug)]
struct Content {
    offset: u64,
    size: u64,
    document: Option<Vec<u8>>,
}

impl Source {
    pub fn open(path: &Path) -> Result<Self> {
        let failed = |cause| Error::Open { path: path.into(), cause };
        let metadata = fs::metadata(path).map_err(failed)?;
        if metadata.is_dir() {
            let folder = Dir::open_ambient_dir(path, cap_std::ambient_authority());
            Ok(Self::Folder(folder.map_err(failed)?))
        } else if metadata.is_file() {
            Archive::index(File::open(path).map_err(failed)?).map(Self::Archive)
        } else {
            Err(failed(io::Error::other("neither a folder nor a regular file")))
        }
    }

    /// Checks that the file `name` exists. Files are read fastest in the order of their positions.
    pub fn position(&self, name: &str) -> Result<u64> {
        match self {
            Self::Archive(archive) => Ok(archive.find(name)?.offset),
            Self::Folder(folder) if folder.metadata(name).reading(name)?.is_file() => Ok(0),
            Self::Folder(_) => Err(Error::invalid(name, "not a regular file")),
        }
    }

    pub fn document(&self, name: &str) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let mut reader = self.reader();
        reader.open(name)?.take(limits::DOCUMENT.most + 1).read_to_end(&mut bytes).reading(name)?;
        limits::DOCUMENT.check(bytes.len() as u64)?;
        Ok(bytes)
    }

    pub fn reader(&self) -> Reader<'_> {
        Reader { source: self, stream: None }
    }
}

impl Archive {
    fn index(file: File) -> Result<Self> {
        let mut members = BTreeMap::new();
        let mut count = 0;
        let mut bytes = 0;
        let mut kept = 0;
        let mut note = |size, member: Option<(ImagePath, Member)>| {
            members.extend(member);
            limits::MEMBERS.add(&mut count, 1)?;
            limits::BYTES.add(&mut bytes, size)
        };
        let (compression, reader) = decompress(At(&file, 0)).reading(ARCHIVE)?;
        if compression == Compression::None {
            drop(reader);
            entries::seek(ARCHIVE, &file, |entry| note(entry.size(), member(entry, None)?))?;
        } else {
            let reader = Metered { reader, total: &Cell::new(0), limit: limits::BYTES };
            entries::stream(ARCHIVE, reader, |entry| {
                let document = document(entry, KEPT_DOCUMENTS - kept)?;
                kept += document.as_ref().map_or(0, |bytes| bytes.len() as u64);
                note(entry.size(), member(entry, document)?)
            })?;
        }
        Ok(Self { file, compression, members })
    }

    fn find(&self, name: &str) -> Result<&Content> {
        let mut path = &ImagePath::parse(name.as_bytes())?;
        for _ in 0..=limits::SYMLINKS.most {
            match self.members.get(path) {
                Some(Member::File(content)) => return Ok(content),
                Some(Member::Link(target)) => path = target,
                None => return Err(Error::invalid(name, "the archive has no such file")),
            }
        }
        Err(limits::SYMLINKS.error())
    }
}

/// The entry's content, if it looks like JSON and fits in `room`.
fn document(entry: &mut Entry<impl Read>, room: u64) -> Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    if entry.size() <= limits::DOCUMENT.most.min(room) {
        entry.read_to_end(&mut bytes).reading(ARCHIVE)?;
    }
    Ok(matches!(bytes.first(), Some(b'{' | b'[')).then_some(bytes))
}

fn member(
    entry: &Entry<impl Read>,
    document: Option<Vec<u8>>,
) -> Result<Option<(ImagePath, Member)>> {
    let path = ImagePath::parse(&entry.path_bytes())?;
    let target = entry.link_name_bytes().unwrap_or_default();
    let member = match entry.header().entry_type() {
        EntryType::Regular => Member::File(Content {
            offset: entry.raw_file_position(),
            size: entry.size(),
            document,
        }),
        EntryType::Link => Member::Link(ImagePath::parse(&target)?),
        EntryType::Symlink => {
            path::check(&target)?;
            let mut resolved = path.clone();
            for name in [&b".."[..]].into_iter().chain(path::names(&target)) {
                if name == b".." { drop(resolved.pop()) } else { resolved.push(name) }
            }
            Member::Link(resolved)
        }
        _ => return Ok(None),
    };
    Ok(Some((path, member)))
}

/// Opens a source's files one at a time.
pub(crate) struct Reader<'a> {
    source: &'a Source,
    /// A compressed archive, as far as it has been read. Its limit counts down from `u64::MAX`.
    stream: Option<Take<Box<dyn Read + 'a>>>,
}

impl Reader<'_> {
    pub fn open(&mut self, name: &str) -> Result<Box<dyn Read + '_>> {
        let archive = match self.source {
            Source::Archive(archive) => archive,
            Source::Folder(folder) => {
                // Opening a FIFO would wait for ever.
                self.source.position(name)?;
                let file = folder.open(name).reading(name)?;
                let size = file.metadata().reading(name)?.len();
                limits::BYTES.check(size)?;
                return Ok(Box::new(file.take(size)));
            }
        };
        let Content { offset, size, document } = archive.find(name)?;
        if let Some(document) = document {
            return Ok(Box::new(&document[..]));
        }
        if archive.compression == Compression::None {
            return Ok(Box::new(At(&archive.file, *offset).take(*size)));
        }
        let position = |stream: &Take<_>| u64::MAX - stream.limit();
        let stream = match self.stream.take().filter(|stream| position(stream) <= *offset) {
            Some(stream) => stream,
            None => decompress(At(&archive.file, 0)).reading(ARCHIVE)?.1.take(u64::MAX),
        };
        let gap = offset - position(&stream);
        let stream = self.stream.insert(stream);
        io::copy(&mut stream.by_ref().take(gap), &mut io::sink()).reading(ARCHIVE)?;
        Ok(Box::new(stream.take(*size)))
    }
}

/// Reads a file from an offset of its own, so that threads can share an image.
struct At<'a>(&'a File, u64);

impl Read for At<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read_at(buffer, self.1)?;
        self.1 += count as u64;
        Ok(count)
    }
}
