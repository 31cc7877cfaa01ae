//! A live session's files: from the host's side while it is in wasm, and else through its agent.

mod download;
mod old_agent;
mod transfers;
mod upload;

use rung_tiers::agent::{
    Action, AgentRequest, FileInfo, MAX_LISTED, MAX_PIECE, PathReply, PathRequest, Report, STALE,
};
use rung_tiers::{HOME, Mount, PathError, Refusal, TierName, WORKSPACE, Workspace};
use tokio::sync::oneshot;

pub use self::download::Download;
pub(super) use self::transfers::Transfers;
pub use self::upload::Upload;
use super::{Result, SessionHandle};
use crate::Session;

const MAX_PATH: usize = 4095;
const TOO_MANY: i32 = 7;
const IS_A_FOLDER: i32 = 21;
const INVALID: i32 = 22;

type OnHost<T> = std::result::Result<T, PathError>;

/// The files that a session's code sees. A relative path starts at its working directory.
///
/// A path that only a VM has makes the session climb. In wasm, a change waits for the running cell.
#[derive(Clone)]
pub struct Files {
    live: SessionHandle,
    as_root: bool,
}

impl SessionHandle {
    /// Its files, with the rights of its user.
    pub fn files(&self) -> Files {
        Files { live: self.clone(), as_root: false }
    }

    /// The bytes that it has written to its workspace.
    pub async fn disk_used(&self) -> Result<u64> {
        self.visit(|workspace| workspace.bytes_used()).await
    }

    async fn visit<T: Send + 'static>(
        &self,
        look: impl FnOnce(&mut Workspace) -> T + Send + 'static,
    ) -> Result<T> {
        let (answer, answered) = oneshot::channel();
        let _ = self.0.visits.send(Box::new(|workspace| drop(answer.send(look(workspace)))));
        answered.await.map_err(|_| Refusal::Ended)
    }
}

impl Files {
    /// With root's rights instead, which makes the session climb.
    #[must_use]
    pub fn as_root(self) -> Self {
        Self { as_root: true, ..self }
    }

    /// The path from the root, without `.` or doubled slashes. `~` is the user's home.
    pub fn absolute(&self, path: &str) -> String {
        let (start, rest) = match path.split_once('/').unwrap_or((path, "")) {
            ("~", rest) => (HOME, rest),
            _ if path.starts_with('/') => ("", path),
            _ => (self.live.0.folder, path),
        };
        let names =
            start.split('/').chain(rest.split('/')).filter(|name| !matches!(*name, "" | "."));
        format!("/{}", names.collect::<Vec<_>>().join("/"))
    }

    /// What is at a path.
    pub async fn stat(&self, path: &str) -> Result<FileInfo> {
        match self.act(path, Action::Stat).await? {
            PathReply::Entry(entry) => Ok(entry),
            _ => Err(Refusal::unanswered()),
        }
    }

    /// What is in a folder, by name.
    pub async fn list(&self, path: &str) -> Result<Vec<FileInfo>> {
        match self.act(path, Action::List).await? {
            PathReply::Entries(entries) => Ok(entries),
            _ => Err(Refusal::unanswered()),
        }
    }

    /// [`MAX_PIECE`] bytes of a file, or fewer at its end. Two calls may see two versions of it, which a
    /// [`download`](Self::download) never does.
    pub async fn read_at(&self, path: &str, offset: u64) -> Result<Vec<u8>> {
        let path = self.checked(path)?;
        self.read_piece(&path, offset).await.map_err(|refusal| naming(&path, refusal))
    }

    async fn read_piece(&self, path: &str, offset: u64) -> Result<Vec<u8>> {
        match self.act_at(path.into(), Action::Read(offset)).await? {
            PathReply::Data(bytes) if bytes.len() <= MAX_PIECE => Ok(bytes),
            _ => Err(Refusal::unanswered()),
        }
    }

    /// Makes a folder where nothing is, and the folders above it.
    pub async fn make_folder(&self, path: &str) -> Result<()> {
        self.act(path, Action::MakeFolder).await.map(drop)
    }

