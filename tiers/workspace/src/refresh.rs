//! Updates a live workspace with the host's changes to the granted files.
//!
//! What the job changed stays the job's. Any other name shows what the host has now, and under a
//! new id if it has changed, so that no cache or descriptor of the guest mixes two versions. An open
//! [database](crate::databases) is the exception.
//!
//! A file is checked whenever a guest looks it up or opens it. A refresh checks the folders, and
//! for a guest with a kernel also the files that it may have cached.

use std::collections::BTreeMap;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cap_std::fs::Dir;
use rung_wire::file::{Errno, Kind, NodeId, Reply, Stale, Staleness};

use crate::beneath;
use crate::grants::Grants;
use crate::lower::{Origin, Source};
use crate::node::Node;
use crate::seek::LookupResult;
use crate::stamp::Fingerprint;
use crate::tree::Workspace;

/// The most stale nodes in one reply. Any more wait for the next.
const MAX_STALE: usize = 1 << 20;
/// The most stale nodes that a resumed workspace keeps for an agent that it may not have.
const MAX_UNCLAIMED: usize = 1 << 17;

/// What the guest's kernel has yet to be told.
#[derive(Clone, Default)]
pub(crate) struct GuestCache {
    stale: BTreeMap<NodeId, Stale>,
    /// Whether `stale` has grown since an older agent was last told to forget its caches.
    has_new_stale: bool,
    /// Whether the guest has ever asked what is stale.
    asks: bool,
    /// Whether a kernel from before a pause may yet ask what is stale.
    pub is_resumed: bool,
    /// The path of the last file that could not be opened since the host had changed it.
    refused: Option<PathBuf>,
}

impl GuestCache {
    /// Whether the guest has yet to be told that the name of `id` now stands for something else.
    pub fn is_gone(&self, id: NodeId) -> bool {
        self.stale.get(&id).is_some_and(|stale| stale.how == Staleness::Gone)
    }
}

impl Workspace {
    /// Takes in what the host has changed, for a guest that caches nothing. Call this before each
    /// cell and each request by path. It costs one check of each granted folder that the job has
    /// used.
    pub fn refresh(&mut self) {
        self.refresh_all(false);
        if self.guest_cache.asks || self.sharing.has_other_writers {
            return;
        }
        if !self.guest_cache.is_resumed || self.guest_cache.stale.len() > MAX_UNCLAIMED {
            self.guest_cache = GuestCache::default();
        }
    }

    /// Takes in the host's changes for an older agent, which never asks for them. Returns whether
    /// that agent must be told to forget all that it has cached, which is never so for an agent
    /// that asks.
    pub fn refresh_for_old_agent(&mut self) -> bool {
        if self.guest_cache.asks {
            return false;
        }
        self.refresh_all(true);
        // A current agent may not have asked yet, so the list stays.
        std::mem::take(&mut self.guest_cache.has_new_stale)
    }

    /// Makes each granted file follow the host's file of its name in `grants` again. A pause stores
    /// only the files' contents.
    pub fn follow_files(&mut self, grants: &Grants) {
        self.disk.lower.grants.file_paths = grants.file_paths.clone();
    }

    /// Answers [`Request::Refresh`](rung_wire::file::Request::Refresh).
    pub(crate) fn refresh_for_agent(&mut self) -> Reply {
        self.guest_cache.asks = true;
        self.refresh_all(true);
        let stale = std::iter::from_fn(|| self.guest_cache.stale.pop_first());
        let stale: Vec<_> = stale.take(MAX_STALE).map(|(_, stale)| stale).collect();
        if stale.is_empty() && !self.grants().can_change() && !self.sharing.has_other_writers {
            return Reply::Done;
        }
        Reply::Stale(stale)
    }

    pub(crate) fn note_stale(&mut self, root: NodeId, node: NodeId, how: Staleness) {
        self.guest_cache.stale.insert(node, Stale { root, node, how });
        self.guest_cache.has_new_stale = true;
    }

    fn refresh_all(&mut self, has_kernel: bool) {
        if !self.grants().can_change() {
            return;
        }
        self.check_logged_databases();
        for name in self.grants().file_paths.clone().keys() {
            if let Some((_, id)) = self.host_entry(NodeId::WORKSPACE, beneath::as_path(name)) {
                self.revalidate(id);
            }
        }
        for id in self.git.refreshed_indexes() {
            self.revalidate(id);
        }
        let folders = self.nodes.iter().filter(|(_, node)| node.kind() == Kind::Directory);
        let mut pending: Vec<_> = folders.map(|(id, _)| *id).collect();
        let mut gone = Vec::new();
        while let Some(id) = pending.pop() {
            // A folder that the host will not show stays as it was.
            let _ = self.refresh_folder(id, has_kernel, &mut pending, &mut gone);
        }
        // A folder comes after those inside it, and goes unless the job has something there.
        gone.sort_unstable();
        for (path, root, id) in gone.into_iter().rev() {
            if self.directory(id).is_ok_and(|directory| directory.entries.is_empty()) {
                let _ = self.renew(root, &path, id);
            }
        }
    }

