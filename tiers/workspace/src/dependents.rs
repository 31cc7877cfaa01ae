//! Copies the granted bytes that show through a job's files, before the host's files are replaced.

use std::collections::BTreeSet;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use cap_std::fs::Dir;
use rung_wire::file::NodeId;

use crate::beneath;
use crate::changes::Difference;
use crate::lower::{Origin, Source};
use crate::tree::Workspace;

/// A file of the job's that still reads from a granted folder.
pub(crate) struct Dependent {
    pub node: NodeId,
    base: Arc<Origin>,
    /// Whether the file's only name is the one that it was granted under.
    stays: bool,
}

impl Workspace {
    /// Returns the dependents in one tree. Those in a moved folder are found only after
    /// [`difference`](Self::difference) has run.
    pub(crate) fn dependents(&self, root: NodeId) -> Vec<Dependent> {
        if !self.written.contains(&root) {
            return Vec::new();
        }
        let dentries = self.walk(root);
        let leaves = self.leaves(&dentries);
        let nodes = self.nodes.iter().filter(|(_, node)| node.root == root);
        let dependents = nodes.filter_map(|(id, node)| {
            let base = node.content()?.base.as_ref()?;
            let names = leaves.get(id).map_or(&[][..], Vec::as_slice);
            let stays = matches!(names, [only] if only.path == base.path);
            (matches!(base.source, Source::Folder(_)) && !self.is_untouched(*id, names))
                .then(|| Dependent { node: *id, base: base.clone(), stays })
        });
        dependents.collect()
    }

    pub(crate) fn copy_node_base(&mut self, id: NodeId) -> io::Result<()> {
        match self.nodes.get_mut(&id).and_then(|node| node.content_mut()) {
            Some(content) => content.copy_base(&mut self.disk),
            None => Ok(()),
        }
    }

    /// Copies the bases of the dependents whose host files would be replaced or deleted by writing
    /// `difference` to `folder`. A file in the tree that is being `applied` needs no copy if only
    /// its own new version replaces it.
    pub(crate) fn copy_bases_before(
        &mut self,
        difference: &Difference,
        folder: &Dir,
        applied: Option<NodeId>,
    ) -> io::Result<()> {
        let mut dependents = Vec::new();
        for root in self.granted_roots() {
            let at_risk = |file: &Dependent| !(file.stays && applied == Some(root));
            dependents.extend(self.dependents(root).into_iter().filter(at_risk));
        }
        if dependents.is_empty() {
            return Ok(());
        }
        let paths = difference.changes.iter().map(|(change, _)| &change.path);
        let on_host = paths.filter_map(|path| beneath::inspect(folder, path).ok().flatten());
        let replaced_files: BTreeSet<_> =
            on_host.map(|found| (found.metadata.dev(), found.metadata.ino())).collect();
        dependents.retain(|file| replaced_files.contains(&file.base.identity));
        dependents.into_iter().try_for_each(|file| self.copy_node_base(file.node))
    }
}
