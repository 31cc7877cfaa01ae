//! Transfers for a VM that was paused with an agent that knows only requests by path.

use rung_tiers::agent::{Action, FileInfo, FileKind, MAX_PIECE, PathReply, upload_name};
use rung_tiers::{DetachedFile, Errno, Result, entropy, os_error, unanswered};

use super::Files;
use super::transfers::host_error;

impl Files {
    /// Writes beside the old file, and renames. An old agent can give a new file no other mode or
    /// owner, so for such a file, or a link, the copy only proves that there is room to write in place.
    pub(super) async fn send_to_old_agent(
        &self,
        path: &str,
        file: &mut DetachedFile,
    ) -> Result<()> {
        let old = match self.describe(path).await {
            Err(error) if error.errno == Some(Errno::ENOENT) => None,
            found => Some(found?),
        };
        if old.as_ref().is_some_and(|info| info.kind == FileKind::Folder) {
            return Err(os_error(Errno::EISDIR.0, ""));
        }
        let can_rename = old.as_ref().is_none_or(|info| {
            let is_own = (info.owner == 0) == self.as_root;
            info.kind == FileKind::File && info.link.is_none() && info.mode == 0o644 && is_own
        });
        let folder = path.rsplit_once('/').map_or("", |(folder, _)| folder);
        let name = upload_name(old.is_none(), u64::from_le_bytes(entropy()?));
        let beside = format!("{folder}/{name}");

        let mut done = self.write_pieces(&beside, file).await;
        if done.is_ok() && can_rename {
            done = self.act_at(beside.clone(), Action::Rename(path.into())).await.map(drop);
            if done.is_ok() {
                return done;
            }
        }
        let _ = self.act_at(beside, Action::Remove).await;
        match done {
            // The folder takes no new file.
            Err(error)
                if old.is_some()
                    && matches!(
                        error.errno,
                        Some(Errno::EACCES | Errno::EPERM | Errno::ENOENT)
                    ) => {}
            other => other?,
        }
        let _one_at_a_time = self.session.0.transfers.in_place.lock().await;
        self.write_pieces(path, file).await
    }

    /// Returns the bytes that a download will have, and how the file is now.
    pub(super) async fn open_by_old_agent(&self, path: &str) -> Result<(u64, FileInfo)> {
        let _no_upload_in_place = self.session.0.transfers.in_place.lock().await;
        let info = self.describe(path).await?;
        // A file of `/proc` or `/sys` does not know its size, and what is no file must be refused.
        if info.size <= 4096 || info.kind != FileKind::File {
            return Ok((self.read_piece(path, 0).await?.len() as u64, info));
        }
        Ok((info.size, info))
    }

    /// Fails if the file has changed. An old agent holds no file open, so a rename fails a download as a write does.
    pub(super) async fn confirm_by_old_agent(&self, path: &str, before: &FileInfo) -> Result<()> {
        if self.describe(path).await? != *before {
            return Err(os_error(Errno::ESTALE.0, ""));
        }
        Ok(())
    }

    async fn write_pieces(&self, path: &str, file: &mut DetachedFile) -> Result<()> {
        for offset in (0..file.size().max(1)).step_by(MAX_PIECE) {
            let piece = file.read_at(offset).map_err(host_error)?;
            self.act_at(path.into(), Action::Write(offset, piece)).await?;
        }
        Ok(())
    }

    async fn describe(&self, path: &str) -> Result<FileInfo> {
        match self.act_at(path.into(), Action::Stat).await? {
            PathReply::Entry(entry) => Ok(entry),
            _ => Err(unanswered()),
        }
    }
}
