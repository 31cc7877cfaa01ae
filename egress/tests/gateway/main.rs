//! The gateway, between a guest and servers that the tests run on loopback.

#![expect(clippy::unwrap_used, reason = "test helpers fail by panicking")]

mod addresses;
mod apt;
mod apt_host;
mod authority;
mod cached_settings;
mod caps;
mod downloads;
mod extra_indexes;
mod fake_host;
mod hooks;
mod host;
mod jobs;
mod known;
mod manifests;
mod npm;
mod npm_host;
mod pages;
mod project_indexes;
mod proxy;
mod requests;
mod rig;
mod rules;
mod secrets;
mod site;
mod stand_ins;
mod tunnels;
mod upstreams;
mod vetting;
