//! The gateway, between a guest and servers that the tests run on loopback.

#![expect(clippy::unwrap_used, reason = "test helpers fail by panicking")]

mod addresses;
mod apt;
mod apt_host;
mod authority;
mod caps;
mod downloads;
mod fake_host;
mod host;
mod jobs;
mod notes;
mod npm;
mod npm_host;
mod pages;
mod proxy;
mod requests;
mod rig;
mod rules;
mod secrets;
mod site;
mod tunnels;
mod vetting;
mod watcher;
