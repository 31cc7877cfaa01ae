//! A wasm attempt that one host has given up, for another to go on from.

use std::time::Duration;

use bincode::{Decode, Encode};

use crate::Calls;

/// All that a rerun needs so that the attempt's effects happen once, and its time counts.
#[derive(Debug, Clone, PartialEq, Eq, Encode, Decode)]
pub struct Continuation {
    /// What it needed.
    pub reason: String,
    /// The clocks and entropy that it saw.
    pub readings: Vec<u8>,
    /// The answers that its tools gave.
    pub calls: Calls,
    /// The standard output and error that the caller has been given.
    pub sent: [Vec<u8>; 2],
    /// How long its own code ran.
    pub time_spent: Duration,
    /// See [`Usage`](crate::Usage).
    pub usage: crate::Usage,
    /// Whether its session's interpreter could not be taken back to the cell before.
    pub has_lost_variables: bool,
}
