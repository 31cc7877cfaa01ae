//! The proxy, to the hosts that a job is granted.
//!
//! A request is counted, and then its host is judged by name ([`permit`]). Only then is the name
//! resolved, and each address judged ([`dial`]). A tunnel is classed by its first bytes
//! ([`tunnel`]), and HTTP is passed on one request at a time ([`forward`]).

mod address;
mod dial;
mod forward;
mod headers;
mod link;
mod meter;
mod path;
mod permit;
mod refusal;
mod relay;
mod reply;
mod rule;
mod sniff;
mod target;
mod tunnel;

use std::pin::Pin;
use std::sync::Arc;

pub use address::may_reach;
pub(crate) use dial::Dialer;
use hyper::body::Incoming;
use hyper::{Method, Request};
pub(crate) use link::{Link, Scope, Sequel};
pub use rule::Rule;
pub(crate) use target::Target;
use tokio::io::{AsyncRead, AsyncWrite};

use self::permit::Permit;
use self::refusal::Refusal;
use crate::job::Job;
use crate::notice::Cap;
use crate::response::Response;
use crate::settings::Settings;

pub(crate) trait Stream: AsyncRead + AsyncWrite + Send {}

impl<T: AsyncRead + AsyncWrite + Send> Stream for T {}

/// A connection to a guest or to a server.
pub(crate) type Io = Pin<Box<dyn Stream>>;

/// The proxy as one job has it.
#[derive(Clone, Copy)]
pub(crate) struct Proxy<'a> {
    pub job: &'a Arc<Job>,
    pub settings: &'a Settings,
    pub dialer: &'a Dialer,
}

impl Proxy<'_> {
    pub async fn answer(self, request: Request<Incoming>, link: &Link) -> Response {
        self.try_answer(request, link).await.unwrap_or_else(|refusal| refusal.report(self.job))
    }

    async fn try_answer(
        self,
        request: Request<Incoming>,
        link: &Link,
    ) -> Result<Response, Refusal> {
        let access = &self.job.access;
        if !link.take_prepaid() && access.traffic.add_request() > access.max_requests {
            return Err(Refusal::Cap(Cap::Requests));
        }
        let is_connect = request.method() == Method::CONNECT;
        if let Scope::Tunnel(permit) = &link.scope {
            if is_connect {
                return Err(permit.target.denied("a tunnel cannot be opened inside another"));
            }
            return self.forward(request, permit, link).await;
        }
        let target = Target::of(request.uri()).ok_or(Refusal::Malformed(
            "the request names no valid host and port, or is for neither http nor https",
        ))?;
        let secure = is_connect || request.uri().scheme_str() == Some("https");
        let permit = Permit::seek(self.job, target, secure).await?;
        if is_connect {
            self.open_tunnel(request, permit, link).await
        } else {
            self.forward(request, &permit, link).await
        }
    }
}
