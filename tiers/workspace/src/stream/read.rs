//! Reading a workspace from a stream.

use std::collections::BTreeMap;
use std::io::{BufReader, Read};
use std::path::PathBuf;
use std::sync::Arc;

use rung_wire::file::NodeId;

use super::decoder::{Decoder, MAX_COUNT};
use super::{CHANGES, END, FORMAT, LoadError, MAGIC, Result, require};
use crate::applied::AppliedChanges;
use crate::base_copy::BaseCopy;
use crate::beneath::as_path;
use crate::checkpoints::MAX_CHECKPOINTS;
use crate::content::Disk;
use crate::grants::Grants;
use crate::lower::{Origin, Source};
use crate::mounts::Access;
use crate::pool::Pool;
use crate::quota::Quota;
use crate::reported::Reported;
use crate::tree::Workspace;
use crate::version::Version;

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
            1..=FORMAT => {}
            other => return Err(LoadError::Format(other)),
        }
        let quota = Quota { bytes: input.number()?, nodes: input.number()? };
        let hit_blocks = input.flag()?;
        let hit_nodes = input.flag()?;
        let hit_opens = input.flag()?;
        let pool = Arc::new(Pool::new(scratch_folder));
        let grants = input.grants(&pool)?;
        let disk = || Disk::new(grants.clone(), pool.clone(), quota);
        let last_id = input.at_most(MAX_COUNT)?;
        let mut addresses = Vec::new();

        let (mut workspace, versions) = input.tree(disk(), last_id, &mut addresses)?;
        let usage = &mut workspace.disk.usage;
        usage.blocks.hit = hit_blocks;
        usage.nodes.hit = hit_nodes;
        usage.opens.hit = hit_opens;
        let is_stale = input.flag()?;
        let paths = input.list(|input| {
            let path = input.path()?;
            let change = input.one_of(&CHANGES)?;
            Ok((path, (change, input.option(|input| Ok((input.id()?, input.time()?)))?)))
        })?;
        let changes = input.list(|input| Ok((input.path()?, input.one_of(&CHANGES)?)))?;
        workspace.reported = Reported { paths, is_stale };
        workspace.applied = AppliedChanges { changes, folders: input.list(Decoder::path)? };
        let checkpoints: Vec<_> = input
            .list(|input| Ok((input.text()?, input.tree(disk(), last_id, &mut addresses)?)))?;
        require(checkpoints.len() <= MAX_CHECKPOINTS, "they have too many checkpoints")?;
        require(input.raw()? == *END, "they do not end as a workspace does")?;

        // Catching up can free blocks, so it waits until every tree has taken its share.
        let missing = |_| LoadError::Damaged("a node is missing");
        workspace.catch_up(&versions).map_err(missing)?;
        for (name, (mut tree, versions)) in checkpoints {
            tree.last_id = workspace.last_id;
            tree.catch_up(&versions).map_err(missing)?;
            workspace.last_id = tree.last_id;
            tree.close_host_files();
            workspace.checkpoints.saved.push((name, tree));
        }
        Ok(workspace)
    }
}

impl<R: Read> Decoder<R> {
    /// Reads one tree. Also returns the versions of the files that have yet to be found on the
    /// host.
    fn tree(
        &mut self,
        mut disk: Disk,
        last_id: u64,
        addresses: &mut Vec<u64>,
    ) -> Result<(Workspace, BTreeMap<NodeId, Version>)> {
        let mut nodes = BTreeMap::new();
        let mut versions = BTreeMap::new();
        while self.flag()? {
            let id = self.id()?;
            let (node, version) = self.node(&mut disk, id, addresses)?;
            require(id.0 <= last_id && nodes.insert(id, node).is_none(), "an id is used twice")?;
            if let Some(version) = version {
                versions.insert(id, version);
            }
        }
        let mut tree = Workspace::of(nodes, last_id, disk);
        tree.written = self.list(Self::id)?;
        tree.observations = self.observations()?;
        tree.link_nodes().map(|()| (tree, versions))
    }

    fn grants(&mut self, pool: &Arc<Pool>) -> Result<Grants> {
        let mut grants = Grants::default();
        while self.flag()? {
            let host = self.host_path()?;
            let guest = self.text()?;
            let access = self.one_of(&[Access::ReadOnly, Access::ReadWrite])?;
            grants.restore_mount(&host, &guest, access)?;
        }
        if let Some(folder) = self.option(Self::host_path)? {
            grants.set_dir(folder)?;
        }
        grants.files = Arc::new(self.list(|input| {
            let name = input.name()?;
            let mode = input.mode()?;
            let size = input.size()?;
            let path = as_path(&name).into();
            let times = input.times()?;
            let file = Origin::unbacked(size, input.data(pool, size)?);
            Ok((name, Arc::new(Origin { path, mode, times, ..file })))
        })?);
        let hide: Vec<_> = self.list(Self::text)?;
        let show: Vec<_> = self.list(Self::text)?;
        grants
            .set_hidden(&hide, &show)
            .map_err(|_| LoadError::Damaged("a pattern is not valid"))?;
        Ok(grants)
    }

    pub(super) fn data(&mut self, pool: &Arc<Pool>, size: u64) -> Result<Source> {
        let mut kept = BaseCopy::new(pool.clone());
        self.blocks(size, |offset, bytes| kept.add(offset, bytes).map_err(LoadError::Scratch))?;
        Ok(if self.flag()? { Source::BaseCopy(Arc::new(kept)) } else { Source::Gone })
    }
}
