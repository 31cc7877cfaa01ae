//! One call of a tool: its progress, its questions for the user, and its cancellation.
//!
//! Where a protocol version has no handshake, a server cannot ask either: it answers the request
//! with a question, and the client sends a second request. So the work has a task of its own.

use std::sync::Arc;
use std::time::Duration;

use rmcp::RoleServer;
use rmcp::model::{
    ClientCapabilities, ElicitRequestParams, ElicitationAction, ElicitationSchema,
    ProgressNotificationParam,
};
use rmcp::service::RequestContext;
use rung_api::Error;
use rung_server::{App, Key, RequestId, errors};
use tokio::sync::{OwnedSemaphorePermit, mpsc, watch};
use tokio::task::JoinSet;

use crate::answer::Answer;
use crate::approval::Approval;
use crate::log::CallLog;
use crate::sessions::Sessions;
use crate::tools::{Caller, Request};

const PROGRESS_INTERVAL: Duration = Duration::from_secs(2);
/// Clients give up on a call that comes back with more than ten questions.
const MAX_ROUNDS: usize = 9;

pub type Context = RequestContext<RoleServer>;

/// A tool call that is under way. Dropping it interrupts the work.
pub struct Call {
    /// The id of the request that began the call, under which the call is logged.
    pub id: RequestId,
    work: JoinSet<Answer>,
    approvals: mpsc::Receiver<Approval>,
    progress: watch::Receiver<String>,
    notes: Vec<String>,
    rounds: usize,
}

pub enum CallState {
    Done(Answer),
    /// The client is to fill in this form, and come back.
    NeedsInput(Approval, Box<ElicitRequestParams>),
}

impl Call {
    pub fn start(
        id: RequestId,
        app: Arc<App>,
        key: Arc<Key>,
        sessions: Arc<Sessions>,
        request: Request,
        permit: OwnedSemaphorePermit,
    ) -> Self {
        let (approval_sender, approvals) = mpsc::channel(1);
        let (progress_sender, progress) = watch::channel("running".into());
        let mut work = JoinSet::new();
        let caller = Caller { app, key, approvals: approval_sender, progress: progress_sender };
        work.spawn(id.scope(async move {
            let _permit = permit;
            let log = CallLog::start(&request.name);
            let answer = Box::pin(request.perform(&sessions, caller)).await;
            log.finish(&answer);
            answer
        }));
        Self { id, work, approvals, progress, notes: Vec::new(), rounds: 0 }
    }

    /// Follows the call until it ends, or until the client must send another request.
    pub async fn follow(&mut self, context: &Context) -> CallState {
        let progress = report_progress(self.progress.clone(), context);
        tokio::select! {
            state = self.next_state(context) => state,
            () = progress => self.fail(errors::conflict("the client has gone")),
            () = context.ct.cancelled() => self.fail(errors::conflict("the call was cancelled")),
        }
    }

    async fn next_state(&mut self, context: &Context) -> CallState {
        loop {
            let approval = tokio::select! {
                Some(approval) = self.approvals.recv() => approval,
                answer = finished(&mut self.work) => return self.done(answer),
            };
            let question = approval.question.to_string();
            if !context.client_capabilities().is_some_and(|client| can_ask(&client)) {
                approval.answer(false);
                self.notes.push(format!(
                    "The code may not {question}: that needs the user's approval, and this MCP \
                     client cannot ask for it, since it lacks elicitation. The user can grant it \
                     in rung's options."
                ));
                continue;
            }
            let form = ElicitRequestParams::FormElicitationParams {
                meta: None,
                message: format!("May the code in the sandbox {question}?"),
                requested_schema: ElicitationSchema::new(Default::default()),
            };
            if context.protocol_version().is_some_and(|version| !version.has_initialize()) {
                self.rounds += 1;
                if self.rounds <= MAX_ROUNDS {
                    return CallState::NeedsInput(approval, Box::new(form));
                }
                let why = format!("the call was stopped, since it may ask only {MAX_ROUNDS} times");
                return self
                    .fail(errors::conflict(why).hint("call again; the answers so far hold"));
            }
            tokio::select! {
                reply = context.peer.create_elicitation(form) => {
                    let is_allowed =
                        reply.is_ok_and(|reply| reply.action == ElicitationAction::Accept);
                    self.answer_approval(approval, is_allowed);
                }
                answer = finished(&mut self.work) => return self.done(answer),
            }
        }
    }

    /// Passes the user's answer on to the job.
    pub fn answer_approval(&mut self, approval: Approval, is_allowed: bool) {
        if !is_allowed {
            let question = &approval.question;
            self.notes.push(format!("The user did not let the code {question}. Do without it."));
        }
        approval.answer(is_allowed);
    }

    fn done(&mut self, mut answer: Answer) -> CallState {
        for note in self.notes.drain(..) {
            answer.note(note);
        }
        CallState::Done(answer)
    }

    fn fail(&mut self, error: Error) -> CallState {
        self.done(error.into())
    }
}

async fn finished(work: &mut JoinSet<Answer>) -> Answer {
    let answer = work.join_next().await.and_then(Result::ok);
    answer.unwrap_or_else(|| Error::failed("the tool broke").into())
}

pub fn can_ask(client: &ClientCapabilities) -> bool {
    // A client that names no mode has forms.
    let modes = client.elicitation.as_ref();
    modes.is_some_and(|modes| modes.form.is_some() || modes.url.is_none())
}

/// Sends progress notifications, and returns only if the client cannot be reached.
async fn report_progress(progress: watch::Receiver<String>, context: &Context) {
    let Some(token) = context.meta.get_progress_token() else {
        return std::future::pending().await;
    };
    let mut seconds = 0.0;
    loop {
        tokio::time::sleep(PROGRESS_INTERVAL).await;
        seconds += PROGRESS_INTERVAL.as_secs_f64();
        let words = progress.borrow().clone();
        let progress = ProgressNotificationParam::new(token.clone(), seconds).with_message(words);
        if let Err(rmcp::ServiceError::TransportClosed) =
            context.peer.notify_progress(progress).await
        {
            return;
        }
    }
}
