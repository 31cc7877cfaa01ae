//! Plans how to put one host folder back, whatever state it is in now.
//!
//! Nothing records how far an apply or an undo got. Each path is simply compared with its two
//! recorded states, which is why either can be killed at any point.

use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cap_std::fs::Dir;
use rung_wire::file::Kind;

use super::entry::RecordFolder;
use super::plan::{Item, Step};
use super::write::copy_path;
use super::{ApplyError, failed};
use crate::batch::{Batch, Desired};
use crate::beneath::{self, HostEntry, folders_above};
use crate::content::{Content, Disk};
use crate::git::stages_no_later_work;
use crate::leaf::Leaf;
use crate::lower::{Identity, Origin};
use crate::version::Digest;

pub(super) struct UndoPlanner<'a> {
    entry: &'a RecordFolder,
    /// The record's folder.
    record: &'a Arc<Dir>,
    disk: Disk,
    digests: BTreeMap<Identity, Digest>,
    pub batch: Batch,
    /// The paths that match neither their state before the apply nor their state after it.
    pub changed: BTreeSet<PathBuf>,
}

impl<'a> UndoPlanner<'a> {
    pub fn of(
        entry: &'a RecordFolder,
        record: &'a Arc<Dir>,
        batch: Batch,
        steps: &[Step],
    ) -> Result<Self, ApplyError> {
        let digests = BTreeMap::new();
        let changed = BTreeSet::new();
        let mut planner = Self { entry, record, disk: Disk::bare(), digests, batch, changed };
        let is_interrupted = entry.is_interrupted();
        steps.iter().try_for_each(|step| planner.step(step, is_interrupted))?;
        planner.accept_refreshed_indexes(steps);
        planner.empty_folders()?;
        planner.ensure_parents()?;
        Ok(planner)
    }

    fn step(&mut self, step: &Step, is_interrupted: bool) -> Result<(), ApplyError> {
        let Step { path, before, after, .. } = step;
        let found = self.batch.entry_at(path)?;
        let is_before = self.is(path, found.as_ref(), before.as_ref())?;
        let is_after = self.is(path, found.as_ref(), after.as_ref())?;
        let modified = before.as_ref().map(|item| item.attributes.modified);
        // The two states can differ in nothing but their time.
        if is_before
            && (!is_after || found.as_ref().map(|found| found.stamp().modified) == modified)
        {
            return Ok(());
        }
        // Between a file and a folder, a name is missing for a moment.
        let is_folder = |item: &Option<Item>| item.as_ref().is_some_and(Item::is_folder);
        let is_between = is_interrupted && found.is_none() && is_folder(before) != is_folder(after);
        if !is_after && !is_between {
            self.changed.insert(path.clone());
        }
        let to = match before {
            None => Desired::Nothing,
            // The folder gets its own mode last, when its contents are back.
            Some(item) if item.is_folder() => Desired::Folder(0o700),
            Some(item) => Desired::Leaf(self.old_leaf(step.copy, item)?),
        };
        self.batch.add(path, found, to);
        Ok(())
    }

    /// Takes out of `changed` each index that git has only refreshed, as `git status` does.
    fn accept_refreshed_indexes(&mut self, steps: &[Step]) {
        let is_created =
            |path: &Path| steps.iter().any(|step| step.path == path && step.before.is_none());
        for step in steps {
            if !self.changed.contains(&step.path) {
                continue;
            }
            let copy = copy_path(step.copy);
            let old = step.before.as_ref().map(|_| (&**self.record, copy.as_path()));
            if stages_no_later_work(&self.batch.folder, &step.path, old, is_created) {
                self.changed.remove(&step.path);
            }
        }
    }

