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
use rung_server::{App, Fault, Key};
use tokio::sync::{OwnedSemaphorePermit, mpsc, watch};
use tokio::task::JoinSet;

use crate::answer::Answer;
use crate::approval::Approval;
use crate::sessions::Sessions;
use crate::tools::{Caller, Request};

const PROGRESS_EVERY: Duration = Duration::from_secs(2);
/// Clients give up on a call that comes back with more than ten questions.
const MAX_ROUNDS: usize = 9;

pub type Context = RequestContext<RoleServer>;

/// Dropping it interrupts the work.
pub struct Call {
    work: JoinSet<Answer>,
    asks: mpsc::Receiver<Approval>,
    doing: watch::Receiver<String>,
    notes: Vec<String>,
    rounds: usize,
}

pub enum Turn {
    Done(Answer),
    /// The client is to fill in this form, and come back.
    Asks(Approval, Box<ElicitRequestParams>),
}

impl Call {
    pub fn start(
        app: Arc<App>,
        key: Arc<Key>,
        sessions: Arc<Sessions>,
        request: Request,
        permit: OwnedSemaphorePermit,
    ) -> Self {
        let (ask, asks) = mpsc::channel(1);
        let (tell, doing) = watch::channel("running".into());
        let mut work = JoinSet::new();
        work.spawn(async move {
            let _permit = permit;
            request.perform(&sessions, Caller { app, key, asks: ask, doing: tell }).await
        });
        Self { work, asks, doing, notes: Vec::new(), rounds: 0 }
    }

    /// Goes on for as long as this request can.
    pub async fn follow(&mut self, context: &Context) -> Turn {
        let progress = report(self.doing.clone(), context);
        tokio::select! {
            turn = self.turn(context) => turn,
            () = progress => self.fail(Fault::conflict("the client has gone")),
            () = context.ct.cancelled() => self.fail(Fault::conflict("the call was cancelled")),
        }
    }

    async fn turn(&mut self, context: &Context) -> Turn {
        loop {
            let ask = tokio::select! {
                Some(ask) = self.asks.recv() => ask,
                answer = finished(&mut self.work) => return self.done(answer),
            };
            let question = ask.question.to_string();
            if !context.client_capabilities().is_some_and(|client| can_ask(&client)) {
                ask.answer(false);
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
                    return Turn::Asks(ask, Box::new(form));
                }
                let why = format!("the call was stopped, since it may ask only {MAX_ROUNDS} times");
                return self.fail(Fault::conflict(why).hint("call again; the answers so far hold"));
            }
            tokio::select! {
                reply = context.peer.create_elicitation(form) => {
                    self.settle(ask, reply.is_ok_and(|it| it.action == ElicitationAction::Accept));
                }
                answer = finished(&mut self.work) => return self.done(answer),
            }
        }
    }

    /// Gives the job the user's answer.
    pub fn settle(&mut self, ask: Approval, is_allowed: bool) {
        if !is_allowed {
            let question = &ask.question;
            self.notes.push(format!("The user did not let the code {question}. Do without it."));
        }
        ask.answer(is_allowed);
    }

    fn done(&mut self, mut answer: Answer) -> Turn {
        self.notes.drain(..).for_each(|note| answer.note(note));
        Turn::Done(answer)
    }

    fn fail(&mut self, fault: Fault) -> Turn {
        self.done(fault.into())
    }
}

async fn finished(work: &mut JoinSet<Answer>) -> Answer {
    let answer = work.join_next().await.and_then(Result::ok);
    answer.unwrap_or_else(|| Fault::from(rung_scheduler::Error::failed("the tool broke")).into())
}

pub fn can_ask(client: &ClientCapabilities) -> bool {
    // A client that names no mode has forms.
    let modes = client.elicitation.as_ref();
    modes.is_some_and(|modes| modes.form.is_some() || modes.url.is_none())
}

/// Returns only if the client cannot be reached.
async fn report(doing: watch::Receiver<String>, context: &Context) {
    let Some(token) = context.meta.get_progress_token() else {
        return std::future::pending().await;
    };
    let mut seconds = 0.0;
    loop {
        tokio::time::sleep(PROGRESS_EVERY).await;
        seconds += PROGRESS_EVERY.as_secs_f64();
        let words = doing.borrow().clone();
        let progress = ProgressNotificationParam::new(token.clone(), seconds).with_message(words);
        if let Err(rmcp::ServiceError::TransportClosed) =
            context.peer.notify_progress(progress).await
        {
            return;
        }
    }
}
