//! Prompts: the approvals and tool calls that jobs wait for their callers to answer.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use rung_scheduler::{Approver, JobSettings, Question, ToolCall, ToolHandler, ToolResult, Tools};
use tokio::sync::{mpsc, oneshot};

use crate::{Key, token};

/// The prompts that a listener may leave unread.
const MAX_UNREAD: usize = 16;

/// An approval or a tool call that a job waits for.
pub struct Prompt {
    /// The id by which the caller answers it.
    pub id: String,
    /// The id of its session, or `None` for a one-shot job.
    pub session: Option<String>,
    /// What is asked.
    pub subject: PromptSubject,
    key_id: String,
    since: Instant,
    reply: Mutex<Option<oneshot::Sender<ToolResult>>>,
}

/// What a [`Prompt`] asks.
pub enum PromptSubject {
    /// The job wants more than it was granted.
    Approval(Question),
    /// The job has called one of its tools.
    Call(ToolCall),
}

impl Prompt {
    /// Answers an approval. Only the first answer counts.
    pub fn allow(&self, yes: bool) {
        self.reply(if yes { Ok(Box::default()) } else { Err("it was refused".into()) });
    }

    /// Answers a tool call, and returns whether the job was still waiting.
    pub fn reply(&self, result: ToolResult) -> bool {
        self.reply.lock().take().is_some_and(|reply| reply.send(result).is_ok())
    }
}

/// All of a server's unanswered prompts, by id.
#[derive(Default)]
pub struct PendingPrompts(Mutex<HashMap<String, Arc<Prompt>>>);

impl PendingPrompts {
    /// Returns a key's prompts, oldest first.
    pub fn of(&self, key: &Key) -> Vec<Arc<Prompt>> {
        let mut own: Vec<_> =
            self.0.lock().values().filter(|prompt| prompt.key_id == key.id).cloned().collect();
        own.sort_by_key(|prompt| prompt.since);
        own
    }

    pub fn find(&self, key: &Key, id: &str) -> Option<Arc<Prompt>> {
        self.0.lock().get(id).filter(|prompt| prompt.key_id == key.id).cloned()
    }
}

/// Turns one job's or session's approvals and tool calls into prompts.
pub struct PromptSource {
    pending: Arc<PendingPrompts>,
    key: Arc<Key>,
    session: Option<String>,
    /// Cells' listeners first, and otherwise oldest first.
    listeners: Mutex<Vec<(ListenerKind, mpsc::Sender<Arc<Prompt>>)>>,
}

/// What a listener's request is waiting for. An earlier kind is offered a prompt first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum ListenerKind {
    Cell,
    Other,
}

/// Receives a session's prompts. Each prompt goes to one listener only, so that no tool is called
/// twice: to the oldest listener of a cell, or else to the oldest of all.
pub struct PromptListener(mpsc::Receiver<Arc<Prompt>>);

impl PromptListener {
    /// Returns a listener that never receives a prompt.
    pub(crate) fn closed() -> Self {
        Self(mpsc::channel(1).1)
    }

    /// Waits for the next prompt. Cancelling it loses nothing.
    pub async fn next(&mut self) -> Arc<Prompt> {
        match self.0.recv().await {
            Some(prompt) => prompt,
            None => std::future::pending().await,
        }
    }
}

/// Removes a prompt from the pending ones when it is dropped, even if the prompt's job has gone.
struct PendingGuard<'a> {
    pending: &'a PendingPrompts,
    id: String,
}

impl Drop for PendingGuard<'_> {
    fn drop(&mut self) {
        self.pending.0.lock().remove(&self.id);
    }
}

impl PromptSource {
    pub fn new(pending: Arc<PendingPrompts>, key: Arc<Key>, session: Option<String>) -> Arc<Self> {
        Arc::new(Self { pending, key, session, listeners: Mutex::default() })
    }

    /// Becomes the job's approver, and the handler of the tools with these `names`.
    pub fn serve(self: &Arc<Self>, job: &mut JobSettings, names: Vec<String>) {
        job.approver = Some(self.clone());
        job.tools = (!names.is_empty()).then(|| Tools { names, handler: self.clone() });
    }

    pub fn listen(&self, kind: ListenerKind) -> PromptListener {
        let (sender, receiver) = mpsc::channel(MAX_UNREAD);
        let mut listeners = self.listeners.lock();
        listeners.retain(|(_, sender)| !sender.is_closed());
        listeners.push((kind, sender));
        listeners.sort_by_key(|(kind, _)| *kind);
        PromptListener(receiver)
    }

    async fn prompt(&self, subject: PromptSubject) -> ToolResult {
        let (reply, replied) = oneshot::channel();
        let prompt = Arc::new(Prompt {
            id: token(),
            session: self.session.clone(),
            subject,
            key_id: self.key.id.clone(),
            since: Instant::now(),
            reply: Some(reply).into(),
        });
        self.pending.0.lock().insert(prompt.id.clone(), prompt.clone());
        let _pending = PendingGuard { pending: &self.pending, id: prompt.id.clone() };
        self.offer(prompt);
        replied.await.unwrap_or_else(|_| Err("nobody answered".into()))
    }

    fn offer(&self, prompt: Arc<Prompt>) {
        let listeners = self.listeners.lock();
        if let Some((_, first)) = listeners.iter().find(|(_, sender)| !sender.is_closed()) {
            // If that listener has stopped reading, the prompt can still be found by polling.
            let _ = first.try_send(prompt);
        }
    }
}

#[async_trait]
impl Approver for PromptSource {
    async fn approve(&self, question: &Question) -> bool {
        self.key.may_be_asked(question)
            && self.prompt(PromptSubject::Approval(question.clone())).await.is_ok()
    }
}

impl ToolHandler for PromptSource {
    fn call(&self, call: ToolCall) -> BoxFuture<'_, ToolResult> {
        Box::pin(self.prompt(PromptSubject::Call(call)))
    }
}
