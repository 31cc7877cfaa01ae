//! The proxy, to the hosts that a job is granted.
//!
//! A request is counted, and then its host is judged by name ([`permit`]). Only then is the name
//! resolved, and each address judged ([`dial`]). A tunnel is classed by its first bytes
//! ([`tunnel`]), and HTTP is passed on one request at a time ([`forward`]).

mod address;
mod dial;
mod forward;
mod headers;
mod host_proxy;
mod meter;
mod path;
mod permit;
mod refusal;
mod reply;
mod rule;
mod sniff;
mod state;
mod target;
mod tunnel;

use std::pin::Pin;
use std::sync::Arc;

pub use address::may_reach;
pub(crate) use dial::Dialer;
use hyper::body::Incoming;
use hyper::{Method, Request};
pub use rule::Rule;
use rung_api::Hint;
pub(crate) use state::{AfterUpgrade, ConnectionState, Scope};
pub(crate) use target::Target;
use tokio::io::{AsyncRead, AsyncWrite};

use self::permit::Permit;
use self::refusal::Refusal;
use crate::failure::Failure;
use crate::job::JobState;
use crate::notice::Cap;
use crate::registry::StandIn;
use crate::response::Response;
use crate::settings::Settings;

pub(crate) trait Stream: AsyncRead + AsyncWrite + Send {}

impl<T: AsyncRead + AsyncWrite + Send> Stream for T {}

/// A connection to a guest or to a server.
pub(crate) type Io = Pin<Box<dyn Stream>>;

/// The proxy, for one job.
#[derive(Clone, Copy)]
pub(crate) struct Proxy<'a> {
    pub job: &'a Arc<JobState>,
    pub settings: &'a Settings,
    pub dialer: &'a Dialer,
}

impl Proxy<'_> {
    pub async fn answer(self, request: Request<Incoming>, state: &ConnectionState) -> Response {
        self.try_answer(request, state).await.unwrap_or_else(|refusal| refusal.report(self.job))
    }

    /// Judges `target` by its name alone, before the job has asked for it.
    pub async fn check(self, target: Target) -> Result<(), Failure> {
        let Err(refusal) = Permit::for_target(self.job, target.clone(), true).await else {
            return Ok(());
        };
        refusal.report(self.job);
        let cause = format!("the job may not reach {target}");
        Err(Failure::with_hint(cause, Hint::AllowHost(target.short_form())))
    }

    async fn try_answer(
        self,
        request: Request<Incoming>,
        state: &ConnectionState,
    ) -> Result<Response, Refusal> {
        let access = &self.job.access;
        if !state.take_counted() && access.traffic.add_request() > access.max_requests {
            return Err(Refusal::Cap(Cap::Requests));
        }
        let is_connect = request.method() == Method::CONNECT;
        match &state.scope {
            Scope::Tunnel(Permit { target, .. }) | Scope::StandIn(StandIn { target, .. }, _)
                if is_connect =>
            {
                return Err(target.denied("a tunnel cannot be opened inside another"));
            }
            Scope::Tunnel(permit) => return self.forward(request, permit, state).await,
            Scope::StandIn(stand_in, secure) => {
                let permit = Permit::for_target(self.job, stand_in.target.clone(), *secure).await?;
                return self.forward(request, &permit, state).await;
            }
            Scope::Open | Scope::Packages => {}
        }
        let target = Target::of(request.uri()).ok_or(Refusal::Malformed(
            "the request names no valid host and port, or is for neither http nor https",
        ))?;
        let secure = is_connect || request.uri().scheme_str() == Some("https");
        let permit = Permit::for_target(self.job, target, secure).await?;
        if is_connect {
            self.open_tunnel(request, permit, state).await
        } else {
            self.forward(request, &permit, state).await
        }
    }
}
