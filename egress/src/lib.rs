//! The only way out of a guest: a proxy to the hosts that its job is granted, and a read-only
//! gateway to Python, npm and Debian packages. One [`Gateway`] serves both, under a job's
//! [`Access`].
//!
//! The proxy resolves names itself and connects only to addresses that it has checked. For
//! packages, a guest chooses a name and one of its files, and nothing more: the gateway builds each
//! upstream request itself. It answers at its own address, and in place of the public registries,
//! so that an installer needs no settings and writes public addresses to its lock file.
//!
//! The host's settings and its pip, npm and apt are trusted. A package server is trusted to say
//! what a package holds, but its answers are bounded. A [`Secret`]'s host is trusted not to send it
//! back in disguise. The guest is not trusted, and is never handed a secret or a credential.

#![forbid(unsafe_code)]

mod access;
mod apt;
mod authority;
mod download;
mod ecosystem;
mod failure;
mod gateway;
mod glob;
mod hash;
mod host;
mod job;
mod listing;
mod local_file;
mod location;
mod manifest;
mod net;
mod notice;
mod npm;
mod package;
mod page_cache;
mod pip;
mod registry;
mod response;
mod retry;
mod route;
mod secret;
mod settings;
mod text;
mod transport;
mod upstream;
mod vetting;

pub use access::{Access, DeclaredInstall, Installs, Traffic};
pub use authority::Authority;
pub use ecosystem::Ecosystem;
pub use failure::Failure;
pub use gateway::Gateway;
pub use job::Served;
pub use manifest::Manifests;
pub use net::{Rule, may_reach};
pub use notice::{Cap, EgressHooks, Notice};
pub use secret::{Secret, SecretGrant};
pub use settings::{Limits, Settings};
pub use vetting::{KnownPackages, PackageRules, StoredPackages, is_public_name, near_miss};
