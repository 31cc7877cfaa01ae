//! A wasm attempt that one host has given up, for another to go on from.

use std::time::Duration;

use bincode::{Decode, Encode};

use crate::{EffectLog, Usage};

/// All that a rerun needs so that an attempt's effects happen once, and its time counts. Cluster
/// workers send it to one another as bincode, so its encoding must not change.
#[derive(Debug, Clone, PartialEq, Eq, Encode, Decode)]
pub struct Continuation {
    /// Why the attempt was given up.
    pub reason: String,
    /// What the attempt took from outside its sandbox.
    pub effects: EffectLog,
    /// The standard output and error that the caller has been sent.
    pub sent: [Vec<u8>; 2],
    /// How long the job's own code ran.
    pub time_spent: Duration,
    /// What the attempt used.
    pub usage: Usage,
    /// Whether the cell's interpreter could not be taken back to the cell before.
    pub has_lost_variables: bool,
}
