//! Jobs, their outcomes, and the tiers that run them.
