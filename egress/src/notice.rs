//! What the gateway tells and asks whoever runs a job.

use async_trait::async_trait;
use rung_api::Hint;

use crate::ecosystem::Ecosystem;
use crate::failure::Failure;
use crate::net::Rule;

/// Something that a job did or was refused. Every string is validated or escaped, and so safe for
/// a log or a terminal. A host is written as in a [`Rule`].
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Notice {
    /// The proxy is about to connect. Told once for a host and port.
    Allowed {
        /// The host that the proxy connects to.
        host: String,
        /// The port that the proxy connects to.
        port: u16,
    },
    /// The proxy refused a request or a tunnel. Told each time, up to the cap on requests.
    Denied {
        /// The host that the job asked for.
        host: String,
        /// The port that the job asked for.
        port: u16,
        /// The reason, and what would grant the request.
        why: Hint,
    },
    /// A secret's value is about to be sent. Told once for a name and host.
    SecretUsed {
        /// The secret's name.
        name: String,
        /// The host that receives the secret.
        host: String,
    },
    /// A cap stopped a request or a connection. Told each time, so there can be very many.
    CapHit(Cap),
    /// A package's file was sent whole. Told once for a file.
    Package {
        /// The kind of package.
        ecosystem: Ecosystem,
        /// The package's name.
        name: String,
        /// The file's name.
        file: String,
        /// The hash of the bytes that were sent, in lower-case hex.
        sha256: String,
    },
    /// A package or one of its files was refused. Told each time.
    PackageDenied {
        /// The kind of package.
        ecosystem: Ecosystem,
        /// The package's name.
        name: String,
        /// The reason, and what would allow the package.
        why: Hint,
    },
    /// A package's server could not be used. Told each time.
    PackageFailed(Failure),
    /// A public package was served, though the project names a server that the host does not use.
    /// Told once for a server.
    IndexNotUsed {
        /// Which file names which server.
        what: String,
    },
    /// A package's page was shown without its young and undated files. Told once for a package.
    ReleasesHidden {
        /// The kind of package.
        ecosystem: Ecosystem,
        /// The package's name.
        name: String,
        /// How many files were left out.
        files: usize,
    },
    /// The job asked for a name that is nearly a well-known one. Told once for a package.
    NearMiss {
        /// The kind of package.
        ecosystem: Ecosystem,
        /// The name that the job asked for.
        name: String,
        /// The well-known name.
        like: &'static str,
    },
}

/// A limit on a job's use of the proxy.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Cap {
    /// [`Access::max_requests`](crate::Access::max_requests).
    Requests,
    /// [`Access::max_bytes`](crate::Access::max_bytes).
    Bytes,
}

/// Receives notices of what a job does, and decides what its grants leave open.
#[async_trait]
pub trait EgressHooks: Send + Sync {
    /// Receives a notice, before the guest sees the outcome. This must not block for long.
    fn notice(&self, notice: Notice);

    /// Decides whether the job may reach a host that no rule allows. Asked once per host and port
    /// for a job, before any name is resolved, and not for a host that has a rule with methods or a
    /// path.
    ///
    /// A yes never waives the address rule for a name that has to be resolved. A yes to an address,
    /// or to `localhost`, grants that address.
    async fn may_connect(&self, rule: Rule) -> bool;

    /// Decides whether the job may install a package. Asked only where its
    /// [`Installs`](crate::Installs) say so, once per package for a job, and only if the job's
    /// package rules allow it.
    async fn may_install(&self, ecosystem: Ecosystem, name: String) -> bool;

    /// Returns the span in which the gateway logs what the job asks of it now.
    fn span(&self) -> tracing::Span {
        tracing::Span::none()
    }

    /// Returns the JSON answer to a call to one of the host's tools. The request is the guest's,
    /// and has not been checked.
    async fn call(&self, _request: Vec<u8>) -> Vec<u8> {
        br#"{"error": "the job has no tools"}"#.into()
    }
}
