//! What is kept between the requests of one guest connection.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use hyper::body::Incoming;
use hyper::client::conn::http1::SendRequest;
use hyper::upgrade::OnUpgrade;
use tokio::task::JoinSet;

use super::Io;
use super::permit::Permit;
use super::target::Target;
use crate::job::lock;

/// What the requests on a connection may be for.
pub(crate) enum Scope {
    /// Packages, or any host that the job is granted.
    Open,
    Packages,
    /// The one host that a tunnel was opened to.
    Tunnel(Permit),
}

/// What a connection turns into after its last response.
pub(crate) enum Sequel {
    Packages,
    /// A tunnel, and its connection to the server unless it is to be inspected.
    Tunnel(Permit, Option<Io>),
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

pub(crate) struct Link {
    pub scope: Scope,
    /// A tunnel's first request was counted with the tunnel.
    prepaid: AtomicBool,
    /// A connection that a tunnel made before it turned out to carry HTTP.
    pub(super) unused: Mutex<Option<Io>>,
    /// The server of the latest request.
    pub(super) server: Mutex<Option<Server>>,
    sequel: Mutex<Option<(OnUpgrade, Sequel)>>,
}

impl Link {
    pub fn new(scope: Scope, unused: Option<Io>) -> Self {
        let (prepaid, unused) = (matches!(scope, Scope::Tunnel(_)).into(), Mutex::new(unused));
        Self { scope, prepaid, unused, server: Mutex::default(), sequel: Mutex::default() }
    }

    pub(super) fn take_prepaid(&self) -> bool {
        self.prepaid.swap(false, Ordering::Relaxed)
    }

    pub fn then(&self, guest: OnUpgrade, sequel: Sequel) {
        *lock(&self.sequel) = Some((guest, sequel));
    }

    pub fn take_sequel(&self) -> Option<(OnUpgrade, Sequel)> {
        lock(&self.sequel).take()
    }
}
