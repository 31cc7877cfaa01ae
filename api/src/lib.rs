//! Requests, results, events and errors, as plain data.
