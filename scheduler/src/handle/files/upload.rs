//! An upload gathers on the host, and reaches the sandbox only once all of it has come.

use std::io::ErrorKind;
use std::sync::atomic::Ordering::Relaxed;

use rung_tiers::agent::{self, AgentRequest, FileKind, Report};
use rung_tiers::{DetachedFile, Error, PathError, Refusal};

use super::transfers::{ATTEMPTS, hear, refusal};
use super::{Files, IS_A_FOLDER, naming};
use crate::handle::{PATIENCE, Result};

const NO_SPACE: i32 = 28;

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
        self.files.live.0.transfers.gathered.fetch_sub(self.taken, Relaxed);
    }
}

impl Files {
    /// Begins to make or replace a file. If the path needs a VM, the session climbs now.
    pub async fn upload(&self, path: &str) -> Result<Upload> {
        let path = self.checked(path)?;
        if !self.live.has_agent() {
            match self.stat(&path).await {
                Ok(info) if info.kind == FileKind::Folder => {
                    return Err(naming(&path, Refusal::os(IS_A_FOLDER, "")));
                }
                Ok(_) | Err(Refusal::Os { kind: ErrorKind::NotFound, .. }) => {}
                Err(other) => return Err(other),
            }
        }
        let file = self.live.visit(|workspace| workspace.new_detached_file()).await?;
        Ok(Upload { path, file, room: Room { files: self.clone(), taken: 0 } })
    }

    /// An [`upload`](Self::upload) of bytes that are at hand.
    pub async fn write(&self, path: &str, bytes: &[u8]) -> Result<()> {
        let mut upload = self.upload(path).await?;
        upload.write(bytes)?;
        upload.finish().await
    }

    async fn install(&self, path: String, mut file: DetachedFile) -> Result<()> {
        if self.is_on_host() {
            let path = path.clone();
            let done;
            (done, file) =
                self.edit(move |session| (session.replace_file(&path, &mut file), file)).await?;
            if done != Err(PathError::Outside) {
                return done.map_err(refusal);
            }
        }
        // In a task, so that a caller who leaves cannot stop a write in place half-way.
        let files = self.clone();
        let sending = tokio::spawn(async move {
            let mut attempts = 1;
            loop {
                match files.send_to_agent(&path, &mut file).await {
                    // A fork or a snapshot closed the stream.
                    Err(Refusal::Rung(_)) if attempts < ATTEMPTS && !files.live.has_door() => {
                        attempts += 1;
                    }
                    done => return done,
                }
            }
        });
        sending.await.map_err(Error::failed)?
    }

    async fn send_to_agent(&self, path: &str, file: &mut DetachedFile) -> Result<()> {
        let start = file.read_at(0).map_err(refusal)?;
        let mut sent = start.len() as u64;
        let upload =
            agent::Upload { path: path.into(), as_root: self.as_root, size: file.size(), start };
        let Some((mut conversation, mut report)) =
            self.begin(&AgentRequest::Upload(upload)).await?
        else {
            return self.send_to_old_agent(path, file).await;
        };
        while report == Report::WantPiece && sent < file.size() {
            let piece = file.read_at(sent).map_err(refusal)?;
            sent += piece.len() as u64;
            let piece = AgentRequest::Piece(piece);
            let said = tokio::time::timeout(PATIENCE, conversation.say(&piece)).await;
            said.map_err(|_| Refusal::unanswered())??;
            report = hear(&mut conversation, PATIENCE).await?;
        }
        if report != Report::Done || sent < file.size() {
            return Err(Refusal::unanswered());
        }
        Ok(())
    }
}

impl Upload {
    /// The bytes that it has been given.
    pub fn size(&self) -> u64 {
        self.file.size()
    }

    /// Adds bytes at the end.
    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        let shared = &self.room.files.live.0;
        if shared.standing.borrow().has_ended {
            return Err(Refusal::Ended);
        }
        let length = bytes.len() as u64;
        self.room.taken += length;
        let gathered = shared.transfers.gathered.fetch_add(length, Relaxed) + length;
        if gathered > shared.transfers.max_gathered {
            let why = "the session's unfinished uploads come to over twice its disk limit";
            return Err(naming(&self.path, Refusal::os(NO_SPACE, why)));
        }
        self.file.append(bytes).map_err(|error| naming(&self.path, refusal(error)))
    }

    /// Puts the file at its path in one step, and makes the folders above. It takes the place and the
    /// mode of the file that is there, or that a link there leads to. If this fails, that file stays.
    pub async fn finish(self) -> Result<()> {
        let Self { path, file, room } = self;
        room.files.install(path.clone(), file).await.map_err(|refusal| naming(&path, refusal))
    }
}
