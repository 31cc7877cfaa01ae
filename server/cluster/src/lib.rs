//! Many machines as one server: [`Gateway`]s take requests, and [`Worker`]s serve them, over NATS.
//!
//! JetStream holds the queues, the keys, who has each session, and the paused ones. Whoever can use
//! the NATS account is trusted as the operator is. Secrets' values travel only in pipes, which NATS
//! does not store.

#![forbid(unsafe_code)]

mod bus;
mod document;
mod gateway;
mod keys;
mod ledger;
mod objects;
mod pipe;
mod queue;
mod records;
mod recovery;
mod roster;
mod route_table;
mod tunnel;
mod worker;

pub use bus::{Bus, Login};
pub use gateway::Gateway;
pub use keys::SharedKeys;
use rung_api::{Error, Result};
pub use worker::{Joined, Tiers, Worker, WorkerOptions};
