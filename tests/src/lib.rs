//! What the end-to-end tests share: a lab with a real KVM, on any machine, and the conformance run.
//!
//! The lab trusts the tests that call it, QEMU, and Debian's archive. It is no sandbox.

#![forbid(unsafe_code)]

pub mod conformance;
pub mod lab;
