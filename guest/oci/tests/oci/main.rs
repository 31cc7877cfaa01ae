//! Reads images that the tests make, and unpacks the result with GNU tar.

#![allow(clippy::unwrap_used, clippy::panic, reason = "all of this is test code")]

mod forms;
mod hostile;
mod make;
mod merging;
