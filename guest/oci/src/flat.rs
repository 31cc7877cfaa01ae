//! Writes the merged tar, in two passes over the layers: one for the tree, one for the content.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::io::{self, BufWriter, Read, Write};

use tar::{EntryType, Header};

use crate::compression::BUFFER;
use crate::entries;
use crate::error::{Error, Reading, Result};
use crate::layer::{Kind, Layer, Metadata, Origin, Totals};
use crate::limits;
use crate::path::ImagePath;
use crate::source::Source;
use crate::tree::{Node, Tree};

const BLOCK: u64 = 512;

/// The regular files that are left, each with all of its names.
type Files<'a> = BTreeMap<Origin, (Metadata, Vec<&'a ImagePath>)>;

pub(crate) fn write(source: &Source, layers: &[Layer], writer: impl Write) -> Result<()> {
    // In the archive's order, a compressed one is read only once for each pass.
    let mut order: Vec<_> = layers.iter().enumerate().collect();
    order.sort_by_cached_key(|(_, layer)| source.position(&layer.name).ok());
    let tree = merge(source, &order)?;

    let mut output = Output(BufWriter::with_capacity(BUFFER, writer));
    let mut files = Files::new();
    for (path, node) in &tree.nodes {
        match node {
            Node::Folder(metadata) => output.folder(path, *metadata)?,
            Node::Other(inode) if matches!(inode.kind, Kind::File) => {
                files.entry(inode.origin).or_insert((inode.metadata, Vec::new())).1.push(path);
            }
            Node::Other(_) => {}
        }
    }
    copy_files(source, &order, &files, &mut output)?;
    write_the_rest(&tree, &mut output)?;
    output.write(&[0; 1024])?;
    output.0.flush().map_err(Error::Write)
}

fn merge(source: &Source, order: &[(usize, &Layer)]) -> Result<Tree> {
    let mut reader = source.reader();
    let mut totals = Totals::default();
    let mut layers = BTreeMap::new();
    for &(number, layer) in order {
        layers.insert(number, layer.changes(number, &mut reader, &mut totals)?);
    }
    let mut tree = Tree::default();
    layers.into_values().try_for_each(|changes| tree.apply(changes))?;
    Ok(tree)
}

fn copy_files(
    source: &Source,
    order: &[(usize, &Layer)],
    files: &Files,
    output: &mut Output<impl Write>,
) -> Result<()> {
    let mut reader = source.reader();
    let uncompressed = Cell::new(0);
    let mut content = 0;
    let mut buffer = vec![0; BUFFER];
    for &(number, layer) in order {
        let mut origin = Origin { layer: number, entry: 0 };
        if files.range(origin..).next().is_none_or(|(first, _)| first.layer != number) {
            continue;
        }
        layer.read(&mut reader, &uncompressed, |tar| {
            entries::stream(&layer.name, tar, |entry| {
                let size = entry.size();
                limits::BYTES.add(&mut content, size)?;
                if let Some((metadata, paths)) = files.get(&origin) {
                    let first = paths[0].text();
                    output.header(EntryType::Regular, &first, b"", *metadata, size)?;
                    output.content(entry, size, &mut buffer, &layer.name)?;
                    for path in &paths[1..] {
                        output.header(EntryType::Link, &path.text(), &first, *metadata, 0)?;
                    }
                }
                origin.entry += 1;
                Ok(())
            })
        })?;
    }
    Ok(())
}

/// GNU tar sets a folder's time on leaving it, so each comes again, with its symlinks and FIFOs.
fn write_the_rest(tree: &Tree, output: &mut Output<impl Write>) -> Result<()> {
    let mut written = BTreeMap::new();
    for (path, node) in &tree.nodes {
        let inode = match node {
            Node::Folder(metadata) => {
                output.folder(path, *metadata)?;
                continue;
            }
            Node::Other(inode) => inode,
        };
        let (kind, target) = match (&inode.kind, written.get(&inode.origin)) {
            (Kind::File | Kind::Device, _) => continue,
            (_, Some(&first)) => (EntryType::Link, ImagePath::text(first)),
            (Kind::Symlink(target), None) => (EntryType::Symlink, target.clone()),
            (Kind::Fifo, None) => (EntryType::Fifo, Vec::new()),
        };
        written.entry(inode.origin).or_insert(path);
        output.header(kind, &path.text(), &target, inode.metadata, 0)?;
    }
    Ok(())
}

/// `tar::Builder` tidies link targets, and on an error would still end the archive as if whole.
struct Output<W: Write>(BufWriter<W>);

impl<W: Write> Output<W> {
    fn folder(&mut self, path: &ImagePath, metadata: Metadata) -> Result<()> {
        self.header(EntryType::Directory, &path.text(), b"", metadata, 0)
    }

    fn header(
        &mut self,
        kind: EntryType,
        path: &[u8],
        target: &[u8],
        metadata: Metadata,
        size: u64,
    ) -> Result<()> {
        let mut header = Header::new_gnu();
        let fields = header.as_old_mut();
        for (text, field, long) in [
            (path, &mut fields.name, EntryType::GNULongName),
            (target, &mut fields.linkname, EntryType::GNULongLink),
        ] {
            let fits = text.len().min(field.len());
            field[..fits].copy_from_slice(&text[..fits]);
            if fits < text.len() {
                let size = text.len() as u64 + 1;
                self.header(long, b"././@LongLink", b"", metadata, size)?;
                self.write(text)?;
                self.write(&[0])?;
                self.pad(size)?;
            }
        }
        header.set_entry_type(kind);
        header.set_mode(metadata.mode);
        header.set_uid(metadata.user.into());
        header.set_gid(metadata.group.into());
        header.set_mtime(metadata.modified);
        header.set_size(size);
        header.set_cksum();
        self.write(header.as_bytes())
    }

    fn content(
        &mut self,
        mut from: impl Read,
        size: u64,
        buffer: &mut [u8],
        part: &str,
    ) -> Result<()> {
        let mut left = size;
        while left > 0 {
            let count = usize::try_from(left).map_or(buffer.len(), |left| left.min(buffer.len()));
            from.read_exact(&mut buffer[..count]).reading(part)?;
            self.write(&buffer[..count])?;
            left -= count as u64;
        }
        self.pad(size)
    }

    fn pad(&mut self, size: u64) -> Result<()> {
        let mut zeros = io::repeat(0).take(size.next_multiple_of(BLOCK) - size);
        io::copy(&mut zeros, &mut self.0).map(drop).map_err(Error::Write)
    }

    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.0.write_all(bytes).map_err(Error::Write)
    }
}
