//! The gateway, between a guest and indexes that the tests serve on loopback.

#![expect(clippy::unwrap_used, reason = "test helpers fail by panicking")]

mod downloads;
mod host;
mod pages;
mod requests;
mod rig;