    fn refresh_folder(
        &mut self,
        id: NodeId,
        has_kernel: bool,
        pending: &mut Vec<NodeId>,
        gone: &mut Vec<(PathBuf, NodeId, NodeId)>,
    ) -> Option<()> {
        let node = self.nodes.get(&id)?;
        let root = node.root;
        let old = node.origin.clone()?;
        let Source::Folder(granted) = &old.source else { return None };
        let folder = match beneath::folder(granted, &old.path) {
            Ok(folder) => Some(folder),
            Err(error) if is_absent(&error) => None,
            Err(_) => return None,
        };
        let is_same = folder.as_ref().is_some_and(|folder| is_unchanged(folder, b"", &old));
        if is_same && !has_kernel {
            return Some(());
        }
        if id != root && self.host_entry(root, &old.path)?.1 != id {
            return None;
        }

        let mut suspects = Vec::new();
        for (name, slot) in &self.directory(id).ok()?.entries {
            let node = self.nodes.get(&slot.node)?;
            if (node.is_cached || !is_same)
                && let Some(origin) = node.unedited_origin()
                && !folder.as_ref().is_some_and(|folder| is_unchanged(folder, name, origin))
            {
                suspects.push(slot.node);
            }
        }
        let mut has_other_names = false;
        for suspect in suspects {
            has_other_names |= self.revalidate(suspect);
        }
        if is_same {
            return Some(());
        } else if folder.is_none() {
            gone.push((old.path.clone(), root, id));
            return Some(());
        }

        let last_id = self.last_id;
        let root_origin = self.grants().folder_of(root)?.origin.clone();
        self.catch_up_folder(&root_origin, id, &old.path).ok()?;
        has_other_names |= self.last_id != last_id;
        let node = self.nodes.get_mut(&id)?;
        let found = node.origin.clone()?;
        if has_other_names {
            node.mark_modified();
        }
        if node.mode == old.mode && id != NodeId::WORKSPACE {
            node.mode = found.mode;
        }
        self.note_stale(root, id, Staleness::Folder);
        self.join_folders(id, &found, pending)
    }

    /// Lets the host's new folders show through those of the same name that the job has made.
    fn join_folders(&mut self, id: NodeId, found: &Origin, joined: &mut Vec<NodeId>) -> Option<()> {
        let is_made = |id| {
            let node = self.nodes.get(id);
            node.is_some_and(|node| node.kind() == Kind::Directory && node.origin.is_none())
        };
        let entries = self.directory(id).ok()?.entries.iter();
        let made = entries.filter(|(_, slot)| !slot.on_host && is_made(&slot.node));
        let made: Vec<_> = made.map(|(name, slot)| (name.clone(), slot.node)).collect();
        for (name, node) in made {
            if let Ok(LookupResult::Shown(origin)) = self.grants().seek(found, &name)
                && origin.kind == Kind::Directory
                && !self.directory(id).ok()?.removed.contains(&name)
            {
                // Marking the folder as racy makes the refresh go through it too.
                let origin = Origin { is_racy: true, ..Origin::clone(&origin) };
                let folder = self.nodes.get_mut(&node)?;
                folder.origin = Some(Arc::new(origin));
                folder.mark_modified();
                self.directory_mut(id).ok()?.entries.get_mut(&name)?.on_host = true;
                joined.push(node);
            }
        }
        Some(())
    }

    /// Fails if the host has changed the file since its lookup, so that the guest looks it up
    /// again. A kernel tries that once only, so the second try is let through, and its reads are
    /// checked.
    pub(crate) fn check_before_open(&mut self, id: NodeId) -> Result<(), Errno> {
        if self.guest_cache.is_gone(id) {
            return Err(Errno::Io);
        }
        let Some(origin) = self.node(id)?.unedited_origin().cloned() else { return Ok(()) };
        let is_second_try = self.guest_cache.refused.take_if(|path| *path == origin.path).is_some();
        if is_second_try || !self.revalidate(id) {
            return Ok(());
        }
        self.guest_cache.refused = Some(origin.path.clone());
        Err(Errno::Io)
    }

    /// Compares a file or link that the job has not edited with the host's. Returns whether its
    /// name now stands for another node, or for none.
    pub(crate) fn revalidate(&mut self, id: NodeId) -> bool {
        let Some(node) = self.nodes.get(&id) else { return false };
        let Some(old) = node.unedited_origin().or(self.git.host_index_of(id, node)).cloned() else {
            return false;
        };
        let root = node.root;
        let is_current = match old.source {
            Source::Folder(_) => self.confirm(root, id, &old),
            _ if old.kind == Kind::Symlink => self.confirm(root, id, &old),
            _ => {
                let name = old.path.as_os_str().as_bytes();
                self.disk.lower.grants.reopen_file(name);
                self.grants().files.get(name).is_none_or(|file| Arc::ptr_eq(&file.seen, &old.seen))
            }
        };
        let mut is_renewed = false;
        let inode = Some(old.identity.1).filter(|inode| *inode != 0);
        if !is_current && self.follow_database(id, inode).is_none() {
            for path in old.links_elsewhere.iter().chain([&old.path]) {
                is_renewed |= self.renew(root, path, id).is_some();
            }
        }
        is_renewed
    }

