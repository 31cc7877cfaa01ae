//! The only way out of a guest: a read-only gateway to Python, npm and Debian packages.
//!
//! A guest chooses a package's name and one of its files, and nothing more. The [`Gateway`] builds
//! each upstream request itself, and answers with links to itself.
//!
//! The host's settings and its pip, npm and apt are trusted. An upstream server is trusted to say
//! what a package holds, but its answers are bounded. The guest is not trusted, and never learns an
//! upstream credential.

#![forbid(unsafe_code)]

mod apt;
mod download;
mod ecosystem;
mod failure;
mod gateway;
mod hash;
mod host;
mod job;
mod listing;
mod location;
mod memory;
mod npm;
mod package;
mod pip;
mod response;
mod route;
mod settings;
mod transport;
mod upstream;

pub use ecosystem::Ecosystem;
pub use failure::Failure;
pub use gateway::Gateway;
pub use job::Served;
pub use settings::{Limits, Settings};
