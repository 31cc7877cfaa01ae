//! Finding out what commands or one context in wasm have written in `/tmp`, for the histories of the
//! other contexts.
//!
//! `/tmp` is listed only when the writer changes, so a lone context pays nothing.

use std::collections::BTreeMap;
use std::path::Path;

use rung_tiers::agent::{Action, FileKind, PathReply};
use rung_tiers::{JobSettings, Mount, Timestamp, Workspace, block_in_place};

use super::{ContextId, Turn};

/// The most entries of `/tmp` that are looked at.
const MAX_ENTRIES: usize = 4096;

/// The size and the time of each file, by its absolute path.
type Listing = BTreeMap<String, (u64, Timestamp)>;

/// What `/tmp` was like before the cells of the context that has run last, or before the last commands.
#[derive(Default)]
pub(super) struct TmpWatch {
    /// `None` for commands.
    author: Option<ContextId>,
    listing: Listing,
}

impl Turn<'_> {
    /// Before a wasm cell of the context `next`, or else before a command: tells the contexts in wasm
    /// of the files that the writer before it has written in `/tmp`.
    pub(super) fn collect_tmp_changes(&mut self, next: Option<&ContextId>, settings: &JobSettings) {
        let files = &mut *self.files;
        if files.tmp.author.as_ref() == next {
            return;
        }
        let mut listing = Listing::new();
        if files.workspace.has_temporary_files() {
            listing = block_in_place(|| list_tmp(&mut files.workspace, &settings.mounts()));
        }
        let before = &files.tmp;
        for (id, context) in &mut self.sandboxes.wasm {
            let is_news = |path: &String, stamp| {
                if context.history.cells.is_empty() {
                    // A context hears of all that is there when its first cell begins.
                    return Some(id) == next;
                }
                before.author.as_ref() != Some(id) && before.listing.get(path) != Some(stamp)
            };
            let news: Vec<_> =
                listing.iter().filter(|(path, stamp)| is_news(path, *stamp)).collect();
            for (path, _) in news {
                context.note_foreign_change(Path::new(path));
            }
        }
        files.tmp = TmpWatch { author: next.cloned(), listing };
    }
}

/// Lists the files below `/tmp`, without those of mounts. It is empty once the VM has `/tmp`.
fn list_tmp(workspace: &mut Workspace, mounts: &[Mount]) -> Listing {
    let mut listing = Listing::new();
    let mut folders = vec!["/tmp".to_owned()];
    let mut room = MAX_ENTRIES;
    while let Some(folder) = folders.pop() {
        if mounts.iter().any(|mount| mount.path == folder) {
            continue;
        }
        let Ok(PathReply::Entries(entries)) = workspace.act(mounts, &folder, &Action::List) else {
            continue;
        };
        for entry in entries.into_iter().filter(|entry| entry.link.is_none()).take(room) {
            room -= 1;
            let path = format!("{folder}/{}", entry.name);
            if entry.kind == FileKind::Folder {
                folders.push(path);
            } else if entry.kind == FileKind::File {
                listing.insert(path, (entry.size, entry.modified));
            }
        }
    }
    listing
}