    /// Removes an entry and all that is in it.
    pub async fn remove(&self, path: &str) -> Result<()> {
        let (path, mounts) =
            (self.absolute(path), self.live.0.mounts.iter().map(|it| it.path.as_str()));
        // A VM would empty it, and only then fail.
        if path.ends_with("/..") || mounts.chain(["/", "/tmp", WORKSPACE]).any(|top| top == path) {
            return Err(Refusal::os(INVALID, &format!("{path} cannot be removed")));
        }
        self.act(&path, Action::Remove).await.map(drop)
    }

    /// Moves an entry, over any file that is there, and makes the folders above `to`.
    pub async fn rename(&self, from: &str, to: &str) -> Result<()> {
        self.act(from, Action::Rename(self.checked(to)?)).await.map(drop)
    }

    fn checked(&self, path: &str) -> Result<String> {
        let path =
            Some(self.absolute(path)).filter(|it| it.len() <= MAX_PATH && !it.contains('\0'));
        path.ok_or_else(|| Refusal::os(INVALID, "a path is over 4095 bytes, or holds a NUL"))
    }

    async fn act(&self, path: &str, action: Action) -> Result<PathReply> {
        let path = self.checked(path)?;
        self.act_at(path.clone(), action).await.map_err(|refusal| naming(&path, refusal))
    }

    /// Whether the host may serve a request itself.
    fn is_on_host(&self) -> bool {
        self.live.tier() == TierName::Wasm && !self.as_root
    }

    async fn act_at(&self, path: String, action: Action) -> Result<PathReply> {
        if self.is_on_host() {
            match self.on_host(path.clone(), action.clone()).await? {
                Ok(reply) => return Ok(reply),
                Err(PathError::Os(errno)) => return Err(Refusal::os(errno, "")),
                Err(PathError::Outside) => {}
            }
        }
        match self
            .live
            .ask(AgentRequest::Path(PathRequest { path, action, as_root: self.as_root }))
            .await?
        {
            Report::Path(reply) => Ok(reply),
            _ => Err(Refusal::unanswered()),
        }
    }

    async fn on_host(&self, path: String, action: Action) -> Result<OnHost<PathReply>> {
        if action.writes() {
            return self.edit(move |session| session.upload(path, action)).await;
        }
        self.look(move |workspace, mounts| workspace.act(mounts, &path, &action)).await
    }

    /// Changes the files between two cells, and counts what that adds to the session's history.
    async fn edit<T: Send + 'static>(
        &self,
        change: impl FnOnce(&mut Session) -> T + Send + 'static,
    ) -> Result<T> {
        let standing = self.live.0.standing.clone();
        let done = self.live.order(move |session| {
            let before = session.history_size();
            let done = change(session);
            let after = session.history_size();
            let grown = |memory: u64| (memory + after).saturating_sub(before);
            standing.send_modify(|it| it.memory = it.memory.map(grown));
            Box::pin(async { done })
        });
        done.await
    }

    /// Reads the files, even while a cell runs.
    async fn look<T: Send + 'static>(
        &self,
        read: impl FnOnce(&mut Workspace, &[Mount]) -> OnHost<T> + Send + 'static,
    ) -> Result<OnHost<T>> {
        let standing = self.live.0.standing.clone();
        let mounts = self.live.0.mounts.clone();
        // The session may have climbed meanwhile, and a VM has its own `/tmp`.
        let look = move |workspace: &mut Workspace| match standing.borrow().tier {
            TierName::Wasm => read(workspace, &mounts),
            _ => Err(PathError::Outside),
        };
        self.live.visit(look).await
    }
}

/// Says which path a refusal is about.
fn naming(path: &str, refusal: Refusal) -> Refusal {
    let Refusal::Os { kind, errno, message } = refusal else { return refusal };
    let message = match errno {
        TOO_MANY => format!("{path}: it has over {MAX_LISTED} entries"),
        STALE => format!("{path}: it was written while it was being read"),
        _ => format!("{path}: {message}"),
    };
    Refusal::Os { kind, errno, message }
}
