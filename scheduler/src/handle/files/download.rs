//! A download returns one version of a file, or fails before its last bytes.

use std::time::Duration;

use rung_tiers::agent::{AgentRequest, FileInfo, MAX_PIECE, Report};
use rung_tiers::{
    AgentStream, DetachedFile, Errno, PathError, Result, block_in_place, os_error, unanswered,
};
use tokio::sync::OwnedSemaphorePermit;

use super::transfers::{ATTEMPTS, host_error};
use super::{Files, naming};
use crate::handle::agent::{ANSWER_TIMEOUT, receive};

/// The bytes that the slowest agent checks in a second, once it has sent them.
const CHECKED_PER_SECOND: u64 = 1 << 20;

/// A file on its way out.
pub struct Download {
    path: String,
    size: u64,
    offset: u64,
    /// The first piece, which is read at once so that most failures come before any answer.
    first: Option<Vec<u8>>,
    /// `None` once all has been read.
    source: Option<(Source, OwnedSemaphorePermit)>,
}

enum Source {
    Snapshot(Box<DetachedFile>),
    Agent(AgentStream),
    /// An agent from before downloads, and how the file was at the start.
    OldAgent(Files, FileInfo),
}

impl Files {
    /// Begins to read a file. If the path needs a VM, that is started now.
    pub async fn download(&self, path: &str) -> Result<Download> {
        let path = self.checked(path)?;
        let mut attempts = 1;
        loop {
            match self.try_download(&path).await {
                Err(error) if error.errno == Some(Errno::ESTALE) && attempts < ATTEMPTS => {
                    attempts += 1
                }
                begun => return begun.map_err(|error| naming(&path, error)),
            }
        }
    }

    async fn try_download(&self, path: &str) -> Result<Download> {
        let permit = self.session.0.transfers.download_permit().await?;
        let (size, source) = self.open(path).await?;
        let source = Some((source, permit));
        let mut download = Download { path: path.into(), size, offset: 0, first: None, source };
        download.first = download.read().await?;
        Ok(download)
    }

    async fn open(&self, path: &str) -> Result<(u64, Source)> {
        if self.reads_on_host() {
            let path = path.to_owned();
            match self.look(move |workspace, mounts| workspace.snapshot_file(mounts, &path)).await?
            {
                Ok(file) => return Ok((file.size(), Source::Snapshot(file.into()))),
                Err(PathError::Outside) => {}
                Err(error) => return Err(host_error(error)),
            }
        }
        match self
            .begin(&AgentRequest::Download { path: path.into(), as_root: self.as_root })
            .await?
        {
            Some((stream, Report::Size(size))) => Ok((size, Source::Agent(stream))),
            Some(_) => Err(unanswered()),
            None => {
                let (size, info) = self.open_by_old_agent(path).await?;
                Ok((size, Source::OldAgent(self.clone(), info)))
            }
        }
    }
}

impl Download {
    /// Returns the bytes of the whole file.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// Returns the next bytes, or none at the end. The last come only once all are known to be of one version.
    pub async fn next(&mut self) -> Result<Option<Vec<u8>>> {
        if let Some(first) = self.first.take() {
            return Ok(Some(first));
        }
        self.read().await.map_err(|error| naming(&self.path, error))
    }

    async fn read(&mut self) -> Result<Option<Vec<u8>>> {
        let Some((source, _)) = &mut self.source else { return Ok(None) };
        let wanted = (self.size - self.offset).min(MAX_PIECE as u64);
        let piece = match source {
            _ if wanted == 0 => Vec::new(),
            Source::Snapshot(file) => {
                block_in_place(|| file.read_at(self.offset)).map_err(host_error)?
            }
            Source::Agent(stream) => match receive(stream, ANSWER_TIMEOUT).await? {
                Report::Piece(piece) => piece,
                _ => return Err(unanswered()),
            },
            Source::OldAgent(files, _) => files.read_piece(&self.path, self.offset).await?,
        };
        if piece.len() as u64 != wanted {
            return Err(os_error(Errno::ESTALE.0, ""));
        }
        if self.offset + wanted == self.size {
            source.confirm(&self.path, self.size).await?;
            self.source = None;
        }
        self.offset += wanted;
        Ok(Some(piece))
    }
}

impl Source {
    /// Fails unless all that was read is of one version.
    async fn confirm(&mut self, path: &str, size: u64) -> Result<()> {
        match self {
            Self::Snapshot(_) => Ok(()),
            Self::Agent(stream) => {
                let limit = ANSWER_TIMEOUT + Duration::from_secs(size / CHECKED_PER_SECOND);
                match receive(stream, limit).await? {
                    Report::Done => Ok(()),
                    _ => Err(unanswered()),
                }
            }
            Self::OldAgent(files, before) => files.confirm_by_old_agent(path, before).await,
        }
    }
}
