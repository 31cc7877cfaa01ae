//! A shared session's files: served by the host until there is a VM, and then by its agent.

mod download;
mod old_agent;
mod transfers;
mod upload;

use rung_tiers::agent::{
    Action, AgentRequest, FileInfo, MAX_LISTED, MAX_PIECE, PathReply, PathRequest, Report,
};
use rung_tiers::{
    Errno, Error, HOME, Mount, PathError, Result, WORKSPACE, Workspace, os_error, unanswered,
};
use tokio::sync::oneshot;

pub use self::download::Download;
pub(super) use self::transfers::Transfers;
pub use self::upload::Upload;
use super::SessionHandle;
use crate::Session;
use crate::session::{Activity, Turn};

const MAX_PATH: usize = 4095;

/// The result of a request that the host has tried to serve itself.
type OnHost<T> = Result<T, PathError>;

/// The files that a session's code sees. A relative path starts at its working directory.
///
/// A path that only Linux has starts the session's VM. Until there is a VM, a change waits for the
/// running cell.
#[derive(Clone)]
pub struct Files {
    session: SessionHandle,
    as_root: bool,
}

impl SessionHandle {
    /// Returns the session's files, with the rights of its user.
    pub fn files(&self) -> Files {
        Files { session: self.clone(), as_root: false }
    }

    /// Returns the bytes that the session has written to its workspace.
    pub async fn disk_used(&self) -> Result<u64> {
        self.visit(|workspace| workspace.bytes_used()).await
    }

    /// Calls `look` with the workspace, even while a cell runs. It waits for a command in wasm.
    async fn visit<T: Send + 'static>(
        &self,
        look: impl FnOnce(&mut Workspace) -> T + Send + 'static,
    ) -> Result<T> {
        let (answer, answered) = oneshot::channel();
        let _waiting = self.0.session.activity.begin(Activity::WaitForCommand);
        // If the session has ended, dropping the visit closes `answered`.
        drop(self.0.session.visitor.send(Box::new(|workspace| drop(answer.send(look(workspace))))));
        answered.await.map_err(|_| Error::ended())
    }
}

impl Files {
    /// Returns the same files with root's rights, for which the session needs a VM.
    #[must_use]
    pub fn as_root(self) -> Self {
        Self { as_root: true, ..self }
    }

    /// Returns the path from the root, without `.` or doubled slashes. `~` is the user's home.
    pub fn absolute(&self, path: &str) -> String {
        let (start, rest) = match path.split_once('/').unwrap_or((path, "")) {
            ("~", rest) => (HOME, rest),
            _ if path.starts_with('/') => ("", path),
            _ => (self.session.0.folder, path),
        };
        let names =
            start.split('/').chain(rest.split('/')).filter(|name| !matches!(*name, "" | "."));
        format!("/{}", names.collect::<Vec<_>>().join("/"))
    }

    /// Returns what is at a path.
    pub async fn stat(&self, path: &str) -> Result<FileInfo> {
        match self.act(path, Action::Stat).await? {
            PathReply::Entry(entry) => Ok(entry),
            _ => Err(unanswered()),
        }
    }

    /// Returns what is in a folder, by name.
    pub async fn list(&self, path: &str) -> Result<Vec<FileInfo>> {
        match self.act(path, Action::List).await? {
            PathReply::Entries(entries) => Ok(entries),
            _ => Err(unanswered()),
        }
    }

    /// Returns [`MAX_PIECE`] bytes of a file, or fewer at its end. Two calls may see two versions of it, which a
    /// [`download`](Self::download) never does.
    pub async fn read_at(&self, path: &str, offset: u64) -> Result<Vec<u8>> {
        let path = self.checked(path)?;
        self.read_piece(&path, offset).await.map_err(|error| naming(&path, error))
    }

    async fn read_piece(&self, path: &str, offset: u64) -> Result<Vec<u8>> {
        match self.act_at(path.into(), Action::Read(offset)).await? {
            PathReply::Data(bytes) if bytes.len() <= MAX_PIECE => Ok(bytes),
            _ => Err(unanswered()),
        }
    }

