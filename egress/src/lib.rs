//! The only way out of a guest: a read-only gateway to a Python package index.
//!
//! A guest chooses a package name and one of the files that the index lists for it, and nothing
//! more. The [`Gateway`] builds each upstream request itself, and answers with links to itself.
//!
//! The host's settings and its pip are trusted. The index is trusted to say what a package holds,
//! but its answers are bounded. The guest is not trusted, and never learns an upstream credential.

#![forbid(unsafe_code)]

mod download;
mod failure;
mod gateway;
mod host_pip;
mod memory;
mod page;
mod parse;
mod route;
mod settings;
mod transport;
mod upstream;

pub use failure::Failure;
pub use gateway::Gateway;
pub use settings::{Limits, Settings};
