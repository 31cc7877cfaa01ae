//! The host's side of the cell runners, `guest/python/rung_cell` and `guest/node`.
//!
//! A request and a report are each a series of records: a key, a space, a length in decimal, a line
//! feed, and that many bytes.

mod outputs;
mod reader;
mod report;
mod request;

use std::io::Write;

pub(crate) use self::reader::ReportReader;
pub use self::report::Report;
pub(crate) use self::request::add_readings;
pub use self::request::{Action, ExportStep, Field, Request};

/// The most bytes between a record's key and its value.
const MAX_LENGTH_LINE: usize = 22;
/// The most bytes before a record's value.
const MAX_HEAD: usize = 100;

fn write_record(records: &mut Vec<u8>, key: &str, value: &[u8]) {
    records.reserve(key.len() + MAX_LENGTH_LINE + value.len());
    // Writing to a vector cannot fail.
    let _ = writeln!(records, "{key} {}", value.len());
    records.extend(value);
}

/// Takes the first record off `bytes`, unless it is malformed.
fn next_record<'a>(bytes: &mut &'a [u8]) -> Option<(&'a str, &'a [u8])> {
    let line_feed = bytes.iter().take(MAX_HEAD).position(|byte| *byte == b'\n')?;
    let (head, rest) = bytes.split_at(line_feed + 1);
    let (key, length) = str::from_utf8(head).ok()?.trim_end().split_once(' ')?;
    let (value, rest) = rest.split_at_checked(length.parse().ok()?)?;
    *bytes = rest;
    Some((key, value))
}
