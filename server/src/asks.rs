//! What jobs wait for their callers to answer: approvals, and calls to tools.

use std::collections::HashMap;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use rung_scheduler::{Approver, Job, Question, ToolCall, ToolHandler, ToolResult, Tools};
use tokio::sync::{mpsc, oneshot};

use crate::{Key, lock, token};

/// One thing that a job waits for.
pub struct Ask {
    /// What it is answered by.
    pub id: String,
    /// Whose it is, unless that is a one-shot job.
    pub session: Option<String>,
    /// What is asked.
    pub subject: Subject,
    key: String,
    since: Instant,
    reply: Mutex<Option<oneshot::Sender<ToolResult>>>,
}

/// See [`Ask`].
pub enum Subject {
    /// The job wants more than it was granted.
    Approval(Question),
    /// The job has called one of its tools.
    Call(ToolCall),
}

impl Ask {
    /// Answers an approval. Only the first answer counts.
    pub fn allow(&self, yes: bool) {
        self.reply(if yes { Ok(Box::default()) } else { Err("it was refused".into()) });
    }

    /// Answers a call, and gives whether the job was still waiting.
    pub fn reply(&self, result: ToolResult) -> bool {
        lock(&self.reply).take().is_some_and(|reply| reply.send(result).is_ok())
    }
}

/// All that is waiting.
#[derive(Default)]
pub struct Board(Mutex<HashMap<String, Arc<Ask>>>);

impl Board {
    /// A key's, oldest first.
    pub fn of(&self, key: &Key) -> Vec<Arc<Ask>> {
        let mut all: Vec<_> =
            lock(&self.0).values().filter(|it| it.key == key.id).cloned().collect();
        all.sort_by_key(|it| it.since);
        all
    }

    pub fn find(&self, key: &Key, id: &str) -> Option<Arc<Ask>> {
        lock(&self.0).get(id).filter(|it| it.key == key.id).cloned()
    }
}

/// Where one job's or session's asks come from.
pub struct Desk {
    board: Arc<Board>,
    key: Arc<Key>,
    session: Option<String>,
    listeners: Mutex<Vec<(bool, mpsc::Sender<Arc<Ask>>)>>,
}

/// Hears of a session's asks. Each goes to one listener only, so that no tool is called twice: to
/// the oldest of a cell, or else the oldest of all.
pub struct Listener(mpsc::Receiver<Arc<Ask>>);

impl Listener {
    pub(crate) fn deaf() -> Self {
        Self(mpsc::channel(1).1)
    }

    /// The next one. Cancelling it loses nothing.
    pub async fn next(&mut self) -> Arc<Ask> {
        match self.0.recv().await {
            Some(ask) => ask,
            None => std::future::pending().await,
        }
    }
}

/// Takes an ask off the board, even if its job has gone.
struct Posted<'a>(&'a Board, Arc<Ask>);

impl Drop for Posted<'_> {
    fn drop(&mut self) {
        lock(&self.0.0).remove(&self.1.id);
    }
}

impl Desk {
    pub fn new(board: Arc<Board>, key: Arc<Key>, session: Option<String>) -> Arc<Self> {
        Arc::new(Self { board, key, session, listeners: Mutex::default() })
    }

    /// Makes this the job's approver, and the handler of the tools with these `names`.
    pub fn serve(self: &Arc<Self>, job: &mut Job, names: Vec<String>) {
        job.approver = Some(self.clone());
        job.tools = (!names.is_empty()).then(|| Tools { names, handler: self.clone() });
    }

    pub fn listen(&self, is_for_a_cell: bool) -> Listener {
        let (sender, receiver) = mpsc::channel(16);
        let mut listeners = lock(&self.listeners);
        listeners.retain(|(_, it)| !it.is_closed());
        listeners.push((is_for_a_cell, sender));
        listeners.sort_by_key(|(is_for_a_cell, _)| !is_for_a_cell);
        Listener(receiver)
    }

    async fn ask(&self, subject: Subject) -> ToolResult {
        let ((reply, replied), session) = (oneshot::channel(), self.session.clone());
        let (key, reply) = (self.key.id.clone(), Some(reply).into());
        let ask =
            Arc::new(Ask { id: token(), session, subject, key, since: Instant::now(), reply });
        lock(&self.board.0).insert(ask.id.clone(), ask.clone());
        let _posted = Posted(&self.board, ask.clone());
        // If that listener has stopped reading, the ask is only on the board.
        let _ =
            lock(&self.listeners).iter().find(|it| !it.1.is_closed()).map(|it| it.1.try_send(ask));
        replied.await.unwrap_or_else(|_| Err("nobody answered".into()))
    }
}

impl Approver for Desk {
    fn approve<'a>(
        &'a self,
        question: &'a Question,
    ) -> Pin<Box<dyn Future<Output = bool> + Send + 'a>> {
        Box::pin(async {
            self.key.may_be_asked(question)
                && self.ask(Subject::Approval(question.clone())).await.is_ok()
        })
    }
}

impl ToolHandler for Desk {
    fn call(&self, call: ToolCall) -> Pin<Box<dyn Future<Output = ToolResult> + Send + '_>> {
        Box::pin(self.ask(Subject::Call(call)))
    }
}
