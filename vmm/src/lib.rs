//! A small KVM monitor.
