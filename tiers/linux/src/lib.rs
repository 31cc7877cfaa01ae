//! The Linux tiers: a microVM, gVisor, and jailed processes.
