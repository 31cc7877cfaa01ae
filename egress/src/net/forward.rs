//! Passing one HTTP request on to its server.

use hyper::body::Incoming;
use hyper::client::conn::http1;
use hyper::{Method, Request, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::task::JoinSet;

use super::permit::Permit;
use super::refusal::Refusal;
use super::state::{AfterUpgrade, ConnectionState, Server};
use super::{Proxy, headers, reply};
use crate::notice::Notice;
use crate::response::{self, Response};
use crate::secret::{self, Scrubber};

impl Proxy<'_> {
    pub(super) async fn forward(
        self,
        mut request: Request<Incoming>,
        permit: &Permit,
        state: &ConnectionState,
    ) -> Result<Response, Refusal> {
        let target = &permit.target;
        let guest = hyper::upgrade::on(&mut request);
        let (mut head, body) = request.into_parts();
        let is_websocket = headers::prepare(&mut head, permit)?;
        let is_head = head.method == Method::HEAD;
        let mut server = self.server(permit, state).await?;

        let mut scrubber = (!permit.secrets.is_empty()).then(|| Scrubber::of(&permit.secrets));
        // A secure connection is one on which the server has proved its name.
        if let Some(scrubber) = scrubber.as_mut().filter(|_| server.secure) {
            let used = secret::insert_secrets(&permit.secrets, &mut head.headers, scrubber);
            for name in used.ok_or(Refusal::Malformed("the headers hold too many secrets"))? {
                let name = name.into();
                let host = target.host.to_string();
                self.job.notify_once(Notice::SecretUsed { name, host });
            }
        }
        let answer = server.sender.send_request(Request::from_parts(head, body)).await;
        let mut answer = answer.map_err(|error| target.connection_error(&error))?;

        let response = if answer.status() != StatusCode::SWITCHING_PROTOCOLS {
            reply::to_guest(answer, scrubber, is_head).map_err(|problem| target.failed(problem))?
        } else if is_websocket && headers::names_websocket(answer.headers()) {
            state.set_upgrade(guest, AfterUpgrade::Socket(hyper::upgrade::on(&mut answer)));
            let (mut head, _) = answer.into_parts();
            headers::drop_hop_by_hop(&mut head.headers);
            headers::name_websocket(&mut head.headers);
            Response::from_parts(head, response::empty().into_body())
        } else {
            return Err(target.failed("switched to a protocol that was not asked for"));
        };
        *state.server.lock() = Some(server);
        Ok(response)
    }

    /// Returns the previous request's connection if it leads to the same place, or else a new one.
    async fn server(self, permit: &Permit, state: &ConnectionState) -> Result<Server, Refusal> {
        let target = permit.target.clone();
        let secure = permit.secure;
        let earlier = state.server.lock().take();
        if let Some(mut server) = earlier.filter(|old| old.target == target && old.secure == secure)
            && server.sender.ready().await.is_ok()
        {
            return Ok(server);
        }
        let unused = state.unused.lock().take();
        let mut stream = match unused {
            Some(stream) => stream,
            None => self.dial(permit).await?,
        };
        if secure {
            stream = self.secure(&target, stream).await?;
        }
        let mut builder = http1::Builder::new();
        let opened = builder.preserve_header_case(true).handshake(TokioIo::new(stream)).await;
        let (sender, connection) = opened.map_err(|error| target.connection_error(&error))?;
        let mut driver = JoinSet::new();
        driver.spawn(connection.with_upgrades());
        Ok(Server { target, secure, sender, _driver: driver })
    }
}
