//! Debian's two archives: the release, and its security updates.

use rung_store::SUITE;

use crate::ecosystem::Ecosystem;
use crate::failure::{Failure, Peer, origin};
use crate::location::{Location, Server};

/// The releases that are served: that of rung's image, and the one before, which many base images have.
pub(super) const RELEASES: [&str; 2] = [SUITE, "bookworm"];

/// The environment variable that names the mirror of the security updates.
pub(super) const SECURITY_MIRROR: &str = "RUNG_DEBIAN_SECURITY_MIRROR";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Archive {
    Main,
    Security,
}

impl Archive {
    pub const ALL: [Self; 2] = [Self::Main, Self::Security];

    /// Returns where the gateway serves the archive.
    pub(super) fn path(self) -> &'static str {
        match self {
            Self::Main => "/debian/",
            Self::Security => "/debian-security/",
        }
    }

    pub(super) fn suite(self, release: &str) -> String {
        match self {
            Self::Main => release.into(),
            Self::Security => format!("{release}-security"),
        }
    }

    /// Returns the folder of the archive's `main` packages.
    pub(super) fn pool(self) -> &'static str {
        match self {
            Self::Main => "pool/main/",
            Self::Security => "pool/updates/main/",
        }
    }

    pub fn server(self, location: &Location) -> &Server {
        location.security.as_ref().filter(|_| self == Self::Security).unwrap_or(&location.server)
    }

    /// Returns the failure for a mirror that lacks the archive's suite of `release`.
    pub fn missing(self, release: &str, server: &Server) -> Failure {
        let problem = format!("has no Debian suite {}", self.suite(release));
        match self {
            Self::Main => Peer::new(Ecosystem::Apt, &server.url).bad_answer(problem),
            Self::Security => Failure::new(
                format!("{} {problem}", origin(&server.url)),
                format!("set {SECURITY_MIRROR} to a mirror of Debian's security updates"),
            ),
        }
    }
}
