//! Writing a workspace to a stream.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufWriter, Result, Write};
use std::sync::Arc;

use rung_wire::file::{Kind, NodeId};

use super::encoder::Encoder;
use super::{CHANGES, END, FORMAT, MAGIC, NODE_KINDS, SUPERSEDED, base, source};
use crate::base_copy::trimmed;
use crate::content::{Content, Disk};
use crate::grants::Grants;
use crate::lower::{Lower, Origin, Source};
use crate::mounts::Access;
use crate::node::{Body, Directory, Node};
use crate::store::{BLOCK, index};
use crate::tree::Workspace;
use crate::version::Version;

impl Workspace {
    /// Writes all that [`read_from`](Self::read_from) needs, but for a cell's checkpoint, and
    /// flushes.
    ///
    /// Granted files are in the stream, and so is all of any file that the job changed, moved or
    /// holds open after deleting it. Granted folders are named by their absolute paths.
    pub fn write_to(&mut self, writer: impl Write) -> Result<()> {
        self.free_replaced();
        self.look_into_moved_folders();
        self.each_checkpoint(Self::look_into_moved_folders);
        let mut numbers = BlockNumbers::new();
        let mut out = Encoder(BufWriter::with_capacity(64 << 10, writer));
        out.raw(MAGIC)?;
        out.number(FORMAT)?;
        let usage = &self.disk.usage;
        out.number(usage.space().bytes)?;
        out.number(usage.space().nodes)?;
        [&usage.blocks, &usage.nodes, &usage.opens]
            .iter()
            .try_for_each(|meter| out.flag(meter.hit))?;
        out.grants(&mut self.disk.lower)?;
        out.number(self.last_id)?;
        out.tree(self, &mut numbers)?;
        out.flag(self.reported.is_stale)?;
        out.list(&self.reported.paths, |out, (path, (change, stamp))| {
            out.path(path)?;
            out.one_of(CHANGES, *change)?;
            out.option(stamp.map(|(id, time)| (id.0, time)), Encoder::stamp)
        })?;
        out.list(&self.applied.changes, |out, (path, change)| {
            out.path(path)?;
            out.one_of(CHANGES, *change)
        })?;
        out.list(&self.applied.folders, |out, path| out.path(path))?;
        out.list(&mut self.checkpoints.saved, |out, (name, tree)| {
            out.bytes(name.as_bytes())?;
            out.tree(tree, &mut numbers).map(|()| tree.close_host_files())
        })?;
        out.raw(END)?;
        out.0.flush()
    }

    fn look_into_moved_folders(&mut self) {
        for root in self.granted_roots() {
            self.difference(root);
        }
    }
}

/// For the address of each block in the stream so far, how many came before it.
type BlockNumbers = BTreeMap<u64, u64>;

fn is_granted_file(grants: &Grants, origin: &Origin) -> bool {
    let file = grants.files.get(origin.path.as_os_str().as_encoded_bytes());
    file.is_some_and(|file| Arc::ptr_eq(&file.seen, &origin.seen))
}

impl<W: Write> Encoder<W> {
    fn tree(&mut self, tree: &mut Workspace, numbers: &mut BlockNumbers) -> Result<()> {
        let dependents = tree.granted_roots().into_iter().flat_map(|root| tree.dependents(root));
        let dependents: BTreeSet<_> = dependents.map(|file| file.node).collect();
        self.list(&tree.nodes, |out, (id, node)| {
            out.node(&mut tree.disk, *id, node, dependents.contains(id))?;
            node.content().map_or(Ok(()), |content| out.written(&tree.disk, content, numbers))
        })?;
        self.list(&tree.written, |out, root| out.number(root.0))?;
        self.observations(&tree.observations)
    }

    fn grants(&mut self, lower: &mut Lower) -> Result<()> {
        let Grants { files, folder, mounts, patterns, .. } = lower.grants.clone();
        self.list(mounts.iter(), |out, mount| {
            out.path(&mount.folder.path)?;
            out.bytes(mount.guest.as_bytes())?;
            out.flag(mount.access == Access::ReadWrite)
        })?;
        let folder =
            folder.filter(|folder| !mounts.iter().any(|mount| Arc::ptr_eq(&mount.folder, folder)));
        self.option(folder, |out, folder| out.path(&folder.path))?;
        self.list(files.iter(), |out, (name, file)| {
            out.bytes(name)?;
            out.number(file.mode.into())?;
            out.number(file.size)?;
            out.times(file.times)?;
            out.data(lower, file, file.size, |_| true)
        })?;
        patterns
            .as_given()
            .into_iter()
            .try_for_each(|texts| self.list(texts, |out, text| out.bytes(text.as_bytes())))
    }

