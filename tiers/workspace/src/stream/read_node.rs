//! Reading one node from a stream.

use std::io::Read;
use std::sync::Arc;

use rung_wire::file::{Kind, NodeId};

use super::decoder::{Decoder, MAX_COUNT, MAX_STREAM_PATH};
use super::{LoadError, NODE_KINDS, Result, SUPERSEDED, base, require, source};
use crate::base_copy::{padded, trimmed};
use crate::content::{Content, Disk};
use crate::databases::Recheck;
use crate::grants::Grants;
use crate::lower::{Origin, Source};
use crate::node::{Body, Directory, LAST_GRANTED_CURSOR, Node, Slot};
use crate::store::{BLOCK, index};
use crate::version::Version;

struct StoredOrigin {
    origin: Arc<Origin>,
    /// What the host's file must match, if it has yet to be found.
    version: Option<Version>,
    /// Whether the host has changed the file under its descriptors.
    is_superseded: bool,
}

impl<R: Read> Decoder<R> {
    /// Reads a node, whose count of names is left at zero. If a version is returned too, the node's
    /// origin has yet to be found on the host. `addresses` holds the addresses of the stream's
    /// written blocks so far.
    pub(super) fn node(
        &mut self,
        disk: &mut Disk,
        id: NodeId,
        addresses: &mut Vec<u64>,
    ) -> Result<(Node, Option<Version>)> {
        let root = self.id()?;
        let kind = self.one_of(&NODE_KINDS)?;
        let mode = self.mode()?;
        let times = self.times()?;
        let opens = self.at_most(MAX_COUNT)?;
        let is_counted = self.flag()?;
        let origin = self.option(|input| input.origin(&disk.lower.grants, id, root, kind))?;
        let is_superseded = origin.as_ref().is_some_and(|stored| stored.is_superseded);
        let (origin, version) = origin.map(|stored| (stored.origin, stored.version)).unzip();
        let body = match kind {
            Kind::Directory => Body::Directory(Box::new(self.folder()?)),
            Kind::File => Body::File(self.content(disk, origin.as_ref(), addresses)?),
            Kind::Symlink => Body::Symlink(self.content(disk, origin.as_ref(), addresses)?),
            Kind::Fifo => Body::Fifo,
            Kind::Socket => Body::Socket,
        };
        require(!kind.is_special() || origin.is_none(), "a FIFO or a socket is granted")?;
        let is_long = matches!(&body, Body::Symlink(target) if target.size() > BLOCK);
        require(!is_long, "a link's target is too long")?;
        let node = Node {
            body,
            mode,
            times,
            names: 0,
            opens,
            root,
            is_counted,
            is_cached: true,
            is_outdated: false,
            recheck: (is_superseded && opens > 0).then_some(Recheck::Pending),
            origin,
        };
        Ok((node, version.flatten()))
    }

    fn origin(
        &mut self,
        grants: &Grants,
        id: NodeId,
        root: NodeId,
        kind: Kind,
    ) -> Result<StoredOrigin> {
        let mut origin = Origin {
            path: self.path()?,
            links_elsewhere: self.list(Self::path)?,
            mode: self.mode()?,
            size: self.size()?,
            links: self.number()?,
            times: self.times()?,
            kind,
            holds_files: id == NodeId::WORKSPACE,
            ..Origin::unbacked(0, Source::Gone)
        };
        let is_superseded = origin.links == SUPERSEDED;
        if is_superseded {
            origin.links = 1;
        }
        let ungranted = || LoadError::Damaged("a node comes from something that is not granted");
        let mut version = None;
        match (self.tag()?, kind) {
            (source::GONE, _) => {}
            (source::FOLDER, Kind::Directory) => {
                origin.source = grants.folder_of(root).ok_or_else(ungranted)?.origin.source.clone();
            }
            (source::GRANTED_FILE, Kind::File) => {
                let file = grants.files.get(origin.path.as_os_str().as_encoded_bytes());
                let origin = file.ok_or_else(ungranted)?.clone();
                return Ok(StoredOrigin { origin, version: None, is_superseded });
            }
            (source::TARGET, Kind::Symlink) => {
                origin.source = Source::Bytes(self.bytes(BLOCK)?.into());
            }
            (source::UNREAD, Kind::File) => version = Some(Version::Unread),
            (source::DATED, Kind::File) => version = Some(Version::Dated),
            (source::DIGESTED, Kind::File) => {
                let digest = self.raw()?;
                let stamp = self.option(|input| Ok((input.number()?, input.time()?)))?;
                version = Some(Version::Digested(digest, stamp));
            }
            _ => return Err(LoadError::Damaged("a tag is unknown")),
        }
        Ok(StoredOrigin { origin: Arc::new(origin), version, is_superseded })
    }

