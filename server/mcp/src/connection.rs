//! What one client has: its sessions, and its calls that wait for the user's answer.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rmcp::ErrorData;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, ElicitRequest, InputRequest, InputRequiredResult,
};
use rung_api::{Error, Result};
use rung_server::{App, Key, RequestId, errors, token};
use tokio::sync::Semaphore;

use crate::answer::Answer;
use crate::approval::Approval;
use crate::call::{Call, CallState, Context};
use crate::log::CallLog;
use crate::owner::Owner;
use crate::sessions::Sessions;
use crate::tools::Request;

const MAX_CALLS: usize = 64;
/// How long a call waits for the user's answer: as long as its job does.
const APPROVAL_TIMEOUT: Duration = Duration::from_secs(300);
/// The name of the one input that a call asks for.
const INPUT: &str = "approval";

pub struct Connection {
    sessions: Arc<Sessions>,
    permits: Arc<Semaphore>,
    /// The calls that wait for the user's answer, by the token that the client brings back.
    waiting: Mutex<HashMap<String, (Call, Approval)>>,
}

impl Connection {
    pub fn new(owner: Owner) -> Self {
        let permits = Arc::new(Semaphore::new(MAX_CALLS));
        Self { sessions: Arc::new(Sessions::new(owner)), permits, waiting: Mutex::default() }
    }

    pub async fn call(
        self: &Arc<Self>,
        id: RequestId,
        app: &Arc<App>,
        key: &Arc<Key>,
        request: CallToolRequestParams,
        context: &Context,
    ) -> Result<CallToolResponse, ErrorData> {
        let call = match &request.request_state {
            Some(token) => {
                let response = request.input_responses.as_ref().and_then(|all| all.get(INPUT));
                self.resume(token, response.is_some_and(|response| response["action"] == "accept"))
            }
            None => {
                let arguments = request.arguments.unwrap_or_default();
                let parsed = Request::parse(&request.name, arguments).ok_or_else(|| {
                    let message = format!("no tool is named {:?}", request.name);
                    CallLog::start(&request.name).finish(&Error::denied(&message).into());
                    ErrorData::invalid_params(message, None)
                })?;
                parsed.and_then(|parsed| self.start(id, app, key, parsed))
            }
        };
        let mut call = match call {
            Ok(call) => call,
            Err(error) => {
                let answer = Answer::from(error);
                CallLog::start(&request.name).finish(&answer);
                return Ok(answer.into_result(id).into());
            }
        };
        Ok(match call.follow(context).await {
            CallState::Done(answer) => answer.into_result(call.id).into(),
            CallState::NeedsInput(approval, form) => {
                let inputs = [(INPUT.into(), InputRequest::Elicitation(ElicitRequest::new(*form)))];
                InputRequiredResult::new(
                    Some(inputs.into()),
                    Some(self.wait_for_client(call, approval)),
                )
                .into()
            }
        })
    }

    fn start(
        &self,
        id: RequestId,
        app: &Arc<App>,
        key: &Arc<Key>,
        request: Request,
    ) -> Result<Call> {
        let permit = self.permits.clone().try_acquire_owned().map_err(|_| {
            errors::conflict(format!("{MAX_CALLS} calls are under way already"))
                .hint("wait for one of them, and call again")
        })?;
        Ok(Call::start(id, app.clone(), key.clone(), self.sessions.clone(), request, permit))
    }

    fn wait_for_client(self: &Arc<Self>, call: Call, approval: Approval) -> String {
        let token = token();
        let connection = Arc::downgrade(self);
        self.waiting.lock().insert(token.clone(), (call, approval));
        let expired = token.clone();
        tokio::spawn(async move {
            tokio::time::sleep(APPROVAL_TIMEOUT).await;
            if let Some(connection) = connection.upgrade() {
                connection.waiting.lock().remove(&expired);
            }
        });
        token
    }

    fn resume(&self, token: &str, is_allowed: bool) -> Result<Call> {
        let (mut call, approval) = self.waiting.lock().remove(token).ok_or_else(|| {
            errors::not_found("the call no longer waits for that approval")
                .hint("call the tool again, and the user will be asked again")
        })?;
        call.answer_approval(approval, is_allowed);
        Ok(call)
    }
}
