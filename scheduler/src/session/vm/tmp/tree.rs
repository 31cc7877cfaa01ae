//! The workspace's `/tmp` as a whole: listing it, comparing it, and making it like a VM's.

use std::collections::{BTreeMap, BTreeSet};

use rung_tiers::Workspace;
use rung_tiers::agent::tmp::{Changes, Entry, MAX_BYTES, MAX_ENTRIES, MAX_PATH, is_plain};
use rung_tiers::file::{Attr, AttrChange, Kind, NodeId, Place, Reply, Request};

/// The bytes that are read or written at once.
const PIECE: u32 = 128 << 10;
/// A copy takes at most the workspace's limits divided by this, since the VM's `/tmp` counts against
/// none of them.
const QUOTA_SHARE: u64 = 16;

/// All that is below `/tmp`, by its path from there. A folder comes before what is in it.
pub(super) type Listing = BTreeMap<Vec<u8>, Attr>;

/// Returns what has changed since `before`, and the new listing, if `/tmp` is still small and plain.
pub(super) fn compare(workspace: &mut Workspace, before: &Listing) -> Option<(Changes, Listing)> {
    let now = list(workspace)?;
    let is_copyable = |(path, attr): (&Vec<u8>, &Attr)| {
        let has_one_name = attr.kind == Kind::Directory || attr.links == 1;
        is_plain(attr.kind, attr.mode) && has_one_name && path.len() <= MAX_PATH
    };
    if !now.iter().all(is_copyable) || !fits(workspace, &now) {
        return None;
    }
    let is_gone = |path, old: &Attr| now.get(path).is_none_or(|new| new.kind != old.kind);
    let removed = before.iter().rev().filter(|(path, old)| is_gone(*path, old));
    let removed = removed.map(|(path, _)| path.clone()).collect();
    let mut written = Vec::new();
    for (path, attr) in &now {
        if before.get(path).is_none_or(|old| *old != Attr { accessed: old.accessed, ..*attr }) {
            let Attr { kind, mode, modified, .. } = *attr;
            let contents =
                if kind == Kind::Directory { None } else { Some(read(workspace, attr)?) };
            written.push(Entry {
                path: path.clone(),
                kind,
                mode,
                modified,
                version: None,
                contents,
            });
        }
    }
    Some((Changes { removed, written }, now))
}

/// Makes `/tmp` have just `entries`, which are a guest's words. Returns the new listing, unless they make
/// no sense or do not fit.
pub(super) fn replace(workspace: &mut Workspace, entries: &[Entry]) -> Option<Listing> {
    let had_refusals = workspace.hit_quota();
    workspace.checkpoint();
    let listing = write_all(workspace, entries).and_then(|()| list(workspace));
    let listing = listing.filter(|listing| fits(workspace, listing));
    if listing.is_some() {
        workspace.keep_changes();
    } else {
        workspace.roll_back();
    }
    if !had_refusals {
        workspace.forget_refusals();
    }
    listing
}

fn write_all(workspace: &mut Workspace, entries: &[Entry]) -> Option<()> {
    if entries.len() > MAX_ENTRIES || entries.iter().any(|entry| entry.path.len() > MAX_PATH) {
        return None;
    }
    // A file that stays keeps its node, since a cell in wasm may have it open.
    let stays = entries.iter().filter(|it| it.kind != Kind::Symlink || it.contents.is_none());
    let staying: BTreeSet<_> = stays.map(|entry| (&entry.path, entry.kind as u8)).collect();
    let mut listing = list(workspace)?;
    for (path, attr) in listing.clone().into_iter().rev() {
        if !staying.contains(&(&path, attr.kind as u8)) {
            let remove = if attr.kind == Kind::Directory {
                Request::RemoveDirectory
            } else {
                Request::Unlink
            };
            workspace.handle(remove(place(&listing, &path)?)).ok()?;
            listing.remove(&path);
        }
    }
    for entry in entries {
        let attr = write(workspace, &listing, entry)?;
        listing.insert(entry.path.clone(), attr);
    }
    // Filling a folder moves its time.
    for entry in entries {
        let mode = (entry.kind != Kind::Symlink).then_some(entry.mode);
        let change = AttrChange { mode, modified: Some(entry.modified), ..AttrChange::default() };
        workspace.handle(Request::SetAttr(listing.get(&entry.path)?.node, change)).ok()?;
    }
    Some(())
}

