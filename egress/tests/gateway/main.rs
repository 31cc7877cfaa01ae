//! The gateway, between a guest and servers that the tests run on loopback.

#![expect(clippy::unwrap_used, reason = "test helpers fail by panicking")]

mod apt;
mod apt_host;
mod downloads;
mod fake_host;
mod host;
mod jobs;
mod notes;
mod npm;
mod npm_host;
mod pages;
mod requests;
mod rig;
