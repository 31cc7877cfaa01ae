//! Detects files that the job rewrites with the host's exact bytes, as `sed -i` and `git stash` do.
//!
//! A rewritten file is not the job's work. It goes back to being the host's file, and so shows the
//! host's later edits.

use std::path::{Path, PathBuf};

use rung_wire::file::{Kind, NodeId, Place};

use crate::beneath::as_path;
use crate::tree::Workspace;

/// The largest file that is compared whenever it has been written.
const MAX_COMPARED: u64 = 1 << 20;

impl Workspace {
    /// Returns the host's path for `place`, if the job has met something of the host's there.
    fn covered_path(&self, place: &Place) -> Option<PathBuf> {
        let above = self.nodes.get(&place.parent)?.origin.as_ref()?;
        let is_covered = self.directory(place.parent).ok()?.covers(&place.name);
        is_covered.then(|| above.path.join(as_path(&place.name)))
    }

    pub(crate) fn note_created(&mut self, id: NodeId, place: &Place) {
        if let Some(path) = self.covered_path(place) {
            self.recreated.insert(id, path);
        }
    }

    pub(crate) fn note_renamed(&mut self, id: NodeId, to: &Place) {
        if let Some(path) = self.covered_path(to) {
            self.return_to_host(id, &path);
        }
    }

    pub(crate) fn note_closed(&mut self, id: NodeId) {
        let Some(node) = self.nodes.get(&id).filter(|node| node.opens == 0) else { return };
        let origin = node.origin.as_ref().filter(|_| node.unedited_origin().is_none());
        if let Some(path) = self.recreated.remove(&id).or(origin.map(|origin| origin.path.clone()))
        {
            self.return_to_host(id, &path);
        }
    }

    /// Makes `id` the host's file at `path` again, if it is at that path and has the same bytes.
    fn return_to_host(&mut self, id: NodeId, path: &Path) -> Option<()> {
        let node =
            self.nodes.get(&id).filter(|node| node.kind() == Kind::File && node.names == 1)?;
        if node.content()?.size() > MAX_COMPARED
            || node.unedited_origin().is_some_and(|origin| origin.is_at(path))
            || self.has_written_log(node.root, path)
        {
            return None;
        }
        let (parent, _) = self.host_entry(node.root, path).filter(|(_, found)| *found == id)?;
        let name = path.file_name()?.as_encoded_bytes();
        let found = self.grants().child(self.nodes.get(&parent)?.origin.as_ref()?, name).ok()??;
        let node = self.nodes.get_mut(&id).filter(|_| found.kind == Kind::File)?;
        let content = node.content_mut()?;
        if !content.equals(&mut self.disk, &found).ok()? {
            return None;
        }
        content.rest_on(found.clone());
        node.origin = Some(found);
        let directory = self.directory_mut(parent).ok()?;
        directory.removed.remove(name);
        directory.entries.get_mut(name)?.on_host = true;
        Some(())
    }
}