/// Makes one entry or gives it its contents, and returns its attributes.
fn write(workspace: &mut Workspace, listing: &Listing, entry: &Entry) -> Option<Attr> {
    let place = place(listing, &entry.path)?;
    let mode = entry.mode;
    let file = match (listing.get(&entry.path), entry.kind, &entry.contents) {
        (Some(present), _, None) => return Some(*present),
        (None, Kind::Directory, None) => {
            return attr(workspace, Request::MakeDirectory { place, mode });
        }
        (None, Kind::Symlink, Some(target)) => {
            return attr(workspace, Request::Symlink { place, target: target.clone() });
        }
        (Some(present), Kind::File, Some(_)) if present.links == 1 => {
            let emptying = AttrChange { size: Some(0), ..AttrChange::default() };
            attr(workspace, Request::SetAttr(present.node, emptying))?
        }
        (present, Kind::File, Some(_)) => {
            if present.is_some() {
                workspace.handle(Request::Unlink(place.clone())).ok()?;
            }
            let created = attr(workspace, Request::Create { place, mode })?;
            workspace.handle(Request::Close(created.node)).ok()?;
            created
        }
        _ => return None,
    };
    for piece in entry.contents.as_ref()?.chunks(PIECE as usize) {
        attr(workspace, Request::Write { node: file.node, offset: None, data: piece.into() })?;
    }
    Some(file)
}

/// Returns the folder and the name of a path, whose folder must be in `listing`.
fn place(listing: &Listing, path: &[u8]) -> Option<Place> {
    let Some(slash) = path.iter().rposition(|byte| *byte == b'/') else {
        return Some(Place { parent: NodeId::TMP, name: path.into() });
    };
    let folder = listing.get(&path[..slash]).filter(|attr| attr.kind == Kind::Directory)?;
    Some(Place { parent: folder.node, name: path[slash + 1..].into() })
}

/// Lists `/tmp`, unless it has far more entries than a copy may.
fn list(workspace: &mut Workspace) -> Option<Listing> {
    let mut listing = Listing::new();
    let mut pending = vec![(Vec::new(), NodeId::TMP, 0)];
    while let Some((prefix, node, cursor)) = pending.pop() {
        let Ok(Reply::Entries(page)) = workspace.handle(Request::List { node, cursor }) else {
            return None;
        };
        pending.extend(page.last().map(|last| (prefix.clone(), node, last.cursor)));
        for entry in page {
            let path = [&prefix[..], &entry.name].concat();
            let found = attr(workspace, Request::GetAttr(entry.node))?;
            if found.root != NodeId::TMP
                || listing.len() >= 4 * MAX_ENTRIES
                || path.len() > 4 * MAX_PATH
            {
                return None;
            } else if found.kind == Kind::Directory {
                pending.push(([&path[..], b"/"].concat(), found.node, 0));
            }
            listing.insert(path, found);
        }
    }
    Some(listing)
}

fn fits(workspace: &mut Workspace, listing: &Listing) -> bool {
    let Ok(Reply::Space(space)) = workspace.handle(Request::Space) else { return false };
    let files = listing.values().filter(|attr| attr.kind != Kind::Directory);
    let bytes = files.fold(0_u64, |sum, attr| sum.saturating_add(attr.size));
    bytes <= MAX_BYTES.min(space.bytes / QUOTA_SHARE)
        && listing.len() as u64 <= (MAX_ENTRIES as u64).min(space.nodes / QUOTA_SHARE)
}

/// Returns a file's bytes or a link's target.
fn read(workspace: &mut Workspace, attr: &Attr) -> Option<Vec<u8>> {
    let node = attr.node;
    let mut data = |request| match workspace.handle(request) {
        Ok(Reply::Data(bytes)) => Some(bytes),
        _ => None,
    };
    if attr.kind == Kind::Symlink {
        return data(Request::ReadLink(node));
    }
    let mut bytes = Vec::new();
    for offset in (0..attr.size).step_by(PIECE as usize) {
        bytes.extend(data(Request::Read { node, offset, length: PIECE })?);
    }
    Some(bytes)
}

fn attr(workspace: &mut Workspace, request: Request) -> Option<Attr> {
    match workspace.handle(request) {
        Ok(Reply::Attr(attr)) => Some(attr),
        _ => None,
    }
}
