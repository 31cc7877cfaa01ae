//! Writes an undo record: its plan, and a copy of every file that the apply will replace.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cap_std::fs::Dir;

use super::entry::{OLD, PLAN, RecordFolder};
use super::plan::{Item, Plan, Step};
use super::{ApplyError, LockedJournal, failed};
use crate::batch::{Batch, Desired};
use crate::beneath::{self, HostEntry};
use crate::content::Disk;
use crate::flush::Unflushed;
use crate::leaf::{Attributes, Leaf, Modes};
use crate::lower::Identity;
use crate::node::now;
use crate::staging::TempPrefix;

/// Copies the host's files into a draft. They are not linked: that fails across file systems, and
/// a program that has one open could go on changing it.
struct RecordWriter {
    draft: Arc<Dir>,
    disk: Disk,
    unflushed: Unflushed,
    count: u64,
    /// The number and description of each file copied so far from the current host folder.
    copies: BTreeMap<Identity, (u64, Item)>,
}

impl LockedJournal {
    /// Writes a record of `batches`, whose new files are in `disk`. Once this returns, the record
    /// is on disk, and counts as interrupted until it is [finished](RecordFolder::finish).
    pub fn begin(
        &self,
        batches: &[Batch],
        prefix: TempPrefix,
        disk: &mut Disk,
    ) -> Result<RecordFolder, ApplyError> {
        let entry = self.next_entry()?;
        let written = write_draft(&entry.draft(), batches, prefix, disk)
            .and_then(|()| entry.publish().map_err(failed("write to", &self.path)));
        // The failure that leads here is the one to report.
        written.inspect_err(|_| drop(fs::remove_dir_all(entry.draft()))).map(|()| entry)
    }
}

fn write_draft(
    path: &Path,
    batches: &[Batch],
    prefix: TempPrefix,
    disk: &mut Disk,
) -> Result<(), ApplyError> {
    let made = DirBuilder::new().recursive(true).mode(0o700).create(path.join(OLD));
    let draft = made.and_then(|()| Dir::open_ambient_dir(path, cap_std::ambient_authority()));
    let mut writer = RecordWriter {
        draft: Arc::new(draft.map_err(failed("create", path))?),
        disk: Disk::bare(),
        unflushed: Unflushed::default(),
        count: 0,
        copies: BTreeMap::new(),
    };
    let mut plan = Plan { time: now(), prefix, folders: Vec::new() };
    for batch in batches.iter().filter(|batch| !batch.moves.is_empty()) {
        plan.folders.push((batch.host.clone(), writer.steps(batch, disk)?));
    }
    writer.seal(&plan).map_err(failed("write to", path))
}

pub(super) fn copy_path(number: u64) -> PathBuf {
    Path::new(OLD).join(number.to_string())
}

impl RecordWriter {
    fn steps(&mut self, batch: &Batch, disk: &mut Disk) -> Result<Vec<Step>, ApplyError> {
        self.copies.clear();
        let mut steps = Vec::new();
        let mut described = BTreeMap::<u64, Item>::new();
        for (path, change) in &batch.moves {
            let host = || batch.host.join(path);
            let kept = change.from.as_ref().map(|found| self.keep(batch, path, found)).transpose();
            let (copy, before) =
                kept.map_err(failed("keep for undoing a copy of", host()))?.unzip();
            let after = match &change.to {
                Desired::Nothing => None,
                Desired::Folder(mode) => {
                    Some(Item::folder(Attributes { mode: *mode, modified: now(), owner: None }))
                }
                Desired::Leaf(leaf) => {
                    // A job can give one large file very many names.
                    let item =
                        described.remove(&leaf.number).map_or_else(|| Item::of(leaf, disk), Ok);
                    let item = item.map_err(failed("read the job's version of", host()))?;
                    Some(described.entry(leaf.number).or_insert(item).clone())
                }
            };
            steps.push(Step { path: path.clone(), copy: copy.unwrap_or(0), before, after });
        }
        Ok(steps)
    }

    fn keep(&mut self, batch: &Batch, path: &Path, found: &HostEntry) -> io::Result<(u64, Item)> {
        let stamp = found.stamp();
        let metadata = &found.metadata;
        let owner = Some((metadata.uid(), metadata.gid()));
        let attributes = Attributes { mode: stamp.mode, modified: stamp.modified, owner };
        let identity = found.identity();
        if found.is_folder() {
            return Ok((0, Item::folder(attributes)));
        } else if let Some(kept) = self.copies.get(&identity) {
            return Ok(kept.clone());
        }
        self.count += 1;
        let mut leaf = Leaf::on_host(&batch.folder, path, found)?;
        if !leaf.is_link {
            let name = copy_path(self.count);
            leaf.attributes.mode = 0o600;
            let copy = leaf.write(&mut self.disk, &self.draft, &name, Modes::Masked)?;
            copy.map_or(Ok(()), |file| self.unflushed.add(file))?;
            // The digest is of the copy, which nothing else is changing.
            let found = beneath::inspect(&self.draft, &name)?.ok_or(io::ErrorKind::NotFound)?;
            leaf = Leaf::on_host(&self.draft, &name, &found)?;
        }
        let item = Item { attributes, ..Item::of(&leaf, &mut self.disk)? };
        Ok(self.copies.entry(identity).or_insert((self.count, item)).clone())
    }

    fn seal(&mut self, plan: &Plan) -> io::Result<()> {
        let mut file = self.draft.create(PLAN)?.into_std();
        file.write_all(&plan.to_bytes()?)?;
        self.unflushed.add(file)?;
        self.unflushed.add_folder(&self.draft, Path::new(OLD))?;
        self.unflushed.add_folder(&self.draft, Path::new(""))?;
        self.unflushed.flush()
    }
}