    /// Whether the granted folder still has `old`. A file that cannot be checked counts as
    /// unchanged.
    fn confirm(&mut self, root: NodeId, id: NodeId, old: &Arc<Origin>) -> bool {
        let Some(folder) = self.grants().folder_of(root).cloned() else { return true };
        let is_same = match beneath::entry_at(&folder.dir, &old.path) {
            Ok(Some(found)) => Fingerprint::of(&found.metadata) == old.fingerprint(),
            Ok(None) => return false,
            Err(_) => return true,
        };
        if is_same && !old.is_racy {
            return true;
        }
        let Some(found) = self.grants().at(&folder.origin, &old.path) else { return false };
        let settled = match (&old.source, &found.source) {
            (Source::Bytes(was), Source::Bytes(is)) if was == is => {
                Origin { links_elsewhere: old.links_elsewhere.clone(), ..Origin::clone(&found) }
            }
            (Source::Folder(_), _) if is_same && old.filtered == found.filtered => {
                Origin { is_racy: found.is_racy, ..Origin::clone(old) }
            }
            _ => return false,
        };
        if old.kind == Kind::File && old.seen.is_read() {
            self.note_stale(root, id, Staleness::File);
        }
        if let Some(node) = self.nodes.get_mut(&id)
            && let Some(content) = node.content_mut().filter(|content| content.rests_on(old))
        {
            let settled = Arc::new(settled);
            content.base = Some(settled.clone());
            node.origin = Some(settled);
        }
        true
    }

    /// Returns the parent and the node at a host path, if the job has looked it up and has moved no
    /// folder above it.
    pub(crate) fn host_entry(&self, root: NodeId, path: &Path) -> Option<(NodeId, NodeId)> {
        let mut parent = root;
        let mut node = root;
        let mut above = PathBuf::new();
        for name in path {
            self.origin_at(node, &above)?;
            parent = node;
            node = self.directory(parent).ok()?.entries.get(name.as_bytes())?.node;
            above.push(name);
        }
        (self.nodes.get(&node)?.root == root && node != root).then_some((parent, node))
    }

    /// Records that `origin` has taken the place of a version that the job had seen.
    pub(crate) fn observe_new_version(&mut self, root: NodeId, origin: &Origin) {
        if origin.is_in_folder() || origin.kind == Kind::Symlink {
            self.observe(root, origin);
            self.observations.note_unread(root, &origin.path);
        } else {
            self.observe_covered(&origin.path);
        }
    }

    /// If `id` is at the host's `path`, points that name at what the host has there now.
    pub(crate) fn renew(&mut self, root: NodeId, path: &Path, id: NodeId) -> Option<()> {
        let (parent, _) = self.host_entry(root, path).filter(|(_, node)| *node == id)?;
        let name = path.file_name()?.as_bytes();
        let found = match self.grants().child(self.nodes.get(&parent)?.origin.as_ref()?, name) {
            Ok(found) => found,
            Err(error) if is_absent(&error) => None,
            Err(_) => return None,
        };
        self.forget_path(root, path);
        if let Some(origin) = found {
            self.observe_new_version(root, &origin);
            let mut fresh = Node::granted(origin, root);
            let old = self.nodes.get(&id)?;
            let has_own_mode = old.origin.as_ref().is_some_and(|origin| origin.mode != old.mode);
            if has_own_mode && old.unedited_origin().is_some() && old.kind() == fresh.kind() {
                fresh.mode = old.mode;
            }
            let fresh = self.add(fresh);
            self.directory_mut(parent).ok()?.insert(name, fresh).on_host = true;
            self.set_parent(fresh, parent, name.len());
        } else {
            let directory = self.directory_mut(parent).ok()?;
            directory.remove(name);
            directory.removed.remove(name);
            self.nodes.get_mut(&parent)?.mark_modified();
        }
        self.note_stale(root, parent, Staleness::Folder);
        if self.nodes.get(&id)?.names == 1 {
            let node = self.nodes.get_mut(&id)?;
            node.is_outdated = true;
            node.recheck = None;
            let is_open = node.opens > 0;
            self.note_stale(root, id, Staleness::Gone);
            if is_open {
                self.note_outdated(root, path);
            }
        }
        self.replace_name(id).ok()
    }
}

/// Whether `name` in `folder` is surely still `origin`. An empty name means the folder itself.
fn is_unchanged(folder: &Dir, name: &[u8], origin: &Origin) -> bool {
    !origin.is_racy && Fingerprint::at(folder, name).is_ok_and(|now| now == origin.fingerprint())
}

/// Whether `error` means that a path cannot exist, since a folder above it is missing, a file or a
/// link.
fn is_absent(error: &io::Error) -> bool {
    use rustix::io::Errno;
    matches!(Errno::from_io_error(error), Some(Errno::NOENT | Errno::NOTDIR | Errno::LOOP))
}
