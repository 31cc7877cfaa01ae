//! What one client has: its sessions, and its calls that wait for the user's answer.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rmcp::ErrorData;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, ElicitRequest, InputRequest, InputRequiredResult,
};
use rung_server::{App, Fault, Key, token};
use tokio::sync::Semaphore;

use crate::answer::Answer;
use crate::approval::Approval;
use crate::call::{Call, Context, Turn};
use crate::lock;
use crate::owner::Owner;
use crate::sessions::Sessions;
use crate::tools::Request;

const MAX_CALLS: usize = 64;
/// As long as a job waits for an approval.
const PATIENCE: Duration = Duration::from_secs(300);
/// The name of the one input that a call asks for.
const INPUT: &str = "approval";

pub struct Connection {
    sessions: Arc<Sessions>,
    room: Arc<Semaphore>,
    /// By the token that the client brings back.
    parked: Mutex<HashMap<String, (Call, Approval)>>,
}

impl Connection {
    pub fn new(owner: Owner) -> Self {
        let room = Arc::new(Semaphore::new(MAX_CALLS));
        Self { sessions: Arc::new(Sessions::new(owner)), room, parked: Mutex::default() }
    }

    pub async fn call(
        self: &Arc<Self>,
        app: &Arc<App>,
        key: &Arc<Key>,
        request: CallToolRequestParams,
        context: &Context,
    ) -> Result<CallToolResponse, ErrorData> {
        let call = match &request.request_state {
            Some(token) => {
                let response = request.input_responses.as_ref().and_then(|all| all.get(INPUT));
                self.resume(token, response.is_some_and(|it| it["action"] == "accept"))
            }
            None => {
                let arguments = request.arguments.unwrap_or_default();
                let request = Request::parse(&request.name, arguments).ok_or_else(|| {
                    ErrorData::invalid_params(format!("no tool is named {:?}", request.name), None)
                })?;
                request.and_then(|request| self.start(app, key, request))
            }
        };
        let mut call = match call {
            Ok(call) => call,
            Err(fault) => return Ok(Answer::from(fault).into_result().into()),
        };
        Ok(match call.follow(context).await {
            Turn::Done(answer) => answer.into_result().into(),
            Turn::Asks(ask, form) => {
                let inputs = [(INPUT.into(), InputRequest::Elicitation(ElicitRequest::new(*form)))];
                InputRequiredResult::new(Some(inputs.into()), Some(self.park(call, ask))).into()
            }
        })
    }

    fn start(&self, app: &Arc<App>, key: &Arc<Key>, request: Request) -> Result<Call, Fault> {
        let permit = self.room.clone().try_acquire_owned().map_err(|_| {
            Fault::conflict(format!("{MAX_CALLS} calls are under way already"))
                .hint("wait for one of them, and call again")
        })?;
        Ok(Call::start(app.clone(), key.clone(), self.sessions.clone(), request, permit))
    }

    fn park(self: &Arc<Self>, call: Call, ask: Approval) -> String {
        let (token, connection) = (token(), Arc::downgrade(self));
        lock(&self.parked).insert(token.clone(), (call, ask));
        let expired = token.clone();
        tokio::spawn(async move {
            tokio::time::sleep(PATIENCE).await;
            connection.upgrade().and_then(|connection| lock(&connection.parked).remove(&expired));
        });
        token
    }

    fn resume(&self, token: &str, is_allowed: bool) -> Result<Call, Fault> {
        let (mut call, ask) = lock(&self.parked).remove(token).ok_or_else(|| {
            Fault::not_found("the call no longer waits for that approval")
                .hint("call the tool again, and the user will be asked again")
        })?;
        call.settle(ask, is_allowed);
        Ok(call)
    }
}