    /// Makes a folder where nothing is, and the folders above it.
    pub async fn make_folder(&self, path: &str) -> Result<()> {
        self.act(path, Action::MakeFolder).await.map(drop)
    }

    /// Removes an entry and all that is in it.
    pub async fn remove(&self, path: &str) -> Result<()> {
        let path = self.absolute(path);
        let mounts = self.session.0.mounts.iter().map(|mount| mount.path.as_str());
        // A VM would empty it, and only then fail.
        if path.ends_with("/..") || mounts.chain(["/", "/tmp", WORKSPACE]).any(|top| top == path) {
            return Err(os_error(Errno::EINVAL.0, &format!("{path} cannot be removed")));
        }
        self.act(&path, Action::Remove).await.map(drop)
    }

    /// Moves an entry, over any file that is there, and makes the folders above `to`.
    pub async fn rename(&self, from: &str, to: &str) -> Result<()> {
        self.act(from, Action::Rename(self.checked(to)?)).await.map(drop)
    }

    /// Returns the absolute path, if Linux could take it.
    fn checked(&self, path: &str) -> Result<String> {
        let path = self.absolute(path);
        if path.len() > MAX_PATH || path.contains('\0') {
            return Err(os_error(Errno::EINVAL.0, "a path is over 4095 bytes, or holds a NUL"));
        }
        Ok(path)
    }

    async fn act(&self, path: &str, action: Action) -> Result<PathReply> {
        let path = self.checked(path)?;
        self.act_at(path.clone(), action).await.map_err(|error| naming(&path, error))
    }

    /// Whether the host may change a file itself.
    fn writes_on_host(&self) -> bool {
        !self.as_root && !self.session.read_status(|status| status.is_in_linux)
    }

    /// Whether the host may read a file itself. The VM would have to wait for a wasm cell that has
    /// changed files, and could make it climb.
    fn reads_on_host(&self) -> bool {
        self.writes_on_host() || (!self.as_root && self.session.0.session.activity.has_wasm_cell())
    }

    async fn act_at(&self, path: String, action: Action) -> Result<PathReply> {
        match self.act_on_host(&path, &action).await? {
            Ok(reply) => return Ok(reply),
            Err(PathError::Os(errno)) => return Err(os_error(errno, "")),
            Err(PathError::Outside) => {}
        }
        let request = PathRequest { path, action, as_root: self.as_root };
        match self.session.ask(AgentRequest::Path(request)).await? {
            Report::Path(reply) => Ok(reply),
            _ => Err(unanswered()),
        }
    }

    async fn act_on_host(&self, path: &str, action: &Action) -> Result<OnHost<PathReply>> {
        let is_on_host = if action.writes() { self.writes_on_host() } else { self.reads_on_host() };
        if !is_on_host {
            return Ok(Err(PathError::Outside));
        }
        let path = path.to_owned();
        let action = action.clone();
        if action.writes() {
            return self.edit(move |session, turn| session.change_file(turn, &path, &action)).await;
        }
        self.look(move |workspace, mounts| workspace.act(mounts, &path, &action)).await
    }

    /// Changes the files between two cells.
    async fn edit<T: Send + 'static>(
        &self,
        change: impl FnOnce(&Session, &mut Turn<'_>) -> T + Send + 'static,
    ) -> Result<T> {
        self.session
            .order_turn(|session, turn| Box::pin(std::future::ready(change(session, turn))))
            .await
    }

    /// Reads the files, even while a cell runs.
    async fn look<T: Send + 'static>(
        &self,
        read: impl FnOnce(&mut Workspace, &[Mount]) -> OnHost<T> + Send + 'static,
    ) -> Result<OnHost<T>> {
        let mounts = self.session.0.mounts.clone();
        self.session.visit(move |workspace| read(workspace, &mounts)).await
    }
}

/// Says which path a sandbox's refusal is about.
fn naming(path: &str, mut error: Error) -> Error {
    match error.errno {
        None => return error,
        Some(Errno::E2BIG) => error.message = format!("it has over {MAX_LISTED} entries"),
        Some(Errno::ESTALE) => error.message = "it was written while it was being read".into(),
        Some(_) => {}
    }
    error.about(path)
}
