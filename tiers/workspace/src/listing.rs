//! Listing a folder, page by page.
//!
//! A listing ends with the last entry that the folder had when it began, or a loop that renames
//! each entry would never end. The cursors that a guest gets carry that end in their high bits, so
//! the host keeps nothing for a listing.

use rung_wire::file::{Entry, Errno, NodeId};

use crate::lower::errno;
use crate::node::{LAST_CURSOR, LAST_GRANTED_CURSOR};
use crate::store::index;
use crate::tree::Workspace;

const POSITION_BITS: u32 = LAST_CURSOR.count_ones();

impl Workspace {
    /// Returns up to `limit` entries after `cursor`.
    pub(crate) fn list(
        &mut self,
        id: NodeId,
        cursor: u64,
        limit: usize,
    ) -> Result<Vec<Entry>, Errno> {
        let newest = LAST_GRANTED_CURSOR + self.directory(id)?.made;
        let position = cursor & LAST_CURSOR;
        let end = match cursor >> POSITION_BITS {
            0 => newest,
            end => end.min(newest),
        };
        let cursor_at = |position| end.min(LAST_CURSOR) << POSITION_BITS | position;

        let granted = self.granted_names(id).map_err(errno)?;
        let mut entries = Vec::new();
        let start = position.min(LAST_GRANTED_CURSOR);
        let rest = granted.get(index(start)..).unwrap_or_default();
        for (name, position) in rest.iter().zip(start + 1..=LAST_GRANTED_CURSOR) {
            if entries.len() == limit {
                break;
            }
            if !self.directory(id)?.removed.contains(name)
                && let Some(node) = self.find(id, name)?
                && self.directory(id)?.entries.get(name).is_some_and(|slot| slot.cursor.is_none())
            {
                let kind = self.node(node)?.kind();
                entries.push(Entry { name: name.clone(), node, kind, cursor: cursor_at(position) });
            }
        }
        let directory = self.directory(id)?;
        let made = directory.order.range(position + 1..).take_while(|(at, _)| **at <= end);
        for (&position, name) in made.take(limit - entries.len()) {
            let node = directory.entries.get(name).ok_or(Errno::Io)?.node;
            let kind = self.node(node)?.kind();
            entries.push(Entry { name: name.clone(), node, kind, cursor: cursor_at(position) });
        }
        Ok(entries)
    }
}