    fn data(
        &mut self,
        lower: &mut Lower,
        origin: &Origin,
        size: u64,
        shows: impl Fn(u64) -> bool,
    ) -> Result<()> {
        let take =
            |offset, bytes: &[u8]| if shows(offset) { self.block(offset, bytes) } else { Ok(()) };
        let is_whole = lower.each_block(origin, size, take)?;
        self.flag(false)?;
        self.flag(is_whole)
    }

    fn node(&mut self, disk: &mut Disk, id: NodeId, node: &Node, is_dependent: bool) -> Result<()> {
        self.number(id.0)?;
        self.number(node.root.0)?;
        self.one_of(NODE_KINDS, node.kind())?;
        self.number(node.mode.into())?;
        self.times(node.times)?;
        self.number(node.opens)?;
        self.flag(node.is_counted)?;
        let is_superseded = node.is_outdated || node.recheck.is_some();
        self.option(node.origin.as_ref(), |out, origin| {
            out.origin(&mut disk.lower, origin, is_superseded && origin.kind == Kind::File)
        })?;
        let content = match &node.body {
            Body::Directory(directory) => return self.folder(directory),
            Body::Fifo | Body::Socket => return Ok(()),
            Body::File(content) | Body::Symlink(content) => content,
        };
        let origin_returns = node.origin.as_ref().is_some_and(|origin| {
            content.rests_on(origin)
                && match origin.source {
                    Source::Folder(_) => !is_dependent,
                    _ => {
                        origin.kind == Kind::Symlink || is_granted_file(&disk.lower.grants, origin)
                    }
                }
        });
        self.content(disk, content, origin_returns)
    }

    fn origin(&mut self, lower: &mut Lower, origin: &Origin, is_superseded: bool) -> Result<()> {
        self.path(&origin.path)?;
        self.list(&origin.links_elsewhere, |out, path| out.path(path))?;
        self.number(origin.mode.into())?;
        self.number(origin.size)?;
        self.number(if is_superseded { SUPERSEDED } else { origin.links })?;
        self.times(origin.times)?;
        match (origin.kind, &origin.source) {
            (Kind::Directory, Source::Folder(_)) => self.tag(source::FOLDER),
            (Kind::Symlink, Source::Bytes(target)) => {
                self.tag(source::TARGET)?;
                self.bytes(target)
            }
            (Kind::File, Source::Folder(_)) => match lower.version(origin)? {
                None => self.tag(source::GONE),
                Some(Version::Unread) => self.tag(source::UNREAD),
                Some(Version::Dated) => self.tag(source::DATED),
                Some(Version::Digested(digest, stamp)) => {
                    self.tag(source::DIGESTED)?;
                    self.raw(&digest)?;
                    self.option(stamp, Self::stamp)
                }
            },
            _ if is_granted_file(&lower.grants, origin) => self.tag(source::GRANTED_FILE),
            _ => self.tag(source::GONE),
        }
    }

    fn folder(&mut self, directory: &Directory) -> Result<()> {
        self.number(directory.made)?;
        self.number(directory.reach as u64)?;
        self.number(directory.gained_folders.cast_unsigned())?;
        self.list(&directory.entries, |out, (name, slot)| {
            out.bytes(name)?;
            out.number(slot.node.0)?;
            out.option(slot.cursor, Self::number)?;
            out.flag(slot.on_host)
        })?;
        self.list(&directory.removed, |out, name| out.bytes(name))?;
        self.option(directory.granted.as_ref(), |out, names| {
            out.list(names.iter(), |out, name| out.bytes(name))
        })
    }

    fn content(&mut self, disk: &mut Disk, content: &Content, origin_returns: bool) -> Result<()> {
        self.number(content.size())?;
        self.flag(content.is_edited)?;
        self.number(content.base_size)?;
        match &content.base {
            None => self.tag(base::NONE)?,
            Some(_) if origin_returns => self.tag(base::ORIGIN)?,
            Some(origin) => {
                self.tag(base::DATA)?;
                let shows = |offset| !content.blocks.contains_key(&offset);
                self.data(&mut disk.lower, origin, content.base_size, shows)?;
            }
        }
        Ok(())
    }

    /// Writes the blocks that the job wrote in a file. A block that checkpoints share is stored
    /// once.
    fn written(
        &mut self,
        disk: &Disk,
        content: &Content,
        numbers: &mut BlockNumbers,
    ) -> Result<()> {
        let mut block = vec![0; index(BLOCK)];
        let mut earlier = Vec::new();
        for (offset, address) in content.blocks.iter() {
            if let Some(number) = numbers.get(address) {
                earlier.push((*offset, *number));
                continue;
            }
            numbers.insert(*address, numbers.len() as u64);
            disk.store.read(*address, &mut block)?;
            self.block(*offset, trimmed(&block))?;
        }
        self.flag(false)?;
        self.list(earlier, |out, (offset, number)| {
            out.number(offset)?;
            out.number(number)
        })
    }
}
