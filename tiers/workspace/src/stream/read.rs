//! Reading a workspace from a stream.

use std::collections::BTreeMap;
use std::io::{BufReader, Read};
use std::path::PathBuf;
use std::sync::Arc;

use super::decoder::{Decoder, LARGEST_COUNT, LONGEST_PATH};
use super::{CHANGES, END, FORMAT, LoadError, MAGIC, Result, require};
use crate::applied::Applied;
use crate::beneath::as_path;
use crate::content::Disk;
use crate::grants::Grants;
use crate::kept::Kept;
use crate::lower::{Lower, Origin, Source};
use crate::mounts::Access;
use crate::news::Reported;
use crate::pool::Pool;
use crate::quota::{Quota, Usage};
use crate::store::Store;
use crate::tree::Workspace;
use crate::undo::Undo;

impl Workspace {
    /// Opens what [`write_to`](Self::write_to) wrote, with the same ids, opens, listing cursors,
    /// quota use and reported changes. It buffers, so it may read past the stream's end.
    ///
    /// The stream names the host folders to grant, so it must be the operator's own. Where the host
    /// has since changed or deleted something that the job had left alone, the name shows what the
    /// host has now, under a new id. The old id is unknown, or if it is open, cannot be read.
    pub fn read_from(reader: impl Read, scratch_folder: PathBuf) -> Result<Self> {
        let mut input = Decoder(BufReader::with_capacity(64 << 10, reader));
        require(input.raw()? == *MAGIC, "they do not start as a workspace does")?;
        match input.number()? {
            FORMAT => {}
            other => return Err(LoadError::Format(other)),
        }
        let mut usage = Usage::new(Quota { bytes: input.number()?, nodes: input.number()? });
        for meter in [&mut usage.blocks, &mut usage.nodes, &mut usage.opens] {
            meter.hit = input.flag()?;
        }
        let pool = Arc::new(Pool::new(scratch_folder));
        let lower = Lower::new(input.grants(&pool)?);
        let mut disk = Disk { lower, store: Store::new(pool), usage };
        let last_id = input.at_most(LARGEST_COUNT)?;

        let (mut nodes, mut versions) = (BTreeMap::new(), BTreeMap::new());
        while input.flag()? {
            let id = input.id()?;
            let (node, version) = input.node(&mut disk, id)?;
            require(id.0 <= last_id && nodes.insert(id, node).is_none(), "an id is used twice")?;
            versions.extend(version.map(|version| (id, version)));
        }
        let written = input.list(Decoder::id)?;
        let is_stale = input.flag()?;
        let paths = input.list(|input| {
            let (path, change) = (input.path()?, input.one_of(&CHANGES)?);
            Ok((path, (change, input.option(|input| Ok((input.id()?, input.time()?)))?)))
        })?;
        let changes = input.list(|input| Ok((input.path()?, input.one_of(&CHANGES)?)))?;
        let applied = Applied { changes, folders: input.list(Decoder::path)? };
        require(input.raw()? == *END, "they do not end as a workspace does")?;

        let reported = Reported { paths, is_stale };
        let mut workspace =
            Self { nodes, last_id, disk, written, reported, applied, undo: Undo::Off };
        workspace.link_up()?;
        workspace.catch_up(&versions).map_err(|_| LoadError::Damaged("a node is missing"))?;
        Ok(workspace)
    }
}

impl<R: Read> Decoder<R> {
    fn grants(&mut self, pool: &Arc<Pool>) -> Result<Grants> {
        let mut grants = Grants::default();
        while self.flag()? {
            let host = self.host_path()?;
            let guest = String::from_utf8(self.bytes(LONGEST_PATH)?);
            let guest = guest.map_err(|_| LoadError::Damaged("a mount point is not text"))?;
            let access = self.one_of(&[Access::ReadOnly, Access::ReadWrite])?;
            grants.restore_mount(&host, &guest, access)?;
        }
        if let Some(folder) = self.option(Self::host_path)? {
            grants.set_dir(folder)?;
        }
        grants.files = Arc::new(self.list(|input| {
            let (name, mode, size) = (input.name()?, input.mode()?, input.size()?);
            let (path, times) = (as_path(&name).into(), input.times()?);
            let file = Origin::unbacked(size, input.data(pool, size)?);
            Ok((name, Arc::new(Origin { path, mode, times, ..file })))
        })?);
        Ok(grants)
    }

    pub(super) fn data(&mut self, pool: &Arc<Pool>, size: u64) -> Result<Source> {
        let mut kept = Kept::new(pool.clone());
        self.blocks(size, |offset, bytes| kept.add(offset, bytes).map_err(LoadError::Scratch))?;
        Ok(if self.flag()? { Source::Kept(Arc::new(kept)) } else { Source::Gone })
    }
}
