//! Copying `/tmp` to Linux, which has its own. In wasm it is part of the workspace.
//!
//! Each `entry` record has a kind, a path and data, with a NUL after each of the first two. A file's
//! `data` entries are appended to it. A `stamp` has a mode and a modification time, in decimal.

use std::iter::repeat;
use std::os::unix::ffi::OsStrExt;

use rung_tiers::{Error, Request, Result, Sandbox, TemporaryEntry, TemporaryKind};

use super::{Delivered, Move, PIECE};

/// The entries of one request.
#[derive(Default)]
struct Batch {
    request: Request,
    bytes: usize,
}

impl Batch {
    fn add(&mut self, kind: &str, entry: &TemporaryEntry, data: &[u8]) {
        let record = [kind.as_bytes(), entry.path.as_os_str().as_bytes(), data].join(&0);
        self.bytes += record.len();
        self.request = std::mem::take(&mut self.request).with("entry", record);
    }
}

impl Move<'_, '_> {
    pub(super) async fn send_temporary_files(
        &mut self,
        linux: &mut Sandbox,
    ) -> Result<Delivered<()>> {
        let unreadable =
            |errno| Error::failed(format!("cannot read the session's /tmp: {errno:?}"));
        let entries = self.workspace.temporary_entries().map_err(unreadable)?;
        // Filling a folder moves its time, and its mode may forbid that. So stamps come last.
        let made = entries.iter().zip(repeat(false));
        let steps: Vec<_> = made.chain(entries.iter().rev().zip(repeat(true))).collect();
        let mut batch = Batch::default();
        for (entry, is_stamp) in steps {
            let mut offset = 0;
            let mut is_done = false;
            while !is_done {
                is_done = true;
                match &entry.kind {
                    _ if is_stamp => {
                        let stamp = format!("{} {}", entry.mode, entry.modified);
                        batch.add("stamp", entry, stamp.as_bytes());
                    }
                    TemporaryKind::Folder => batch.add("folder", entry, b""),
                    TemporaryKind::Symlink(target) => batch.add("symlink", entry, target),
                    TemporaryKind::Link(to) => batch.add("link", entry, to.as_os_str().as_bytes()),
                    TemporaryKind::File => {
                        let data =
                            self.workspace.read_temporary(entry, offset).map_err(unreadable)?;
                        batch.add("data", entry, &data);
                        offset += data.len() as u64;
                        is_done = data.is_empty();
                    }
                }
                if batch.bytes >= PIECE
                    && let Err(failure) = self.send(linux, std::mem::take(&mut batch)).await?
                {
                    return Ok(Err(failure));
                }
            }
        }
        self.send(linux, batch).await
    }

    async fn send(&mut self, linux: &mut Sandbox, batch: Batch) -> Result<Delivered<()>> {
        if batch.bytes == 0 {
            return Ok(Ok(()));
        }
        Ok(self.ask(linux, batch.request.with("action", "files")).await?.map(drop))
    }
}