    fn folder(&mut self) -> Result<Directory> {
        let mut directory = Directory {
            made: self.at_most(MAX_COUNT)?,
            reach: index(self.at_most(MAX_STREAM_PATH)?),
            gained_folders: self.number()?.cast_signed(),
            ..Directory::default()
        };
        require(directory.gained_folders.unsigned_abs() < MAX_COUNT, "a number is too large")?;
        while self.flag()? {
            let name = self.name()?;
            let node = self.id()?;
            let cursor =
                self.option(|input| input.at_most(LAST_GRANTED_CURSOR + directory.made))?;
            if let Some(cursor) = cursor {
                let is_new = directory.order.insert(cursor, name.clone()).is_none();
                require(is_new && cursor > LAST_GRANTED_CURSOR, "a cursor is used twice")?;
            }
            let slot = Slot { node, cursor, on_host: self.flag()? };
            require(directory.entries.insert(name, slot).is_none(), "a name is used twice")?;
        }
        directory.removed = self.list(Self::name)?;
        directory.granted = self.option(|input| input.list(Self::name))?;
        let is_sorted = directory.granted.iter().all(|names| names.is_sorted_by(|a, b| a < b));
        require(is_sorted, "a listing is out of order").map(|()| directory)
    }

    fn content(
        &mut self,
        disk: &mut Disk,
        origin: Option<&Arc<Origin>>,
        addresses: &mut Vec<u64>,
    ) -> Result<Content> {
        let size = self.size()?;
        let is_edited = self.flag()?;
        let base_size = self.at_most(size)?;
        let base = match self.tag()? {
            base::NONE => None,
            base::ORIGIN => origin.filter(|origin| origin.size >= base_size).cloned(),
            base::DATA => {
                Some(Arc::new(Origin::unbacked(base_size, self.data(&disk.store.pool, base_size)?)))
            }
            _ => return Err(LoadError::Damaged("a tag is unknown")),
        };
        require(base.is_some() || base_size == 0, "a file lacks its granted bytes")?;
        let mut content = Content { size, is_edited, base, base_size, blocks: Arc::default() };
        self.blocks(size, |offset, bytes| {
            require(disk.usage.blocks.claim(1), "they are over their quota")?;
            let address = disk.store.allocate();
            addresses.push(address);
            Arc::make_mut(&mut content.blocks).insert(offset, address);
            disk.store.write(address, &padded(bytes)).map_err(LoadError::Scratch)
        })?;
        while self.flag()? {
            let offset = self.number()?;
            let number = self.number()?;
            let is_free =
                offset % BLOCK == 0 && offset < size && !content.blocks.contains_key(&offset);
            let address = addresses
                .get(index(number))
                .filter(|address| is_free && !disk.store.holds(**address));
            let address = *address.ok_or(LoadError::Damaged("a block is astray"))?;
            require(disk.usage.blocks.claim(1), "they are over their quota")?;
            if size - offset < BLOCK {
                let mut block = padded(&[]);
                disk.store.read(address, &mut block).map_err(LoadError::Scratch)?;
                require(trimmed(&block).len() as u64 <= size - offset, "a block is too long")?;
            }
            disk.store.adopt(address);
            Arc::make_mut(&mut content.blocks).insert(offset, address);
        }
        Ok(content)
    }
}
