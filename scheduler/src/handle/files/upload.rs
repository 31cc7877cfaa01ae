//! An upload gathers on the host, and reaches the sandbox only once all of it has come.

use std::sync::atomic::Ordering::Relaxed;

use rung_tiers::agent::{self, AgentRequest, FileKind, Report};
use rung_tiers::{
    DetachedFile, Errno, Error, PathError, Result, block_in_place, os_error, unanswered,
};
use tracing::Instrument;

use super::transfers::{ATTEMPTS, host_error};
use super::{Files, naming};
use crate::handle::agent::{ANSWER_TIMEOUT, is_broken, receive};
use crate::session::Activity;

/// A file on its way in. Dropping it before [`finish`](Self::finish) changes nothing.
pub struct Upload {
    path: String,
    file: DetachedFile,
    room: Room,
}

/// An upload's share of the bytes that its session may have gathering.
struct Room {
    files: Files,
    taken: u64,
}

impl Drop for Room {
    fn drop(&mut self) {
        self.files.session.0.transfers.gathered.fetch_sub(self.taken, Relaxed);
    }
}

impl Files {
    /// Begins to make or replace a file. If the path needs a VM, that is started now.
    pub async fn upload(&self, path: &str) -> Result<Upload> {
        let path = self.checked(path)?;
        if !self.session.has_vm() {
            match self.stat(&path).await {
                Ok(info) if info.kind == FileKind::Folder => {
                    return Err(naming(&path, os_error(Errno::EISDIR.0, "")));
                }
                Err(error) if error.errno != Some(Errno::ENOENT) => return Err(error),
                _ => {}
            }
        }
        let file = self.session.visit(|workspace| workspace.new_detached_file()).await?;
        Ok(Upload { path, file, room: Room { files: self.clone(), taken: 0 } })
    }

    /// Makes an [`upload`](Self::upload) of bytes that are at hand.
    pub async fn write(&self, path: &str, bytes: &[u8]) -> Result<()> {
        let mut upload = self.upload(path).await?;
        upload.write(bytes)?;
        upload.finish().await
    }

    async fn install(&self, path: String, mut file: DetachedFile) -> Result<()> {
        if self.writes_on_host() {
            let path = path.clone();
            let done;
            (done, file) = self
                .edit(move |session, turn| (session.replace_file(turn, &path, &mut file), file))
                .await?;
            if done != Err(PathError::Outside) {
                return done.map_err(host_error);
            }
        }
        // In a task, so that a caller who leaves cannot stop a write in place half-way.
        let files = self.clone();
        let sending = async move {
            let _active = files.session.0.session.activity.begin(Activity::FileRequest);
            let mut attempts = 1;
            loop {
                match files.send_to_agent(&path, &mut file).await {
                    // A fork or a snapshot closed the stream.
                    Err(error)
                        if is_broken(&error)
                            && attempts < ATTEMPTS
                            && !files.session.is_connected() =>
                    {
                        attempts += 1;
                    }
                    done => return done,
                }
            }
        };
        tokio::spawn(sending.in_current_span()).await.map_err(Error::failed)?
    }

    async fn send_to_agent(&self, path: &str, file: &mut DetachedFile) -> Result<()> {
        let start = block_in_place(|| file.read_at(0)).map_err(host_error)?;
        let mut sent = start.len() as u64;
        let upload =
            agent::Upload { path: path.into(), as_root: self.as_root, size: file.size(), start };
        let Some((mut stream, mut report)) = self.begin(&AgentRequest::Upload(upload)).await?
        else {
            return self.send_to_old_agent(path, file).await;
        };
        while report == Report::WantPiece && sent < file.size() {
            let piece = block_in_place(|| file.read_at(sent)).map_err(host_error)?;
            sent += piece.len() as u64;
            let piece = AgentRequest::Piece(piece);
            let sending = tokio::time::timeout(ANSWER_TIMEOUT, stream.send(&piece)).await;
            sending.map_err(|_| unanswered())??;
            report = receive(&mut stream, ANSWER_TIMEOUT).await?;
        }
        if report != Report::Done || sent < file.size() {
            return Err(unanswered());
        }
        Ok(())
    }
}

impl Upload {
    /// Returns the bytes that the upload has been given.
    pub fn size(&self) -> u64 {
        self.file.size()
    }

    /// Adds bytes at the end.
    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        let session = &self.room.files.session;
        if session.has_ended() {
            return Err(Error::ended());
        }
        let length = bytes.len() as u64;
        self.room.taken += length;
        let gathered = session.0.transfers.gathered.fetch_add(length, Relaxed) + length;
        if gathered > session.0.transfers.max_gathered {
            let why = "the session's unfinished uploads come to over twice its disk limit";
            return Err(naming(&self.path, os_error(Errno::ENOSPC.0, why)));
        }
        block_in_place(|| self.file.append(bytes))
            .map_err(|error| naming(&self.path, host_error(error)))
    }

    /// Puts the file at its path in one step, and makes the folders above. It takes the place and the
    /// mode of the file that is there, or that a link there leads to. If this fails, that file stays.
    pub async fn finish(self) -> Result<()> {
        let Self { path, file, room } = self;
        room.files.install(path.clone(), file).await.map_err(|error| naming(&path, error))
    }
}