    fn is(
        &mut self,
        path: &Path,
        found: Option<&HostEntry>,
        item: Option<&Item>,
    ) -> Result<bool, ApplyError> {
        let (Some(found), Some(item)) = (found, item) else {
            return Ok(found.is_none() && item.is_none());
        };
        let stamp = found.stamp();
        match item.kind {
            kind if stamp.kind != Some(kind) => Ok(false),
            Kind::Directory => Ok(true),
            Kind::Fifo | Kind::Socket => Ok(false),
            Kind::Symlink => Ok(found.target.as_ref() == Some(&item.mark)),
            Kind::File if (stamp.mode, stamp.size) != (item.attributes.mode, item.size) => {
                Ok(false)
            }
            Kind::File => match self.digest(&self.batch.folder.clone(), path, found) {
                Ok(digest) => Ok(digest[..] == item.mark),
                // A job can make a file that its owner may not read.
                Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                    Ok(stamp.modified == item.attributes.modified)
                }
                Err(error) => Err(failed("read", self.batch.host.join(path))(error)),
            },
        }
    }

    fn digest(
        &mut self,
        folder: &Arc<Dir>,
        path: &Path,
        found: &HostEntry,
    ) -> std::io::Result<Digest> {
        if let Some(digest) = self.digests.get(&found.identity()) {
            return Ok(*digest);
        }
        let digest = Leaf::on_host(folder, path, found)?.digest(&mut self.disk)?;
        Ok(*self.digests.entry(found.identity()).or_insert(digest))
    }

    fn old_leaf(&mut self, number: u64, item: &Item) -> Result<Leaf, ApplyError> {
        let is_link = item.kind == Kind::Symlink;
        let content = if is_link {
            Content::granted(Arc::new(Origin::of_bytes(PathBuf::new(), item.mark.clone())))
        } else {
            let name = copy_path(number);
            let record = self.record;
            let entry = self.entry;
            let unreadable = || failed("read", entry.path.join(&name));
            let found = beneath::inspect(record, &name).map_err(unreadable())?;
            let found = found.filter(|found| found.metadata.is_file());
            let found = found.ok_or_else(|| entry.damaged("a file that it kept is missing"))?;
            let digest = self.digest(record, &name, &found).map_err(unreadable())?;
            if digest[..] != item.mark || found.metadata.len() != item.size {
                return Err(entry.damaged("a file that it kept has changed"));
            }
            Leaf::on_host(record, &name, &found).map_err(unreadable())?.content
        };
        Ok(Leaf { number, is_link, attributes: item.attributes, content })
    }

    /// Handles what the host has put in folders that the undo removes. Such a folder stays, unless
    /// a file needs its name.
    fn empty_folders(&mut self) -> Result<(), ApplyError> {
        let folders = self
            .batch
            .moves
            .iter()
            .filter(|(_, change)| change.from.as_ref().is_some_and(HostEntry::is_folder));
        let mut pending: Vec<_> = folders.map(|(path, _)| path.clone()).collect();
        while let Some(folder) = pending.pop() {
            let inside = beneath::children(&self.batch.folder, &folder);
            let mut extra_entries =
                inside.map_err(failed("list", self.batch.host.join(&folder)))?;
            extra_entries.retain(|path| !self.batch.moves.contains_key(path));
            let is_wanted = |path| {
                self.batch
                    .moves
                    .get(path)
                    .is_some_and(|change| matches!(change.to, Desired::Leaf(_)))
            };
            if !extra_entries.is_empty() && !folder.ancestors().any(is_wanted) {
                self.batch.moves.remove(&folder);
                continue;
            }
            for path in extra_entries {
                let Some(found) = self.batch.entry_at(&path)? else { continue };
                if found.is_folder() {
                    pending.push(path.clone());
                }
                self.batch.add(&path, Some(found), Desired::Nothing);
                self.changed.insert(path);
            }
        }
        Ok(())
    }

    /// Plans to create again any parent folder that the host has removed or replaced.
    fn ensure_parents(&mut self) -> Result<(), ApplyError> {
        let mut parents = BTreeSet::<PathBuf>::new();
        for (path, _) in
            self.batch.moves.iter().filter(|(_, change)| !matches!(change.to, Desired::Nothing))
        {
            for above in folders_above(path) {
                if !parents.insert(above.into()) {
                    break;
                }
            }
        }
        parents.retain(|path| !self.batch.moves.contains_key(path));
        for path in parents {
            let found = self.batch.entry_at(&path)?;
            if !found.as_ref().is_some_and(HostEntry::is_folder) {
                if found.is_some() {
                    self.changed.insert(path.clone());
                }
                self.batch.add(&path, found, Desired::Folder(0o777));
            }
        }
        Ok(())
    }
}
