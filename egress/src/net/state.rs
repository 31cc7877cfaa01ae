//! What is kept between the requests of one guest connection.

use std::sync::atomic::{AtomicBool, Ordering};

use hyper::body::Incoming;
use hyper::client::conn::http1::SendRequest;
use hyper::upgrade::OnUpgrade;
use parking_lot::Mutex;
use tokio::task::JoinSet;

use super::Io;
use super::permit::Permit;
use super::target::Target;
use crate::registry::StandIn;

/// What the requests on a connection may be for.
pub(crate) enum Scope {
    /// Packages, or any host that the job is granted.
    Open,
    Packages,
    /// The one host that a tunnel was opened to.
    Tunnel(Permit),
    /// The one registry that a tunnel was opened to, and whether the tunnel carries TLS.
    StandIn(StandIn, bool),
}

/// What a connection turns into after its last response.
pub(crate) enum AfterUpgrade {
    Packages,
    /// A tunnel, and its connection to the server unless it is to be inspected.
    Tunnel(Permit, Option<Io>),
    /// A tunnel that the gateway answers itself.
    StandIn(StandIn),
    /// A WebSocket, to the server that has agreed to it.
    Socket(OnUpgrade),
}

/// An HTTP connection to a server. Dropping it closes it.
pub(super) struct Server {
    pub target: Target,
    pub secure: bool,
    pub sender: SendRequest<Incoming>,
    pub _driver: JoinSet<hyper::Result<()>>,
}

pub(crate) struct ConnectionState {
    pub scope: Scope,
    /// Whether the next request has been counted already. A tunnel's first request was counted with
    /// the tunnel.
    is_counted: AtomicBool,
    /// A connection that a tunnel made before it turned out to carry HTTP.
    pub(super) unused: Mutex<Option<Io>>,
    /// The server of the latest request.
    pub(super) server: Mutex<Option<Server>>,
    after_upgrade: Mutex<Option<(OnUpgrade, AfterUpgrade)>>,
}

impl ConnectionState {
    pub fn new(scope: Scope, unused: Option<Io>) -> Self {
        let is_counted = matches!(scope, Scope::Tunnel(_)).into();
        let unused = Mutex::new(unused);
        Self {
            scope,
            is_counted,
            unused,
            server: Mutex::default(),
            after_upgrade: Mutex::default(),
        }
    }

    pub(super) fn take_counted(&self) -> bool {
        self.is_counted.swap(false, Ordering::Relaxed)
    }

    pub fn set_upgrade(&self, guest: OnUpgrade, after_upgrade: AfterUpgrade) {
        *self.after_upgrade.lock() = Some((guest, after_upgrade));
    }

    pub fn take_upgrade(&self) -> Option<(OnUpgrade, AfterUpgrade)> {
        self.after_upgrade.lock().take()
    }
}
